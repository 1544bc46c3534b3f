// Each command in turn tries to merge with the groups that it shares a buffer with. The groups keep
// positions that every dependency runs forward in, so whether two can come together is settled by a
// short search between their positions.
#include <utility>

#include "autograd/compiler/compiler.h"
#include "autograd/compiler/loop.h"
#include "core/program/passes.h"

namespace reel::detail {
namespace {

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), uses_(uses_of(program)), histories_(uses_.size()) {
    groups_.reserve(program.commands.size());
  }

  void run() {
    for (const Command& command : program_.commands) add(command);
    std::vector<int> order;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      if (groups_[group].merged_into == group) order.push_back(group);
    }
    std::ranges::sort(order, {},
                      [&](int group) { return std::pair(groups_[group].position, group); });
    std::vector<Command> commands;
    commands.reserve(order.size());
    for (const int index : order) {
      const Group& group = groups_[index];
      // On a GPU a lone op's own kernel is quicker. On the CPU it is the same, and this can be
      // sliced.
      const bool stays = !group.loop || (program_.device.is_cuda() && !group.has_merged);
      commands.push_back(stays ? std::move(program_.commands[index])
                               : group.loop->command(program_.device));
    }
    program_.commands = std::move(commands);
  }

 private:
  static constexpr int kNone = -1;
  // Between the positions that commands start at, so that others can be moved in between.
  static constexpr int64_t kSpacing = 1 << 20;

  struct Group {
    std::optional<Loop> loop;
    int64_t position;
    int merged_into;
    bool has_merged = false;
    std::vector<int> before = {}, after = {};  // what it depends on, and the reverse
    std::vector<int> buffers = {};             // once for each access, sorted
  };
  struct History {
    int writer = kNone;
    std::vector<int> readers;  // since then
    const BufferAccess* last_read = nullptr;
  };

  int find(int group) {
    while (groups_[group].merged_into != group)
      group = groups_[group].merged_into = groups_[groups_[group].merged_into].merged_into;
    return group;
  }

  void depend(int group, int earlier) {
    if (earlier == kNone || earlier == group) return;
    groups_[group].before.push_back(find(earlier));
    groups_[find(earlier)].after.push_back(group);
  }

  void add(const Command& command) {
    const auto index = static_cast<int>(groups_.size());
    Group& group =
        groups_.emplace_back(Group{Loop::of(command, program_.device), index * kSpacing, index});
    if (is_observable(program_, command)) depend(index, std::exchange(last_ordered_, index));

    std::vector<int> producers, neighbours;
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer) continue;
      group.buffers.push_back(use.buffer);
      History& history = histories_[use.buffer];
      depend(index, history.writer);
      if (history.writer != kNone)
        (use.writes() ? neighbours : producers).push_back(history.writer);
      if (use.writes()) {
        for (const int reader : std::exchange(history.readers, {})) depend(index, reader);
        history.writer = index;
        continue;
      }
      // Readers of the same elements can share a load.
      const BufferAccess* before = std::exchange(history.last_read, &use);
      if (!history.readers.empty() && group.loop && layout_of(use).count == group.loop->count() &&
          use.byte_offset == before->byte_offset)
        neighbours.push_back(history.readers.back());
      history.readers.push_back(index);
    }
    if (!group.loop) return;
    std::ranges::sort(group.buffers);
    std::ranges::sort(producers, std::greater());
    for (const auto* others : {&producers, &neighbours}) {
      for (const int other : *others) try_merge(find(other), find(index));
    }
  }

  void try_merge(int first, int second) {
    if (groups_[first].position > groups_[second].position) std::swap(first, second);
    Group &early = groups_[first], &late = groups_[second];
    if (first == second || !early.loop || !late.loop || early.loop->count() != late.loop->count())
      return;
    std::optional<std::vector<int>> between = needed_between(first, second);
    const bool sinks = (!between || !between->empty()) && can_wait_for(first, second);
    if (!sinks && !between) return;

    Loop loop = *early.loop;
    if (!loop.append(*late.loop)) return;
    std::vector<int> buffers;
    std::ranges::merge(early.buffers, late.buffers, std::back_inserter(buffers));
    loop.keep_outputs([&](int buffer) {
      return program_.buffers[buffer].role != Buffer::Role::Temporary ||
             std::ssize(std::ranges::equal_range(buffers, buffer)) < uses_[buffer].accesses;
    });
    if (loop.nodes().empty() || !loop.fits(program_.device)) return;
    if (!sinks && !move_before(*between, first)) return;

    if (sinks) early.position = late.position;
    early.loop = std::move(loop);
    early.has_merged = true;
    std::erase_if(buffers, [&](int buffer) { return !is_used_by(*early.loop, buffer); });
    early.buffers = std::move(buffers);
    late.merged_into = first;
    late.loop.reset();
    for (const auto edges : {&Group::before, &Group::after}) {
      if ((early.*edges).size() < (late.*edges).size()) std::swap(early.*edges, late.*edges);
      for (const int other : std::exchange(late.*edges, {})) {
        if (find(other) != first) (early.*edges).push_back(other);
      }
    }
  }

  static bool is_used_by(const Loop& loop, int buffer) {
    return std::ranges::any_of(loop.nodes(), [&](const Loop::Node& node) {
      return node.view != Loop::kNone && loop.view_of(node).buffer == buffer;
    });
  }

  // The groups after `first` that `second` needs. Nothing if one of them needs `first`, or if there
  // are too many to look at.
  std::optional<std::vector<int>> needed_between(int first, int second) {
    constexpr size_t kMostGroups = 32, kMostEdges = 256;
    std::vector<int> found{second};
    size_t edges = 0;
    for (size_t next = 0; next < found.size(); ++next) {
      edges += groups_[found[next]].before.size();
      if (edges > kMostEdges || found.size() > kMostGroups) return {};
      for (const int edge : groups_[found[next]].before) {
        const int needed = find(edge);
        if (needed == first && next > 0) return {};
        if (needed != first && groups_[needed].position >= groups_[first].position &&
            std::ranges::find(found, needed) == found.end())
          found.push_back(needed);
      }
    }
    found.erase(found.begin());
    return found;
  }

  // Waiting keeps a group's inputs alive, so one that holds many large ones does not.
  bool can_wait_for(int first, int second) {
    constexpr int64_t kMostHeld = 4;
    const Group& early = groups_[first];
    const int64_t position = groups_[second].position;
    for (const int edge : early.after) {
      const int user = find(edge);
      if (user != first && user != second && groups_[user].position <= position) return false;
    }
    return std::ranges::count_if(early.loop->nodes(), [&](const Loop::Node& node) {
             if (node.opcode != Opcode::Load) return false;
             const int buffer = early.loop->view_of(node).buffer;
             return program_.buffers[buffer].role == Buffer::Role::Temporary &&
                    program_.buffers[buffer].bytes >= compiler_settings().cache_bytes &&
                    uses_[buffer].last * kSpacing < position;
           }) <= kMostHeld;
  }

  // Into the gap between what they need and `first`. False if that is used up.
  bool move_before(std::vector<int>& moved, int first) {
    const int64_t end = groups_[first].position;
    int64_t begin = end - kSpacing;
    for (const int group : moved) {
      for (const int edge : groups_[group].before) {
        if (const int64_t position = groups_[find(edge)].position; position < end)
          begin = std::max(begin, position);
      }
    }
    const int64_t step = (end - begin) / (std::ssize(moved) + 1);
    if (step == 0) return false;
    std::ranges::sort(moved, {}, [&](int group) { return groups_[group].position; });
    for (const int group : moved) groups_[group].position = begin += step;
    return true;
  }

  Program& program_;
  std::vector<BufferUses> uses_;
  std::vector<History> histories_;  // by buffer
  std::vector<Group> groups_;       // one for each command, at first
  int last_ordered_ = kNone;
};

}  // namespace

Program fuse(Program program) {
  Fuser(program).run();
  return program;
}

}  // namespace reel::detail
