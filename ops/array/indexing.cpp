#include <reel/ops/creation.h>
#include <reel/ops/indexing.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/array/gather/gather.h"
#include "kernels/array/shift/shift.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

void check_padding(const char* op, int64_t left, int64_t right) {
  if (std::min(left, right) < 0 || std::max(left, right) > kMostElements)
    fail(op, "padding must be in [0, 2^48], got ", left, " and ", right);
}

void check_index(const char* op, const Tensor& x, const Tensor& index) {
  require_same_device(op, x, index);
  if (!is_integer(index.dtype())) fail(op, "index must be Int32 or Int64, got ", index.dtype());
}

// The index has the result's shape, or is one list for all lanes.
Tensor pick(const char* op, const Tensor& x, int axis, const Tensor& index, bool is_shared) {
  const Tensor steps = dense(index, DType::Int64);
  const auto size = static_cast<double>(x.shape()[axis]);
  refuse_outside(op, steps, {0, size - 1, size}, "index {value} is out of range for size {limit}");
  const Gather kernel{slabs_of(x.shape(), axis), is_shared ? index.numel() : index.shape()[axis],
                      x.dtype(), is_shared ? 1 : 0};
  Tensor y = allocate(op, resized(x.shape(), axis, kernel.count), x.options());
  launch(kernel, {.y = y, .x = dense(x), .index = steps});
  return tape_linear(
      op, x, y,
      [op, kernel, full = x.shape(), saved = Saved(steps)](const Tensor& g) {
        Tensor dx = allocate(op, full, g.options());
        launch(GatherBackward{kernel}, {.dx = dx, .dy = dense(g), .index = *saved});
        return dx;
      },
      [op, axis, is_shared, saved = Saved(index)](const Tensor& dx) {
        return pick(op, dx, axis, *saved, is_shared);
      });
}

Tensor pad_with_zeros(const Tensor& x, int64_t left, int64_t right, int axis) {
  const Slabs slabs = slabs_of(x.shape(), axis);
  const int64_t length = left + slabs.length + right;
  Tensor y = allocate("pad", resized(x.shape(), axis, length), x.options());
  launch(Shift{.slabs = {slabs.outer, slabs.length, 1},
               .cell_bytes = slabs.inner * size_of(x.dtype()),
               .result_length = length,
               .constant = left,
               .sign = 1,
               .shift_dtype = DType::Int64,
               .start_of_lane = {{slabs.outer}, {Shape{slabs.length}}},
               .source_step = 1},
         {.y = y, .x = dense(x)});
  return tape_linear(
      "pad", x, y, [=](const Tensor& g) { return slice(g, axis, left, left + slabs.length); },
      [=](const Tensor& dx) { return pad_with_zeros(dx, left, right, axis); });
}

// Steps [begin, end) of the signal that repeats `period` for ever; begin is not positive.
Tensor repeat_period(const Tensor& period, int64_t begin, int64_t end, int axis) {
  const auto [outer, length, inner] = slabs_of(period.shape(), axis);
  const int64_t before = ceil_div(-begin, length), turns = before + ceil_div(end, length);
  const Tensor all =
      broadcast_to(reshape(period, {outer, 1, length * inner}), {outer, turns, length * inner});
  return clone(slice(reshape(all, resized(period.shape(), axis, turns * length)), axis,
                     before * length + begin, before * length + end));
}

}  // namespace

Tensor pad(const Tensor& x, int64_t left, int64_t right, PadMode mode, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("pad", axis, x.shape());
  check_padding("pad", left, right);
  if (mode == PadMode::Zeros || left + right == 0) return pad_with_zeros(x, left, right, at);
  const int64_t length = x.shape()[at];
  if (length == 0) fail("pad", "an empty axis can only be padded with zeros, and x is ", x.shape());
  if (mode == PadMode::Replicate || length == 1) {
    const auto repeated = [&](int64_t step, int64_t count) {
      return broadcast_to(slice(x, at, step, step + 1), resized(x.shape(), at, count));
    };
    return concat({repeated(0, left), x, repeated(length - 1, right)}, at);
  }
  const int64_t skipped = mode == PadMode::Reflect ? 1 : 0;
  if (std::max(left, right) > length - skipped) {
    const int64_t way_back = mode == PadMode::Circular ? 0 : length - 2 * skipped;
    return repeat_period(pad(x, 0, way_back, mode, at), -left, length + right, at);
  }
  const auto head = [&](int64_t count) { return slice(x, at, skipped, skipped + count); };
  const auto tail = [&](int64_t count) {
    return slice(x, at, length - skipped - count, length - skipped);
  };
  if (mode == PadMode::Circular) return concat({tail(left), x, head(right)}, at);
  return concat({flip(head(left), at), x, flip(tail(right), at)}, at);
}

Tensor pad_constant(const Tensor& x, int64_t left, int64_t right, Scalar value, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const int at = resolve_axis("pad_constant", axis, x.shape());
  check_padding("pad_constant", left, right);
  const Tensor one = filled("pad_constant", {}, value, x.options());
  const auto margin = [&](int64_t size) { return broadcast_to(one, resized(x.shape(), at, size)); };
  return concat({margin(left), x, margin(right)}, at);
}

Tensor gather(const Tensor& x, Axis axis, const Tensor& index) {
  REEL_REQUIRE_DEFINED(x, index);
  const int at = resolve_axis("gather", axis, x.shape());
  const Shape& shape = index.shape();
  check_index("gather", x, index);
  Tensor source = x;
  for (int other = 0; other < x.shape().size(); ++other) {
    if (shape.size() != x.shape().size() || (other != at && shape[other] > x.shape()[other]))
      fail("gather", "index of shape ", shape, " does not fit x ", x.shape(), " along axis ", at);
    if (other != at && shape[other] < x.shape()[other])
      source = slice(source, other, 0, shape[other]);
  }
  return pick("gather", source, at, index, false);
}

Tensor index_select(const Tensor& x, Axis axis, const Tensor& index) {
  REEL_REQUIRE_DEFINED(x, index);
  const int at = resolve_axis("index_select", axis, x.shape());
  check_index("index_select", x, index);
  if (index.shape().size() > 1)
    fail("index_select", "index must have one axis, got shape ", index.shape());
  return pick("index_select", x, at, index, true);
}

}  // namespace reel
