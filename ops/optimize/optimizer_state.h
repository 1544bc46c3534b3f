#pragma once

#include <reel/ops/optimizers.h>

namespace reel::detail {

struct OptimizerState {
  UpdateRule rule;
  Tensors parameters, gradients, steps, averages[2], own_settings;  // by parameter
  std::vector<std::vector<size_t>> alike;
  Tensors settings;  // by group
  NamedTensors by_name;

  static const OptimizerState& of(const Optimizer& optimizer) { return *optimizer.state_; }
  void step(const Tensor& condition);
};

}  // namespace reel::detail
