// Learns the parametric equaliser that turns one recording into another.
#include <cmath>
#include <cstdio>
#include <iostream>

#include "common/diagnosis.h"
#include "common/measures.h"
#include "common/program.h"
#include "common/results.h"
#include "common/text_file.h"
#include "report.h"
#include "training.h"

namespace {

struct Arguments {
  std::filesystem::path input, target, out = "out";
  int peaks = 4;
  double seconds = 2;
  TrainingOptions training;
};

Recordings make_test_signal(double seconds) {
  constexpr int kRate = 16000;
  const auto noise = 0.05 * reel::randn({1, std::lround(seconds * kRate)});
  const auto input = reel::lfilter(reel::tensor({1.0}), reel::tensor({1.0, -0.7}), noise);
  Equaliser hidden(2, kRate, -3, reel::Device::cpu());
  hidden.set_band(0, {reel::Biquad::LowShelf, 200, 0.7, 5});
  hidden.set_band(1, {reel::Biquad::Peak, 700, 1.5, -8});
  hidden.set_band(2, {reel::Biquad::Peak, 2500, 2.5, 6});
  hidden.set_band(3, {reel::Biquad::HighShelf, 5500, 0.7, -4});
  return {{input, kRate}, {reel::sosfilt(hidden.sections(), input), kRate}};
}

double ratio_db(const reel::Tensor& signal, const reel::Tensor& reference) {
  return 10 * std::log10(power_of(signal) / power_of(reference) + 1e-14);
}

reel::Tensor with_polarity(const reel::Tensor& sections, int polarity) {
  auto copy = reel::clone(sections);
  const auto numerator = reel::slice(reel::select(copy, 0, 0), 0, 0, 3);
  reel::assign(numerator, numerator * polarity);
  return copy;
}

void print_bands(const Equaliser& equaliser) {
  std::printf("\n%-11s %10s %7s %9s\n", "band", "Hz", "Q", "dB");
  for (const Band& band : equaliser.bands()) {
    const char* name = band.kind == reel::Biquad::Peak       ? "peak"
                       : band.kind == reel::Biquad::LowShelf ? "low shelf"
                                                             : "high shelf";
    std::printf("%-11s %10.1f %7.2f %+9.2f\n", name, band.frequency, band.q, band.gain_db);
  }
  std::printf("%-11s %28.2f\n\n", "gain", equaliser.gain_db());
}

void fit(const Arguments& arguments) {
  const Recordings recordings = arguments.input.empty()
                                    ? make_test_signal(arguments.seconds)
                                    : read_recordings(arguments.input, arguments.target);
  const int sample_rate = recordings.input.sample_rate;
  const reel::Device device = reel::Device::best();
  const std::filesystem::path out = arguments.out;
  prepare_folder(out, arguments.input, arguments.target);

  // Training moves the target by the fraction itself, so that it is interpolated only once.
  Alignment alignment = find_alignment(recordings);
  double& delay = alignment.delay.samples;
  const double fraction = std::remainder(delay, 1);
  delay -= fraction;
  AlignedPair pair = align(recordings, alignment);
  Equaliser equaliser(arguments.peaks, sample_rate,
                      ratio_db(pair.compared(pair.target), pair.compared(pair.input)), device);
  const Training training = train(equaliser, pair, fraction, arguments.training);
  delay += training.delay;
  pair = align(recordings, alignment);

  const int polarity = alignment.delay.polarity;
  const auto sections = reel::to(equaliser.sections(), reel::Device::cpu());
  const auto filtered = reel::sosfilt(sections, recordings.input.samples);
  const double final_db =
      ratio_db(pair.compared(filtered) - pair.compared(pair.target), pair.compared(pair.target));
  reel::save_npy(out / "sos.npy", with_polarity(sections, polarity));
  reel::save_audio(
      out / "fitted.wav",
      {delayed(filtered * polarity, delay, frames_of(recordings.target)), sample_rate});
  write_loss_csv(out / "loss.csv", training.losses);
  std::ostringstream page =
      start_fit_page(arguments.input, arguments.target, training.losses, "step", final_db);
  draw_response(page, equaliser);
  save_text(out / "report.svg", end_page(page));

  print_bands(equaliser);
  print_alignment(alignment, sample_rate);
  std::printf("error-to-signal ratio: %.1f dB\n", final_db);
  std::printf("largest pole radius: %.6f\n", reel::sos_pole_radius(sections).item<double>());
  std::cout << "device: " << device << '\n';
  std::printf("training: %zu steps in %.2f s, %.0f steps per second\n", training.losses.size(),
              training.seconds, static_cast<double>(training.losses.size()) / training.seconds);
  std::cout << "graph: " << training.graph.commands << " commands, " << training.graph.arena_bytes
            << " bytes of arena for " << training.graph.peak_live_bytes << " live\n";
  std::cout << "wrote sos.npy, fitted.wav, loss.csv and report.svg to " << out.string() << '\n';
  warn_if_poor(final_db, recordings, pair, filtered,
               {.on_filtering = "too few peaks or steps, so try more --peaks or --steps; an echo "
                                "or a linear-phase filter is beyond this equaliser",
                .on_distortion =
                    "distortion, compression or reverberation, which no equaliser can imitate"});
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"INPUT", arguments.input, "The recording before the equaliser"},
                  {"TARGET", arguments.target, "The recording after it"});
  line.allow({"--out", arguments.out, "The folder for the results"});
  line.allow_number("--peaks", arguments.peaks, "Peak bands, besides the two shelves", 0, 30);
  line.allow_number("--steps", arguments.training.steps,
                    "Training steps; 0 stops when the fit is good", 0, 10000000);
  line.allow_number("--lr", arguments.training.learning_rate, "The highest learning rate", 1e-9,
                    10.0);
  line.allow_number("--seconds", arguments.seconds, "The test signal's length", 0.01, 3600.0);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the equaliser that turns INPUT into TARGET. With no files, uses a test signal.",
      declare, fit);
}
