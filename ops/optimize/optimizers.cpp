#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/optimizers.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <limits>
#include <set>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "ops/arguments.h"
#include "ops/optimize/optimizer_state.h"

namespace reel {

using namespace detail;

void OptimizerState::step(const Tensor& condition) {
  for (const auto& group : alike) {
    std::vector<OptimizerStep::Row> rows;
    rows.reserve(group.size());
    for (const size_t i : group) {
      rows.push_back({.value = parameters[i],
                      .gradient = gradients[i],
                      .settings = own_settings[i],
                      .has_gradient = impl_of(gradients[i]).storage->has_gradient,
                      .steps = steps[i],
                      .average = averages[0][i],
                      .second_average = averages[1][i]});
    }
    launch(OptimizerStep{rule, parameters[group[0]].dtype()}, {.condition = condition}, rows);
  }
}

namespace {

double non_negative(const char* op, const char* name, double value) {
  if (!(value >= 0) || !is_finite(value))
    fail(op, name, " must be finite and not negative, got ", value);
  return value;
}

double below_one(const char* op, const char* name, double value) {
  if (!(value >= 0 && value < 1)) fail(op, name, " must be in [0, 1), got ", value);
  return value;
}

// In the order of AdamSettings.
template <class AnyAdamOptions>
std::vector<double> settings_of(const char* op, const AnyAdamOptions& options) {
  return {non_negative(op, "lr", options.lr), below_one(op, "beta1", options.beta1),
          below_one(op, "beta2", options.beta2), non_negative(op, "eps", options.eps),
          non_negative(op, "weight_decay", options.weight_decay)};
}

// In the order of SgdSettings.
std::vector<double> settings_of(const char* op, const SgdOptions& options) {
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail(op, "nesterov needs a momentum and no dampening");
  }
  return {non_negative(op, "lr", options.lr), non_negative(op, "momentum", options.momentum),
          non_negative(op, "dampening", options.dampening),
          non_negative(op, "weight_decay", options.weight_decay), options.nesterov ? 1.0 : 0.0};
}

template <class GroupOptions>
std::vector<OptimizerGroup> checked(const char* op,
                                    const std::vector<ParameterGroup<GroupOptions>>& groups) {
  std::vector<OptimizerGroup> result;
  std::set<const TensorImpl*> seen;
  for (const auto& group : groups) {
    if (group.parameters.empty()) fail(op, "needs at least one parameter in each group");
    for (const Tensor& tensor : group.parameters) {
      require_parameter(op, tensor, seen.size());
      if (!seen.insert(&impl_of(tensor)).second)
        fail(op, "parameter ", seen.size(), " is given twice");
      require_same_device(op, group.parameters[0], tensor);
    }
    result.push_back({group.parameters, settings_of(op, group.options)});
  }
  return result;
}

template <class GroupOptions>
std::vector<ParameterGroup<GroupOptions>> one_group(Tensors parameters, GroupOptions options) {
  return {ParameterGroup<GroupOptions>{std::move(parameters), options}};
}

Tensors gradients_of(const char* op, const Tensors& parameters) {
  if (parameters.empty()) fail(op, "needs at least one parameter");
  Tensors gradients;
  std::set<const TensorImpl*> seen;
  for (const Tensor& tensor : parameters) {
    require_parameter(op, tensor, seen.size());
    if (seen.insert(&impl_of(tensor)).second) gradients.push_back(tensor.grad());
  }
  return gradients;
}

// The sums of squares of the pieces of some tensors of one dtype, in one command.
Tensor partial_squares(const char* op, const Tensors& tensors, const std::vector<size_t>& alike,
                       const Tensor& scale = {}) {
  const Tensor& first = tensors[alike[0]];
  require_same_device(op, tensors[0], first);
  std::vector<SumSquares::Row> rows;
  int64_t pieces = 0;
  for (const size_t i : alike) {
    rows.push_back({.values = tensors[i]});
    pieces += ceil_div(numbers_in(tensors[i].numel(), first.dtype()), SumSquares::kPiece);
  }
  Tensor sums = allocate(op, {pieces}, {DType::Float64, first.device()});
  launch(SumSquares{first.dtype()}, {.sums = sums, .scale = scale}, rows);
  return sums;
}

Tensor norm_of(const char* op, const Tensors& tensors) {
  auto groups = group_alike(tensors);
  std::ranges::sort(groups, {}, [&](const auto& alike) { return tensors[alike[0]].dtype(); });
  const auto sum_of_squares = [&](const Tensor& scale) {
    Tensors parts;
    for (const auto& alike : groups) parts.push_back(partial_squares(op, tensors, alike, scale));
    return sum(parts.size() == 1 ? parts[0] : concat(parts, 0));
  };
  const Tensor total = sum_of_squares({});
  // Only the squares of doubles can leave the range of a double.
  if (std::ranges::all_of(
          tensors, [](const Tensor& each) { return real_dtype(each.dtype()) == DType::Float32; }))
    return sqrt(total);
  const Tensor scale =
      where(total > 0x1p1000, 0x1p-600, where(total < 0x1p-900, 0x1p600, ones_like(total)));
  return sqrt(sum_of_squares(scale)) / scale;
}

// Release 0.1 stored one count, step.N, for all parameters of the N-th dtype and device.
NamedTensors migrated(NamedTensors state, const std::vector<std::vector<size_t>>& groups) {
  for (size_t index = 0; index < groups.size(); ++index) {
    const auto shared = state.extract(join("step.", index));
    if (shared.empty()) continue;
    for (const size_t i : groups[index]) state[join("parameter.", i, ".step")] = shared.mapped();
  }
  return state;
}

}  // namespace

