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

#include "ops/arguments.h"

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

}  // namespace

Tensor resample(const Tensor& x, int64_t up, int64_t down) {
  constexpr int64_t kMostFactor = 1 << 20, kMostInOneGroup = 320, kGroup = 16;
  const int64_t length = x.shape()[resolve_axis("resample", -1, x.shape())];
  if (up < 1 || down < 1)
    fail("resample", "up and down must be at least 1, got ", up, " and ", down);
  const int64_t common = std::gcd(up, down);
  up /= common;
  down /= common;
  if (std::max(up, down) > kMostFactor)
    fail("resample", "the ratio ", up, " / ", down, " is too fine: each may be 2^20. Round it");
  const Tensor signal = cast(x, inexact_dtype(x.dtype()));
  if (up == down || length == 0) return clone(signal);

  const int64_t reach = kLobes * std::max(up, down), before = reach / up;
  const int64_t count = ceil_div(length * up, down), turns = ceil_div(length, down);
  const int64_t group = up <= kMostInOneGroup ? up : kGroup,
                groups = ceil_div(std::min(up, count), group);
  const int64_t taps = before + (group * down + reach) / up + 2;
  const Options whole{DType::Int64, x.device()};
  // Group g reads `taps` samples from firsts[g] on, counted from `before` samples before its turn.
  const Tensor places = reshape(arange(groups * group, whole) * down, {groups, group, 1});
  const Tensor starts = slice(places, 1, 0, 1);
  const Tensor firsts = cast(cast(starts, DType::Float64) / up, DType::Int64),
               read = firsts + arange(taps, whole);
  const Tensor distances = minimum(abs(places - (read - before) * up), reach + 1);
  const Tensor wing = cast(low_pass_wing(up, down, x.device()), real_dtype(signal.dtype()));
  const Tensor weights =
      reshape(index_select(wing, 0, reshape(distances, {-1})), distances.shape());

  const int64_t rows = x.numel() / length, span = (groups - 1) * group * down / up + taps;
  const int64_t after = std::max<int64_t>(0, (turns - 1) * down + span - before - length);
  Tensor phases;  // [rows, turns, phase]
  if (groups == 1) {
    phases = transpose(conv1d(reshape(signal, {rows, 1, length}), transpose(weights, 0, 1),
                              {.stride = down, .padding = {before, after}}),
                       1, 2);
  } else {
    const Tensor frames = frame(pad(reshape(signal, {rows, length}), before, after), span, down);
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

}  // namespace reel
