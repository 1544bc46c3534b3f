#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <numbers>

#include <reel/ops/resampling.h>
#include "autograd/tape/taping.h"
#include "ops/array/conform.h"
#include "ops/spectral/transforms.h"

namespace reel {

using namespace detail;

namespace {

// A sum of cosines, as a polynomial in the Hann window. None of its terms is negative.
Tensor cosine_window(const char* op, int64_t length, Options options, bool periodic,
                     std::array<double, 3> weights) {
  if (length < 0) fail(op, "length must not be negative, got ", length);
  if (!is_floating(options.dtype)) fail(op, "the dtype must be floating, got ", options.dtype);
  if (length <= 1) return ones({length}, options);
  const int64_t period = periodic ? length : length - 1;
  const Tensor steps = arange(length, {DType::Float64, options.device});
  const Tensor hann = square(sin(minimum(steps, period - steps) / period * std::numbers::pi));
  return cast(weights[0] + hann * (weights[1] + hann * weights[2]), options.dtype);
}

// The options of one call, checked. The window has n_fft samples of the signal's precision.
struct Framing {
  int64_t hop, margin;
  Tensor window;

  Framing(const char* op, const Tensor& x, int64_t n_fft, const StftOptions& options)
      : hop(options.hop_length.value_or(std::max<int64_t>(1, n_fft / 4))),
        margin(options.center ? n_fft / 2 : 0) {
    if (n_fft < 1 || n_fft > kLargestFft) fail(op, "n_fft must be in [1, 2^29], got ", n_fft);
    if (hop < 1 || hop > kLargestFft) fail(op, "hop_length must be in [1, 2^29], got ", hop);
    const Options own{real_dtype(inexact_dtype(x.dtype())), x.device()};
    window = options.window.defined() ? options.window : ones({n_fft}, own);
    require_same_device(op, x, window);
    const int64_t spare = n_fft - window.numel();
    if (window.shape().size() != 1 || spare < 0 || spare == n_fft || is_complex(window.dtype())) {
      fail(op, "the window must be real, with 1 to ", n_fft, " samples, got ", window.dtype(),
           " of shape ", window.shape());
    }
    window = cast(window, own.dtype);
    if (spare > 0) window = pad(window, spare / 2, spare - spare / 2);
  }

  /// What undoes the windows, from the sums of their squares.
  Tensor gain(const Tensor& weight, const StftOptions& options) const {
    // PyTorch's threshold, below which it throws.
    constexpr double kLeastWeight = 1e-11;
    const double scale = options.normalized ? std::sqrt(window.numel()) : 1.0;
    return where(weight < kLeastWeight, 0, scale / maximum(weight, kLeastWeight));
  }

  /// Of consecutive frames, for the causal forms.
  int64_t overlap(const char* op, const StftOptions& options) const {
    if (options.length) fail(op, "the chunks decide the length, so it takes none");
    if (hop > window.numel()) fail(op, "the hop of ", hop, " exceeds n_fft ", window.numel());
    return window.numel() - hop;
  }
};

// Windowed, as [..., frames, n_fft].
Tensor frames_of_spectra(const char* op, const Tensor& spectra, const Framing& framing) {
  const Shape& shape = spectra.shape();
  const int64_t n_fft = framing.window.numel();
  if (shape.size() < 2 || (shape[-2] != n_fft / 2 + 1 && shape[-2] != n_fft)) {
    fail(op, "spectra must have shape [..., ", n_fft / 2 + 1, ", frames] for n_fft ", n_fft,
         ", got ", shape);
  }
  const Tensor by_frame = transpose(spectra, -1, -2);
  return (shape[-2] == n_fft / 2 + 1 ? irfft(by_frame, n_fft) : ifft(by_frame)) * framing.window;
}

}  // namespace

Tensor detail::spectra_of_frames(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  const Framing framing("stft", x, n_fft, options);
  if (x.shape().empty() || x.shape()[-1] == 0 || x.shape()[-1] + 2 * framing.margin < n_fft)
    fail("stft", "x of shape ", x.shape(), " is too short for n_fft ", n_fft);
  const Tensor padded =
      options.center ? pad(x, framing.margin, framing.margin, options.pad_mode) : x;
  const Tensor window = options.normalized ? framing.window / std::sqrt(n_fft) : framing.window;
  const Tensor frames = frame(padded, n_fft, framing.hop) * window;
  return is_complex(x.dtype()) ? fft(frames) : rfft(frames);
}

Tensor hann_window(int64_t length, Options options, bool periodic) {
  return cosine_window("hann_window", length, options, periodic, {0, 1, 0});
}

Tensor hamming_window(int64_t length, Options options, bool periodic) {
  return cosine_window("hamming_window", length, options, periodic, {0.08, 0.92, 0});
}

Tensor blackman_window(int64_t length, Options options, bool periodic) {
  return cosine_window("blackman_window", length, options, periodic, {0, 0.36, 0.64});
}

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  REEL_REQUIRE_DEFINED(x);
  return contiguous(transpose(spectra_of_frames(x, n_fft, options), -1, -2));
}

