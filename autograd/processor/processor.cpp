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
using BlockStep = std::function<Tensor(const Tensor&)>;

Recording record_block(const BlockStep& step, int64_t channels, int64_t frames) {
  const Packed block{{allocate(kProcessor, {channels, frames}, {DType::Float32})}, {}};
  Recording recording = record(block, [&](const Packed& given) {
    const Tensor y = step(given.tensors[0]);
    if (!y.defined()) fail(kProcessor, "the step returned an undefined tensor");
    if (y.shape().size() != 2 || y.shape()[0] < 1 || y.shape()[1] != frames ||
        is_complex(y.dtype())) {
      fail(kProcessor, "for a block ", given.tensors[0].shape(),
           " the step must return real [channels, ", frames, "], got ", y.dtype(), " of shape ",
           y.shape());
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
  std::set<std::string> forgetful;

  Recorded(const BlockStep& step, ProcessorOptions options) : compiled{options.channels, 0} {
    for (int64_t frames = options.max_block; frames > 0;
         frames = static_cast<int64_t>(std::bit_floor<uint64_t>(frames - 1)))
      add(frames, record_block(step, options.channels, frames));
    for (const BlockProgram& block : compiled.programs) {
      for (const Line& line : block.lines) states_[line.state.get()].fed_back.reset();
    }
    for (const auto& [storage, state] : states_) compiled.states.push_back(state);
  }

 private:
  void add(int64_t frames, Recording recording) {
    Program& program = recording.program;
    refuse_hazards(program);
    const bool is_first = compiled.programs.empty();
    const int64_t returned = program.results[0].shape[0];
    if (!is_first && returned != compiled.outputs)
      fail(kProcessor, "the step returns ", compiled.outputs, " channels for one block size and ",
           returned, " for another");
    compiled.outputs = returned;
    add_states(program, states_);

    // An axis is time if it is as long as the block, whatever the block.
    std::set<std::string> here;
    for (const auto& [op, length, state] : recording.ops_with_memory) {
      if (length == frames && !states_.contains(state) && (is_first || forgetful.contains(op)))
        here.insert(op);
    }
    forgetful = std::move(here);

    std::vector<Line> lines = take_out_lines(program);
    program = compile(drop_dead_commands(std::move(program)));
    ArenaPlan plan = plan_arena(lifetimes_of(program));
    compiled.programs.push_back({frames, std::move(program), std::move(plan), std::move(lines)});
  }

  States states_;
};

// The output for a test signal, from rest and in calls of `block` frames.
std::vector<float> try_out(Player& player, int64_t frames, int64_t block, float level) {
  player.rest();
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
  const int64_t frames = std::min<int64_t>(compiled.programs[0].frames, 4096);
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
    for (const std::string& op : recorded.forgetful) ops += (ops.empty() ? "" : ", ") + op;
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
  engine_ = std::make_unique<Engine>(std::move(step), options);
}

Processor::Processor(Processor&&) noexcept = default;
Processor& Processor::operator=(Processor&&) noexcept = default;
Processor::~Processor() = default;

int64_t Processor::output_channels() const { return engine_->player.outputs; }

void Processor::process(const float* const* in, float* const* out, int64_t frames) noexcept {
  engine_->player.process(in, out, frames);
}

void Processor::throw_any_error() { engine_->player.solo->throw_any_fault(); }

}  // namespace reel
