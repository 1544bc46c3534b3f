// convolve is a conv1d with the kernel reversed, and a group for each kernel.
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "ops/conv/methods.h"
#include "ops/spectral/transforms.h"

namespace reel {

using namespace detail;

namespace {

// Samples [first, first + count) of the full convolution.
struct ResultRange {
  Shape rows, kernel_rows;  // the latter has 1 for the leading axes that share the kernels
  ConvShape shape{};

  ResultRange(const Tensor& x, const Tensor& h, int64_t first, int64_t count)
      : rows(
            broadcast_shapes("convolve", without_axis(x.shape(), -1), without_axis(h.shape(), -1))),
        kernel_rows(rows) {
    int shared = 0;
    for (; shared < rows.size(); ++shared) {
      const int own = shared - rows.size() + h.shape().size() - 1;
      if (own >= 0 && h.shape()[own] != 1) break;
      kernel_rows[shared] = 1;
    }
    const int64_t taps = h.shape()[-1];
    shape = {product(rows, 0, shared),
             product(rows, shared, rows.size()),
             1,
             1,
             x.shape()[-1],
             count,
             taps,
             1,
             1,
             taps - 1 - first};
  }

  Tensor run(const Tensor& x, const Tensor& h, Method method) const {
    const auto over = [](const Shape& leading, int64_t length) {
      return with_axis(leading, -1, length);
    };
    const Tensor signal = reshape(broadcast_to(x, over(rows, shape.length)), x_shape(shape));
    const Tensor kernels =
        reshape(broadcast_to(flip(h, -1), over(kernel_rows, shape.taps)), w_shape(shape));
    return reshape(convolution(shape, method, false, signal, kernels, {}), over(rows, shape.count));
  }
};

Tensor wrapped(const Tensor& h, int64_t length) {
  const int64_t turns = ceil_div(h.shape()[-1], length);
  if (turns == 1) return h;
  const Shape shape = resized(h.shape(), -1, turns);
  const Tensor padded = pad(h, 0, turns * length - h.shape()[-1]);
  return sum(reshape(padded, with_axis(shape, -1, length)), -2);
}

Tensor circular(const Tensor& signal, const Tensor& kernel, Method method) {
  const DType dtype = inexact_dtype(promote(signal.dtype(), kernel.dtype()));
  const int64_t length = signal.shape()[-1], taps = std::min(length, kernel.shape()[-1]);
  const auto in_precision = [&](const Tensor& x) {
    return cast(x, is_complex(x.dtype()) ? dtype : real_dtype(dtype));
  };
  const Tensor x = in_precision(signal), h = wrapped(in_precision(kernel), length);
  ResultRange stretch(x, h, taps - 1, length);
  stretch.shape.length += taps - 1;
  if (method == Method::Auto)
    method = cheapest_method(stretch.shape, {real_dtype(dtype), x.device()});
  // One transform of the signal's own length wraps around by itself.
  if (method == Method::Fft && is_fast_fft_size(length) &&
      length <= std::min(8 * taps, kLargestFft)) {
    if (is_complex(dtype)) return ifft(fft(x) * fft(h, length));
    return irfft(rfft(x) * rfft(h, length), length);
  }
  return stretch.run(pad(x, taps - 1, 0, PadMode::Circular), h, method);
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& h, ConvolveOptions options) {
  REEL_REQUIRE_DEFINED(x, h);
  require_same_device("convolve", x, h);
  if (x.shape().empty() || h.shape().empty() || h.shape()[-1] == 0)
    fail("convolve", "x must be [..., T] and h [..., K] with K at least 1, got ", x.shape(),
         " and ", h.shape());
  const int64_t length = x.shape()[-1], taps = h.shape()[-1], shorter = std::min(length, taps);
  if (length == 0) return ResultRange(x, h, 0, 0).run(x, h, Method::Direct);
  if (options.mode == Mode::Circular) return circular(x, h, options.method);
  const int64_t first = options.mode == Mode::Full   ? 0
                        : options.mode == Mode::Same ? (taps - 1) / 2
                                                     : shorter - 1;
  const int64_t count = options.mode == Mode::Same ? length : length + taps - 1 - 2 * first;
  // The shorter one is the kernel, which costs least.
  const Tensor &signal = taps > length ? h : x, &kernel = taps > length ? x : h;
  return ResultRange(signal, kernel, first, count).run(signal, kernel, options.method);
}

}  // namespace reel
