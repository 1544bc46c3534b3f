// Refusing an op's arguments.
#pragma once

#include <reel/core/tensor.h>

#include "autograd/tape/value_checks.h"
#include "core/fail.h"
#include "core/program/recorder.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/geometry.h"

namespace reel::detail {

inline void require_defined(const char* op, const char* name, const Tensor& tensor) {
  if (!tensor.defined()) fail(op, name, " is an undefined tensor");
}

inline void require_same_device(const char* op, const Tensor& a, const Tensor& b) {
  if (a.device() == b.device()) return;
  fail(op, "its tensors are on different devices, ", a.device(), " and ", b.device(),
       "; move one with to()");
}

inline void check_state(const char* op, const Tensor& state, const Shape& shape, const Tensor& x) {
  require_same_device(op, x, state);
  if (!broadcasts_to(state.shape(), shape))
    fail(op, "state must have shape ", shape, " for x ", x.shape(), ", got ", state.shape());
}

}  // namespace reel::detail
