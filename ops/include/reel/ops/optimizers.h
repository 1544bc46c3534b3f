// Optimizers with PyTorch's formulas and defaults. Their settings and step counts live in tensors,
// so a graph follows them, and one command updates all parameters of a dtype.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

struct AdamOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 0;
};
struct AdamWOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 1e-2;
};
struct SgdOptions {
  double lr = 1e-3, momentum = 0, dampening = 0, weight_decay = 0;
  bool nesterov = false;
};

template <class GroupOptions>
struct ParameterGroup {
  Tensors parameters;
  GroupOptions options = {};
};

namespace detail {
struct OptimizerState;
enum class UpdateRule;
struct OptimizerGroup {
  Tensors parameters;
  std::vector<double> settings;
};
}  // namespace detail

/// What all optimizers share. Copies share their state.
class Optimizer {
 public:
  void zero_grad();
  /// Updates each parameter from its grad(), in place. As in PyTorch, one that has been given no
  /// gradient since zero_grad(), by backward(), assign() or data(), is left alone.
  void step();
  /// The same if `condition`, one Bool, is true; otherwise nothing changes, not even the step
  /// counts. The device decides, so this works in a graph.
  void step_if(const Tensor& condition);
  /// Steps unless a gradient has a NaN or an infinity, or is so large that the sum of squares would
  /// overflow its dtype. Returns whether it did, as a Bool.
  Tensor step_if_finite();

  /// For all groups, or for one. Takes effect between replays; throws inside a step being recorded.
  void set_lr(double lr);
  void set_lr(double lr, int group);

  /// A snapshot: the running averages, each parameter's step count and each group's settings, rate
  /// included.
  NamedTensors state() const;
  /// Writes such a snapshot back in place, so existing graphs see it. It may be on any device.
  void load_state(const NamedTensors& state);

 protected:
  Optimizer(const char* name, detail::UpdateRule rule,
            const std::vector<detail::OptimizerGroup>& groups);

 private:
  friend struct detail::OptimizerState;

  std::shared_ptr<detail::OptimizerState> state_;
};

/// The Euclidean norm of all the parameters' gradients together, as a Float64.
Tensor grad_norm(const Tensors& parameters);
/// Scales the gradients by min(1, max_norm / (norm + 1e-6)), and returns the norm they had.
Tensor clip_grad_norm(const Tensors& parameters, double max_norm);

class Adam : public Optimizer {
 public:
  explicit Adam(Tensors parameters, AdamOptions options = {});
  explicit Adam(std::initializer_list<Tensor> parameters, AdamOptions options = {})
      : Adam(Tensors(parameters), options) {}
  explicit Adam(const std::vector<ParameterGroup<AdamOptions>>& groups);
};

/// Adam with the weight decay applied to the weights, not added to the gradients.
class AdamW : public Optimizer {
 public:
  explicit AdamW(Tensors parameters, AdamWOptions options = {});
  explicit AdamW(std::initializer_list<Tensor> parameters, AdamWOptions options = {})
      : AdamW(Tensors(parameters), options) {}
  explicit AdamW(const std::vector<ParameterGroup<AdamWOptions>>& groups);
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(Tensors parameters, SgdOptions options = {});
  explicit Sgd(std::initializer_list<Tensor> parameters, SgdOptions options = {})
      : Sgd(Tensors(parameters), options) {}
  explicit Sgd(const std::vector<ParameterGroup<SgdOptions>>& groups);
};

}  // namespace reel
