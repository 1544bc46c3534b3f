#pragma once

#include <reel/core/tensor.h>

namespace reel::detail {

/// What a draw on that device reads and advances.
Tensor generator_state(Device device);

}  // namespace reel::detail
