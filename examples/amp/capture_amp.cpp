// Learns an amplifier from a dry and a wet recording, as a model that Neural Amp Modeler loads.
// Under mpirun, each rank takes a share of each batch, and the first one does the writing.
#include <csignal>
#include <cstdio>

#include "common/program.h"
#include "common/resume.h"
#include "common/text_file.h"
#include "nam_file.h"
#include "ranks.h"
#include "report.h"
#include "take.h"

namespace {

using namespace reel;

constexpr int64_t kExcerpt = 8192, kMostHeldOut = 1 << 20, kSaveEvery = 10;
constexpr double kPeakLearningRate = 0.004;

struct Arguments {
  std::filesystem::path dry, wet, out = "out";
  int64_t steps = 1000, batch = 16;
};

volatile std::sig_atomic_t is_interrupted = 0;

// All that a run needs in order to go on as if it had never stopped.
struct Run : History {
  Ranks world;
  Amp amp{a2_standard(), world.device()};
  Adam adam{amp.weights, {.beta2 = 0.99}};

  void save(const std::filesystem::path& path, const Take& take) const {
    if (world.rank() != 0) return;
    save_checkpoint(path, amp.weights, adam,
                    {{"errors", tensor(errors)},
                     {"held_out_errors", tensor(held_out_errors)},
                     {"margin", tensor({take.margin})},
                     {"fingerprint", tensor({take.fingerprint})}});
  }

  NamedTensors resume(const std::filesystem::path& path) {
    NamedTensors saved = resume_from(path, amp.weights, adam, "weight.",
                                     {"errors", "held_out_errors", "fingerprint"});
    errors = saved["errors"].to_vector<double>();
    held_out_errors = saved["held_out_errors"].to_vector<double>();
    // Version 0.2 left none.
    saved.try_emplace("margin", tensor({0}));
    return saved;
  }
};

struct HeldOut {
  Tensor wet, predicted;

  HeldOut(const Amp& amp, const Take& take)
      : wet(slice(take.wet, 0, take.held_out_from, take.held_out_from + kMostHeldOut)),
        predicted(reshape(amp(reshape(slice(take.dry, 0, take.held_out_from,
                                            take.held_out_from + wet.numel() + amp.reach()),
                                      {1, 1, -1})),
                          {-1})) {}
  double error() const { return esr_loss(predicted, wet).item<double>(); }
};

void show_progress(const Run& run, int64_t steps) {
  constexpr int64_t kWidth = 30;
  const int64_t done = std::ssize(run.errors);
  const bool redraws = is_terminal(stdout) && done < steps;
  if (!redraws && done % Run::kTestEvery != 0 && done < steps) return;
  std::printf("[%-30s] step %s of %s, error %.5f", std::string(kWidth * done / steps, '#').c_str(),
              std::to_string(done).c_str(), std::to_string(steps).c_str(), run.errors.back());
  if (!run.held_out_errors.empty()) std::printf(", held out %.5f", run.held_out_errors.back());
  std::cout << (redraws ? '\r' : '\n') << std::flush;
}

void train(Run& run, const Take& take, const Arguments& arguments,
           const std::filesystem::path& checkpoint) {
  const int64_t excerpt = std::min(kExcerpt, take.held_out_from);
  const auto power = mean(square(take.wet)).item<double>();
  const Ranks& world = run.world;
  const int64_t first = arguments.batch * world.rank() / world.size(),
                share = arguments.batch * (world.rank() + 1) / world.size() - first;
  // Shares may differ by an excerpt, so each is weighted by its size.
  const double weight =
      static_cast<double>(share * world.size()) / static_cast<double>(arguments.batch);
  auto step = graphed([&](const Tensor& stops) {
    // All ranks draw the whole batch, so their number does not change the run.
    const Tensor starts = slice(randint(0, take.held_out_from - excerpt + 1, {arguments.batch, 1},
                                        {DType::Int64, take.dry.device()}),
                                0, first, first + share);
    Tape tape;
    const Tensor error = mse_loss(run.amp(crop(take.dry, starts, excerpt + run.amp.reach())),
                                  crop(take.wet, starts, excerpt)) /
                         (power / weight);
    run.adam.zero_grad();
    tape.backward(error);
    world.average_gradients(run.amp.weights);
    clip_grad_norm(run.amp.weights, 1);
    run.adam.step_if_finite();
    Tensor error_and_stop = stack({error / world.size(), stops}, 0);
    world.all_reduce({error_and_stop});
    return error_and_stop;
  });
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { is_interrupted = 1; });
  bool has_stopped = false;
  for (int64_t done = std::ssize(run.errors); done < arguments.steps && !has_stopped;) {
    run.adam.set_lr(kPeakLearningRate * cosine_schedule(done++, arguments.steps));
    const auto error_and_stop =
        step(full({}, is_interrupted != 0, take.dry.options())).to_vector<double>();
    run.errors.push_back(error_and_stop[0]);
    has_stopped = error_and_stop[1] > 0;
    if (done % Run::kTestEvery == 0 && world.rank() == 0)
      run.held_out_errors.push_back(HeldOut(run.amp, take).error());
    if (done % kSaveEvery == 0) run.save(checkpoint, take);
    if (world.rank() == 0) show_progress(run, arguments.steps);
  }
  run.save(checkpoint, take);
}

