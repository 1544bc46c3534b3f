// Learns the drive, cutoff and resonance of a ladder filter, whose loop is a scan.
#include <algorithm>
#include <cstdio>
#include <numeric>

#include "common/diagnosis.h"
#include "common/measures.h"
#include "common/program.h"
#include "common/results.h"
#include "common/text_file.h"
#include "ladder.h"

namespace {

using reel::Tensor;
using reel::Tensors;

struct Arguments {
  std::filesystem::path dry, wet, out = "out";
};

struct Ladder {
  Tensor drive, cutoff, resonance;

  // From [..., 3] or more, in units where any value is valid.
  explicit Ladder(const Tensor& settings)
      : drive(reel::exp(reel::select(settings, -1, 0))),
        cutoff(reel::sigmoid(reel::select(settings, -1, 1))),
        resonance(4 * reel::sigmoid(reel::select(settings, -1, 2))) {}

  Tensor operator()(const Tensor& dry) const {
    const auto cell = [&](const Tensors& x, const Tensors& s) {
      return ladder_step(x[0], cutoff, resonance, s);
    };
    const Tensor driven = dry * reel::unsqueeze(drive, -1);
    return reel::scan(cell, {driven}, Tensors(8, reel::zeros_like(reel::select(driven, -1, 0))))
        .y[0];
  }

  // For a signal so quiet that tanh is a straight line.
  Tensor response_db(const Tensor& omega) const {
    const auto delay = reel::complex(reel::cos(omega), -reel::sin(omega));
    const auto stages = reel::square(reel::square(cutoff / (1 - (1 - cutoff) * delay)));
    return 20 * reel::log10(reel::abs(drive * stages / (1 + resonance * delay * stages)));
  }

  void print(const char* title, int sample_rate) const {
    const auto share = cutoff.item<double>();
    std::printf("%-7s drive %.4f, cutoff %.5f (%.1f Hz), resonance %.4f\n", title,
                drive.item<double>(), share, hertz_of(share, sample_rate),
                resonance.item<double>());
  }
};

Tensor centred(const Tensor& signal) { return signal - reel::mean(signal, -1, true); }
Tensor energy_of(const Tensor& signal) { return reel::sum(reel::square(signal), {-2, -1}); }

// The loudest part of a pair, on the training device. The filter has a run-up to settle in.
struct Excerpt {
  Tensor dry, wet, wet_slope;

  Excerpt(const Recordings& recordings, const Alignment& alignment, int64_t most_frames) {
    const AlignedPair pair = align(recordings, alignment);
    const int64_t first = pair.first + loudest_start(pair.compared(pair.input), most_frames),
                  last = std::min(pair.last, first + most_frames),
                  margin = std::min(first, most_frames / 2);
    const auto cut = [&](const Tensor& signal, int64_t from, int64_t to) {
      return reel::to(reel::cast(reel::slice(signal, 1, from, to), reel::DType::Float64),
                      reel::Device::best());
    };
    dry = cut(pair.input, first - margin, last);
    wet = centred(cut(pair.target, first, last));
    wet_slope = centred(cut(slope_of(reel::slice(pair.target, 1, first - margin, last + margin)),
                            margin, margin + last - first));
  }

  Tensor output(const Tensor& settings) const {
    return centred(reel::slice(Ladder(settings)(dry), -1, -wet.shape()[1], dry.shape()[1]));
  }
};

struct Candidate {
  Tensor settings;
  Alignment alignment;
  std::vector<double> errors_db;  // by round
};

// Runs a grid of settings as one batch, and returns the best few. A steep low-pass hides the delay
// behind its own phase, so each is judged at the delay and polarity that suit it.
std::vector<Candidate> search(const Recordings& recordings, const Alignment& alignment) {
  constexpr int64_t kFrames = 1 << 13, kReach = 256, kKept = 4;
  const Excerpt excerpt(recordings, alignment, kFrames);
  const double unit_drive = -std::log(power_of(excerpt.dry) + 1e-30) / 2;
  std::vector<double> values;
  for (const double drive : {-4.0, -2.5, -1.0, 0.0, 1.0}) {
    for (int cutoff = -11; cutoff <= 3; ++cutoff) {
      for (const double resonance : {-1.5, 0.0, 1.5})
        values.insert(values.end(), {unit_drive + drive, cutoff / 2.0, resonance});
    }
  }
  const auto grid = reel::tensor(values, {std::ssize(values) / 3, 1, 3}, excerpt.dry.options());
  const auto outputs = excerpt.output(grid);
  const auto cross =
      reel::rfft(excerpt.wet, 2 * kFrames) * reel::conj(reel::rfft(outputs, 2 * kFrames));
  const auto matches =
      reel::slice(reel::roll(reel::irfft(reel::sum(cross, 1)), kReach), 1, 0, 2 * kReach + 1);
  const auto errors =
      (energy_of(outputs) - 2 * reel::max(reel::abs(matches), 1)).to_vector<double>();

  std::vector<int64_t> order(errors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t row) { return errors[row]; });
  std::vector<Candidate> best;
  for (const int64_t row : std::span(order).first(kKept)) {
    const auto match = reel::select(matches, 0, row);
    const auto place = reel::argmax(reel::abs(match)).item<int64_t>();
    best.push_back({reel::reshape(reel::select(grid, 0, row), {3}), alignment, {}});
    Delay& delay = best.back().alignment.delay;
    delay.samples += static_cast<double>(place - kReach);
    if (reel::select(match, 0, place).item<double>() < 0) delay.polarity *= -1;
  }
  return best;
}

