#include "autograd/tape/entries.h"
#include "core/scope_stack.h"

#include <reel/autograd/tape.h>

#include <algorithm>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/parameter_view.h"
#include "core/fail.h"
#include "core/tensor/dtypes.h"

namespace reel::detail {
namespace {

thread_local ScopeStack<std::shared_ptr<TapeEntries>> open_scopes;
thread_local TapeEntries* innermost = nullptr;

std::atomic<uint64_t> last_id = 0;
std::atomic<int> live_tapes = 0;

}  // namespace

TapeEntries::TapeEntries() : id_(++last_id) { ++live_tapes; }
TapeEntries::~TapeEntries() { --live_tapes; }

uint64_t TapeEntries::newest_id() { return last_id; }
bool TapeEntries::any_is_live() { return live_tapes > 0; }
bool TapeEntries::has_scope() { return innermost != nullptr || open_scopes.scopes() != nullptr; }
bool TapeEntries::is_paused() { return innermost == nullptr && open_scopes.scopes() != nullptr; }

TapeEntries* TapeEntries::current() {
  return innermost != nullptr && !innermost->is_closed ? innermost : nullptr;
}

std::shared_ptr<TapeEntries> TapeEntries::share_current() {
  return current() != nullptr ? open_scopes.scopes()->back().second : nullptr;
}

void TapeEntries::open_scope(const void* owner, std::shared_ptr<TapeEntries> entries) {
  innermost = entries.get();
  open_scopes.open(owner, std::move(entries));
}

void TapeEntries::close_scope(const void* owner) {
  open_scopes.close(owner);
  innermost = open_scopes.scopes() != nullptr ? open_scopes.scopes()->back().second.get() : nullptr;
}

bool TapeEntries::has_missed(const MissedInput& input) const {
  return input.newest_tape >= id_ && knows(*Handle::of(input.tensor));
}

TapeEntries::Origin TapeEntries::origin_of(const TensorImpl& view) const {
  const GradientSlot& slot = view.slot;
  const auto only_if = [](bool is_known, Origin origin) {
    return is_known ? origin : Origin::Constant;
  };
  if (slot.tape == id_) return Origin::Taped;
  if (recording_ != 0 && view.recording != recording_)
    return only_if(outsiders_.contains(&view) || (outer_ != nullptr && outer_->knows(view)),
                   Origin::Parameter);
  if (slot.gathered.defined()) return Origin::Parameter;
  if (slot.base.defined()) return only_if(knows(impl_of(slot.base)), Origin::View);
  if (slot.missed != nullptr)
    return only_if(
        std::ranges::any_of(*slot.missed, [&](const auto& input) { return has_missed(input); }),
        Origin::AnotherThread);
  return only_if(view.storage->has_gradient.defined() && outsiders_.contains(&view),
                 Origin::Gradient);
}

int64_t TapeEntries::add_variable(const TensorImpl& view, bool is_computed) {
  variables_.push_back({view.shape, view.dtype, view.storage->version, list_.size(), is_computed});
  return std::ssize(variables_) - 1;
}

int64_t TapeEntries::add_result(const Tensor& tensor, bool is_computed) {
  TensorImpl& view = impl_of(tensor);
  view.slot.tape = id_;
  view.slot.live_tape = weak_from_this();
  return view.slot.variable = add_variable(view, is_computed);
}

TapeEntries::Entry TapeEntries::entry_for_view(const char* op, const TensorImpl& view) {
  const ParameterView place(view);
  return {"view", {variable_of(op, view.slot.base)}, {}, place.derivative(), place.tangent(), true};
}

TapeEntries::Entry TapeEntries::entry_for_changed_gradient(int64_t before) {
  const auto refuse = [](const auto&...) -> Tensors {
    fail("grad",
         "a grad() was changed in place after an inner backward(), as by clip_grad_norm or assign, "
         "and that is never taped. Compute the change with ops, or detach() the gradient");
  };
  return {"grad", {before}, {}, refuse, refuse};
}

TapeEntries::Entry TapeEntries::entry_for_missed(const char* op, const TensorImpl& view) {
  Entry entry{op, {}, {}, {}};
  std::vector<bool> is_trained;
  for (const MissedInput& input : *view.slot.missed) {
    if (!has_missed(input)) continue;
    entry.inputs.push_back(find_variable(op, input.tensor));
    is_trained.push_back(!is_parameter(input.tensor) || impl_of(input.tensor).slot.is_optimized);
  }
  entry.derivative = [this, op, is_trained, inputs = entry.inputs](const Tensors&,
                                                                   const Needs& needs) {
    constexpr const char* kCause =
        "its input was computed from a parameter or a taped tensor on another thread, which a Tape "
        "does not see, so that gradient is missing. Compute it on the Tape's thread, or under a "
        "NoGrad if it is a constant";
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (needs[i] && (is_trained[i] || variables_[inputs[i]].is_used_here)) fail(op, kCause);
    }
    // Nothing suggests that these parameters are trained: they may be a frozen model's.
    static std::once_flag once;
    warn(once, op, kCause);
    return Tensors(inputs.size());
  };
  entry.tangent = [refuse = entry.derivative](const Motion& m) {
    refuse({}, m.moving());
    return Tensors();
  };
  return entry;
}

