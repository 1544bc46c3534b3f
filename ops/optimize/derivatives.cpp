#include "ops/optimize/derivatives.h"

#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

using Use = Linearized::Use;

Tensors unit_vectors_like(const Tensor& x) {
  Tensors units;
  for (const Tensor& row : unbind(eye(x.numel(), x.options())))
    units.push_back(reshape(row, x.shape()));
  return units;
}

Tensor gradient_of(const char* op, const UnaryFunction& f, const Tensor& x) {
  Linearized at_x = linearize(op, f, x, Use::PullOnce);
  require_one_number(op, at_x.outputs()[0]);
  return or_zeros(at_x.pull({ones_like(at_x.outputs()[0])})[0], x);
}

Tensor tangent_of(const char* op, const UnaryFunction& f, const Tensor& x, const Tensor& v) {
  require_defined(op, "v", v);
  require_same_device(op, x, v);
  if (v.shape() != x.shape()) fail(op, "v must have x's shape ", x.shape(), ", got ", v.shape());
  if (is_complex(v.dtype()) && !is_complex(x.dtype())) fail(op, "v must be real for a real x");
  Linearized at_x = linearize(op, f, x, Use::PushOrPull);
  return or_zeros(at_x.push({v})[0], at_x.outputs()[0]);
}

Tensor jacobian_of(const char* op, const UnaryFunction& f, const Tensor& x) {
  require_real(op, "x", x);
  Linearized at_x = linearize(op, f, x, Use::PushOrPull);
  const Tensor& y = at_x.outputs()[0];
  if (y.shape().size() + x.shape().size() > kMaxRank)
    fail(op, "shapes ", y.shape(), " and ", x.shape(), " have too many axes together");
  Shape shape = y.shape();
  for (const int64_t size : x.shape()) shape.push_back(size);
  if (element_count(op, shape) == 0) return zeros(shape, y.options());
  if (x.numel() < y.numel()) {
    Tensors each;
    for (const Tensor& unit : unit_vectors_like(x))
      each.push_back(or_zeros(at_x.push({unit})[0], y));
    const Tensor columns = reshape(stack(each, 0), {x.numel(), y.numel()});
    return reshape(contiguous(transpose(columns, 0, 1)), shape);
  }
  Tensors rows;
  for (const Tensor& unit : unit_vectors_like(y)) {
    rows.push_back(or_zeros(at_x.pull({unit})[0], x));
    if (is_complex(y.dtype()))
      rows.back() =
          complex(rows.back(), or_zeros(at_x.pull({unit * std::complex<double>(0, 1)})[0], x));
  }
  return reshape(cast(to(stack(rows, 0), y.device()), y.dtype()), shape);
}

// A derivative may be a view of v or of a value on the tape, and the caller must get its own.
Tensor owned(const Tensor& result) { return is_sole_owner(result) ? result : clone(result); }

}  // namespace

Linearized detail::linearize(const char* op, const UnaryFunction& f, const Tensor& x, Use use) {
  if (!f) fail(op, "the function is empty");
  const auto require_inexact = [op](const char* name, const Tensor& each) {
    require_defined(op, name, each);
    if (!is_inexact(each.dtype()))
      fail(op, name, " must be floating or complex, got ", each.dtype(), "; cast() it");
    return each;
  };
  const auto checked = [&](const Tensors& inputs) {
    return Tensors{require_inexact("the function's result", f(inputs[0]))};
  };
  return {op, {require_inexact("x", x)}, {true}, checked, use};
}

void detail::require_real(const char* op, const char* name, const Tensor& x) {
  require_defined(op, name, x);
  if (is_complex(x.dtype()))
    fail(op, name, " must be real, got ", x.dtype(), "; stack its real and imaginary parts");
}

void detail::require_one_number(const char* op, const Tensor& result) {
  require_defined(op, "the function's result", result);
  if (result.numel() == 1 && is_floating(result.dtype())) return;
  fail(op, "the function must give one real number, got ", result.dtype(), " of shape ",
       result.shape());
}

Tensor detail::real_numbers_of(const Tensor& x) {
  const Tensor row = reshape(widened(x), {x.numel()});
  return is_complex(x.dtype()) ? concat({real(row), imag(row)}, 0) : row;
}

Tensor jacobian(const UnaryFunction& f, const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return jacobian_of("jacobian", f, x);
}

Tensor jvp(const UnaryFunction& f, const Tensor& x, const Tensor& v) {
  REEL_REQUIRE_DEFINED(x, v);
  return owned(tangent_of("jvp", f, x, v));
}

Tensor hessian(const UnaryFunction& f, const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return jacobian_of("hessian", [&](const Tensor& at) { return gradient_of("hessian", f, at); }, x);
}

// The gradient of a tangent takes one backward pass, where the other order would take two.
Tensor hvp(const UnaryFunction& f, const Tensor& x, const Tensor& v) {
  REEL_REQUIRE_DEFINED(x, v);
  return owned(
      gradient_of("hvp", [&](const Tensor& at) { return tangent_of("hvp", f, at, v); }, x));
}

}  // namespace reel
