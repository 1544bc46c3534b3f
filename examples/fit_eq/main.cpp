// Learns the parametric equaliser that turns one recording into another.
#include <cmath>
#include <cstdio>
#include <iostream>

#include "common/audio.h"
#include "common/program.h"
#include "report.h"
#include "training.h"

namespace {

struct Arguments {
  std::string input, target, out = "out";
  int peaks = 4;
  double seconds = 2;
  TrainingOptions training;
};

struct Pair {
  Audio input, target;
  std::string title;
};

Pair make_test_signal(double seconds) {
  constexpr int kRate = 16000;
  const auto noise = 0.05 * reel::randn({1, std::lround(seconds * kRate)});
  const auto input = reel::lfilter(reel::tensor({1.0}), reel::tensor({1.0, -0.7}), noise);
  Equaliser hidden(2, kRate, -3, reel::Device::cpu());
  hidden.set_band(0, {reel::Biquad::LowShelf, 200, 0.7, 5});
  hidden.set_band(1, {reel::Biquad::Peak, 700, 1.5, -8});
  hidden.set_band(2, {reel::Biquad::Peak, 2500, 2.5, 6});
  hidden.set_band(3, {reel::Biquad::HighShelf, 5500, 0.7, -4});
  return {{input, kRate}, {reel::sosfilt(hidden.sections(), input), kRate}, "Test signal"};
}

double level_db(const Audio& audio) {
  return 10 * std::log10(reel::mean(reel::square(reel::cast(audio.samples, reel::DType::Float64)))
                             .item<double>());
}

Pair read_pair(const Arguments& arguments) {
  const auto name = [](const std::string& path) {
    return std::filesystem::path(path).filename().string();
  };
  Pair pair{read_audio(arguments.input), read_audio(arguments.target),
            name(arguments.input) + " to " + name(arguments.target)};
  const auto contrast = [&](int64_t first, int64_t second) {
    return arguments.input + " has " + std::to_string(first) + " and " + arguments.target +
           " has " + std::to_string(second);
  };
  if (pair.input.sample_rate != pair.target.sample_rate) {
    throw std::runtime_error(
        "the sample rates differ: " + contrast(pair.input.sample_rate, pair.target.sample_rate) +
        " Hz; resample one of them");
  }
  if (pair.input.channels() != pair.target.channels()) {
    throw std::runtime_error("the channel counts differ: " +
                             contrast(pair.input.channels(), pair.target.channels()));
  }
  const int64_t frames = std::min(pair.input.frames(), pair.target.frames());
  if (pair.input.frames() != pair.target.frames()) {
    std::cerr << "warning: the lengths differ: "
              << contrast(pair.input.frames(), pair.target.frames()) << " frames; using the first "
              << frames << '\n';
  }
  for (const auto& [audio, path] :
       {std::pair{&pair.input, arguments.input}, {&pair.target, arguments.target}}) {
    audio->samples = reel::contiguous(reel::slice(audio->samples, 1, 0, frames));
    if (std::isinf(level_db(*audio)))
      throw std::runtime_error(path + ": the recording is silent, so there is nothing to fit");
  }
  return pair;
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
  const Pair pair =
      arguments.input.empty() ? make_test_signal(arguments.seconds) : read_pair(arguments);
  const reel::Device device = reel::Device::best();
  const std::filesystem::path out = arguments.out;
  std::error_code error;
  std::filesystem::create_directories(out, error);
  if (error)
    throw std::runtime_error("cannot make the folder " + out.string() + ": " + error.message());
  for (const std::string& source : {arguments.input, arguments.target}) {
    if (std::filesystem::equivalent(source, out / "fitted.wav", error)) {
      throw std::runtime_error(source + " would be overwritten; choose another --out");
    }
  }

  const auto input = reel::to(pair.input.samples, device),
             target = reel::to(pair.target.samples, device);
  Equaliser equaliser(arguments.peaks, pair.input.sample_rate,
                      level_db(pair.target) - level_db(pair.input), device);
  const Training training = train(equaliser, input, target, arguments.training);

  const auto sections = equaliser.sections(), fitted = reel::sosfilt(sections, input);
  const auto final_db = error_to_signal_db(reel::cast(fitted, reel::DType::Float64),
                                           reel::cast(target, reel::DType::Float64))
                            .item<double>();
  reel::save_npy(out / "sos.npy", sections);
  write_wav(out / "fitted.wav", {fitted, pair.input.sample_rate});
  write_loss_csv(out / "loss.csv", training.losses);
  write_report(out / "report.svg", pair.title, training.losses, equaliser, final_db);

  print_bands(equaliser);
  std::printf("error-to-signal ratio: %.1f dB\n", final_db);
  std::printf("largest pole radius: %.6f\n", reel::sos_pole_radius(sections).item<double>());
  std::cout << "device: " << device << '\n';
  std::printf("training: %zu steps in %.2f s, %.0f steps per second\n", training.losses.size(),
              training.seconds, static_cast<double>(training.losses.size()) / training.seconds);
  std::cout << "graph: " << training.graph.commands << " commands, " << training.graph.arena_bytes
            << " bytes of arena for " << training.graph.peak_live_bytes << " live\n";
  std::cout << "wrote sos.npy, fitted.wav, loss.csv and report.svg to " << out.string() << '\n';
  if (final_db > -20) {
    std::cerr << "warning: a poor fit. The recordings must be aligned to the sample, of the same "
                 "polarity, and differ only by an equaliser; --peaks allows a richer one\n";
  }
}

void declare(CLI::App& app, Arguments& arguments) {
  CLI::Option* input =
      app.add_option("INPUT", arguments.input, "The recording before the equaliser");
  input->needs(app.add_option("TARGET", arguments.target, "The recording after it"));
  app.add_option("--out", arguments.out, "The folder for the results");
  app.add_option("--peaks", arguments.peaks, "Peak bands, besides the two shelves")
      ->check(CLI::Range(0, 30));
  app.add_option("--steps", arguments.training.steps,
                 "Training steps; 0 stops when the fit is good")
      ->check(CLI::Range(0, 10000000));
  app.add_option("--lr", arguments.training.learning_rate, "The highest learning rate")
      ->check(CLI::Range(1e-9, 10.0));
  app.add_option("--seconds", arguments.seconds, "The test signal's length")
      ->check(CLI::Range(0.01, 3600.0));
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the equaliser that turns INPUT into TARGET. With no files, uses a test signal.",
      declare, fit);
}
