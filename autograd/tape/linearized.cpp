#include "autograd/tape/linearized.h"

#include "autograd/tape/transpose.h"
#include "core/fail.h"

namespace reel::detail {

Linearized::Linearized(const char* op, Tensors inputs, const Needs& moves,
                       const TensorsMap& function, Use use)
    : use_(use) {
  TapeEntries& entries = *tape_.entries_;
  if (tape_.is_outermost_ && use == Use::PushOrPull) ++entries.path_users;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (moves[i]) inputs[i] = tape_.watch(inputs[i]);
    route_.sources.push_back(moves[i] ? entries.variable_of(op, inputs[i])
                                      : TapeEntries::kConstant);
  }
  outputs_ = function(inputs);
  tape_.require_unused(op);
  for (const Tensor& output : outputs_) {
    route_.ends.push_back(entries.variable_of(op, output));
    if (output.defined()) warn_if_cut(op, output, entries);
  }
  route_.first_entry = tape_.first_entry_;
  route_.end_entry = entries.size();
  tape_.finish();
}

Tensors Linearized::push(const Tensors& tangents) {
  if (!path_) path_ = tape_.entries_->path_along(route_);
  return path_->push(path_->values(), tangents);
}

Tensors Linearized::pull(const Tensors& gradients) {
  Tensors found =
      tape_.entries_->walk_back(route_, gradients, tape_.is_outermost_ && use_ == Use::PullOnce);
  for (Tensor& each : found) {
    if (each.defined()) each = alias(each);
  }
  if (!tape_.is_outermost_) tape_gradients(*tape_.entries_, route_, gradients, found);
  return found;
}

Tensors Linearized::set_aside() {
  TapeEntries::close_scope(&tape_);
  return std::move(outputs_);
}

Tensors tangents_through(const Motion& motion, const TensorsMap& function) {
  Tensors inputs;
  for (const Saved& input : motion.inputs) inputs.push_back(*input);
  return Linearized("jvp", inputs, motion.moving(), function, Linearized::Use::PushOrPull)
      .push(motion.tangents);
}

Tensor tape_as(const char* op, const Tensors& inputs, Tensor y, const TensorsMap& function) {
  if (std::ranges::none_of(inputs, [](const Tensor& input) { return is_taped(input); })) return y;
  tape(
      op, inputs, {y},
      [op, function, saved = std::vector<Saved>(inputs.begin(), inputs.end())](const Tensors& g,
                                                                               const Needs& needs) {
        Tensors values;
        for (const Saved& input : saved) values.push_back(detach(*input));
        return Linearized(op, values, needs, function, Linearized::Use::PullOnce).pull(g);
      },
      [function](const Motion& m) { return tangents_through(m, function); });
  return y;
}

void warn_if_cut(const char* op, const Tensor& y, const TapeEntries& entries) {
  static std::once_flag once;
  if (impl_of(y).storage->cut_tape != entries.id()) return;
  warn(
      once, op,
      "the loss depends on a tensor that assign() wrote from a taped value, and no gradient passes "
      "through assign(). Build that tensor with concat() or stack(), or assign a detach() of the "
      "value if it is meant to be a constant");
}

}  // namespace reel::detail
