#include "core/program/uses.h"

#include "core/memory/storage.h"

namespace reel::detail {

bool BufferUses::is_written_between(int first_command, int last_command) const {
  const auto next = std::ranges::lower_bound(writes, first_command);
  return next != writes.end() && *next <= last_command;
}

std::vector<BufferUses> uses_of(const Program& program) {
  std::vector<BufferUses> all(program.buffers.size());
  for (int index = 0; index < std::ssize(program.commands); ++index) {
    for (const BufferAccess& use : program.commands[index].accesses) {
      if (use.buffer == kNoBuffer) continue;
      BufferUses& uses = all[use.buffer];
      ++uses.accesses;
      uses.last = index;
      if (!use.writes()) continue;
      uses.writes.push_back(index);
      const Buffer& buffer = program.buffers[use.buffer];
      const Layout<1> layout = layout_of(use);
      uses.is_value = uses.accesses == 1 && use.access == Access::Write &&
                      buffer.role == Buffer::Role::Temporary && is_dense(layout) &&
                      layout.count * size_of(use.dtype) == buffer.bytes;
    }
  }
  return all;
}

bool is_observable(const Program& program, const Command& command) {
  if (command.must_run() || command.type->is_custom) return true;

  return std::ranges::any_of(command.accesses, [&](const BufferAccess& use) {
    return use.writes() && (program.buffers[use.buffer].role == Buffer::Role::Captured ||
                            program.buffers[use.buffer].role == Buffer::Role::Argument);
  });
}

bool writes_to_an_alias(const Program& program) {
  const std::vector<BufferUses> uses = uses_of(program);
  std::vector<ExtentUse> captured;
  for (size_t buffer = 0; buffer < uses.size(); ++buffer) {
    const auto& storage = program.buffers[buffer].captured;
    if (storage && storage->bytes > 0)
      captured.push_back(
          {storage->addresses_of({0, storage->bytes}), !uses[buffer].writes.empty()});
  }
  return find_written_overlap(captured) != nullptr;
}

}  // namespace reel::detail
