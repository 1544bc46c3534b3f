// A program that is run many times by one command.
#pragma once

#include "core/program/program.h"

namespace reel::detail {

struct Repeated {
  /// Each is [steps, pitch], with a row for each run.
  Tensors inputs, outputs;
  /// Each is [2, pitch]. Run t reads row t % 2 and writes the other.
  Tensors states;
};

/// The program's arguments are the inputs and then the states, and its results are the outputs and
/// then the next states. It has no stretches, and writes to nothing that it has captured.
void launch_repeated(const char* name, const Program& program, int64_t steps,
                     const Repeated& tensors);

/// Launches some of a program's commands on other memory, which is given by buffer. A buffer that
/// has none gets it when it is first written.
void launch_again(const Program& program, const std::vector<const Command*>& commands,
                  Tensors& memory);

/// All the bytes of a storage.
Tensor whole_of(const std::shared_ptr<Storage>& storage);

}  // namespace reel::detail
