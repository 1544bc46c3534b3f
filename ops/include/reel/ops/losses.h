#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// The mean of |prediction - target|^2. The shapes must be equal: a silent broadcast here is a
/// classic way to train on the wrong thing.
Tensor mse_loss(const Tensor& prediction, const Tensor& target);

}  // namespace reel
