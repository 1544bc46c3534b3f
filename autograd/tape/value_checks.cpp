#include "autograd/tape/value_checks.h"

#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/array/check/check.h"

namespace reel::detail {
namespace {

void check(const char* op, const Tensor& x, CheckValues kernel, const char* message) {
  if (kernel.count == 0) return;
  kernel.fault.op = reinterpret_cast<uintptr_t>(op);
  kernel.fault.message = reinterpret_cast<uintptr_t>(message);
  launch(kernel, {.x = dense(x)});
}

}  // namespace

void refuse_zero(const char* op, const Tensor& x, int64_t first, int64_t stride,
                 const char* message) {
  check(op, x,
        {.first = first,
         .count = x.numel() / stride,
         .stride = stride,
         .rule = CheckValues::Rule::NotZero,
         .dtype = x.dtype()},
        message);
}

void refuse_outside(const char* op, const Tensor& x, Bounds bounds, const char* message) {
  check(op, x,
        {.count = x.numel(),
         .stride = 1,
         .low = bounds.low,
         .high = bounds.high,
         .fault = {.limit = bounds.limit},
         .rule = CheckValues::Rule::Within,
         .dtype = x.dtype()},
        message);
}

}  // namespace reel::detail
