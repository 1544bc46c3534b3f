// A mistake in a tensor's values, which a kernel finds while it runs.
#pragma once

#include <reel/core/error.h>

#include <cstdint>

namespace reel::detail {

/// What a Fault is thrown as.
struct RefusedValue : Error {
  using Error::Error;
};

/// Plain numbers, so that it can travel in a parameter block and be written by a GPU.
struct Fault {
  /// The addresses of lasting strings. The message may hold {value}, {position} and {limit}.
  uintptr_t op, message;
  double limit, value;
  int64_t position;

  [[noreturn]] void raise(const char* suffix = "") const;
};

/// Where a GPU leaves the first fault since the host last looked.
struct FaultReport {
  Fault fault;
  volatile int is_pending;
};

}  // namespace reel::detail
