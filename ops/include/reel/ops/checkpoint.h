// All that a training run needs to go on as if it had never stopped, in one safetensors file.
#pragma once

#include <reel/ops/nn.h>
#include <reel/ops/optimizers.h>

#include <filesystem>

namespace reel {

/// Saves the weights, the optimizer's state and settings under the weights' names, the random
/// generators of the CPU and of the weights' device, and `extra`. It is atomic. The optimizer may
/// train only some of the weights, but no others. Gradients are not saved.
void save_checkpoint(const std::filesystem::path& path, const nn::Parameters& weights,
                     const Optimizer& optimizer, const NamedTensors& extra = {});

/// Writes those back in place, so existing graphs go on from there, and returns `extra` on the
/// weights' device. A missing, unknown or misshapen name throws before anything is changed.
NamedTensors load_checkpoint(const std::filesystem::path& path, const nn::Parameters& weights,
                             Optimizer& optimizer);

}  // namespace reel
