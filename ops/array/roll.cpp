#include <reel/ops/roll.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/array/shift/shift.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

// x without the repeats along its lanes' axes, which a crop would otherwise expand to read a
// little.
Tensor source_for(Shift& kernel, const Tensor& x, int axis) {
  Shape shape = x.shape();
  int first_of_cell = shape.size();
  int64_t cell = 1;
  while (first_of_cell > axis + 1 && cell * size_of(x.dtype()) != kernel.cell_bytes)
    cell *= shape[--first_of_cell];
  for (int each = 0; each < first_of_cell; ++each) {
    if (each != axis && x.strides()[each] == 0) shape[each] = std::min<int64_t>(shape[each], 1);
  }
  const Shape all_strides = broadcast_strides(shape, contiguous_strides(shape), x.shape());
  Shape lanes, strides;
  for (int each = 0; each < first_of_cell && x.numel() > 0; ++each) {
    if (each == axis) continue;
    lanes.push_back(x.shape()[each]);
    strides.push_back(all_strides[each] / cell);
  }
  kernel.start_of_lane = {lanes, {strides}};
  kernel.source_step = product(shape, axis + 1, first_of_cell);
  return dense(shape == x.shape() ? x : view_into(x, shape, x.strides()));
}

Tensor run(const char* op, Shift kernel, const Tensor& x, const Tensor& shifts, int axis) {
  Tensor y = allocate(op, resized(x.shape(), axis, kernel.result_length), x.options());
  const Tensor source = source_for(kernel, x, axis);
  launch(kernel, {.y = y, .x = source, .shifts = shifts});
  if (!is_taped(x)) return y;
  Shift back = kernel;
  std::swap(back.slabs.length, back.result_length);
  back.sign = -back.sign;
  const Saved saved(shifts);
  return tape_linear(
      op, x, y, [=](const Tensor& g) { return run(op, back, g, *saved, axis); },
      [=](const Tensor& dx) { return run(op, kernel, dx, *saved, axis); });
}

Tensor by_number(const char* op, const Tensor& x, int64_t shift, Axis along, bool wraps) {
  const int axis = resolve_axis(op, along, x.shape());
  const auto [outer, length, inner] = slabs_of(x.shape(), axis);
  const Shift kernel{
      {outer, length, 1}, inner * size_of(x.dtype()), length, {}, shift, 1, DType::Int64,
      wraps ? 1 : 0};
  return run(op, kernel, x, {}, axis);
}

Shift describe(const char* op, const char* name, const Tensor& x, const Tensor& shifts, int axis) {
  require_same_device(op, x, shifts);
  if (!is_integer(shifts.dtype())) fail(op, name, " must be Int32 or Int64, got ", shifts.dtype());
  const Shape rows = without_axis(x.shape(), axis);
  Shape given = shifts.shape();
  while (given.size() < rows.size()) given.push_back(1);
  if (!broadcasts_to(given, rows)) {
    fail(op, name, " of shape ", shifts.shape(), " must line up with the first axes of ", rows,
         ", which is x ", x.shape(), " without axis ", axis);
  }
  // Trailing axes that share a shift move together, as one cell, unless they only repeat.
  int varying = rows.size();
  while (varying > axis && given[varying - 1] == 1 &&
         (rows[varying - 1] == 1 || x.strides()[varying] != 0))
    --varying;
  const Shape all_strides = broadcast_strides(given, contiguous_strides(given), rows);
  Shape lanes, strides;
  for (int i = 0; i < varying; ++i) {
    lanes.push_back(rows[i]);
    strides.push_back(all_strides[i]);
  }
  const int64_t length = x.shape()[axis];
  return {{product(rows, 0, axis), length, product(rows, axis, varying)},
          product(rows, varying, rows.size()) * size_of(x.dtype()),
          length,
          {lanes, {strides}},
          0,
          1,
          shifts.dtype(),
          0};
}

Tensor by_tensor(const char* op, const Tensor& x, const Tensor& shifts, Axis along, bool wraps) {
  const int axis = resolve_axis(op, along, x.shape());
  Shift kernel = describe(op, "shifts", x, shifts, axis);
  kernel.wraps = wraps ? 1 : 0;
  return run(op, kernel, x, dense(shifts), axis);
}

}  // namespace

Tensor roll(const Tensor& x, int64_t shift, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return by_number("roll", x, shift, axis, true);
}

Tensor roll(const Tensor& x, const Tensor& shifts, Axis axis) {
  REEL_REQUIRE_DEFINED(x, shifts);
  return by_tensor("roll", x, shifts, axis, true);
}

Tensor shift(const Tensor& x, int64_t shift, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return by_number("shift", x, shift, axis, false);
}

Tensor shift(const Tensor& x, const Tensor& shifts, Axis axis) {
  REEL_REQUIRE_DEFINED(x, shifts);
  return by_tensor("shift", x, shifts, axis, false);
}

Tensor crop(const Tensor& x, const Tensor& offsets, int64_t length, Axis axis) {
  REEL_REQUIRE_DEFINED(x, offsets);
  int at = resolve_axis("crop", axis, x.shape());
  if (length < 0) fail("crop", "length must not be negative, got ", length);
  Shape shape = x.shape();
  for (; shape.size() <= offsets.shape().size() && shape.size() < kMaxRank; ++at)
    shape = with_axis(shape, 0, 1);
  for (int i = 0; i < std::min(offsets.shape().size(), shape.size() - 1); ++i) {
    if (int64_t& size = shape[i < at ? i : i + 1]; size == 1) size = offsets.shape()[i];
  }
  const Tensor rows = shape == x.shape() ? x : broadcast_to(x, shape);
  Shift kernel = describe("crop", "offsets", rows, offsets, at);
  kernel.result_length = length;
  kernel.sign = -1;
  return run("crop", kernel, rows, dense(offsets), at);
}

}  // namespace reel