int64_t TapeEntries::find_variable(const char* op, const Tensor& tensor) {
  const TensorImpl& view = impl_of(tensor);
  const Origin origin = origin_of(view);
  if (origin == Origin::Constant) return kConstant;
  if (origin == Origin::Taped) {
    const Variable& variable = variables_[view.slot.variable];
    if (variable.is_computed && variable.version != view.storage->version) {
      fail(op, "a taped result of shape ", view.shape,
           " was changed in place, and assign() is never taped, so its gradient would be wrong. "
           "Build the new value with ops such as where() or concat(), or detach() it");
    }
    return view.slot.variable;
  }
  const auto known = outsiders_.find(&view);
  // Of all outsiders, only a parameter's grad() stands for computed values.
  const bool is_gradient = view.storage->has_gradient.defined();
  if (known != outsiders_.end() &&
      (!is_gradient || variables_[known->second.variable].version == view.storage->version))
    return known->second.variable;

  std::optional<Entry> entry;
  if (origin == Origin::View) entry = entry_for_view(op, view);
  if (origin == Origin::Gradient) entry = entry_for_changed_gradient(known->second.variable);
  if (origin == Origin::AnotherThread) entry = entry_for_missed(op, view);
  const int64_t variable = add_variable(view, is_gradient);
  if (entry) {
    entry->outputs = {variable};
    list_.push_back(std::move(*entry));
  } else {
    parameters_.emplace_back(tensor, variable);
  }
  outsiders_[&view] = {tensor, variable};
  return variable;
}

int64_t TapeEntries::variable_of(const char* op, const Tensor& tensor) {
  const int64_t variable = tensor.defined() ? find_variable(op, tensor) : kConstant;
  if (variable != kConstant) variables_[variable].is_used_here = true;
  return variable;
}

void TapeEntries::add_gathered(const Tensor& gradient, int64_t before, const Tensor& addend) {
  const TensorImpl& view = impl_of(gradient);
  const int64_t after = add_variable(view, true);
  list_.push_back({"backward",
                   {before, find_variable("backward", addend)},
                   {after},
                   to_each_input,
                   sum_of_tangents});
  outsiders_[&view] = {gradient, after};
}

void TapeEntries::add_entry(const char* op, const Tensors& inputs, const Tensors& outputs,
                            Derivative derivative, Tangent tangent, bool is_view) {
  std::vector<int64_t> variables;
  variables.reserve(inputs.size());
  for (const Tensor& input : inputs) variables.push_back(variable_of(op, input));
  add_entry(op, std::move(variables), inputs, outputs, std::move(derivative), std::move(tangent),
            is_view);
}

void TapeEntries::add_entry(const char* op, std::vector<int64_t> variables, const Tensors& inputs,
                            const Tensors& outputs, Derivative derivative, Tangent tangent,
                            bool is_view) {
  Entry entry{op, std::move(variables), {}, std::move(derivative), {}, is_view};
  entry.label = current_label();
  if (is_view || path_users > 0) entry.tangent = std::move(tangent);
  if (!is_view && path_users > 0) {
    for (const Tensor& input : inputs) entry.operands.emplace_back(input);
    for (const Tensor& output : outputs) entry.operands.emplace_back(output);
  }
  for (const Tensor& output : outputs) {
    if (!output.defined() || !is_inexact(output.dtype())) {
      entry.outputs.push_back(kConstant);
      continue;
    }
    const bool is_view_of_leaf = !inputs.empty() && entry.inputs[0] != kConstant &&
                                 inputs[0].defined() &&
                                 impl_of(inputs[0]).storage == impl_of(output).storage &&
                                 !variables_[entry.inputs[0]].is_computed;
    entry.outputs.push_back(add_result(output, !is_view_of_leaf));
  }
  list_.push_back(std::move(entry));
}

bool TapeEntries::is_on(const Route& route, const Reach& reach, size_t entry) const {
  return (entry >= route.first_entry || list_[entry].is_view) &&
         std::ranges::any_of(list_[entry].inputs, [&](int64_t input) { return reach.has(input); });
}

