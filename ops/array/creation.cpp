#include <reel/ops/creation.h>

#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/array/ramp/ramp.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

Tensor make_ramp(Ramp ramp, Options options) {
  if (options.dtype == DType::Bool) fail(ramp.name(), "is not defined for Bool");
  Tensor result = allocate(ramp.name(), {ramp.count}, options);
  launch(ramp, {.result = result});
  return result;
}

bool are_integers(Scalar a, Scalar b, Scalar c) {
  return !is_inexact(promote(a.dtype(), promote(b.dtype(), c.dtype())));
}

// The distance may not fit a signed integer.
uint64_t steps_between(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? stop <= start : stop >= start) return 0;
  const uint64_t ahead = static_cast<uint64_t>(stop) - static_cast<uint64_t>(start);
  return step > 0 ? (ahead - 1) / step + 1 : (-ahead - 1) / -static_cast<uint64_t>(step) + 1;
}

}  // namespace

Tensor empty(const Shape& shape, Options options) { return allocate("empty", shape, options); }
Tensor zeros(const Shape& shape, Options options) { return filled("zeros", shape, 0, options); }
Tensor ones(const Shape& shape, Options options) { return filled("ones", shape, 1, options); }
Tensor full(const Shape& shape, Scalar value, Options options) {
  return filled("full", shape, value, options);
}
Tensor zeros_like(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return zeros(x.shape(), x.options());
}
Tensor ones_like(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return ones(x.shape(), x.options());
}
Tensor full_like(const Tensor& x, Scalar value) {
  REEL_REQUIRE_DEFINED(x);
  return full(x.shape(), value, x.options());
}

Tensor arange(int64_t count, Options options) {
  if (count < 0) fail("arange", "count must not be negative, got ", count);
  return arange(0, count, 1, options);
}

Tensor arange(Scalar start, Scalar stop, Scalar step) {
  return arange(start, stop, step,
                {are_integers(start, stop, step) ? DType::Int64 : DType::Float32});
}

Tensor arange(Scalar start, Scalar stop, Scalar step, Options options) {
  const double first = start.number().real(), stride = step.number().real();
  const bool is_exact = are_integers(start, stop, step);
  const double steps =
      is_exact ? 0 : std::max(std::ceil((stop.number().real() - first) / stride), 0.0);
  const uint64_t whole_steps =
      is_exact && stride != 0 ? steps_between(start.integer(), stop.integer(), step.integer()) : 0;
  if (stride == 0 || !(steps + static_cast<double>(whole_steps) < 0x1p62)) {
    fail("arange", "steps of ", stride, " from ", first, " to ", stop.number().real(),
         " are too many to count");
  }
  const auto count = is_exact ? static_cast<int64_t>(whole_steps) : static_cast<int64_t>(steps);
  return make_ramp({count, first, stride, 0, start.integer(), step.integer(),
                    is_exact ? Ramp::Form::Integer : Ramp::Form::Stepped, options.dtype},
                   options);
}

Tensor linspace(double start, double stop, int64_t count, Options options) {
  if (count < 0) fail("linspace", "count must not be negative, got ", count);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  return make_ramp({count, start, step, stop, 0, 0, Ramp::Form::Spanning, options.dtype}, options);
}

Tensor eye(int64_t size, Options options) {
  Tensor result = filled("eye", {size, size}, 0, options);
  fill("eye", view_into(result, {size}, {size + 1}), 1);
  return result;
}

}  // namespace reel
