// What depends on nothing, such as a window or a resampler's taps, is computed here once. A short
// block would otherwise spend most of its time on that.
#include <utility>

#include "autograd/compiler/compiler.h"
#include "core/program/passes.h"
#include "core/program/uses.h"

namespace reel::detail {
namespace {

// By command. A buffer is constant if all that write it are, and are done before any other reads
// it.
std::vector<bool> find_constant_commands(const Program& program) {
  const std::vector<BufferUses> uses = uses_of(program);
  std::vector<bool> varies, is_constant(program.commands.size(), true);
  for (const Buffer& buffer : program.buffers)
    varies.push_back(buffer.role != Buffer::Role::Temporary);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (int index = 0; index < std::ssize(program.commands); ++index) {
      const Command& command = program.commands[index];
      is_constant[index] = !command.type->is_custom && !command.must_run() &&
                           std::ranges::none_of(command.accesses, [&](const BufferAccess& use) {
                             return use.buffer != kNoBuffer && varies[use.buffer];
                           });
      for (const BufferAccess& use : command.accesses) {
        if (is_constant[index] || use.buffer == kNoBuffer || varies[use.buffer]) continue;
        if (use.writes() ||
            uses[use.buffer].is_written_between(index, std::ssize(program.commands)))
          varies[use.buffer] = has_changed = true;
      }
    }
  }
  return is_constant;
}

}  // namespace

Program fold_constants(Program program) {
  const std::vector<bool> is_constant = find_constant_commands(program);
  Program once{program.device, program.buffers, {}, {}, {}, {}};
  std::vector<bool> is_made(program.buffers.size());
  std::vector<Command> kept;
  for (size_t index = 0; index < is_constant.size(); ++index) {
    Command& command = program.commands[index];
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer) continue;
      if (is_constant[index] && use.writes()) is_made[use.buffer] = true;
      Buffer& buffer = program.buffers[use.buffer];
      if (is_constant[index] || !is_made[use.buffer] || buffer.captured) continue;
      once.buffers[use.buffer] =
          buffer = {Buffer::Role::Captured, buffer.bytes, make_arena(buffer.bytes, program.device)};
    }
    (is_constant[index] ? once.commands : kept).push_back(std::move(command));
  }
  program.commands = std::move(kept);
  once = drop_dead_commands(std::move(once));
  ArenaPlan plan = plan_arena(lifetimes_of(once));
  Replay replay(std::move(once), std::move(plan));
  replay.use_arena(make_arena(replay.arena_bytes(), program.device));
  replay.run({});
  return drop_dead_commands(std::move(program));
}

}  // namespace reel::detail