// Each round fits the settings together with a small shift of the wet recording, and realigns it.
void refine(Candidate& candidate, const Recordings& recordings, int64_t frames, int rounds) {
  constexpr double kNegligible = 0.002;  // samples
  double& delay = candidate.alignment.delay.samples;
  for (int round = 0; round < rounds; ++round) {
    const Excerpt excerpt(recordings, candidate.alignment, frames);
    const auto residuals = [&](const Tensor& x) {
      return excerpt.output(x) - excerpt.wet - reel::select(x, 0, 3) * excerpt.wet_slope;
    };
    const reel::Fit fit = reel::least_squares(residuals, reel::pad(candidate.settings, 0, 1),
                                              {.max_iterations = 6, .tolerance = 1e-6});
    // Farther out, a sigmoid is so flat that no later round could bring the setting back.
    candidate.settings = reel::clamp(reel::slice(fit.x, 0, 0, 3), -12, 12);
    candidate.errors_db.push_back(
        10 * std::log10(fit.sum_of_squares / energy_of(excerpt.wet).item<double>() + 1e-14));
    const auto shift = reel::select(fit.x, 0, 3).item<double>();
    delay += std::clamp(shift, -8.0, 8.0);
    if (std::abs(shift) < kNegligible) break;
  }
  if (std::abs(std::remainder(delay, 1)) < kNegligible) delay = std::round(delay);
}

Candidate train(const Recordings& recordings) {
  std::vector<Candidate> candidates = search(recordings, find_alignment(recordings));
  for (size_t i = 0; i < candidates.size(); ++i) {
    refine(candidates[i], recordings, 1 << 13, 12);
    std::printf("start %zu of %zu: %.1f dB\n", i + 1, candidates.size(),
                candidates[i].errors_db.back());
    std::fflush(stdout);
  }
  Candidate best =
      std::ranges::min(candidates, {}, [](const Candidate& each) { return each.errors_db.back(); });
  refine(best, recordings, 1 << 17, 4);
  return best;
}

// Noise that swells from where the filter is linear to where it saturates.
Recordings test_signal() {
  constexpr int kRate = 16000;
  const Ladder hidden(reel::tensor({0.9f, -1.3f, 0.6f}));
  hidden.print("hidden", kRate);
  const auto dry = reel::randn({1, kRate}) * reel::linspace(0.01, 0.4, kRate);
  return {{dry, kRate}, {hidden(dry), kRate}};
}

std::string report(const Arguments& arguments, const Candidate& fit, const Ladder& ladder,
                   int sample_rate, double error_db) {
  std::ostringstream page =
      start_fit_page(arguments.dry, arguments.wet, fit.errors_db, "round", error_db);
  const Pitches pitches(sample_rate);
  const Points curve = pitches.curve(ladder.response_db(pitches.omega()));
  pitches.chart(page, "Frequency response for a quiet signal", {curve}).line(curve, kInk, 2.4);
  return end_page(page);
}

void fit(const Arguments& arguments) {
  const Recordings recordings =
      arguments.dry.empty() ? test_signal() : read_recordings(arguments.dry, arguments.wet);
  const int rate = recordings.input.sample_rate;
  const std::filesystem::path out = arguments.out;
  prepare_folder(out, arguments.dry, arguments.wet);

  const Candidate best = train(recordings);
  const Delay& delay = best.alignment.delay;
  const Tensor settings = reel::to(best.settings, reel::Device::cpu());
  const Ladder ladder(settings);
  const Tensor output =
      Ladder(reel::cast(settings, reel::DType::Float32))(recordings.input.samples);
  const AlignedPair pair = align(recordings, best.alignment);
  const Tensor wet = pair.compared(pair.target);
  const double ratio = power_of(pair.compared(output) - wet) / power_of(wet),
               error_db = 10 * std::log10(ratio + 1e-14);
  reel::save_safetensors(out / "ladder.safetensors",
                         {{"drive", ladder.drive},
                          {"cutoff", ladder.cutoff},
                          {"resonance", ladder.resonance},
                          {"sample_rate", reel::full({}, rate, settings.options())}});
  reel::save_audio(
      out / "fitted.wav",
      {delayed(output * delay.polarity, delay.samples, frames_of(recordings.target)), rate});
  save_text(out / "report.svg", report(arguments, best, ladder, rate, error_db));

  print_alignment(best.alignment, rate);
  ladder.print("found", rate);
  std::printf("error-to-signal ratio: %.2e (%.1f dB)\n", ratio, error_db);
  std::cout << "wrote ladder.safetensors, fitted.wav and report.svg to " << out.string() << '\n';
  warn_if_poor(error_db, recordings, pair, output,
               {.on_filtering = "a gain or a filter after the ladder, or a filter of another kind",
                .on_distortion = "a gain after the ladder, or distortion of another kind"});
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"DRY", arguments.dry, "The recording before the filter"},
                  {"WET", arguments.wet, "The recording after it"});
  line.allow({"--out", arguments.out, "The folder for the results"});
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the ladder filter that turns DRY into WET. With no files, uses a test signal.",
      declare, fit);
}
