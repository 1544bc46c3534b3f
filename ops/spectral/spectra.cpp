// What SciPy builds on one transform: the analytic signal, and Welch's power spectrum.
#include <reel/ops/fft.h>
#include <reel/ops/reductions.h>
#include <reel/ops/resampling.h>

#include "ops/array/conform.h"
#include "ops/spectral/transforms.h"

namespace reel {

using namespace detail;

namespace {

// In a one-sided spectrum, an inner bin stands for two.
Tensor bins_stood_for(int64_t size, Options options) {
  const Tensor bins = arange(size / 2 + 1, {DType::Int64, options.device});
  return cast(where(logical_or(bins == 0, 2 * bins == size), 1, 2), options.dtype);
}

Tensor detrended(const Tensor& segments, Detrend detrend) {
  if (detrend == Detrend::None) return segments;
  Tensor centred = segments - mean(segments, -1, true);
  const int64_t size = segments.shape()[-1];
  if (detrend == Detrend::Constant || size == 1) return centred;
  const Tensor line = linspace(-1, 1, size, {real_dtype(segments.dtype()), segments.device()});
  return centred - line * (sum(centred * line, -1, true) / sum(square(line)));
}

}  // namespace

Tensor hilbert(const Tensor& x, int64_t n, Axis along) {
  REEL_REQUIRE_DEFINED(x);
  const int axis = resolve_axis("hilbert", along, x.shape());
  const int64_t size = n != -1 ? n : x.shape()[axis];
  if (is_complex(x.dtype())) fail("hilbert", "x must be real, got ", x.dtype());
  if (size < 1 || size > kLargestFft)
    fail("hilbert", "n must be in [1, 2^29], got ", size, " for x ", x.shape());
  const Tensor half = rfft(transpose(x, axis, -1), size);
  const Tensor y = ifft(half * bins_stood_for(size, {real_dtype(half.dtype()), x.device()}), size);
  return contiguous(transpose(y, axis, -1));
}

PowerSpectrum welch(const Tensor& x, const WelchOptions& options) {
  REEL_REQUIRE_DEFINED(x);
  constexpr const char* kOp = "welch";
  const int64_t length = x.shape()[resolve_axis(kOp, -1, x.shape())];
  const Tensor& given = options.window;
  const int64_t size = given.defined() ? options.nperseg.value_or(given.numel())
                                       : std::min(options.nperseg.value_or(256), length);
  if (size < 1 || size > length)
    fail(kOp, "a segment must have from 1 to x's ", length, " samples, got ", size);
  if (given.defined() && (given.shape() != Shape{size} || is_complex(given.dtype())))
    fail(kOp, "the window must be real, of shape [", size, "], got ", given.dtype(), " of shape ",
         given.shape());
  if (given.defined()) require_same_device(kOp, x, given);
  const int64_t overlap = options.noverlap.value_or(size / 2), n = options.nfft.value_or(size);
  if (overlap < 0 || overlap >= size)
    fail(kOp, "noverlap must be from 0 to below a segment's ", size, " samples, got ", overlap);
  if (n < size || n > kLargestFft)
    fail(kOp, "nfft must be from a segment's ", size, " samples to 2^29, got ", n);
  if (!(options.sample_rate > 0) || !is_finite(options.sample_rate))
    fail(kOp, "the sample rate must be positive, got ", options.sample_rate);

  const Tensor signal = cast(x, inexact_dtype(x.dtype()));
  const Options own{real_dtype(signal.dtype()), x.device()};
  const Tensor window = given.defined() ? cast(given, own.dtype) : hann_window(size, own);
  const Tensor scale = options.scaling == Scaling::Density
                           ? sqrt(sum(square(window)) * options.sample_rate)
                           : sum(window);
  const Tensor segments =
      detrended(frame(signal, size, size - overlap), options.detrend) * (window / scale);
  const bool is_real = !is_complex(x.dtype());
  const Tensor power = mean(squared_magnitude(is_real ? rfft(segments, n) : fft(segments, n)), -2);
  const Tensor bins = arange(power.shape()[-1], {DType::Float64, x.device()});
  const Tensor frequencies = is_real ? bins : where(2 * bins < n, bins, bins - n);
  return {cast(frequencies * options.sample_rate / n, own.dtype),
          is_real ? power * bins_stood_for(n, own) : power};
}

}  // namespace reel
