// A polyphase filter: every `down` samples give one result for each of `up` phases. Neighbouring
// phases read nearly the same samples, so a group of them is one small matrix product. With few
// phases there is one group, and that is a strided convolution.
#include <reel/ops/convolution.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/matrices.h>
#include <reel/ops/reductions.h>
#include <reel/ops/resampling.h>
#include <reel/ops/views.h>

#include <numbers>
#include <numeric>

#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

constexpr int64_t kLobes = 10;

// SciPy's filter from its middle outwards, and then a zero: a sinc under a Kaiser window, with a
// gain of `up`. It is made of ops, because a graph takes no table from the host.
Tensor low_pass_wing(int64_t up, int64_t down, Device device) {
  constexpr double kBeta = 5;
  const int64_t lobe = std::max(up, down);
  const Tensor lobes = arange(kLobes * lobe + 1, {DType::Float64, device}) / lobe;
  const Tensor angle = std::numbers::pi * maximum(lobes, 1e-100);
  const Tensor quarter_square = (1 - square(lobes / kLobes)) * (kBeta * kBeta / 4);
  // The series of I0, times 18!^2.
  Tensor bessel = ones_like(lobes);
  double weight = 1;
  for (int k = 18; k > 0; --k) bessel = bessel * quarter_square + (weight *= k * k);
  const Tensor wing = sin(angle) / angle * bessel;
  return pad(wing * (up / (2 * sum(wing) - select(wing, 0, 0))), 0, 1);
}

// In lowest terms. Places count samples at `up` times the input's rate.
struct Ratio {
  int64_t up, down, reach;

  Ratio(const char* op, int64_t given_up, int64_t given_down) {
    constexpr int64_t kMostFactor = 1 << 20;
    if (given_up < 1 || given_down < 1)
      fail(op, "up and down must be at least 1, got ", given_up, " and ", given_down);
    up = given_up / std::gcd(given_up, given_down);
    down = given_down / std::gcd(given_up, given_down);
    if (std::max(up, down) > kMostFactor)
      fail(op, "the ratio ", up, " / ", down, " is too fine: each may be 2^20. Round it");
    reach = up == down ? 0 : kLobes * std::max(up, down);
  }

  int64_t delay() const { return ceil_div(reach, down); }
};

// `count` results from a signal that follows `before` zeros. Counted from the first of those, the
// first result lies at place `centre`, which is less than a sample from the filter's reach.
Tensor polyphase(const Tensor& x, Ratio ratio, int64_t before, int64_t centre, int64_t count) {
  constexpr int64_t kMostInOneGroup = 320, kGroup = 16;
  const auto [up, down, reach] = ratio;
  const int64_t length = x.shape()[-1], turns = ceil_div(count, up);
  const int64_t group = up <= kMostInOneGroup ? up : kGroup,
                groups = ceil_div(std::min(up, count), group);
  const int64_t taps = ((group - 1) * down + centre + reach) / up + (groups > 1 ? 2 : 1);
  const Options whole{DType::Int64, x.device()};
  // Group g reads `taps` samples from firsts[g] on, counted from the start of its turn.
  const Tensor places = reshape(arange(groups * group, whole) * down, {groups, group, 1});
  const Tensor starts = slice(places, 1, 0, 1);
  const Tensor firsts = cast(cast(starts, DType::Float64) / up, DType::Int64),
               read = firsts + arange(taps, whole);
  const Tensor distances = minimum(abs(places + centre - read * up), reach + 1);
  const Tensor wing = cast(low_pass_wing(up, down, x.device()), real_dtype(x.dtype()));
  const Tensor weights =
      reshape(index_select(wing, 0, reshape(distances, {-1})), distances.shape());

  const int64_t rows = x.numel() / length, span = (groups - 1) * group * down / up + taps;
  const int64_t after = std::max<int64_t>(0, (turns - 1) * down + span - before - length);
  Tensor phases;  // [rows, turns, phase]
  if (groups == 1) {
    phases = transpose(conv1d(reshape(x, {rows, 1, length}), transpose(weights, 0, 1),
                              {.stride = down, .padding = {before, after}}),
                       1, 2);
  } else {
    const Tensor frames = frame(pad(reshape(x, {rows, length}), before, after), span, down);
    const int64_t columns = rows * frames.shape()[1];
    const Tensor windows =
        reshape(index_select(frames, 2, reshape(read, {-1})), {columns, groups, taps});
    const Tensor products = matmul(transpose(windows, 0, 1), transpose(weights, 1, 2));
    phases = reshape(transpose(products, 0, 1), {rows, frames.shape()[1], groups * group});
  }
  phases = slice(phases, 2, 0, up);
  const Tensor joined =
      reshape(phases, resized(x.shape(), -1, phases.shape()[1] * phases.shape()[2]));
  return contiguous(slice(joined, -1, 0, count));
}

}  // namespace

Tensor resample(const Tensor& x, int64_t up, int64_t down) {
  REEL_REQUIRE_DEFINED(x);
  const int64_t length = x.shape()[resolve_axis("resample", -1, x.shape())];
  const Ratio ratio("resample", up, down);
  const Tensor signal = cast(x, inexact_dtype(x.dtype()));
  if (up == down || length == 0) return clone(signal);
  const int64_t before = ratio.reach / ratio.up;
  return polyphase(signal, ratio, before, before * ratio.up,
                   ceil_div(length * ratio.up, ratio.down));
}

Filtered causal_resample(const Tensor& x, int64_t up, int64_t down, const Tensor& state) {
  REEL_REQUIRE_DEFINED(x);
  constexpr const char* kOp = "causal_resample";
  const Ratio ratio(kOp, up, down);
  const int64_t lag = ratio.delay() * ratio.down, past = (lag + ratio.reach) / ratio.up;
  const Tensor signal = cast(x, inexact_dtype(x.dtype()));
  const auto [line, next] = continued(kOp, signal, state, past, ratio.down, "ratio's denominator");
  const int64_t count = x.shape()[-1] / ratio.down * ratio.up;
  if (up == down || count == 0) return {clone(signal), next};
  return {polyphase(line, ratio, 0, past * ratio.up - lag, count), next};
}

int64_t resample_delay(int64_t up, int64_t down) {
  return Ratio("resample_delay", up, down).delay();
}

}  // namespace reel
