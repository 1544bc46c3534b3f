// The elementwise, reducing and list kernels on tensors, untaped: what the tape itself computes
// with, and what ops build on.
#pragma once

#include <reel/core/scalar.h>
#include <reel/core/tensor.h>

#include <initializer_list>
#include <span>

#include "kernels/array/map/map.h"
#include "kernels/array/reduce/reduce.h"
#include "kernels/optimizer/update/update.h"

namespace reel::detail {

/// A tensor or a number.
struct Term {
  Term(const Tensor& value) : tensor(value) { (void)value.dtype(); }
  template <std::convertible_to<Scalar> Number>
  Term(Number value) : number(value) {}

  bool is_tensor() const { return tensor.defined(); }

  Tensor tensor;
  Scalar number = 0;
};

Tensor map_function(int function, DType dtype, std::initializer_list<Term> terms);

/// Function::value<dtype> of the broadcast terms, which are converted as its signature asks.
template <class Function>
Tensor map(DType dtype, std::initializer_list<Term> terms) {
  return map_function(MapFunctions::index_of<Function>(), dtype, terms);
}

/// As kernels/support/chain.h has it for numbers.
inline Tensor chain(const Tensor& gradient, const Tensor& slope) {
  return map<fn::Chain>(gradient.dtype(), {gradient, slope});
}

/// A set of axes: bit i stands for axis i.
using AxisMask = unsigned;

/// Reduced axes stay, with size 1. A sum is divided by `divisor`.
Tensor reduce(Reduction reduction, const Tensor& x, AxisMask axes, double divisor = 1);

/// The mean of (a - b)^2, without axes. Both are contiguous, and of one floating dtype.
Tensor mean_squared_difference(const Tensor& a, const Tensor& b);

/// In Float64, along the last axis of a floating x, which stays.
Tensor mean_of_squares(const Tensor& x);

Tensor sum_of_function(int function, int axis, const Tensor& x, const Tensor& other);

/// Sums a map along an axis, which stays, without storing it. The inputs are alike, and floating.
template <class Function>
Tensor sum_of(int axis, const Tensor& x, const Tensor& other = {}) {
  return sum_of_function(MapFunctions::index_of<Function>(), axis, x, other);
}

/// Along the first axis of a contiguous floating tensor, into any floating dtype.
Tensor sum_of_parts(const Tensor& parts, DType dtype);

/// Undoes the broadcast of `shape` to the gradient's, and converts to `dtype`.
Tensor fit_gradient(const Tensor& gradient, const Shape& shape, DType dtype);

/// Positions in `tensors`, in one group for each dtype and device among them.
std::vector<std::vector<size_t>> group_alike(const Tensors& tensors);

/// With one command for each dtype and device. `others` is the addends, or the root of a factor.
void update_gradients(GradientRule rule, Tensors& gradients, const Tensors& others = {});

}  // namespace reel::detail
