#include "autograd/processor/player.h"

#include <cfenv>
#include <map>

#include "core/platform/flush_subnormals.h"

namespace reel::detail {
namespace {

// The kernels count on rounding to nearest. The host's mode comes back afterwards.
class BlockFloatMode {
 public:
  BlockFloatMode() { std::fesetround(FE_TONEAREST); }
  BlockFloatMode(const BlockFloatMode&) = delete;
  BlockFloatMode& operator=(const BlockFloatMode&) = delete;
  ~BlockFloatMode() { std::fesetround(rounding_); }

 private:
  FlushSubnormals flush_;
  int rounding_ = std::fegetround();
};

Fault fault_of_player(const char* message) {
  return {std::bit_cast<uintptr_t>(+"Processor"), std::bit_cast<uintptr_t>(message)};
}

template <class T, class Test>
bool holds_for_any(const void* values, int64_t count, Test test) {
  int found = 0;
  for (int64_t i = 0; i < count; ++i) found |= test(static_cast<const T*>(values)[i]) ? -1 : 0;
  return found != 0;
}

bool has_nan(const State& state) {
  return with_floating_type(*state.fed_back, [&]<class T>() {
    return holds_for_any<T>(state.storage->values(), state.storage->bytes / int64_t{sizeof(T)},
                            [](T x) { return is_nan(x); });
  });
}

}  // namespace

BlockPrograms BlockPrograms::with_own_states() const {
  BlockPrograms own = *this;
  std::map<const Storage*, std::shared_ptr<Storage>> copies;
  for (State& state : own.states) {
    const auto copy = copies[state.storage.get()] = make_arena(state.storage->bytes, Device::cpu());
    // Another thread may be drawing from the generator.
    std::fill_n(copy->data, copy->bytes, 0);
    if (!state.is_generator) std::copy_n(state.storage->values(), copy->bytes, copy->data);
    state.storage = copy;
  }
  for (BlockProgram& block : own.programs) {
    for (Buffer& buffer : block.program.buffers) {
      if (copies.contains(buffer.captured.get())) buffer.captured = copies[buffer.captured.get()];
    }
    for (Line& line : block.lines) line.state = copies[line.state.get()];
  }
  return own;
}

Player::Player(BlockPrograms compiled, std::shared_ptr<Storage> room)
    : inputs(compiled.inputs),
      outputs(compiled.outputs),
      hop(compiled.programs.back().frames),
      states_(std::move(compiled.states)),
      room_(std::move(room)),
      pending_input_(inputs * (hop - 1)),
      pending_output_(outputs * (hop - 1)) {
  std::erase_if(states_, [](const State& state) { return state.is_generator; });
  for (State& state : states_) {
    at_rest_.emplace_back(state.storage->values(), state.storage->values() + state.storage->bytes);
    // In such a state a NaN has a meaning, such as a sample that is missing.
    if (state.fed_back && has_nan(state)) state.fed_back.reset();
  }
  int64_t arena_bytes = 0;
  for (const BlockProgram& block : compiled.programs)
    arena_bytes = std::max(arena_bytes, block.plan.bytes);
  const int64_t most_frames = compiled.programs[0].frames,
                input_floats = round_up(inputs * most_frames, 16);
  if (room_ == nullptr)
    room_ =
        make_arena(arena_bytes + (input_floats + outputs * most_frames) * int64_t{sizeof(float)},
                   Device::cpu());
  input_ = reinterpret_cast<float*>(room_->data + arena_bytes);
  output_ = input_ + input_floats;

  for (BlockProgram& block : compiled.programs) {
    follow_controls(block.program);
    Size& size = sizes_.emplace_back(Size{
        block.frames, std::make_unique<Replay>(std::move(block.program), std::move(block.plan))});
    size.replay->use_arena(room_);
    for (const Line& line : block.lines)
      size.lines.emplace_back(history_for(line), line.step_bytes);
    size.places.assign(size.lines.size() + 2, reinterpret_cast<char*>(input_));
    size.places.back() = reinterpret_cast<char*>(output_);
  }
}

void Player::follow_controls(Program& program) {
  for (Buffer& buffer : program.buffers) {
    if (!buffer.captured || !buffer.captured->source) continue;
    auto known = std::ranges::find(followers_, buffer.captured->source,
                                   [](const Follower& each) { return each.storage->source; });
    if (known == followers_.end()) {
      known = followers_.insert(known, {make_arena(buffer.bytes, Device::cpu())});
      known->storage->source = buffer.captured->source;
      std::copy_n(buffer.captured->values(), buffer.bytes, known->storage->data);
    }
    buffer.captured = known->storage;
  }
}

History* Player::history_for(const Line& line) {
  const auto known =
      std::ranges::find_if(histories_, [&](const History& each) { return each.serves(line); });
  return known != histories_.end() ? &*known
                                   : &histories_.emplace_back(line, std::ssize(histories_));
}

void Player::process(const float* const* in, float* const* out, int64_t frames) {
  const BlockFloatMode mode;
  for (Follower& each : followers_) each.storage->source->fetch(each.seen, each.storage->data);
  const int64_t lag = hop - 1;
  int64_t done = 0;
  for (Size& size : sizes_) {
    if (gathered_ + frames - done < hop) break;
    for (const int64_t count = size.frames; gathered_ + frames - done >= count; gathered_ = 0) {
      for (int64_t c = 0; c < inputs; ++c) {
        float* next = std::copy_n(pending_input_.data() + c * lag, gathered_, input_ + c * count);
        std::copy_n(in[c] + done, count - gathered_, next);
      }
      if (!run(size)) std::fill_n(output_, outputs * count, 0.0F);
      for (int64_t c = 0; c < outputs; ++c) {
        float *late = pending_output_.data() + c * lag, *block = output_ + c * count;
        std::copy_n(block, count - lag, std::copy(late + gathered_, late + lag, out[c] + done));
        std::copy_n(block + count - lag, lag, late);
      }
      done += count - gathered_;
    }
  }
  if (done >= frames) return;
  for (int64_t c = 0; c < inputs; ++c)
    std::copy_n(in[c] + done, frames - done, pending_input_.data() + c * lag + gathered_);
  for (int64_t c = 0; c < outputs; ++c)
    std::copy_n(pending_output_.data() + c * lag + gathered_, frames - done, out[c] + done);
  gathered_ += frames - done;
}

void Player::reset() {
  restore_states();
  std::ranges::fill(pending_output_, 0.0F);
  gathered_ = 0;
}

void Player::restore_states() {
  for (size_t i = 0; i < states_.size(); ++i) {
    std::ranges::copy(at_rest_[i], states_[i].storage->values());
    ++states_[i].storage->version;
  }
}

// False if the block has failed.
bool Player::run(Size& size) {
  const Solo::Held held(*solo);
  auto place = size.places.begin();
  for (const auto& [history, step_bytes] : size.lines) *++place = history->line_for(step_bytes);
  try {
    size.replay->run_at(size.places, solo->has_stopped);
  } catch (...) {
    solo->stop(fault_of_player("a kernel given to launch_kernel threw"));
  }
  if (solo->has_stopped) return false;
  for (const auto& [history, step_bytes] : size.lines) history->move_on(step_bytes);
  if (is_finite_block(size.frames)) return true;
  restore_states();
  solo->note(fault_of_player(
      "a NaN or an infinity came up, from the input, a knob or an unstable filter. That block was "
      "silenced, and the states went back to rest"));
  return false;
}

// A history needs no look: a NaN leaves it again, unless it reaches the output or another state.
bool Player::is_finite_block(int64_t frames) const {
  return !holds_for_any<float>(output_, outputs * frames, [](float x) { return !is_finite(x); }) &&
         std::ranges::none_of(states_,
                              [](const State& state) { return state.fed_back && has_nan(state); });
}

}  // namespace reel::detail
