#include "autograd/log.h"

#include <algorithm>

#include "autograd/arithmetic.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/geometry.h"

namespace reel::detail {
namespace {

thread_local std::vector<std::pair<const void*, std::shared_ptr<Log>>> scopes;
thread_local Log* innermost = nullptr;

struct StaleValue {};

uint64_t version_of(const Tensor& tensor) { return view_of(tensor).storage->version; }

}  // namespace

Saved::Saved(Tensor tensor) : tensor_(std::move(tensor)) {
  if (tensor_.defined()) version_ = version_of(tensor_);
}

const Tensor& Saved::operator*() const {
  if (tensor_.defined() && version_of(tensor_) != version_) throw StaleValue();
  return tensor_;
}

bool is_taping() { return Log::current() != nullptr; }

bool is_taped(const Tensor& tensor) {
  const Log* log = Log::current();
  return log != nullptr && tensor.defined() && log->knows(view_of(tensor));
}

bool is_parameter(const Tensor& tensor) { return view_of(tensor).slot.gathered.defined(); }

void tape(const char* op, const Tensors& inputs, const Tensors& outputs, Derivative derivative) {
  if (Log* log = Log::current()) log->add_entry(op, inputs, outputs, std::move(derivative));
}

Tensor tape_as_copy(const char* op, const Tensor& input, Tensor output) {
  if (is_taped(input)) tape_unary(op, input, output, [](const Tensor& g) { return g; });
  return output;
}

Log::Log() {
  static std::atomic<uint64_t> last_id = 0;
  id_ = ++last_id;
}

Log* Log::current() { return innermost != nullptr && !innermost->is_closed ? innermost : nullptr; }

std::shared_ptr<Log> Log::share_current() {
  return current() != nullptr ? scopes.back().second : nullptr;
}

void Log::open_scope(const void* owner, std::shared_ptr<Log> log) {
  scopes.emplace_back(owner, std::move(log));
  innermost = scopes.back().second.get();
}

void Log::close_scope(const void* owner) {
  std::erase_if(scopes, [&](const auto& scope) { return scope.first == owner; });
  innermost = scopes.empty() ? nullptr : scopes.back().second.get();
}

int64_t Log::add_variable(const Tensor& tensor, bool is_computed) {
  View& view = view_of(tensor);
  const int64_t variable = std::ssize(variables_);
  variables_.push_back({view.shape, view.dtype, view.storage->version, is_computed});
  // A parameter's slot stays untouched, since tapes on other threads may be using it.
  if (!view.slot.gathered.defined()) view.slot = {id_, variable, {}};
  return variable;
}

int64_t Log::variable_of(const char* op, const Tensor& tensor) {
  if (!tensor.defined()) return kConstant;
  const View& view = view_of(tensor);
  if (view.slot.gathered.defined()) {
    const auto [known, is_new] = parameter_variables_.try_emplace(&view, kConstant);
    if (is_new) {
      known->second = add_variable(tensor, false);
      parameters_.emplace_back(tensor, known->second);
    }
    return known->second;
  }
  if (view.slot.log != id_) return kConstant;
  const Variable& variable = variables_[view.slot.variable];
  if (variable.is_computed && variable.version != view.storage->version) {
    fail(op, "a taped result of shape ", view.shape,
         " was changed in place, and assign() is never taped, so its gradient would be wrong. "
         "Build the new value with ops such as where() or concat(), or detach() it");
  }
  return view.slot.variable;
}

void Log::add_entry(const char* op, const Tensors& inputs, const Tensors& outputs,
                    Derivative derivative) {
  Entry entry{op, {}, {}, std::move(derivative)};
  for (const Tensor& input : inputs) entry.inputs.push_back(variable_of(op, input));
  for (const Tensor& output : outputs) {
    if (!output.defined() || !is_inexact(output.dtype())) {
      entry.outputs.push_back(kConstant);
      continue;
    }
    const bool is_view_of_leaf = !inputs.empty() && entry.inputs[0] != kConstant &&
                                 view_of(inputs[0]).storage == view_of(output).storage &&
                                 !variables_[entry.inputs[0]].is_computed;
    entry.outputs.push_back(add_variable(output, !is_view_of_leaf));
  }
  entries_.push_back(std::move(entry));
}

void Log::apply(const Entry& entry, const std::vector<bool>& leads_to_target,
                Tensors& gradients) const {
  Tensors upstream;
  for (const int64_t output : entry.outputs)
    upstream.push_back(output == kConstant ? Tensor() : gradients[output]);
  Needs needs;
  for (const int64_t input : entry.inputs)
    needs.push_back(input != kConstant && leads_to_target[input]);
  if (std::ranges::none_of(upstream, &Tensor::defined) || needs == Needs(needs.size())) return;

  Tensors found;
  try {
    found = entry.derivative(upstream, needs);
  } catch (const StaleValue&) {
    fail(entry.op,
         "a tensor that its gradient needs was changed in place after the op. "
         "Call backward() before changing it, or give the op a clone()");
  }
  for (size_t i = 0; i < needs.size(); ++i) {
    if (!needs[i] || !found[i].defined()) continue;
    const Variable& input = variables_[entry.inputs[i]];
    Tensor& total = gradients[entry.inputs[i]];
    const Tensor addend = fit_gradient(found[i], input.shape, input.dtype);
    total = total.defined() ? map<fn::Add>(input.dtype, {total, addend}) : addend;
  }
}

Tensors Log::walk_back(size_t first_entry, int64_t y, const Tensor& dy,
                       const std::vector<int64_t>& targets, bool release) {
  std::vector<bool> is_target(variables_.size());
  for (const int64_t target : targets) is_target[target] = true;
  std::vector<bool> leads_to_target = is_target;
  for (size_t index = first_entry; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    const auto leads = [&](int64_t input) { return input != kConstant && leads_to_target[input]; };
    if (std::ranges::none_of(entry.inputs, leads)) continue;
    for (const int64_t output : entry.outputs) {
      if (output != kConstant) leads_to_target[output] = true;
    }
  }

  Tensors gradients(variables_.size());
  gradients[y] = dy;
  for (size_t index = entries_.size(); index-- > first_entry;) {
    Entry& entry = entries_[index];
    apply(entry, leads_to_target, gradients);
    for (const int64_t output : entry.outputs) {
      if (output != kConstant && !is_target[output]) gradients[output] = Tensor();
    }
    if (release) entry.derivative = nullptr;
  }
  Tensors results;
  for (const int64_t target : targets) results.push_back(gradients[target]);
  return results;
}

}  // namespace reel::detail
