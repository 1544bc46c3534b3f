// Finds stretches of large commands that are independent over the same parts of their data, such as
// the items of a batch, and has each run a slice at a time. Small commands that stand among them
// are moved before the stretch, or after it if they need its results.
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/program/passes.h"
#include "core/program/uses.h"

namespace reel::detail {
namespace {

int64_t bytes_touched(const Program& program, const Command& command) {
  int64_t bytes = 0;
  for (const BufferAccess& use : command.accesses) {
    if (use.buffer == kNoBuffer || use.access == Access::Scratch) continue;
    bytes += std::min(program.buffers[use.buffer].bytes, layout_of(use).count * size_of(use.dtype));
  }
  return bytes;
}

// The most parts for which part p of the operand's elements lies in part p of its buffer.
int64_t parts_in_step(const Program& program, const BufferAccess& use) {
  const Layout<1> layout = layout_of(use);
  const int64_t bytes = size_of(use.dtype), pitch = layout.strides[0][0] * bytes;
  int64_t low = use.byte_offset, high = use.byte_offset + bytes;
  for (int64_t axis = 1; axis < layout.rank; ++axis) {
    const int64_t reach = (layout.sizes[axis] - 1) * layout.strides[0][axis] * bytes;
    (reach < 0 ? low : high) += reach;
  }
  const bool fills_buffer = layout.sizes[0] * pitch == program.buffers[use.buffer].bytes;
  return fills_buffer && low >= 0 && high <= pitch ? layout.sizes[0] : 1;
}

// How a set of commands uses buffers.
class Footprint {
 public:
  struct Use {
    bool is_written = false;
    int accesses = 0;
    int64_t parts = 0;  // that all accesses are in step for
  };

  Use of(int buffer) const {
    const auto found = uses.find(buffer);
    return found != uses.end() ? found->second : Use();
  }
  void add(const BufferAccess& use, int64_t parts = 1) {
    Use& known = uses[use.buffer];
    known = {known.is_written || use.writes(), known.accesses + 1, std::gcd(known.parts, parts)};
  }
  bool conflicts(const Command& command) const {
    return std::ranges::any_of(command.accesses, [&](const BufferAccess& use) {
      const Use known = of(use.buffer);
      return known.accesses > 0 && (known.is_written || use.writes());
    });
  }

  std::unordered_map<int, Use> uses;
};

class Slicer {
 public:
  Slicer(Program& program, int threads)
      : program_(program), uses_(uses_of(program)), threads_(threads) {}

  void run() {
    for (Command& command : std::exchange(program_.commands, {})) place(std::move(command));
    close();
  }

 private:
  void place(Command command) {
    const int64_t bytes = bytes_touched(program_, command);
    const bool is_large = bytes >= large_bytes();
    const bool is_ordered = is_observable(program_, command);
    const bool must_wait = waiting_uses_.conflicts(command) || (is_ordered && has_ordered_waiting_);
    const bool needs_stretch = stretch_uses_.conflicts(command);
    const bool can_join = !must_wait && !is_ordered && command.type->slicing != nullptr;
    if (can_join && (is_large || needs_stretch) && join(command, bytes)) return;
    if (!must_wait && !needs_stretch) return program_.commands.push_back(std::move(command));
    if (is_large) {
      close();
      return place(std::move(command));
    }
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer != kNoBuffer) waiting_uses_.add(use);
    }
    has_ordered_waiting_ |= is_ordered;
    waiting_.push_back(std::move(command));
  }

  int64_t large_bytes() const { return std::max(cache_bytes_, most_bytes_ / 16); }

  bool keeps_threads_busy(int64_t slices) const {
    return slices > 1 && (slices % threads_ == 0 || slices >= 4 * threads_);
  }

