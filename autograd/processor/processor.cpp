// The step is recorded for blocks of 1, 2, 4, ... frames and for the largest, and any count is
// served as a sum of those. The programs share one arena, and the histories that they keep.
#include <reel/autograd/processor.h>

#include <cfenv>
#include <deque>
#include <set>

#include "autograd/compiler/compiler.h"
#include "autograd/graphed/graph.h"
#include "autograd/processor/history.h"
#include "core/launch/solo.h"
#include "core/platform/flush_subnormals.h"
#include "core/program/passes.h"
#include "core/program/recorder.h"
#include "core/program/uses.h"
#include "core/tensor/copy.h"
#include "kernels/optimizer/update/update.h"

namespace reel {

using namespace detail;

namespace {

constexpr const char* kProcessor = "Processor";
using BlockStep = std::function<Tensor(const Tensor&)>;

Program record_block(const BlockStep& step, int64_t channels, int64_t frames) {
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
  return drop_dead_commands(std::move(recording.program));
}

void refuse_hazards(const Program& program) {
  for (const Command& command : program.commands) {
    if (command.as<UpdateGradients>() != nullptr)
      fail(kProcessor,
           "backward and zero_grad may take a lock, so a step cannot train. Train outside it");
    if (command.type->communicates()) fail(kProcessor, command.name, " waits for other processes");
  }
}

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

// Puts back, when it goes, what some tensors held.
class Undo {
 public:
  explicit Undo(const std::set<Storage*>& storages) {
    for (Storage* each : storages)
      held_.emplace_back(each, std::string(each->values(), each->bytes));
  }
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() {
    for (const auto& [storage, bytes] : held_) std::ranges::copy(bytes, storage->values());
  }

 private:
  std::vector<std::pair<Storage*, std::string>> held_;
};

}  // namespace

class Processor::Engine {
 public:
  Engine(BlockStep step, ProcessorOptions options)
      : step_(std::move(step)), channels_(options.channels) {
    for (int64_t frames = options.max_block; frames > 0;
         frames = static_cast<int64_t>(std::bit_floor<uint64_t>(frames - 1)))
      add_size(frames);
    int64_t bytes = 0;
    for (const Size& size : sizes_) bytes = std::max(bytes, size.replay->arena_bytes());
    const std::shared_ptr<Storage> arena = make_arena(bytes, Device::cpu());
    input_ = Block(channels_ * options.max_block * 4, Device::cpu());
    output_ = Block(outputs * options.max_block * 4, Device::cpu());
    for (Size& size : sizes_) {
      size.replay->use_arena(arena);
      size.places.assign(size.lines.size() + 2, input_.data());
      size.places.back() = output_.data();
    }
    rehearse();
  }

  void process(const float* const* in, float* const* out, int64_t frames) {
    const BlockFloatMode mode;
    int64_t done = 0;
    for (Size& size : sizes_) {
      if (done >= frames) break;
      for (const int64_t count = size.frames; frames - done >= count; done += count) {
        auto *x = reinterpret_cast<float*>(input_.data()),
             *y = reinterpret_cast<float*>(output_.data());
        for (int64_t c = 0; c < channels_; ++c) std::copy_n(in[c] + done, count, x + c * count);
        if (!run(size)) std::fill_n(y, outputs * count, 0.0F);
        for (int64_t c = 0; c < outputs; ++c) std::copy_n(y + c * count, count, out[c] + done);
      }
    }
  }

  int64_t outputs = 0;
  std::shared_ptr<Solo> solo = Solo::take();

 private:
  struct Size {
    int64_t frames;
    std::unique_ptr<Replay> replay = nullptr;
    std::vector<std::pair<History*, int64_t>> lines = {};  // with the bytes of a step
    std::vector<char*> places = {};                        // of the input, the lines and the output
  };

