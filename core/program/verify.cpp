// Checks of what the passes and the planner make. They share no reasoning with either.
#include <map>

#include "core/fail.h"
#include "core/program/passes.h"
#include "core/tensor/impl.h"

namespace reel::detail {
namespace {

// Who holds each part of one block of memory. A buffer that is used takes its place from whichever
// lay there, and one that has lost its place must never be used again.
class Tenancy {
 public:
  explicit Tenancy(int64_t bytes) : bytes_(bytes) {}

  void reserve(int buffer, int64_t offset, int64_t bytes) {
    if (offset < 0 || offset + bytes > bytes_) fail("verify", "buffer ", buffer, " has no room");
    if (bytes > 0) places_[buffer] = {{offset, offset + bytes}};
  }

  void use_together(const std::vector<int>& buffers) {
    // The second round finds those that another of the first has pushed out.
    for (int round = 0; round < 2; ++round) {
      for (const int buffer : buffers) use(buffer);
    }
  }

 private:
  struct Place {
    Extent extent;
    int lost_to = kNoBuffer;
  };

  void use(int buffer) {
    if (!places_.contains(buffer)) return;
    const auto [extent, lost_to] = places_[buffer];
    if (lost_to != kNoBuffer)
      fail("verify", "buffers ", buffer, " and ", lost_to, " overlap while both are live");
    auto holder = holders_by_end_.upper_bound(extent.begin);
    while (holder != holders_by_end_.end() && places_[holder->second].extent.meets(extent)) {
      if (holder->second != buffer) places_[holder->second].lost_to = buffer;
      holder = holders_by_end_.erase(holder);
    }
    holders_by_end_[extent.end] = buffer;
  }

  int64_t bytes_;
  std::map<int, Place> places_;
  std::map<int64_t, int> holders_by_end_;
};

std::vector<int> buffers_in(const std::vector<BufferAccess>& uses, std::vector<int> found = {}) {
  for (const BufferAccess& use : uses) found.push_back(use.buffer);
  return found;
}

// Returns all the buffers that the stretch uses.
std::vector<int> verify_slices(const Program& program, const Stretch& stretch) {
  Tenancy share(stretch.bytes_for_worker);
  for (const auto& [buffer, offset] : stretch.offsets)
    share.reserve(buffer, offset,
                  program.buffers[buffer].bytes / stretch.parts * stretch.parts_in_slice);
  std::vector<int> all{stretch.buffer};
  for (int index = stretch.first; index < stretch.last; ++index) {
    share.use_together(buffers_in(program.commands[index].accesses));
    all = buffers_in(program.commands[index].accesses, std::move(all));
  }
  return all;
}

}  // namespace

void verify(const Program& program, const char* after_pass) {
  // The hull of what has been written in each buffer.
  std::vector<Extent> filled;
  for (const Buffer& buffer : program.buffers) {
    const bool is_given =
        buffer.role == Buffer::Role::Captured || buffer.role == Buffer::Role::Argument;
    filled.push_back(is_given ? Extent{0, buffer.bytes} : Extent{buffer.bytes, 0});
  }
  const auto check = [&](const char* name, const BufferAccess& use, bool is_read) {
    const Extent extent = extent_of(use.shape, use.strides, use.dtype, use.byte_offset);
    if (use.buffer == kNoBuffer || extent.begin == extent.end) return;
    Extent& hull = filled.at(use.buffer);
    if (extent.begin < 0 || extent.end > program.buffers[use.buffer].bytes)
      fail("verify", "after ", after_pass, ", ", name, " reaches outside buffer ", use.buffer);
    if (is_read && (extent.begin < hull.begin || extent.end > hull.end))
      fail("verify", "after ", after_pass, ", ", name, " reads buffer ", use.buffer,
           " before it is written");
    if (!is_read) hull = {std::min(hull.begin, extent.begin), std::max(hull.end, extent.end)};
  };
  for (const Command& command : program.commands) {
    for (const bool reads : {true, false}) {
      for (const BufferAccess& use : command.accesses) {
        if (reads == (use.access == Access::Read || use.access == Access::Update))
          check(command.name, use, reads);
      }
    }
  }
  for (const BufferAccess& use : program.results) check("the caller", use, true);
}

void verify(const Program& program, const ArenaPlan& plan) {
  Tenancy arena(plan.bytes);
  for (int buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
    if (plan.offsets[buffer] != ArenaPlan::kElsewhere)
      arena.reserve(buffer, plan.offsets[buffer], program.buffers[buffer].bytes);
  }
  arena.use_together(buffers_in(program.arguments));
  std::vector<int> copied_out = buffers_in(program.results);
  auto stretch = program.stretches.begin();
  for (int index = 0; index < std::ssize(program.commands); ++index) {
    if (stretch != program.stretches.end() && stretch->first == index) {
      arena.use_together(verify_slices(program, *stretch));
      index = stretch++->last - 1;
      continue;
    }
    arena.use_together(buffers_in(program.commands[index].accesses));
    for (const BufferAccess& use : program.commands[index].accesses) {
      if (use.writes() && program.buffers[use.buffer].role == Buffer::Role::Argument)
        copied_out.push_back(use.buffer);
    }
  }
  arena.use_together(copied_out);
}

}  // namespace reel::detail
