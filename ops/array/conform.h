// Small taped steps that many ops share.
#pragma once

#include <reel/ops/creation.h>
#include <reel/ops/views.h>

#include <reel/ops/elementwise.h>
#include "ops/arguments.h"

namespace reel::detail {

/// Float64 or Complex128.
inline Tensor widened(const Tensor& x) { return cast(x, wide_dtype(inexact_dtype(x.dtype()))); }

/// A derivative that is undefined stands for zeros.
inline Tensor or_zeros(const Tensor& found, const Tensor& like) {
  return found.defined() ? found : zeros_like(like);
}

/// tangent * slope and tangent / divisor, and exactly zero for a zero tangent.
Tensor chain_tangent(const Tensor& tangent, const Tensor& slope);
Tensor chain_tangent_divided(const Tensor& tangent, const Tensor& divisor);

/// Where y = abs(z) is 0 it has no slope, so its square would have no curvature either. This is a
/// term of zeros that puts the curvature back, or undefined if y is no such result or no higher
/// derivative can be asked for.
Tensor curvature_of_square(const Tensor& y);

Tensor squared_magnitude(const Tensor& z);

/// Of a floating x.
Tensor cube(const Tensor& x);

/// The square root, with a gradient of 0 at 0, where it has no finite slope.
inline Tensor root_of(const Tensor& x) { return where(x == 0, 0, sqrt(x)); }

/// Cuts an axis to `size`, or extends it with zeros.
inline Tensor fitted_to(const Tensor& x, Axis axis, int64_t size) {
  Shape missing = x.shape();
  missing[axis] = size - missing[axis];
  return missing[axis] <= 0 ? slice(x, axis, 0, size)
                            : concat({x, zeros(missing, x.options())}, axis);
}

/// The `size` past samples of a state, which may be undefined, and then x, in x's precision.
inline Tensor after_state(const char* op, const Tensor& state, int64_t size, const Tensor& x) {
  const Shape shape = resized(x.shape(), -1, size);
  Tensor past = state.defined() ? state : zeros({}, x.options());
  check_state(op, past, shape, x);
  if (is_inexact(x.dtype()))
    past = cast(past, is_complex(past.dtype()) ? complex_dtype(x.dtype()) : x.dtype());
  return concat({broadcast_to(past, shape), x}, -1);
}

/// For a causal op: x after its `size` past samples, and the last `size` of those as the next
/// state. x must be a whole number of `unit`s.
inline std::pair<Tensor, Tensor> continued(const char* op, const Tensor& x, const Tensor& state,
                                           int64_t size, int64_t unit, const char* unit_name) {
  const int64_t length = x.shape()[resolve_axis(op, -1, x.shape())];
  if (length % unit != 0)
    fail(op, "a chunk's length must be a multiple of the ", unit_name, ", ", unit, ", got x ",
         x.shape());
  if (size > 0) note_memory(op, length, state);
  const Tensor line = after_state(op, state, size, x);
  return {line, clone(slice(line, -1, length, length + size))};
}

}  // namespace reel::detail