Optimizer::Optimizer(const char* name, UpdateRule rule, const std::vector<OptimizerGroup>& groups)
    : state_(std::make_shared<OptimizerState>()) {
  if (groups.empty()) fail(name, "needs at least one parameter");
  OptimizerState& state = *state_;
  state.rule = rule;
  for (const OptimizerGroup& group : groups) {
    const Device device = group.parameters[0].device();
    state.settings.push_back(state.by_name[join("group.", state.settings.size(), ".settings")] =
                                 tensor(group.settings, device));
    for (const Tensor& weights : group.parameters) {
      const auto kept = [&](const char* part, const Tensor& values) {
        return state.by_name[join("parameter.", state.parameters.size(), '.', part)] = values;
      };
      const bool is_sgd = rule == UpdateRule::Sgd;
      state.averages[0].push_back(
          kept(is_sgd ? "momentum_buffer" : "exp_avg", zeros_like(weights)));
      state.averages[1].push_back(is_sgd ? Tensor() : kept("exp_avg_sq", zeros_like(weights)));
      state.steps.push_back(kept("step", zeros({}, {DType::Int64, device})));
      state.own_settings.push_back(state.settings.back());
      state.gradients.push_back(weights.grad());
      state.parameters.push_back(weights);
      impl_of(weights).slot.is_optimized = true;
    }
  }
  state.alike = group_alike(state.parameters);
}

void Optimizer::zero_grad() { update_gradients(GradientRule::Zero, state_->gradients); }

void Optimizer::step() { state_->step({}); }

void Optimizer::step_if(const Tensor& condition) {
  REEL_REQUIRE_DEFINED(condition);
  if (condition.dtype() != DType::Bool || condition.numel() != 1)
    fail("step_if", "the condition must be one Bool, got ", condition.dtype(), " of shape ",
         condition.shape());
  for (const Tensor& settings : state_->settings)
    require_same_device("step_if", settings, condition);
  state_->step(condition);
}

Tensor Optimizer::step_if_finite() {
  Tensor is_sound;
  for (const auto& alike : state_->alike) {
    // Adam averages the squares, and an average that has overflowed stays infinite for good.
    const bool is_single = real_dtype(state_->gradients[alike[0]].dtype()) == DType::Float32;
    const Tensor fits =
        sum(partial_squares("step_if_finite", state_->gradients, alike)) <
        (is_single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max()) / 2;
    is_sound = is_sound.defined() ? logical_and(is_sound, fits) : fits;
  }
  step_if(is_sound);
  return is_sound;
}

Tensor grad_norm(const Tensors& parameters) {
  return norm_of("grad_norm", gradients_of("grad_norm", parameters));
}

Tensor clip_grad_norm(const Tensors& parameters, double max_norm) {
  if (!(max_norm >= 0)) fail("clip_grad_norm", "max_norm must not be negative, got ", max_norm);
  Tensors gradients = gradients_of("clip_grad_norm", parameters);
  Tensor norm = norm_of("clip_grad_norm", gradients);
  if (std::isinf(max_norm)) return norm;
  update_gradients(GradientRule::Scale, gradients,
                   {std::sqrt(max_norm) / sqrt(maximum(norm + 1e-6, max_norm))});
  return norm;
}

void Optimizer::set_lr(double lr) {
  for (int group = 0; group < std::ssize(state_->settings); ++group) set_lr(lr, group);
}

void Optimizer::set_lr(double lr, int group) {
  refuse_while_recording("set_lr", "set the learning rate",
                         "Call it between steps; graphs follow it");
  if (group < 0 || group >= std::ssize(state_->settings)) {
    fail("set_lr", "group ", group, " is out of range for ", state_->settings.size(), " groups");
  }
  fill("set_lr", select(state_->settings[group], 0, 0), non_negative("set_lr", "lr", lr));
}

NamedTensors Optimizer::state() const {
  NamedTensors snapshot;
  for (const auto& [name, tensor] : state_->by_name) snapshot[name] = copy_of(tensor);
  return snapshot;
}

void Optimizer::load_state(const NamedTensors& state) {
  assign(state_->by_name, migrated(state, state_->alike));
}

Adam::Adam(Tensors parameters, AdamOptions options)
    : Adam(one_group(std::move(parameters), options)) {}
Adam::Adam(const std::vector<ParameterGroup<AdamOptions>>& groups)
    : Optimizer("Adam", UpdateRule::Adam, checked("Adam", groups)) {}

AdamW::AdamW(Tensors parameters, AdamWOptions options)
    : AdamW(one_group(std::move(parameters), options)) {}
AdamW::AdamW(const std::vector<ParameterGroup<AdamWOptions>>& groups)
    : Optimizer("AdamW", UpdateRule::AdamW, checked("AdamW", groups)) {}

Sgd::Sgd(Tensors parameters, SgdOptions options) : Sgd(one_group(std::move(parameters), options)) {}
Sgd::Sgd(const std::vector<ParameterGroup<SgdOptions>>& groups)
    : Optimizer("Sgd", UpdateRule::Sgd, checked("Sgd", groups)) {}

}  // namespace reel
