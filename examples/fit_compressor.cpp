// Learns the settings of a hard-knee compressor that follows the envelope of |x|.
#include <cstdio>

#include "common/diagnosis.h"
#include "common/measures.h"
#include "common/program.h"

namespace {

using reel::Tensor;

constexpr double kDecibelsPerNeper = 20 / std::numbers::ln10;
constexpr double kQuietest = 1e-5;  // keeps logarithms finite in silence

struct Arguments {
  std::filesystem::path dry, wet;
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

// An aligned pair on the training device.
struct Problem {
  Tensor dry, wet, weight;
  Tensor shares;  // the squared weights, scaled to add up to 1
  int sample_rate = 0;

  // Weighted, and without the offset that suits it best.
  Tensor weighted(const Tensor& signal) const {
    return (signal - reel::sum(reel::detach(signal) * shares, -1, true)) * weight;
  }
  Problem part(int64_t start, int64_t frames) const {
    const auto cut = [&](const Tensor& signal) {
      return reel::clone(reel::slice(signal, 1, start, start + frames));
    };
    const Tensor some = cut(shares) + 1e-30;
    return {cut(dry), cut(wet), cut(weight), some / reel::sum(some, -1, true), sample_rate};
  }
  Tensor output(const Settings& settings) const {
    return dry * reel::select(learnable({settings}, dry.device()).gain(dry, sample_rate), 0, 0);
  }
};

Problem make_problem(const AlignedPair& pair, const Tensor& dry_offset, int sample_rate) {
  // Quiet passages count as much as loud ones: they are what shows the threshold and make-up gain.
  const auto level = reel::running_rms(pair.target, sample_rate / 50 + 1) +
                     reel::max(reel::abs(pair.target)) * 1e-3;
  const auto device = reel::Device::best();
  const auto weight = reel::to(
      reel::pad(pair.compared(1 / level), pair.first, level.shape()[1] - pair.last), device);
  const auto squares = reel::square(weight / reel::max(weight));
  return {reel::to(pair.input - dry_offset, device), reel::to(pair.target, device), weight,
          squares / reel::sum(squares, -1, true), sample_rate};
}

struct Fit {
  Settings settings;
  double loss_db;
};

// Returns the best of the starts after training.
Fit train(const std::vector<Settings>& starts, const Problem& problem, int steps, double rate) {
  const Compressor model = learnable(starts, problem.dry.device());
  reel::Adam adam({model.threshold, model.slope, model.log_attack, model.log_release, model.makeup},
                  {.beta2 = 0.99});
  auto step = reel::graphed([&] {
    reel::Tape tape;
    const auto error =
        problem.weighted(problem.dry * model.gain(problem.dry, problem.sample_rate) - problem.wet);
    // A logarithm's gradient would soar near a good fit, and stall Adam for hundreds of steps.
    auto losses = reel::sqrt(reel::mean(reel::square(error), {1, 2}) + 1e-12);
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
          20 * std::log10(at(losses))};
}

// A threshold that nothing crosses has no gradient, so several starts race. They take
// memory each, so of a long recording they get the loudest part.
Fit race(const Problem& whole, int steps) {
  constexpr int64_t kMostFrames = 1 << 21;
  const Problem problem =
      whole.dry.shape()[1] <= kMostFrames
          ? whole
          : whole.part(loudest_start(reel::to(whole.dry, reel::Device::cpu()), kMostFrames),
                       kMostFrames);
  const auto sizes = reel::running_mean(reel::abs(problem.dry), problem.sample_rate / 20 + 1);
  const double top = std::log(reel::max(sizes).item<double>()) * kDecibelsPerNeper;
  return train({{top - 8, 3, 2, 40, 0},
                {top - 8, 3, 20, 250, 0},
                {top - 22, 3, 2, 250, 0},
                {top - 22, 3, 20, 40, 0}},
               problem, steps, 0.1);
}

// The delay that best matches the wet recording to the output for these settings.
double refined_delay(double delay, const Problem& problem, const Settings& settings) {
  constexpr double kNegligible = 0.005;  // samples
  const auto slope = problem.weighted(
      reel::to(slope_of(reel::to(problem.wet, reel::Device::cpu())), problem.wet.device()));
  const auto error = problem.weighted(problem.output(settings) - problem.wet);
  const auto move = reel::sum(error * slope) / (reel::sum(reel::square(slope)) + 1e-20);
  delay += std::clamp(move.item<double>(), -0.5, 0.5);
  return std::abs(std::remainder(delay, 1)) < kNegligible ? std::round(delay) : delay;
}

void print(const char* title, const Settings& s) {
  std::printf(
      "%-7s threshold %.2f dB, ratio %.3f, attack %.3f ms, release %.2f ms, make-up %.3f dB\n",
      title, s.threshold_db, s.ratio, s.attack_ms, s.release_ms, s.makeup_db);
}

// Bursts of noise at many levels, with digital silence among them.
Recordings test_signal(int64_t bursts) {
  constexpr int kRate = 8000;
  constexpr Settings kHidden{-26, 4, 6, 90, 5};
  print("hidden", kHidden);
  const auto levels = reel::exp(reel::rand({bursts, 1}) * -4) * (reel::rand({bursts, 1}) > 0.2);
  const auto dry = reel::reshape(reel::randn({bursts, kRate / 8}) * levels * 0.4, {1, -1});
  const auto gain = reel::select(learnable({kHidden}, dry.device()).gain(dry, kRate), 0, 0);
  return {{dry, kRate}, {dry * gain, kRate}};
}

void fit(const Arguments& arguments) {
  const Recordings recordings = arguments.dry.empty()
                                    ? test_signal(arguments.quick ? 12 : 32)
                                    : read_recordings(arguments.dry, arguments.wet);
  const int steps = arguments.quick ? 600 : arguments.steps, rate = recordings.input.sample_rate;
  Alignment alignment = find_alignment(recordings);
  const auto problem_without = [&](const Tensor& offset) {
    return make_problem(align(recordings, alignment), offset, rate);
  };

  // The dry recording's offset may have gone through the compressor, or come from the recorder.
  Tensor offset = reel::zeros_like(alignment.input_offset);
  Fit best = race(problem_without(offset), steps / 4);
  if (reel::max(reel::square(alignment.input_offset)).item<double>() >
      1e-8 * power_of(recordings.input.samples)) {
    const Fit other = race(problem_without(alignment.input_offset), steps / 4);
    if (other.loss_db < best.loss_db) {
      best = other;
      offset = alignment.input_offset;
    }
  }
  for (const auto& [count, learning_rate] : {std::pair{steps / 2, 0.02}, {steps / 4, 0.002}}) {
    alignment.delay.samples =
        refined_delay(alignment.delay.samples, problem_without(offset), best.settings);
    best = train({best.settings}, problem_without(offset), count, learning_rate);
  }

  print_alignment(alignment, rate);
  print("found", best.settings);
  std::printf("error %.1f dB\n", best.loss_db);
  warn_if_poor(
      best.loss_db, recordings, align(recordings, alignment),
      reel::to(problem_without(offset).output(best.settings), reel::Device::cpu()),
      {.on_filtering = "the wet recording is also filtered, which no compressor can imitate",
       .on_distortion = "distortion, a compressor of another design, or too few --steps"});
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"DRY", arguments.dry, "The recording before the compressor"},
                  {"WET", arguments.wet, "The recording after it"});
  line.allow_number("--steps", arguments.steps, "Training steps", 4, 10000000);
  line.allow_flag("--quick", arguments.quick, "Fewer steps, and a shorter test signal");
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the compressor that turns DRY into WET. With no files, uses a test signal.", declare,
      fit);
}
