// Records and compiles a step for a Player, and tries it out.
#include <reel/autograd/processor.h>
#include <reel/autograd/tape.h>

#include <map>
#include <set>

#include "autograd/compiler/compiler.h"
#include "autograd/graphed/graph.h"
#include "autograd/processor/player.h"
#include "core/program/passes.h"
#include "core/program/uses.h"
#include "core/tensor/copy.h"
#include "kernels/array/random/random.h"
#include "kernels/optimizer/update/update.h"

namespace reel {

using namespace detail;

namespace {

constexpr const char* kProcessor = "Processor";
constexpr const char* kHopAdvice =
    ". If it takes only multiples of some length, give that as the option `hop`";
using BlockStep = std::function<Tensor(const Tensor&)>;

Tensor run_step(const BlockStep& step, const Tensor& block) {
  struct Following {
    Following() { Mailbox::is_followed = true; }
    ~Following() { Mailbox::is_followed = false; }
  } const following;
  try {
    return step(block);
  } catch (const Error& error) {
    fail(kProcessor, "the step cannot take a block ", block.shape(), ": ", error.what(),
         kHopAdvice);
  }
}

Recording record_block(const BlockStep& step, int64_t channels, int64_t frames) {
  const Packed block{{allocate(kProcessor, {channels, frames}, {DType::Float32})}, {}};
  Recording recording = record(block, [&](const Packed& given) {
    const Tensor y = run_step(step, given.tensors[0]);
    if (!y.defined()) fail(kProcessor, "the step returned an undefined tensor");
    if (y.shape().size() != 2 || y.shape()[0] < 1 || y.shape()[1] != frames ||
        is_complex(y.dtype())) {
      fail(kProcessor, "for a block ", given.tensors[0].shape(),
           " the step must return real [channels, ", frames, "], got ", y.dtype(), " of shape ",
           y.shape(), kHopAdvice);
    }
    return Packed{{y.dtype() == DType::Float32 ? y : dense(y, DType::Float32)}, {}};
  });
  recording.program = drop_dead_commands(std::move(recording.program));
  return recording;
}

void refuse_hazards(const Program& program) {
  for (const Command& command : program.commands) {
    if (command.as<UpdateGradients>() != nullptr)
      fail(kProcessor,
           "backward and zero_grad may take a lock, so a step cannot train. Train outside it");
    if (command.type->communicates()) fail(kProcessor, command.name, " waits for other processes");
  }
}

using States = std::map<const Storage*, State>;

// The captured tensors that the program writes.
void add_states(const Program& program, States& states) {
  std::set<int> read;
  for (const Command& command : program.commands) {
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer) continue;
      const auto& captured = program.buffers[use.buffer].captured;
      if (use.access != Access::Write) read.insert(use.buffer);
      if (!captured || !use.writes()) continue;
      State& state = states.try_emplace(captured.get(), State{captured}).first->second;
      state.is_generator |= command.as<TakeTicket>() != nullptr;
      if (read.contains(use.buffer) && is_inexact(use.dtype) &&
          layout_of(use).count * size_of(use.dtype) == captured->bytes)
        state.fed_back = real_dtype(use.dtype);
    }
  }
}

// The step's programs, and the ops that start afresh in each of its blocks.
struct Recorded {
  BlockPrograms compiled;
  std::set<std::pair<std::string, double>> forgetful;  // with their steps for each frame

  Recorded(const BlockStep& step, ProcessorOptions options) : compiled{options.channels, 0} {
    for (int64_t hops = std::max<int64_t>(1, options.max_block / options.hop); hops > 0;
         hops = static_cast<int64_t>(std::bit_floor<uint64_t>(hops - 1)))
      add(hops * options.hop, options.max_block < 2 * options.hop,
          record_block(step, options.channels, hops * options.hop));
    for (const BlockProgram& block : compiled.programs) {
      for (const Line& line : block.lines) states_[line.state.get()].fed_back.reset();
    }
    for (const auto& [storage, state] : states_) compiled.states.push_back(state);
  }

 private:
  void add(int64_t frames, bool is_only, Recording recording) {
    Program& program = recording.program;
    refuse_hazards(program);
    const bool is_first = compiled.programs.empty();
    const int64_t returned = program.results[0].shape[0];
    if (!is_first && returned != compiled.outputs)
      fail(kProcessor, "the step returns ", compiled.outputs, " channels for one block size and ",
           returned, " for another");
    compiled.outputs = returned;
    add_states(program, states_);

    // An axis is time if it is in proportion to the block, whatever the block.
    decltype(forgetful) here;
    for (const auto& [op, length, state] : recording.ops_with_memory) {
      const std::pair<std::string, double> use{op, static_cast<double>(length) / frames};
      const bool may_be_time = is_first ? length == frames || !is_only : forgetful.contains(use);
      if (may_be_time && length > 0 && !states_.contains(state)) here.insert(use);
    }
    forgetful = std::move(here);

    std::vector<Line> lines = take_out_lines(program);
    program = compile(fold_constants(drop_dead_commands(std::move(program))));
    ArenaPlan plan = plan_arena(lifetimes_of(program));
    compiled.programs.push_back({frames, std::move(program), std::move(plan), std::move(lines)});
  }

