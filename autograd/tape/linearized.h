// Both derivatives of a function at one point, on a tape of its own.
#pragma once

#include <reel/autograd/tape.h>

#include "autograd/tape/entries.h"

namespace reel::detail {

using TensorsMap = std::function<Tensors(const Tensors&)>;

/// A function, run once, whose derivatives at that point can be applied many times. A Tape around
/// it sees all that it does.
class Linearized {
 public:
  enum class Use { PullOnce, PushOrPull };

  Linearized(const char* op, Tensors inputs, const Needs& moves, const TensorsMap& function,
             Use use);

  const Tensors& outputs() const { return outputs_; }
  /// Which of the outputs depend on an input that moves.
  Needs moving() const { return tape_.entries_->reached_ends(route_); }
  /// Tangents go from inputs to outputs, and gradients back. An undefined one stands for zeros.
  Tensors push(const Tensors& tangents);
  Tensors pull(const Tensors& gradients);
  /// Gives up the outputs and this thread, for a later pull() on any. No Tape may be around it.
  Tensors set_aside();

 private:
  Tape tape_;
  Use use_;
  Tensors outputs_;
  Route route_;
  std::optional<Path> path_;
};

/// The tangents of an op that `function` computes too, from other ops.
Tensors tangents_through(const Motion& motion, const TensorsMap& function);

/// Tapes `y` as the result of `function`, which computes the same from other ops, more slowly or
/// less exactly. Returns y.
Tensor tape_as(const char* op, const Tensors& inputs, Tensor y, const TensorsMap& function);

void warn_if_cut(const char* op, const Tensor& y, const TapeEntries& entries);

}  // namespace reel::detail
