// A backward pass loads what the forward pass stored. Where both are loops over the same large
// range, the later one can take over the nodes that made those values, if their own inputs are
// unchanged.
#include <map>

#include "autograd/compiler/compiler.h"
#include "autograd/compiler/loop.h"
#include "core/program/passes.h"

namespace reel::detail {
namespace {

using Node = Loop::Node;

// Costs are roughly the cycles that 16 elements take, and memory's are for each byte of an element.
constexpr double kLoadCost = 3, kStoreCost = 4;

template <class... Functions>
bool is_one_of(int function) {
  return ((function == MapFunctions::index_of<Functions>()) || ...);
}

double cost_of_map(const Node& node) {
  using namespace fn;
  const double width = std::max(1.0, static_cast<double>(size_of(node.dtype)) / 4);
  if (is_one_of<Add, Subtract, Multiply, Negate, Maximum, Minimum, Clamp, Where, Equal, NotEqual,
                Less, LessEqual, And, Conjugate, MakeComplex, Chain, SquaredMagnitude, Square, Cube,
                Abs, Relu>(node.function))
    return 2 * width;
  // These may call the C library for each element.
  if (is_one_of<Power, BaseGradient, ExponentGradient>(node.function)) return 400;
  return (is_one_of<Divide, NumeratorGradient, Sqrt>(node.function) ? 8 : 16) * width;
}

class Recomputer {
 public:
  explicit Recomputer(Program& program) : program_(program), uses_(uses_of(program)) {
    for (const Command& command : program.commands) {
      const bool is_large = std::ranges::any_of(command.accesses, [](const BufferAccess& use) {
        // Less stays in cache, where storing it costs little.
        return layout_of(use).count * int64_t{sizeof(float)} >= compiler_settings().cache_bytes;
      });
      loops_.push_back(is_large ? Loop::of(command, program.device) : std::nullopt);
    }
    has_changed_.resize(loops_.size());
    is_stored_anyway_.resize(uses_.size());
    for (size_t index = 0; index < loops_.size(); ++index) {
      for (const BufferAccess& use : program.commands[index].accesses) {
        if (use.buffer != kNoBuffer && !loops_[index]) is_stored_anyway_[use.buffer] = true;
      }
    }
  }

  void run() {
    constexpr int kMostRounds = 16;
    for (int index = 0; index < std::ssize(loops_); ++index) {
      for (int round = 0; round < kMostRounds && loops_[index] && improve(index); ++round)
        has_changed_[index] = true;
    }
    drop_unread_stores();
  }

 private:
  // The store that made what this node loads, index for index.
  const Node* source_of(const Loop& loop, const Node& node) const {
    if (node.opcode != Opcode::Load || !uses_[loop.view_of(node).buffer].is_value) return nullptr;
    const std::optional<Loop>& maker = loops_[maker_of(loop, node)];
    if (!maker) return nullptr;
    const auto store = std::ranges::find_if(maker->nodes(), [&](const Node& each) {
      return each.opcode == Opcode::Store && maker->view_of(each) == loop.view_of(node);
    });
    return store != maker->nodes().end() ? &*store : nullptr;
  }
  int maker_of(const Loop& loop, const Node& load) const {
    return uses_[loop.view_of(load).buffer].writes[0];
  }

  // The values of one maker share their work, so the choices are all of them, all but one, and one.
  bool improve(int index) {
    const Loop& loop = *loops_[index];
    std::map<int, std::vector<int>> loads_by_maker;
    for (int i = 0; i < std::ssize(loop.nodes()); ++i) {
      if (source_of(loop, loop.nodes()[i]) != nullptr)
        loads_by_maker[maker_of(loop, loop.nodes()[i])].push_back(i);
    }
    std::optional<Loop> best;
    double least = cost_of(loop, index);
    for (const auto& [made_at, loads] : loads_by_maker) {
      const auto consider = [&](auto is_replaced) {
        std::optional<Loop> changed = taken_over(index, made_at, loads, is_replaced);
        if (!changed || cost_of(*changed, index) >= least || !changed->fits(program_.device))
          return;
        least = cost_of(*changed, index);
        best = std::move(changed);
      };
      consider([](int) { return true; });
      for (const int one : loads) {
        if (loads.size() > 1) consider([one](int load) { return load == one; });
        if (loads.size() > 2) consider([one](int load) { return load != one; });
      }
    }
    if (best) loops_[index] = best;
    return best.has_value();
  }

