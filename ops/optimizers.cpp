#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/optimizers.h>
#include <reel/ops/views.h>

#include <set>

#include "autograd/arithmetic.h"
#include "core/recorder.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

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
  std::set<const View*> seen;
  for (const auto& group : groups) {
    if (group.parameters.empty()) fail(op, "needs at least one parameter in each group");
    for (const Tensor& tensor : group.parameters) {
      if (!is_parameter(tensor))
        fail(op, "tensor ", seen.size(), " is not a parameter; make it with parameter()");
      if (!seen.insert(&view_of(tensor)).second)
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

}  // namespace

Optimizer::Optimizer(const char* name, UpdateRule rule, const std::vector<OptimizerGroup>& groups)
    : rule_(rule) {
  if (groups.empty()) fail(name, "needs at least one parameter");
  const std::vector<const char*> averages = rule == UpdateRule::Sgd
                                                ? std::vector{"momentum_buffer"}
                                                : std::vector{"exp_avg", "exp_avg_sq"};
  for (const OptimizerGroup& group : groups) {
    const Device device = group.parameters[0].device();
    const Tensor settings = state_[join("group.", settings_.size(), ".settings")] =
        tensor(group.settings, device);
    settings_.push_back(settings);
    for (const Tensor& weights : group.parameters) {
      Tensors row{weights, weights.grad()};
      for (const char* average : averages) {
        row.push_back(state_[join("parameter.", gradient_rows_.size(), '.', average)] =
                          zeros_like(weights));
      }
      row.push_back(settings);
      gradient_rows_.push_back({weights.grad(), {}});

      auto bucket = std::ranges::find_if(buckets_, [&](const Bucket& each) {
        return each.rows[0][0].dtype() == weights.dtype() && each.steps.device() == device;
      });
      if (bucket == buckets_.end()) {
        const Tensor steps = state_[join("step.", buckets_.size())] =
            zeros({}, {DType::Int64, device});
        bucket = buckets_.insert(bucket, {steps, {}});
      }
      bucket->rows.push_back(std::move(row));
    }
  }
}

void Optimizer::zero_grad() { update_rows(UpdateRule::Zero, gradient_rows_); }

void Optimizer::step() {
  for (const Bucket& bucket : buckets_) update_rows(rule_, bucket.rows, bucket.steps);
}

void Optimizer::set_lr(double lr) {
  for (int group = 0; group < std::ssize(settings_); ++group) set_lr(lr, group);
}

void Optimizer::set_lr(double lr, int group) {
  refuse_while_recording("set_lr", "set the learning rate",
                         "Call it between steps; graphs follow it");
  if (group < 0 || group >= std::ssize(settings_)) {
    fail("set_lr", "group ", group, " is out of range for ", settings_.size(), " groups");
  }
  fill("set_lr", select(settings_[group], 0, 0), non_negative("set_lr", "lr", lr));
}

NamedTensors Optimizer::state() const {
  NamedTensors snapshot;
  for (const auto& [name, tensor] : state_) snapshot[name] = copy_of(tensor);
  return snapshot;
}

void Optimizer::load_state(const NamedTensors& state) { assign(state_, state); }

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
