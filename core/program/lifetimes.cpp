#include <algorithm>

#include "core/program/passes.h"

namespace reel::detail {

std::vector<Lifetime> lifetimes_of(const Program& program) {
  const int64_t end = std::ssize(program.commands);
  std::vector<Lifetime> lifetimes;
  for (const Buffer& buffer : program.buffers) lifetimes.push_back({buffer.bytes, end + 1, -2});
  const auto extend = [&](const BufferAccess& use, int64_t time) {
    if (use.buffer == kNoBuffer || !lives_in_arena(program.buffers[use.buffer], program.device))
      return;
    Lifetime& lifetime = lifetimes[use.buffer];
    lifetime = {lifetime.bytes, std::min(lifetime.first, time), std::max(lifetime.last, time)};
    // An argument that the step writes is copied back after it.
    if (use.writes() && program.buffers[use.buffer].role == Buffer::Role::Argument)
      lifetime.last = end;
  };
  for (const BufferAccess& use : program.arguments) extend(use, -1);
  for (int64_t time = 0; time < end; ++time) {
    for (const BufferAccess& use : program.commands[time].accesses) extend(use, time);
  }
  // Within a stretch, one worker may be at any command while another is at any other.
  for (const Stretch& stretch : program.stretches) {
    for (const int64_t time : {stretch.first, stretch.last - 1}) {
      extend({stretch.buffer}, time);
      for (int index = stretch.first; index < stretch.last; ++index) {
        for (const BufferAccess& use : program.commands[index].accesses) extend(use, time);
      }
    }
  }
  for (const BufferAccess& use : program.results) extend(use, end);
  return lifetimes;
}

}  // namespace reel::detail