  // The loop with some of its loads from one maker computed, from the others where that is
  // possible.
  template <class IsReplaced>
  std::optional<Loop> taken_over(int index, int made_at, const std::vector<int>& loads,
                                 IsReplaced is_replaced) const {
    const Loop &loop = *loops_[index], &maker = *loops_[made_at];
    Loop changed = loop.blank();
    std::vector<int> numbers(loop.nodes().size(), Loop::kNone),
        taken(maker.nodes().size(), Loop::kNone);
    const auto made = [&](int load) { return source_of(loop, loop.nodes()[load])->inputs[0]; };
    for (const int load : loads) {
      if (!is_replaced(load))
        numbers[load] = taken[made(load)] = changed.add(loop.nodes()[load], loop);
    }
    bool is_unchanged = true;
    const auto take = [&](const auto& self, int number) -> int {
      if (taken[number] != Loop::kNone) return taken[number];
      Node node = maker.nodes()[number];
      if (node.opcode == Opcode::Load)
        is_unchanged &= !uses_[maker.view_of(node).buffer].is_written_between(made_at, index);
      for (int& input : node.inputs) input = input != Loop::kNone ? self(self, input) : input;
      return taken[number] = changed.add(node, maker);
    };
    for (int i = 0; i < std::ssize(numbers); ++i) {
      if (numbers[i] != Loop::kNone) continue;
      Node node = loop.nodes()[i];
      for (int& input : node.inputs) input = input != Loop::kNone ? numbers[input] : input;
      numbers[i] = std::ranges::find(loads, i) != loads.end() ? take(take, made(i))
                                                              : changed.add(node, loop);
    }
    return is_unchanged ? std::optional(std::move(changed)) : std::nullopt;
  }

  double cost_of(const Loop& loop, int index) const {
    double cost = 0;
    for (const Node& node : loop.nodes()) {
      if (node.opcode == Opcode::Map) cost += cost_of_map(node);
      if (node.opcode == Opcode::Cast) cost += 2;
      if (node.opcode != Opcode::Load) continue;
      const int buffer = loop.view_of(node).buffer;
      const BufferUses& uses = uses_[buffer];
      const double bytes =
          std::min(static_cast<double>(size_of(node.result)),
                   static_cast<double>(program_.buffers[buffer].bytes) / loop.count());
      cost += kLoadCost * bytes;
      if (program_.buffers[buffer].role != Buffer::Role::Temporary) continue;
      // Its readers share the cost of a store that only they need. One that would be kept alive for
      // this loop alone counts as stored for it.
      if (uses.last < index) {
        cost += kStoreCost * bytes;
      } else if (uses.is_value && !is_stored_anyway_[buffer]) {
        cost += kStoreCost * bytes / std::max(1, uses.accesses - 1);
      }
    }
    return cost;
  }

  void drop_unread_stores() {
    std::vector<bool> is_needed;
    for (const Buffer& buffer : program_.buffers)
      is_needed.push_back(buffer.role != Buffer::Role::Temporary);
    std::vector<Command> kept;
    for (size_t index = loops_.size(); index-- > 0;) {
      Command& command = program_.commands[index];
      if (std::optional<Loop>& loop = loops_[index]) {
        const size_t size = loop->nodes().size();
        loop->keep_outputs([&](int buffer) { return is_needed[buffer]; });
        if (loop->nodes().empty()) continue;
        if (has_changed_[index] || loop->nodes().size() < size)
          command = loop->command(program_.device);
      }
      for (const BufferAccess& use : command.accesses) {
        if (use.buffer != kNoBuffer && use.access != Access::Write) is_needed[use.buffer] = true;
      }
      kept.push_back(std::move(command));
    }
    std::ranges::reverse(kept);
    program_.commands = std::move(kept);
  }

  Program& program_;
  std::vector<BufferUses> uses_;
  std::vector<std::optional<Loop>> loops_;  // by command, for the large ones
  std::vector<bool> has_changed_, is_stored_anyway_;
};

}  // namespace

Program recompute(Program program) {
  Recomputer(program).run();
  return program;
}

}  // namespace reel::detail
