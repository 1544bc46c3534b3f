// Small sums wait until some other command needs one of them. They then run in rounds, of which
// each needs only the results of earlier ones.
#include <unordered_map>
#include <utility>

#include "autograd/compiler/compiler.h"
#include "core/program/uses.h"
#include "kernels/array/fused/fused.h"

namespace reel::detail {
namespace {

class SumBatcher {
 public:
  explicit SumBatcher(Program& program) : program_(program) {}

  void run() {
    for (Command& command : std::exchange(program_.commands, {})) {
      const size_t round = first_round_for(command);
      if (can_wait(command)) {
        hold(std::move(command), round);
        continue;
      }
      if (round > 0) release();
      program_.commands.push_back(std::move(command));
    }
    release();
  }

 private:
  // After how many rounds a buffer may be read, and be written.
  struct Rounds {
    size_t to_read = 0, to_write = 0;
  };

  // Waiting keeps a sum's input alive.
  bool can_wait(const Command& command) const {
    constexpr int64_t kMostHeldBytes = 1 << 20;
    const Sum* sum = command.as<Sum>();
    return sum != nullptr && sum->is_plain() && !is_observable(program_, command) &&
           program_.buffers[command.accesses[1].buffer].bytes <= kMostHeldBytes;
  }

  size_t first_round_for(const Command& command) const {
    size_t round = 0;
    for (const BufferAccess& use : command.accesses) {
      if (const auto held = held_.find(use.buffer); held != held_.end())
        round = std::max(round, use.writes() ? held->second.to_write : held->second.to_read);
    }
    return round;
  }

  void hold(Command command, size_t round) {
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer) continue;
      Rounds& held = held_[use.buffer];
      held.to_write = std::max(held.to_write, round + 1);
      if (use.writes()) held.to_read = round + 1;
    }
    if (round == rounds_.size()) rounds_.emplace_back();
    rounds_[round].push_back(std::move(command));
  }

  void release() {
    for (const std::vector<Command>& round : std::exchange(rounds_, {})) {
      for (size_t first = 0; first < round.size(); first += PlainSums::kMost)
        add_batch(std::span(round).subspan(
            first, std::min<size_t>(PlainSums::kMost, round.size() - first)));
    }
    held_.clear();
  }

  void add_batch(std::span<const Command> sums) {
    if (sums.size() == 1) return program_.commands.push_back(sums[0]);
    PlainSums kernel{};
    Command batch{.name = PlainSums::name()};
    for (size_t i = 0; i < sums.size(); ++i) {
      kernel.sums[i] = *sums[i].as<Sum>();
      batch.accesses.insert(batch.accesses.end(), {sums[i].accesses[0], sums[i].accesses[1]});
    }
    batch.set(kernel);
    program_.commands.push_back(std::move(batch));
  }

  Program& program_;
  std::vector<std::vector<Command>> rounds_;
  std::unordered_map<int, Rounds> held_;  // by buffer
};

}  // namespace

Program batch_sums(Program program) {
  SumBatcher(program).run();
  return program;
}

}  // namespace reel::detail
