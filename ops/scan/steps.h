// Running a traced cell along time. Nothing here is taped.
#pragma once

#include <optional>

#include "core/program/program.h"

namespace reel::detail {

/// What a cell's program runs on. Sequences have time first, in the order in which it is run.
struct LoopTensors {
  int64_t length;
  Tensors inputs, states, constants;
  Tensors outputs, final_states;  ///< to be written
};

/// The program is as TracedCell::program() gives it. Returns the totals of its terms.
Tensors run_loop(const Program& program, const LoopTensors& tensors);

/// The part of a cell's program that must be done at every step.
struct Steps {
  const Program& program;
  const LoopTensors& tensors;
  std::vector<const Command*> commands;
  /// By buffer, for those that are the same at every step.
  Tensors memory;
  /// Buffers of real numbers whose totals over all steps are wanted.
  std::vector<BufferAccess> terms;

  const BufferAccess& state(size_t i) const { return program.arguments[tensors.inputs.size() + i]; }
  const BufferAccess& next_state(size_t i) const {
    return program.results[tensors.outputs.size() + i];
  }
};

// Each runs the steps and returns the totals, with one axis.

/// As one kernel. It does nothing if the cell has other ops than that knows, or is too large.
std::optional<Tensors> run_as_one_kernel(const Steps& steps);
/// By running the cell's own commands again for each step.
Tensors run_stepwise(const Steps& steps);

/// Whether a map is the gradient of a unary function. Those end the list, and Square's is the
/// first.
bool is_unary_gradient(int64_t function);

}  // namespace reel::detail
