// Learns the settings of a hard-knee compressor that follows the envelope of |x|.
#include <cstdio>

#include "common/audio.h"
#include "common/program.h"

namespace {

using reel::Tensor;

constexpr double kDecibelsPerNeper = 20 / std::numbers::ln10;
constexpr double kQuietest = 1e-5;  // keeps logarithms finite in silence

struct Arguments {
  std::string dry, wet;
  int steps = 1500;
  bool quick = false;
};

// One setting for each position of the first axis, in units where any value is valid.
struct Compressor {
  Tensor threshold, slope, log_attack, log_release, makeup;  // levels in nepers, times in seconds

  Tensor gain(const Tensor& dry, double sample_rate) const {
    const auto decay = [&](const Tensor& log_time) {
      return reel::exp(-reel::exp(-log_time) / sample_rate);
    };
    const auto sizes =
        reel::broadcast_to(reel::abs(dry), {threshold.shape()[0], dry.shape()[0], dry.shape()[1]});
    const auto level =
        reel::log(reel::envelope(sizes, decay(log_attack), decay(log_release)) + kQuietest);
    return reel::exp(makeup - reel::sigmoid(slope) * reel::relu(level - threshold));
  }
};

struct Settings {
  double threshold_db, ratio, attack_ms, release_ms, makeup_db;
};

Compressor learnable(const std::vector<Settings>& starts, reel::Device device) {
  const auto column = [&](auto value_of) {
    std::vector<float> values;
    for (const Settings& start : starts) values.push_back(static_cast<float>(value_of(start)));
    return reel::parameter(reel::tensor(values, {std::ssize(values), 1, 1}, device));
  };
  return {column([](const Settings& s) { return s.threshold_db / kDecibelsPerNeper; }),
          column([](const Settings& s) { return std::log(s.ratio - 1); }),
          column([](const Settings& s) { return std::log(s.attack_ms / 1000); }),
          column([](const Settings& s) { return std::log(s.release_ms / 1000); }),
          column([](const Settings& s) { return s.makeup_db / kDecibelsPerNeper; })};
}

// Returns the best of the starts after training, and its loss in dB.
std::pair<Settings, double> train(const std::vector<Settings>& starts, const Audio& dry,
                                  const Tensor& wet, int steps, double rate) {
  const Compressor model = learnable(starts, wet.device());
  reel::Adam adam({model.threshold, model.slope, model.log_attack, model.log_release, model.makeup},
                  {.beta2 = 0.99});
  // Quiet passages count as much as loud ones: they are what shows the threshold and make-up gain.
  const auto weight =
      1 / (reel::running_rms(wet, dry.sample_rate / 50 + 1) + reel::max(reel::abs(wet)) * 1e-3);
  const auto source = dry.samples * weight, target = wet * weight;
  auto step = reel::graphed([&] {
    reel::Tape tape;
    const auto error = source * model.gain(dry.samples, dry.sample_rate) - target;
    auto losses = 10 * reel::log10(reel::mean(reel::square(error), {1, 2}) + 1e-12);
    adam.zero_grad();
    tape.backward(reel::sum(losses));
    adam.step();
    return losses;
  });
  Tensor losses;
  for (int i = 0; i < steps; ++i) {
    adam.set_lr(rate * cosine_schedule(i, steps));
    losses = step();
  }
  const auto best = reel::argmin(losses).item<int64_t>();
  const auto at = [&](const Tensor& values) {
    return reel::select(values, 0, best).item<double>();
  };
  return {{at(model.threshold) * kDecibelsPerNeper, 1 + std::exp(at(model.slope)),
           1000 * std::exp(at(model.log_attack)), 1000 * std::exp(at(model.log_release)),
           at(model.makeup) * kDecibelsPerNeper},
          at(losses)};
}

// Bursts of noise at many levels, with digital silence among them.
Audio test_signal(int64_t bursts) {
  constexpr int kRate = 8000;
  const auto levels = reel::exp(reel::rand({bursts, 1}) * -4) * (reel::rand({bursts, 1}) > 0.2);
  return {reel::reshape(reel::randn({bursts, kRate / 8}) * levels * 0.4, {1, -1}), kRate};
}

void print(const char* title, const Settings& s) {
  std::printf(
      "%-7s threshold %.2f dB, ratio %.3f, attack %.3f ms, release %.2f ms, make-up %.3f dB\n",
      title, s.threshold_db, s.ratio, s.attack_ms, s.release_ms, s.makeup_db);
}

void fit(const Arguments& arguments) {
  const auto device = reel::Device::best();
  Audio dry =
      arguments.dry.empty() ? test_signal(arguments.quick ? 12 : 32) : read_audio(arguments.dry);
  dry.samples = reel::to(dry.samples, device);
  Tensor wet;
  if (arguments.dry.empty()) {
    constexpr Settings kHidden{-26, 4, 6, 90, 5};
    print("hidden", kHidden);
    wet = dry.samples *
          reel::select(learnable({kHidden}, device).gain(dry.samples, dry.sample_rate), 0, 0);
  } else {
    const Audio recording = read_audio(arguments.wet);
    if (recording.sample_rate != dry.sample_rate ||
        recording.samples.shape() != dry.samples.shape())
      throw std::runtime_error(
          "the recordings must have the same sample rate, channels and length");
    wet = reel::to(recording.samples, device);
  }
  const auto peak = reel::max(reel::running_mean(reel::abs(dry.samples), dry.sample_rate / 20 + 1))
                        .item<double>();
  if (peak == 0 || reel::max(reel::abs(wet)).item<double>() == 0)
    throw std::runtime_error("a recording is silent throughout, so there is nothing to fit");

  // A threshold that nothing crosses has no gradient, so several starts race before one is
  // polished.
  const double top = std::log(peak) * kDecibelsPerNeper;
  const int steps = arguments.quick ? 600 : arguments.steps;
  const Settings rough = train({{top - 8, 3, 2, 40, 0},
                                {top - 8, 3, 20, 250, 0},
                                {top - 22, 3, 2, 250, 0},
                                {top - 22, 3, 20, 40, 0}},
                               dry, wet, steps / 4, 0.1)
                             .first;
  const auto [found, loss_db] = train({rough}, dry, wet, steps - steps / 4, 0.02);
  print("found", found);
  std::printf("error %.1f dB\n", loss_db);
  if (loss_db > -30)
    std::cerr << "warning: a poor fit; the recordings may be misaligned, or the compressor of "
                 "another kind\n";
}

void declare(CLI::App& app, Arguments& arguments) {
  CLI::Option* dry = app.add_option("DRY", arguments.dry, "The recording before the compressor");
  dry->needs(app.add_option("WET", arguments.wet, "The recording after it"));
  app.add_option("--steps", arguments.steps, "Training steps")->check(CLI::Range(4, 10000000));
  app.add_flag("--quick", arguments.quick, "Fewer steps, and a shorter test signal");
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the compressor that turns DRY into WET. With no files, uses a test signal.", declare,
      fit);
}