  States states_;
};

// The output for a test signal, from rest and in calls of `block` frames.
std::vector<float> try_out(Player& player, int64_t frames, int64_t block, float level) {
  player.reset();
  std::vector<float> signal(frames), output(player.outputs * frames);
  for (int64_t t = 0; t < frames; ++t) signal[t] = level * static_cast<float>(std::cos(t * t));
  for (int64_t t = 0; t < frames; t += block) {
    const std::vector<const float*> in(player.inputs, &signal[t]);
    std::vector<float*> out;
    for (int64_t c = 0; c < player.outputs; ++c) out.push_back(&output[c * frames + t]);
    player.process(in.data(), out.data(), std::min(block, frames - t));
  }
  return output;
}

// Running each program maps its pages and binds its functions, which the first call must not do.
// Returns whether the output depends on how the signal is cut.
bool rehearse(const BlockPrograms& compiled, Player& player) {
  constexpr float kLevel = 0.25;
  for (const BlockProgram& block : compiled.programs)
    try_out(player, block.frames, block.frames, 0);
  const bool fails_in_silence = player.solo->has_stopped;
  const int64_t frames =
      std::min(compiled.programs[0].frames, std::max<int64_t>(4096, 4 * player.hop)) + player.hop -
      1;
  player.solo = Solo::take();  // which has seen no fault
  const std::vector<float> whole = try_out(player, frames, frames, kLevel),
                           cut = try_out(player, frames, ceil_div(frames, 256), kLevel);
  if (fails_in_silence && player.solo->has_stopped) player.solo->throw_any_fault();
  double error = 0, power = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    error += std::pow(whole[i] - cut[i], 2);
    power += std::pow(whole[i], 2) + 1e-10;
  }
  return error > 1e-4 * power && std::ranges::none_of(compiled.states, &State::is_generator);
}

Player checked_player(const BlockStep& step, ProcessorOptions options) {
  const NoGrad untaped;
  Recorded recorded(step, options);
  Player trial(recorded.compiled.with_own_states());
  if (rehearse(recorded.compiled, trial) || !recorded.forgetful.empty()) {
    std::string ops;
    for (const auto& [op, rate] : recorded.forgetful) ops += (ops.empty() ? "" : ", ") + op;
    warn(kProcessor, join("the step's output depends on how the signal is cut into blocks. Give ",
                          ops.empty() ? "each op with memory" : ops,
                          " a state, and assign() the new one to it"));
  }
  return Player(std::move(recorded.compiled), trial.room());
}

}  // namespace

class Processor::Engine {
 public:
  Engine(BlockStep given, ProcessorOptions options)
      : step(std::move(given)), player(checked_player(step, options)) {}

  BlockStep step;  // which may own memory that its tensors borrow
  Player player;
};

Processor::Processor(BlockStep step, ProcessorOptions options) {
  refuse_while_recording(kProcessor, "make one", "Make it before the call");
  if (!step) fail(kProcessor, "the step is empty");
  if (options.channels < 1 || options.channels > 1024)
    fail(kProcessor, "channels must be from 1 to 1,024, got ", options.channels);
  if (options.max_block < 1 || options.max_block > 1 << 20)
    fail(kProcessor, "max_block must be from 1 to 2^20, got ", options.max_block);
  if (options.hop < 1 || options.hop > 1 << 20)
    fail(kProcessor, "hop must be from 1 to 2^20, got ", options.hop);
  engine_ = std::make_unique<Engine>(std::move(step), options);
}

Processor::Processor(Processor&&) noexcept = default;
Processor& Processor::operator=(Processor&&) noexcept = default;
Processor::~Processor() = default;

int64_t Processor::output_channels() const { return engine_->player.outputs; }

int64_t Processor::latency() const { return engine_->player.hop - 1; }

void Processor::reset() noexcept { engine_->player.reset(); }

void Processor::process(const float* const* in, float* const* out, int64_t frames) noexcept {
  engine_->player.process(in, out, frames);
}

void Processor::throw_any_error() { engine_->player.solo->throw_any_fault(); }

}  // namespace reel
