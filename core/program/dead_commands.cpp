#include <ranges>

#include "core/program/passes.h"

namespace reel::detail {

Program drop_dead_commands(Program program) {
  std::vector<bool> is_needed;
  for (const Buffer& buffer : program.buffers)
    is_needed.push_back(buffer.role != Buffer::Role::Temporary);
  std::vector<Command> live;
  for (Command& command : std::views::reverse(program.commands)) {
    const auto matters = [&](const BufferAccess& use) {
      return use.writes() && is_needed[use.buffer];
    };
    if (!command.must_run() && std::ranges::none_of(command.accesses, matters)) continue;
    for (const BufferAccess& use : command.accesses) {
      if (use.access == Access::Read || use.access == Access::Update) {
        if (use.buffer != kNoBuffer) is_needed[use.buffer] = true;
      }
    }
    live.push_back(std::move(command));
  }
  std::ranges::reverse(live);
  program.commands = std::move(live);

  std::vector<int> numbers(program.buffers.size(), kNoBuffer);
  std::vector<Buffer> kept;
  const auto renumber = [&](std::vector<BufferAccess>& uses) {
    for (BufferAccess& use : uses) {
      if (use.buffer == kNoBuffer) continue;
      if (numbers[use.buffer] == kNoBuffer) {
        numbers[use.buffer] = static_cast<int>(kept.size());
        kept.push_back(std::move(program.buffers[use.buffer]));
      }
      use.buffer = numbers[use.buffer];
    }
  };
  renumber(program.arguments);
  for (Command& command : program.commands) renumber(command.accesses);
  renumber(program.results);
  program.buffers = std::move(kept);
  return program;
}

}  // namespace reel::detail
