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

/// `names` is the arguments' names, with commas between them.
template <class... Arguments>
void require_all_defined(const char* op, std::string_view names, const Arguments&... arguments) {
  if ((arguments.defined() && ...)) return;
  for (const bool is_defined : {arguments.defined()...}) {
    if (!is_defined) fail(op, names.substr(0, names.find(',')), " is an undefined tensor");
    names.remove_prefix(names.find(',') + 2);
  }
}

/// The first line of a public op, which names the op and the argument that is undefined.
#define REEL_REQUIRE_DEFINED(...) \
  ::reel::detail::require_all_defined(__func__, #__VA_ARGS__, __VA_ARGS__)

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