// Makes it the network for signals at their recorded levels.
void undo_gains(Amp& amp, const Take& take) {
  const AmpStack& stack = amp.stacks[0];
  assign(stack.input, stack.input * take.dry_gain);
  for (const AmpLayer& layer : stack.layers) assign(layer.mix, layer.mix * take.dry_gain);
  amp.head_scale /= take.wet_gain;
}

void require_same_start(const Run& run, const Take& take) {
  const std::vector<int64_t> own{std::ssize(run.errors), take.fingerprint};
  const Tensor firsts = tensor(own);
  run.world.broadcast({firsts});
  if (firsts.to_vector<int64_t>() != own)
    throw std::runtime_error("all ranks must see the same recordings and the same --out folder");
}

void capture(const Arguments& arguments) {
  Run run;
  if (run.world.size() > arguments.batch)
    throw std::runtime_error("each rank needs an excerpt, so --batch must be at least " +
                             std::to_string(run.world.size()));
  if (run.world.rank() != 0) std::cout.setstate(std::ios::failbit);
  const std::filesystem::path folder = arguments.out,
                              checkpoint = folder / "checkpoint.safetensors";
  // The test signal is random, so it is made before a checkpoint moves the generator on.
  const Recordings recordings = arguments.dry.empty()
                                    ? plucks_and_overdrive()
                                    : read_recordings(arguments.dry, arguments.wet);
  NamedTensors saved;
  std::optional<int64_t> margin;
  if (std::filesystem::exists(checkpoint))
    margin = (saved = run.resume(checkpoint))["margin"].item<int64_t>();
  const Take take =
      prepare_take(recordings, arguments.dry.empty(), run.amp.reach(), margin, run.world.device());
  if (margin && saved["fingerprint"].item<int64_t>() != take.fingerprint)
    throw std::runtime_error(checkpoint.string() +
                             " was made for other recordings; delete it, or name another --out");
  if (margin) std::cout << "resumed after " << run.errors.size() << " steps\n";
  std::filesystem::create_directories(folder);
  require_same_start(run, take);
  train(run, take, arguments, checkpoint);
  if (run.world.rank() != 0) return;
  if (std::ssize(run.errors) < arguments.steps)
    throw std::runtime_error("interrupted after " + std::to_string(run.errors.size()) +
                             " steps; the same command resumes");

  const HeldOut held_out(run.amp, take);
  undo_gains(run.amp, take);
  write_nam(folder / "model.nam", run.amp, take.sample_rate);
  const std::string title =
      arguments.dry.empty() ? "a test signal" : arguments.wet.filename().string();
  save_text(folder / "report.svg",
            plot("Capture of " + title, run, held_out.wet, held_out.predicted, take.sample_rate));
  std::printf("held-out error-to-signal ratio %.6f\n", held_out.error());
  std::cout << "wrote model.nam and report.svg to " << folder.string() << '\n';
  if (!(held_out.error() < 0.1))
    std::cerr << "warning: the fit is poor. Try more --steps; a reverb, a delay, noise or a "
                 "drifting clock cannot be learned.\n";
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"DRY", arguments.dry, "The recording before the amplifier"},
                  {"WET", arguments.wet, "The recording after it"});
  line.allow({"--out", arguments.out, "The folder for the results, and to resume from"});
  line.allow_number("--steps", arguments.steps, "Training steps", 1, 10000000);
  line.allow_number("--batch", arguments.batch, "Excerpts in each step", 1, 256);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the amplifier that turns DRY into WET. With no files, uses a test signal.", declare,
      capture);
}