  bool join(Command& command, int64_t bytes) {
    const Slicing slicing = command.type->slicing(command.parameters.data());
    const auto parts_of = [&](size_t operand) {
      const bool is_split = (slicing.split_operands >> operand & 1) != 0;
      return is_split ? parts_in_step(program_, command.accesses[operand]) : 1;
    };
    int64_t parts = std::gcd(parts_, slicing.units);
    for (size_t i = 0; i < command.accesses.size(); ++i) {
      const BufferAccess& use = command.accesses[i];
      const Footprint::Use known = stretch_uses_.of(use.buffer);
      if (use.writes() || known.is_written)
        parts = std::gcd(std::gcd(parts, known.parts), parts_of(i));
    }
    // A small command is not worth larger slices.
    const int64_t wanted = bytes < large_bytes() ? std::min(parts_, most_bytes_ / cache_bytes_) : 0;
    if (!keeps_threads_busy(parts) || parts < wanted) return false;

    for (size_t i = 0; i < command.accesses.size(); ++i) {
      const BufferAccess& use = command.accesses[i];
      if (use.buffer != kNoBuffer && use.access != Access::Scratch)
        stretch_uses_.add(use, parts_of(i));
    }
    parts_ = parts;
    most_bytes_ = std::max(most_bytes_, bytes);
    stretch_.push_back(std::move(command));
    return true;
  }

  void close() {
    if (stretch_.size() > 1) add_stretch();
    for (auto* commands : {&stretch_, &waiting_}) {
      std::ranges::move(*commands, std::back_inserter(program_.commands));
      commands->clear();
    }
    stretch_uses_ = waiting_uses_ = {};
    has_ordered_waiting_ = false;
    parts_ = most_bytes_ = 0;
  }

  void add_stretch() {
    const auto first = static_cast<int>(program_.commands.size());
    Stretch stretch{first, first + static_cast<int>(stretch_.size()), parts_, 1, 0, 0, {}};
    // A power of two keeps the slices of most shapes aligned.
    while (2 * stretch.parts_in_slice * most_bytes_ <= cache_bytes_ * parts_ &&
           keeps_threads_busy(ceil_div(parts_, 2 * stretch.parts_in_slice)))
      stretch.parts_in_slice *= 2;

    std::vector<Lifetime> lifetimes;
    std::unordered_map<int, size_t> numbers;
    for (int64_t time = 0; time < std::ssize(stretch_); ++time) {
      for (const BufferAccess& use : stretch_[time].accesses) {
        if (!is_used_only_here(use.buffer)) continue;
        Buffer& buffer = program_.buffers[use.buffer];
        const auto [number, is_new] = numbers.try_emplace(use.buffer, lifetimes.size());
        if (is_new) {
          lifetimes.push_back({buffer.bytes / parts_ * stretch.parts_in_slice, time, time});
          stretch.offsets.emplace_back(use.buffer, 0);
        }
        lifetimes[number->second].last = time;
      }
    }
    const ArenaPlan plan = plan_arena(lifetimes);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      stretch.offsets[i].second = plan.offsets[i];
      program_.buffers[stretch.offsets[i].first].role = Buffer::Role::Slice;
    }
    stretch.bytes_for_worker = plan.bytes;
    stretch.buffer = static_cast<int>(program_.buffers.size());
    program_.buffers.push_back(
        {Buffer::Role::Temporary, plan.bytes * worker_slots(stretch.slices())});
    program_.stretches.push_back(std::move(stretch));
  }

  bool is_used_only_here(int buffer) const {
    const Footprint::Use here = stretch_uses_.of(buffer);
    return here.is_written && here.accesses == uses_[buffer].accesses &&
           program_.buffers[buffer].role == Buffer::Role::Temporary;
  }

  Program& program_;
  std::vector<BufferUses> uses_;
  int threads_;
  int64_t cache_bytes_ = compiler_settings().cache_bytes;
  std::vector<Command> stretch_, waiting_;
  Footprint stretch_uses_, waiting_uses_;
  bool has_ordered_waiting_ = false;
  int64_t parts_ = 0, most_bytes_ = 0;
};

}  // namespace

Program slice_stretches(Program program, int threads) {
  Slicer(program, threads).run();
  return program;
}

}  // namespace reel::detail
