#include <reel/ops/convolution.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/matrices.h>
#include <reel/ops/resampling.h>
#include <reel/ops/views.h>

#include "ops/arguments.h"
#include "ops/spectral/lagrange.h"

namespace reel {

using namespace detail;

Tensors detail::lagrange_weights(const Tensor& share, int taps, DType dtype) {
  const Tensor place = share + (taps / 2 - 1);
  Tensors weights;
  for (int own = 0; own < taps; ++own) {
    Tensor weight = ones_like(share);
    for (int other = 0; other < taps; ++other) {
      if (other != own) weight = weight * (place - other) / (own - other);
    }
    weights.push_back(cast(weight, real_dtype(dtype)));
  }
  return weights;
}

namespace {

// With `ratio` results to each sample, all gaps take the same weights. A product's vectors run
// across a gap's results, and where those are too few, a convolution's run along time.
Tensor fill_gaps(const Tensor& x, const Tensors& weights) {
  const int64_t taps = std::ssize(weights), ratio = weights[0].numel();
  const Shape shape = resized(x.shape(), -1, (x.shape()[-1] - taps + 1) * ratio);
  if (ratio >= 16 || is_complex(x.dtype()))
    return reshape(matmul(frame(x, taps, 1), stack(weights, 0)), shape);
  const Tensor rows = reshape(x, {product(shape, 0, shape.size() - 1), 1, x.shape()[-1]});
  const Tensor kernel = reshape(concat({weights.rbegin(), weights.rend()}, 0), {1, 1, -1});
  return reshape(
      conv_transpose1d(rows, kernel,
                       {.stride = ratio, .padding = (taps - 1) * ratio, .method = Method::Direct}),
      shape);
}

Tensor stretched_evenly(const Tensor& x, int64_t length, int64_t ratio, int taps, bool aligns) {
  const double offset = aligns || ratio % 2 == 1 ? 0 : 0.5;
  const Tensor share = (arange(ratio, {DType::Float64, x.device()}) + offset) / ratio;
  const Tensor all = fill_gaps(pad(x, taps / 2, taps / 2, PadMode::Replicate),
                               lagrange_weights(share, taps, x.dtype()));
  const int64_t first = aligns ? ratio : (ratio + 1) / 2;
  return contiguous(slice(all, -1, first, first + length));
}

}  // namespace

Tensor interpolate(const Tensor& x, int64_t length, InterpolateOptions options) {
  REEL_REQUIRE_DEFINED(x);
  constexpr const char* kOp = "interpolate";
  const int64_t size = x.shape()[resolve_axis(kOp, -1, x.shape())];
  const bool aligns = options.align_corners;
  if (length < 0 || (size == 0 && length > 0))
    fail(kOp, "cannot make ", length, " samples from x ", x.shape());
  element_count(kOp, resized(x.shape(), -1, length));
  if (options.interpolation == Interpolation::Nearest && aligns)
    fail(kOp, "Nearest does not take align_corners");
  const auto steps = [&] { return arange(length, {DType::Float64, x.device()}); };
  if (options.interpolation == Interpolation::Nearest)
    return index_select(x, -1, cast(steps() * size / length, DType::Int64));

  const Tensor signal = cast(x, inexact_dtype(x.dtype()));
  const int taps = options.interpolation == Interpolation::Cubic ? 4 : 2;
  const int64_t from = aligns ? size - 1 : size,
                to = std::max<int64_t>(aligns ? length - 1 : length, 1);
  if (from > 0 && to > from && to % from == 0)
    return stretched_evenly(signal, length, to / from, taps, aligns);
  const Tensor places = aligns ? steps() * from / to : (steps() + 0.5) * from / to - 0.5;
  const Tensor left = floor(places);
  Tensor y;
  int tap = 1 - taps / 2;
  for (const Tensor& weight : lagrange_weights(places - left, taps, signal.dtype())) {
    const Tensor index = cast(minimum(maximum(left + tap++, 0), size - 1), DType::Int64);
    const Tensor term = index_select(signal, -1, index) * weight;
    y = y.defined() ? y + term : term;
  }
  return y;
}

}  // namespace reel