Tensor istft(const Tensor& spectra, int64_t n_fft, const StftOptions& options) {
  REEL_REQUIRE_DEFINED(spectra);
  const Framing framing("istft", spectra, n_fft, options);
  const Tensor frames = frames_of_spectra("istft", spectra, framing);
  const int64_t count = spectra.shape()[-1], covered = n_fft + (count - 1) * framing.hop;
  if (count == 0) fail("istft", "spectra must have a frame, got shape ", spectra.shape());
  const int64_t length = options.length.value_or(covered - 2 * framing.margin);
  if (length < 0) fail("istft", "length must not be negative, got ", length);
  const Tensor weight =
      overlap_add(broadcast_to(square(framing.window), {count, n_fft}), framing.hop);
  const Tensor signal = overlap_add(frames, framing.hop) * framing.gain(weight, options);
  return contiguous(fitted_to(slice(signal, -1, framing.margin, covered), -1, length));
}

Filtered causal_stft(const Tensor& x, int64_t n_fft, const Tensor& state,
                     const StftOptions& options) {
  REEL_REQUIRE_DEFINED(x);
  constexpr const char* kOp = "causal_stft";
  const Framing framing(kOp, x, n_fft, options);
  const int64_t overlap = framing.overlap(kOp, options);
  const auto [line, next] = continued(kOp, x, state, overlap, framing.hop, "hop");
  StftOptions own = options;
  own.center = false;
  if (x.shape()[-1] > 0) return {stft(line, n_fft, own), next};
  return {slice(stft(fitted_to(line, -1, n_fft), n_fft, own), -1, 0, 0), next};
}

Filtered causal_istft(const Tensor& spectra, int64_t n_fft, const Tensor& state,
                      const StftOptions& options) {
  REEL_REQUIRE_DEFINED(spectra);
  constexpr const char* kOp = "causal_istft";
  const Framing framing(kOp, spectra, n_fft, options);
  const int64_t overlap = framing.overlap(kOp, options), hop = framing.hop;
  const Tensor frames = frames_of_spectra(kOp, spectra, framing);
  const int64_t count = spectra.shape()[-1], length = count * hop;
  if (overlap > 0) note_memory(kOp, length, state);
  Tensor sums = fitted_to(overlap_add(frames, hop), -1, length + overlap);
  if (state.defined()) {
    const Shape shape = resized(sums.shape(), -1, overlap);
    check_state(kOp, state, shape, spectra);
    sums = sums + pad(conformed(state, shape, sums.dtype()), 0, length);
  }
  const Tensor weight =
      sum(reshape(fitted_to(square(framing.window), 0, round_up(n_fft, hop)), {-1, hop}), 0);
  const Tensor done = slice(sums, -1, 0, length);
  const Tensor hops = reshape(done, resized(frames.shape(), -1, hop));
  return {reshape(hops * framing.gain(weight, options), done.shape()),
          clone(slice(sums, -1, length, length + overlap))};
}

}  // namespace reel
