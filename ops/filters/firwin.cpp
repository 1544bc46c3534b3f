// Each band edge adds or takes off an ideal low-pass filter.
#include <reel/ops/fft.h>
#include <reel/ops/filter_design.h>
#include <reel/ops/reductions.h>

#include <limits>
#include <numbers>

#include "ops/array/conform.h"

namespace reel {

using namespace detail;

Tensor firwin(int64_t taps, const Tensor& cutoff, const FirwinOptions& options) {
  REEL_REQUIRE_DEFINED(cutoff);
  constexpr const char* kOp = "firwin";
  using std::numbers::pi;
  const double nyquist = options.sample_rate / 2;
  if (taps < 1 || taps > 1 << 24) fail(kOp, "taps must be from 1 to 2^24, got ", taps);
  if (!(nyquist > 0) || !is_finite(nyquist))
    fail(kOp, "the sample rate must be positive, got ", options.sample_rate);
  const int64_t count = cutoff.shape().empty() ? 1 : cutoff.shape()[-1];
  if (count == 0 || is_complex(cutoff.dtype()))
    fail(kOp, "needs at least one real cutoff, got ", cutoff.dtype(), " of shape ", cutoff.shape());
  const bool passes_nyquist = (count % 2 == 0) == options.pass_zero;
  if (passes_nyquist && taps % 2 == 0)
    fail(kOp, "a filter that passes the highest frequencies needs an odd number of taps, got ",
         taps);
  const Options wide{DType::Float64, cutoff.device()};
  const Tensor window =
      options.window.defined() ? options.window : hamming_window(taps, wide, false);
  require_same_device(kOp, cutoff, window);
  if (window.shape() != Shape{taps} || is_complex(window.dtype()))
    fail(kOp, "the window must be real, of shape [", taps, "], got ", window.dtype(), " of shape ",
         window.shape());
  const Tensor hertz = widened(cutoff.shape().empty() ? unsqueeze(cutoff, 0) : cutoff);
  refuse_outside(kOp, hertz,
                 {std::numeric_limits<double>::min(), std::nextafter(nyquist, 0), nyquist},
                 "a cutoff must lie strictly between 0 and {limit}, got {value}");
  refuse_outside(kOp, slice(hertz, -1, 1, count) - slice(hertz, -1, 0, count - 1),
                 {std::numeric_limits<double>::min(), INFINITY, 0}, "the cutoffs must rise");

  const Tensor edges = unsqueeze(hertz / nyquist, -1);
  const Tensor steps = arange(taps, wide) - static_cast<double>(taps - 1) / 2,
               is_middle = steps == 0;
  const Tensor low_passes =
      where(is_middle, edges, sin(pi * steps * edges) / where(is_middle, 1, pi * steps));
  const Tensor signs = 1 - 2 * remainder(arange(count, wide) + (options.pass_zero ? 0 : 1), 2);
  Tensor ideal = sum(low_passes * unsqueeze(signs, 1), -2);
  if (passes_nyquist) ideal = ideal + is_middle;
  Tensor filter = ideal * window;
  if (!options.scale) return filter;
  const Tensor middle_of_band = options.pass_zero ? zeros({}, wide)
                                : count == 1      ? ones({}, wide)
                                                  : mean(slice(edges, -2, 0, 2), -2);
  return filter / sum(filter * cos(pi * steps * middle_of_band), -1, true);
}

}  // namespace reel
