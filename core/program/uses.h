// What the passes need to know about how a program uses its buffers.
#pragma once

#include "core/launch/layout.h"
#include "core/program/program.h"

namespace reel::detail {

inline Layout<1> layout_of(const BufferAccess& use) { return {use.shape, {use.strides}}; }
inline bool is_dense(const Layout<1>& layout) {
  return layout.rank == 1 && (layout.strides[0][0] == 1 || layout.count == 1);
}

struct BufferUses {
  int accesses = 0;
  int last = -1;            ///< the last command that uses it
  std::vector<int> writes;  ///< the commands that do, in order
  /// A temporary that one command writes whole, so that its name stands for one value.
  bool is_value = false;

  bool is_written_between(int first_command, int last_command) const;
};
std::vector<BufferUses> uses_of(const Program& program);

/// Whether the command may throw, talks to other processes, or writes what the caller sees even
/// after a throw. The passes keep all such commands in order, so that an error leaves what it would
/// in eager code.
bool is_observable(const Program& program, const Command& command);

/// Whether the program writes to memory that it reaches through two buffers.
bool writes_to_an_alias(const Program& program);

}  // namespace reel::detail
