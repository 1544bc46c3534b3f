#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/optimizers.h>
#include <reel/ops/reductions.h>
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

Tensors gradients_of(const char* op, const Tensors& parameters) {
  if (parameters.empty()) fail(op, "needs at least one parameter");
  Tensors gradients;
  std::set<const View*> seen;
  for (const Tensor& tensor : parameters) {
    if (!is_parameter(tensor))
      fail(op, "tensor ", seen.size(), " is not a parameter; make it with parameter()");
    if (seen.insert(&view_of(tensor)).second) gradients.push_back(tensor.grad());
  }
  return gradients;
}

// One command for each dtype among them, and one for the total.
Tensor sum_of_squares(const char* op, const Tensors& tensors) {
  std::map<DType, Tensors> by_dtype;
  for (const Tensor& tensor : tensors) {
    require_same_device(op, tensors[0], tensor);
    by_dtype[tensor.dtype()].push_back(tensor);
  }
  Tensors parts;
  for (const auto& [dtype, alike] : by_dtype) {
    const SumSquares kernel{dtype};
    int64_t stretches = 0;
    for (const Tensor& tensor : alike)
      stretches += ceil_div(kernel.numbers_in(tensor.numel()), SumSquares::kStretch);
    parts.push_back(allocate(op, {stretches}, {DType::Float64, alike[0].device()}));
    std::vector<Operand> operands{write(parts.back())};
    for (const Tensor& tensor : alike) operands.push_back(read(tensor));
    launch_list(kernel, operands);
  }
  return sum(parts.size() == 1 ? parts[0] : concat(parts, 0));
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

void Optimizer::step_if(const Tensor& condition) {
  if (condition.dtype() != DType::Bool || condition.numel() != 1)
    fail("step_if", "the condition must be one Bool, got ", condition.dtype(), " of shape ",
         condition.shape());
  for (const Bucket& bucket : buckets_) require_same_device("step_if", bucket.steps, condition);
  for (const Bucket& bucket : buckets_) update_rows(rule_, bucket.rows, bucket.steps, condition);
}

Tensor Optimizer::step_if_finite() {
  Tensors gradients;
  for (const Tensors& row : gradient_rows_) gradients.push_back(row[0]);
  Tensor is_sound = isfinite(sum_of_squares("step_if_finite", gradients));
  step_if(is_sound);
  return is_sound;
}

Tensor grad_norm(const Tensors& parameters) {
  return sqrt(sum_of_squares("grad_norm", gradients_of("grad_norm", parameters)));
}

Tensor clip_grad_norm(const Tensors& parameters, double max_norm) {
  if (!(max_norm >= 0)) fail("clip_grad_norm", "max_norm must not be negative, got ", max_norm);
  const Tensors gradients = gradients_of("clip_grad_norm", parameters);
  Tensor norm = sqrt(sum_of_squares("clip_grad_norm", gradients));
  const Tensor factor = minimum(max_norm / (norm + 1e-6), 1);
  std::vector<Tensors> rows;
  for (const Tensor& gradient : gradients) rows.push_back({gradient, factor});
  update_rows(UpdateRule::Scale, rows);
  return norm;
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