  void add_size(int64_t frames) {
    Program program = record_block(step_, channels_, frames);
    refuse_hazards(program);
    const int64_t returned = program.results[0].shape[0];
    if (!sizes_.empty() && returned != outputs)
      fail(kProcessor, "the step returns ", outputs, " channels for one block size and ", returned,
           " for another");
    outputs = returned;
    const std::vector<BufferUses> uses = uses_of(program);
    for (size_t i = 0; i < uses.size(); ++i) {
      if (program.buffers[i].captured && !uses[i].writes.empty())
        states_.insert(program.buffers[i].captured.get());
    }
    Size& size = sizes_.emplace_back(Size{frames});
    for (const Line& line : take_out_lines(program))
      size.lines.emplace_back(history_for(line), line.step_bytes);
    program = compile(drop_dead_commands(std::move(program)));
    ArenaPlan plan = plan_arena(lifetimes_of(program));
    size.replay = std::make_unique<Replay>(std::move(program), std::move(plan));
  }

  History* history_for(const Line& line) {
    const auto known =
        std::ranges::find_if(histories_, [&](const History& each) { return each.serves(line); });
    return known != histories_.end() ? &*known
                                     : &histories_.emplace_back(line, std::ssize(histories_));
  }

  // False if it was stopped.
  bool run(Size& size) {
    const Solo::Held held(*solo);
    auto place = size.places.begin();
    for (const auto& [history, step_bytes] : size.lines) *++place = history->line_for(step_bytes);
    try {
      size.replay->run_at(size.places, solo->has_stopped);
    } catch (...) {
      solo->stop({std::bit_cast<uintptr_t>(kProcessor),
                  std::bit_cast<uintptr_t>(+"a kernel given to launch_kernel threw")});
    }
    if (solo->has_stopped) return false;
    for (const auto& [history, step_bytes] : size.lines) history->move_on(step_bytes);
    return true;
  }

  // The output for a test signal, in calls of `block` frames. The states are left as they were.
  std::vector<float> try_out(int64_t frames, int64_t block, float level) {
    const Undo undo(states_);
    std::vector<float> signal(frames), output(outputs * frames);
    for (int64_t t = 0; t < frames; ++t) signal[t] = level * static_cast<float>(std::cos(t * t));
    for (int64_t t = 0; t < frames; t += block) {
      const std::vector<const float*> in(channels_, &signal[t]);
      std::vector<float*> out;
      for (int64_t c = 0; c < outputs; ++c) out.push_back(&output[c * frames + t]);
      process(in.data(), out.data(), block);
    }
    return output;
  }

  // Running each program maps its pages and binds its functions, which the first call must not do.
  void rehearse() {
    constexpr float kLevel = 0.25;
    for (const Size& size : sizes_) try_out(size.frames, size.frames, 0);
    const bool fails_in_silence = solo->has_stopped;
    const int64_t frames = std::min<int64_t>(sizes_[0].frames, 256);
    const std::vector<float> whole = try_out(frames, frames, kLevel),
                             cut = try_out(frames, 1, kLevel);
    if (fails_in_silence && solo->has_stopped) solo->throw_any_fault();
    solo = Solo::take();  // which has seen no fault

    double error = 0, power = 0;
    for (size_t i = 0; i < whole.size(); ++i) {
      error += std::pow(whole[i] - cut[i], 2);
      power += std::pow(whole[i], 2) + 1e-10;
    }
    static std::once_flag once;
    if (error > 1e-4 * power) {
      warn(once, kProcessor,
           "the step's output depends on how the signal is cut into blocks. Unless it draws "
           "random numbers, give each filter a state and assign() the new one to it");
    }
  }

  BlockStep step_;  // which may own memory that its tensors borrow
  int64_t channels_;
  std::vector<Size> sizes_;  // the largest first
  std::deque<History> histories_;
  std::set<Storage*> states_;
  Block input_, output_;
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

int64_t Processor::output_channels() const { return engine_->outputs; }

void Processor::process(const float* const* in, float* const* out, int64_t frames) noexcept {
  engine_->process(in, out, frames);
}

void Processor::throw_any_error() { engine_->solo->throw_any_fault(); }

}  // namespace reel