TapeEntries::Reach TapeEntries::reach_of(const Route& route) const {
  Reach reach{std::ssize(variables_), route.end_entry, {}};
  for (const int64_t source : route.sources) {
    if (source == kConstant) continue;
    reach.oldest = std::min(reach.oldest, source);
    reach.first_entry = std::min(reach.first_entry, variables_[source].first_entry);
  }
  reach.flags.resize(variables_.size() - reach.oldest);
  const auto add = [&](const std::vector<int64_t>& variables) {
    for (const int64_t variable : variables) {
      if (variable != kConstant) reach.flags[variable - reach.oldest] = true;
    }
  };
  add(route.sources);
  for (size_t index = reach.first_entry; index < route.end_entry; ++index) {
    if (is_on(route, reach, index)) add(list_[index].outputs);
  }
  return reach;
}

Needs TapeEntries::reached_ends(const Route& route) const {
  const Reach reach = reach_of(route);
  Needs flags;
  for (const int64_t end : route.ends) flags.push_back(reach.has(end));
  return flags;
}

void TapeEntries::apply(const Entry& entry, const Reach& reach,
                        std::vector<GradientSum>& gradients) const {
  const ResumedLabel label(entry.label);
  Tensors upstream;
  for (const int64_t output : entry.outputs)
    upstream.push_back(output == kConstant ? Tensor() : gradients[output - reach.oldest].total());
  if (std::ranges::none_of(upstream, &Tensor::defined)) return;
  Needs needs;
  for (const int64_t input : entry.inputs) needs.push_back(reach.has(input));

  Tensors found;
  try {
    found = entry.derivative(upstream, needs);
  } catch (const StaleValue&) {
    refuse_stale_value(entry.op);
  }
  for (size_t i = 0; i < needs.size(); ++i) {
    if (!needs[i] || !found[i].defined()) continue;
    const Variable& input = variables_[entry.inputs[i]];
    GradientSum& sum = gradients[entry.inputs[i] - reach.oldest];
    if (entry.part) {
      sum.add(*entry.part, std::move(found[i]), input.shape, input.dtype);
    } else {
      sum.add(fit_gradient(found[i], input.shape, input.dtype));
    }
  }
}

Tensors TapeEntries::walk_back(const Route& route, const Tensors& seeds, bool release) {
  const NoGrad untaped;
  const Reach reach = reach_of(route);
  std::vector<bool> is_source(reach.flags.size());
  for (const int64_t source : route.sources) {
    if (source != kConstant) is_source[source - reach.oldest] = true;
  }
  std::vector<GradientSum> gradients(reach.flags.size());
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (!reach.has(route.ends[i]) || !seeds[i].defined()) continue;
    const Variable& end = variables_[route.ends[i]];
    gradients[route.ends[i] - reach.oldest].add(conformed(seeds[i], end.shape, end.dtype));
  }
  for (size_t index = route.end_entry; index-- > (release ? 0 : reach.first_entry);) {
    Entry& entry = list_[index];
    if (is_on(route, reach, index)) {
      apply(entry, reach, gradients);
      for (const int64_t output : entry.outputs) {
        if (output != kConstant && !is_source[output - reach.oldest])
          gradients[output - reach.oldest] = {};
      }
    }
    if (release) entry = {};
  }
  Tensors results;
  for (const int64_t source : route.sources)
    results.push_back(source == kConstant ? Tensor() : gradients[source - reach.oldest].total());
  return results;
}

Path TapeEntries::path_along(const Route& route) const {
  Path path;
  std::unordered_map<int64_t, int64_t> places;
  const auto places_of = [&](std::vector<int64_t> variables) {
    for (int64_t& variable : variables) {
      if (variable == kConstant) continue;
      const auto [known, is_new] = places.try_emplace(variable, places.size());
      const Variable& own = variables_[variable];
      if (is_new) path.variables.push_back({variable, own.shape, own.dtype});
      variable = known->second;
    }
    return variables;
  };
  path.ends = places_of(route.ends);
  const Reach reach = reach_of(route);
  const auto is_used = [&](int64_t variable) { return places.contains(variable); };
  for (size_t index = route.end_entry; index-- > reach.first_entry;) {
    const Entry& entry = list_[index];
    if (!is_on(route, reach, index) || std::ranges::none_of(entry.outputs, is_used)) continue;
    path.steps.push_back({entry.op, entry.tangent, places_of(entry.inputs),
                          places_of(entry.outputs), entry.operands});
    if (!entry.part) continue;
    path.steps.back().tangent = [op = entry.op, part = *entry.part](const Motion& m) {
      return Tensors{tape_part(op, m.dx(), part)};
    };
  }
  std::ranges::reverse(path.steps);
  path.sources = places_of(route.sources);
  path.note_uses();
  return path;
}

}  // namespace reel::detail
