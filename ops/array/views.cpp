#include <reel/ops/creation.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/program/recorder.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

Tensor reshaped_as(const char* op, const Tensor& x, const Tensor& y) {
  return tape_view(
      op, x, y, [shape = x.shape()](const Tensor& g) { return reshape(g, shape); },
      [shape = y.shape()](const Tensor& dx) { return reshape(dx, shape); });
}

Shape infer_shape(const Tensor& x, const Shape& wanted) {
  Shape shape = wanted;
  const int64_t* unknown = std::ranges::find(wanted, -1);
  if (unknown != wanted.end()) {
    shape[unknown - wanted.begin()] = 1;
    const int64_t known = element_count("reshape", shape);
    if (known == 0) fail("reshape", "the -1 in ", wanted, " could be any size");
    shape[unknown - wanted.begin()] = x.numel() / known;
  }
  if (element_count("reshape", shape) != x.numel())
    fail("reshape", "cannot turn shape ", x.shape(), " into ", wanted);
  return shape;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  REEL_REQUIRE_DEFINED(x);
  const Shape sizes = infer_shape(x, shape);
  const auto strides = reshaped_strides(x.shape(), x.strides(), sizes);
  if (!strides) return reshape(contiguous(x), sizes);
  if (Recorder* recorder = Recorder::current()) recorder->note_view_or_copy(x, x);
  return reshaped_as("reshape", x, view_into(x, sizes, *strides));
}

Tensor squeeze(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  Shape shape, strides;
  for (int axis = 0; axis < x.shape().size(); ++axis) {
    if (x.shape()[axis] == 1) continue;
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return reshaped_as("squeeze", x, view_into(x, shape, strides));
}

Tensor squeeze(const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("squeeze", axis, x.shape());
  if (x.shape()[at] != 1)
    fail("squeeze", "axis ", axis.value, " of shape ", x.shape(), " does not have size 1");
  return reshaped_as("squeeze", x,
                     view_into(x, without_axis(x.shape(), at), without_axis(x.strides(), at)));
}

Tensor unsqueeze(const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("unsqueeze", axis, with_axis(x.shape(), 0, 1));
  return reshaped_as("unsqueeze", x,
                     view_into(x, with_axis(x.shape(), at, 1), with_axis(x.strides(), at, 1)));
}

Tensor permute(const Tensor& x, const Axes& axes) {
  REEL_REQUIRE_DEFINED(x);
  const int rank = x.shape().size();
  if (std::ssize(axes.values) != rank) {
    fail("permute", "shape ", x.shape(), " needs ", rank, " axes, got ", axes.values.size());
  }
  Shape shape, strides;
  std::vector<int> inverse(rank, -1);
  for (const Axis axis : axes.values) {
    const int from = resolve_axis("permute", axis, x.shape());
    if (inverse[from] >= 0) fail("permute", "axis ", from, " is given twice");
    inverse[from] = shape.size();
    shape.push_back(x.shape()[from]);
    strides.push_back(x.strides()[from]);
  }
  return tape_view(
      "permute", x, view_into(x, shape, strides),
      [inverse = std::move(inverse)](const Tensor& g) { return permute(g, inverse); },
      [axes](const Tensor& dx) { return permute(dx, axes); });
}

Tensor transpose(const Tensor& x, Axis axis0, Axis axis1) {
  REEL_REQUIRE_DEFINED(x);
  const int first = resolve_axis("transpose", axis0, x.shape());
  const int second = resolve_axis("transpose", axis1, x.shape());
  Shape shape = x.shape(), strides = x.strides();
  std::swap(shape[first], shape[second]);
  std::swap(strides[first], strides[second]);
  const auto again = [=](const Tensor& each) { return transpose(each, first, second); };
  return tape_view("transpose", x, view_into(x, shape, strides), again, again);
}

Tensor slice(const Tensor& x, Axis axis, int64_t start, int64_t stop, int64_t step) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("slice", axis, x.shape());
  if (step == 0) fail("slice", "step must not be 0");
  const int64_t size = x.shape()[at], back = step < 0 ? 1 : 0;
  const auto clip = [&](int64_t position) {
    return std::clamp(position < 0 ? position + size : position, -back, size - back);
  };
  step = std::clamp(step, -size - 1, size + 1);
  start = clip(start);
  stop = clip(stop);
  const int64_t count =
      std::max<int64_t>(0, ceil_div(step > 0 ? stop - start : start - stop, std::abs(step)));
  return tape_part("slice", x, {at, start, count, step});
}

Tensor select(const Tensor& x, Axis axis, int64_t index) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("select", axis, x.shape());
  const int64_t size = x.shape()[at];
  if (index < -size || index >= size) {
    fail("select", "index ", index, " is out of range for axis ", axis.value, " of shape ",
         x.shape());
  }
  return tape_part("select", x, {at, index < 0 ? index + size : index, 1, 1, true});
}

Tensors unbind(const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("unbind", axis, x.shape());
  Tensors parts;
  for (int64_t i = 0; i < x.shape()[at]; ++i)
    parts.push_back(tape_part("unbind", x, {at, i, 1, 1, true}));
  return parts;
}

Tensors chunk(const Tensor& x, int64_t count, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int64_t size = x.shape()[resolve_axis("chunk", axis, x.shape())];
  if (count < 1) fail("chunk", "count must be at least 1, got ", count);
  const int64_t each = ceil_div(size, count);
  std::vector<int64_t> sizes(size == 0 ? count : ceil_div(size, each), each);
  sizes.back() = size - each * (std::ssize(sizes) - 1);
  return split(x, sizes, axis);
}

Tensors split(const Tensor& x, const std::vector<int64_t>& sizes, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("split", axis, x.shape());
  int64_t left = x.shape()[at];
  for (const int64_t size : sizes) {
    if (size < 0) fail("split", "sizes must not be negative, got ", size);
    left = std::max<int64_t>(left, -1) - size;
  }
  if (left != 0) {
    fail("split", "the sizes add up to ", left < 0 ? "more" : "less", " than axis ", axis.value,
         " of shape ", x.shape());
  }
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(tape_part("split", x, {at, start, size}));
    start += size;
  }
  return parts;
}

Tensor flip(const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("flip", axis, x.shape());
  const int64_t stride = x.strides()[at];
  Tensor y = view_into(x, x.shape(), resized(x.strides(), at, -stride),
                       (x.shape()[at] - 1) * stride * size_of(x.dtype()), x.dtype());
  const auto again = [at](const Tensor& each) { return flip(each, at); };
  return tape_view("flip", x, std::move(y), again, again);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  REEL_REQUIRE_DEFINED(x);
  element_count("broadcast_to", shape);
  if (!broadcasts_to(x.shape(), shape))
    fail("broadcast_to", "shape ", x.shape(), " does not broadcast to ", shape);
  return tape_view("broadcast_to", x,
                   view_into(x, shape, broadcast_strides(x.shape(), x.strides(), shape)),
                   std::identity(), std::identity());
}

Tensor real(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return is_complex(x.dtype()) ? tape_part("real", x, {Part::kComplexParts, 0}) : x;
}

Tensor imag(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return is_complex(x.dtype()) ? tape_part("imag", x, {Part::kComplexParts, 1}) : zeros_like(x);
}

}  // namespace reel
