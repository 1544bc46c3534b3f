#include "ops/filters/coefficients.h"
#include <reel/ops/views.h>

namespace reel::detail {

void check_coefficients(const char* op, const char* name, const Tensor& coefficients, bool is_sos) {
  const Shape& shape = coefficients.shape();
  const int own_axes = is_sos ? 2 : 1;
  if (shape.size() < own_axes || shape[-own_axes] == 0 || (is_sos && shape[-1] != 6)) {
    fail(op, name, " must have shape ", is_sos ? "[..., S, 6] with S" : "[..., N] with N",
         " at least 1, got ", shape);
  }
}

Shape leading_axes(const char* op, const char* name, const Tensor& coefficients, int own_axes,
                   const Shape& rows, const Tensor& x) {
  require_same_device(op, x, coefficients);
  const Shape& shape = coefficients.shape();
  Shape leading;
  for (int axis = 0; axis < shape.size() - own_axes; ++axis) leading.push_back(shape[axis]);
  if (!leading.empty() && (leading.size() != rows.size() || !broadcasts_to(leading, rows))) {
    fail(op, name, " of shape ", shape, " does not fit x ", x.shape(),
         ": its leading axes must be none, or ", rows, " with any of them 1");
  }
  return leading;
}

Tensor fed_to_bank(const Tensor& x, Axis axis, std::initializer_list<Tensor> coefficients,
                   int own_axes) {
  if (!x.defined()) return x;
  Shape shape = x.shape();
  const int64_t time = axis.value < 0 ? axis.value + shape.size() : axis.value;
  if (time < 0 || time >= shape.size()) return x;
  for (const Tensor& each : coefficients) {
    if (!each.defined() || each.shape().size() - own_axes != shape.size() - 1) continue;
    for (int row = 0; row + 1 < shape.size(); ++row) {
      int64_t& size = shape[row < time ? row : row + 1];
      if (size != 1 && each.shape()[row] != 1 && each.shape()[row] != size) return x;
      if (size == 1) size = each.shape()[row];
    }
  }
  return shape == x.shape() ? x : broadcast_to(x, shape);
}

Tensor fed_to_values(const char* op, const Tensor& x, int axis, const char* name,
                     const Tensor& values) {
  require_same_device(op, x, values);
  Shape shape = x.shape();
  for (int back = -1; back >= -std::min(shape.size(), values.shape().size()); --back) {
    if (shape[back] == 1 && back + shape.size() != axis) shape[back] = values.shape()[back];
  }
  if (!broadcasts_to(values.shape(), shape))
    fail(op, name, " of shape ", values.shape(), " does not broadcast to x ", x.shape());
  return shape == x.shape() ? x : broadcast_to(x, shape);
}

Shape strides_over_rows(const Shape& leading, const Shape& rows, int64_t size) {
  Shape strides = broadcast_strides(leading, contiguous_strides(leading), rows);
  for (int axis = 0; axis < rows.size(); ++axis) strides[axis] *= size;
  return strides;
}

DType filtered_dtype(const Tensor& x, std::initializer_list<Tensor> others) {
  const DType dtype = inexact_dtype(x.dtype());
  const auto has_complex = [](const Tensor& other) {
    return other.defined() && is_complex(other.dtype());
  };
  return std::ranges::any_of(others, has_complex) ? complex_dtype(dtype) : dtype;
}

Fault zero_a0_fault(const char* op, bool is_sos) {
  const char* message = is_sos ? "a[0] must not be 0, but is in section {position}"
                               : "a[0] must not be 0, but is in filter {position}";
  return {std::bit_cast<uintptr_t>(op), std::bit_cast<uintptr_t>(message), 0, 0, 0};
}

void refuse_zero_a0(const char* op, const Tensor& a, bool is_sos) {
  refuse_zero(op, a, is_sos ? 3 : 0, a.shape()[-1],
              std::bit_cast<const char*>(zero_a0_fault(op, is_sos).message));
}

}  // namespace reel::detail
