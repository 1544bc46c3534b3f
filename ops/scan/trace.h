// A cell is recorded once, with a tape of its own. Its C++ may be gone by the time a derivative is
// wanted, so the recording stays open: a derivative is that tape's walk, recorded after the cell.
#pragma once

#include <reel/ops/scan.h>

#include "autograd/tape/entries.h"
#include "core/program/recorder.h"

namespace reel::detail {

struct Trace;

/// One step, as tensors of a trace.
struct TracedCell {
  std::shared_ptr<Trace> trace;
  /// Stand-ins. The last kind is the same at every step.
  Tensors inputs, states, constants;
  /// Tensors from outside that need gradients. The recording reads them where they lie.
  Tensors captured;
  Tensors outputs, next_states;
  /// Only the sums of these over all steps are wanted.
  Tensors terms;
  /// Its last state is the random generator's.
  bool draws = false;

  /// Its arguments are the three kinds of stand-in, and its results the outputs, the `kept`
  /// tensors, the next states and the terms.
  Program program(const Tensors& kept = {}) const;
};

struct StepType {
  Shape shape;
  Options options;
};

TracedCell trace_cell(const Cell& cell, const std::vector<StepType>& inputs, const Tensors& state);

/// One step of the backward pass. The flags are for the cell's outputs, and for its inputs, states,
/// constants and captured tensors in turn.
struct BackwardCell {
  /// Its inputs are the cell's inputs and states, and the outputs' gradients that are given. Its
  /// states are the gradients of the states that can have one.
  TracedCell cell;
  std::vector<size_t> places_of_outputs, places_of_terms;  ///< among those flags
};
BackwardCell backward_cell(const TracedCell& cell, const Needs& has_gradient, const Needs& needs);

/// The cell and its tangent in one. Its inputs, states and constants go on with the tangents of the
/// inputs that move, of the states that can, and of the constants and captured tensors that move.
/// Its outputs are the tangents of those that can move.
TracedCell tangent_cell(const TracedCell& cell, const Needs& moves);

inline Tensors followed_by(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// What a draw must use in place of the generator's state: within a cell, one of the loop's states.
Tensor generator_for_draws(const Tensor& state);

}  // namespace reel::detail
