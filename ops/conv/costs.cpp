// What a forward pass would take by each method, in nanoseconds for Float32. The CPU's rates were
// fitted to benchmarks/conv_methods.cpp on two cores with AVX2; a GPU's are estimates for an H100.
#include <bit>

#include "kernels/linear/fft/fft.h"
#include "ops/conv/methods.h"

namespace reel::detail {
namespace {

struct Rates {
  double command;
  double element;  // read or written by a command
  double direct_product, lone_direct_product, gemm_product, spectral_product;
  double transform;  // for each sample and each doubling of the size
  double transform_call;
  int64_t largest_cached_fft;
};
constexpr Rates kCpu{1000, 0.06, 0.0115, 0.0145, 0.0105, 0.2, 0.04, 60, 4096};
constexpr Rates kGpu{4000, 0.002, 8e-5, 1.6e-4, 4e-5, 2e-3, 2e-4, 0, 16384};

// Sizes as doubles, whose products cannot overflow.
struct Work {
  double batch, groups, channels, outputs, count, taps, stride, span, width;
  Rates rates;
  bool on_gpu, is_pointwise;

  Work(const ConvShape& s, Options options)
      : batch(s.batch),
        groups(s.groups),
        channels(s.channels),
        outputs(s.outputs),
        count(s.count),
        taps(s.taps),
        stride(s.stride),
        span(s.span()),
        width(size_of(real_dtype(options.dtype)) / 4.0),
        rates(options.device.is_cuda() ? kGpu : kCpu),
        on_gpu(options.device.is_cuda()),
        is_pointwise(s.is_pointwise()) {}

  static double padded(double size, double multiple) {
    return std::ceil(size / multiple) * multiple;
  }

  double direct() const {
    const double lone = on_gpu ? (outputs < 3 ? outputs : 0) : std::fmod(outputs, 4);
    const double slides = span == taps && stride == 1 ? 1 : 1.7;
    const double per_term =
        (outputs - lone) * padded(count, on_gpu ? 512 : 24) * rates.direct_product +
        lone * padded(count, on_gpu ? 1024 : 64) * rates.lone_direct_product * slides;
    const double staged =
        channels * padded(count, 192) * std::min(stride, taps) * (stride > 2 ? 3 : 1);
    return rates.command +
           width * batch * groups *
               (channels * taps * per_term + (staged + outputs * count) * rates.element);
  }

  double gemm() const {
    const bool is_in_place = is_pointwise && !on_gpu;
    const double column = channels * taps * count * (is_in_place ? 2 : stride > 1 ? 5 : 3);
    const double products = padded(outputs, 4) * channels * taps * padded(count, 8);
    return 4 * rates.command +
           width * batch * groups *
               (products * rates.gemm_product +
                (column + outputs * channels * taps + (is_in_place ? 1 : 2) * outputs * count) *
                    rates.element);
  }

  double fft(int64_t whole_size) const {
    const auto size = static_cast<double>(whole_size);
    const double frames = std::ceil(((count - 1) * stride + 1) / (size - span + 1));
    const double beyond_cache = std::max(0.0, std::log2(size * width / rates.largest_cached_fft));
    const double slowness = (1 + 0.25 * beyond_cache) * (whole_size % 3 == 0   ? 1.35
                                                         : whole_size % 5 == 0 ? 1.1
                                                                               : 1);
    const double one =
        rates.transform_call +
        size * width * (std::log2(size) * rates.transform * slowness + 3 * rates.element);
    // Two cores share out whole transforms.
    const auto batch_of = [&](double transforms) {
      return (on_gpu ? transforms : padded(transforms, 2)) * one;
    };
    const double pairs = groups * channels * outputs;
    return (on_gpu ? 7 : 5) * rates.command + batch_of(batch * groups * channels * frames) +
           batch_of(pairs) + batch_of(batch * groups * outputs * frames) +
           batch * pairs * frames * (size / 2 + 16) * width * rates.spectral_product;
  }
};

}  // namespace

int64_t cheapest_fft_size(const ConvShape& shape, Options options) {
  const Work work(shape, options);
  const int64_t whole = (shape.count - 1) * shape.stride + shape.span();
  int64_t best = 0;
  double least = INFINITY;
  for (auto unit =
           static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(shape.span(), 16)) / 4);
       ; unit *= 2) {
    for (const int64_t size : {4 * unit, 5 * unit, 6 * unit}) {
      if (size < shape.span()) continue;
      if (const double cost = work.fft(size); cost < least) {
        least = cost;
        best = size;
      }
      if (size >= std::min(whole, std::max<int64_t>(4096, 32 * shape.span()))) return best;
    }
  }
}

Method cheapest_method(const ConvShape& shape, Options options) {
  const Work work(shape, options);
  const double direct = work.direct(), gemm = work.gemm();
  if (std::min(direct, gemm) > 5 * work.rates.command) {
    const int64_t size = cheapest_fft_size(shape, options);
    if (size <= kLargestFft && work.fft(size) < std::min(direct, gemm)) return Method::Fft;
  }
  return direct <= gemm ? Method::Direct : Method::Gemm;
}

}  // namespace reel::detail
