// Adam in rounds, each with a cosine schedule. Gradient descent can leave a band where it does no
// good, so after a round that gains little, a peak is moved to where the error is.
#include "training.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>

namespace {

constexpr int kRoundSteps = 250, kMostRounds = 20;
constexpr double kGoodEnoughDb = -70;
constexpr double kFloor = 1e-14;  // keeps the logarithm of a perfect fit finite

// A step costs time by the sample, and a few seconds of sound pin down an equaliser. So a long
// recording is cut into pieces, of which the loudest from each part of it are kept.
struct Excerpt {
  reel::Tensor input, target;
  int64_t lead_in = 0;  // frames at the start of each piece that only warm the filters up
};

Excerpt choose_excerpt(const reel::Tensor& input, const reel::Tensor& target) {
  constexpr int64_t kPieces = 4, kPieceFrames = 20480, kLeadIn = 6144;
  const int64_t frames = input.shape()[1];
  if (input.numel() <= kPieces * kPieceFrames || frames < kPieceFrames) return {input, target};
  const int64_t per_channel = frames / kPieceFrames, count = input.shape()[0] * per_channel;
  const auto pieces_of = [&](const reel::Tensor& signal) {
    return reel::reshape(reel::slice(signal, 1, 0, per_channel * kPieceFrames),
                         {count, kPieceFrames});
  };
  const auto inputs = pieces_of(input), targets = pieces_of(target);
  const auto energy = reel::sum(reel::square(reel::slice(targets, 1, kLeadIn, kPieceFrames)), 1)
                          .to_vector<double>();
  if (*std::ranges::max_element(energy) == 0) return {input, target};
  reel::Tensors chosen_inputs, chosen_targets;
  const int64_t parts = std::min(kPieces, count);
  for (int64_t part = 0; part < parts; ++part) {
    const auto loudest = std::max_element(energy.begin() + part * count / parts,
                                          energy.begin() + (part + 1) * count / parts);
    chosen_inputs.push_back(reel::select(inputs, 0, loudest - energy.begin()));
    chosen_targets.push_back(
        reel::slice(reel::select(targets, 0, loudest - energy.begin()), 0, kLeadIn, kPieceFrames));
  }
  return {reel::stack(chosen_inputs, 0), reel::stack(chosen_targets, 0), kLeadIn};
}

reel::Tensor filter(const reel::Tensor& sections, const Excerpt& excerpt) {
  const auto output = reel::sosfilt(sections, excerpt.input);
  return excerpt.lead_in == 0 ? output : reel::slice(output, 1, excerpt.lead_in, output.shape()[1]);
}

double loss_of(const Equaliser& equaliser, const Excerpt& excerpt) {
  return error_to_signal_db(filter(equaliser.sections(), excerpt), excerpt.target).item<double>();
}

// The peaks, from the one that would be missed least.
std::vector<int> peaks_by_use(Equaliser& equaliser, const Excerpt& excerpt) {
  const std::vector<Band> bands = equaliser.bands();
  std::vector<double> loss_without(bands.size());
  std::vector<int> peaks;
  for (int index = 1; index + 1 < std::ssize(bands); ++index) {
    equaliser.set_band(index, {bands[index].kind, bands[index].frequency, bands[index].q, 0});
    loss_without[index] = loss_of(equaliser, excerpt);
    equaliser.set_band(index, bands[index]);
    peaks.push_back(index);
  }
  std::ranges::sort(peaks, {}, [&](int index) { return loss_without[index]; });
  return peaks;
}

// A flat peak at the frequency where a little gain would remove the most error.
Band most_wanted_peak(const Equaliser& equaliser, const Excerpt& excerpt, double q) {
  constexpr int kPlaces = 40;
  const auto output = filter(equaliser.sections(), excerpt), error = excerpt.target - output;
  const double rate = equaliser.sample_rate(), lowest = std::min(30.0, rate / 100);
  const reel::Options options{reel::DType::Float64, output.device()};
  Band best{reel::Biquad::Peak, lowest, q, 0};
  double most_explained = 0;
  for (int place = 0; place < kPlaces; ++place) {
    const double frequency = lowest * std::pow(0.45 * rate / lowest, place / (kPlaces - 1.0));
    const auto band_pass = reel::biquad(reel::Biquad::BandPass, reel::full({1}, frequency, options),
                                        reel::full({}, q, options), reel::zeros({}, options), rate);
    const auto band = reel::sosfilt(band_pass, output);
    const auto explained = reel::square(reel::sum(band * error)) / reel::sum(reel::square(band));
    if (explained.item<double>() > most_explained) {
      most_explained = explained.item<double>();
      best.frequency = frequency;
    }
  }
  return best;
}

// Moves one peak, another at each attempt. Shelves and broad peaks tend to take over each other's
// work, so every second attempt also starts those afresh.
void shake(Equaliser& equaliser, const Excerpt& excerpt, int attempt, std::mt19937& engine) {
  const auto between = [&](double low, double high) {
    return low * std::pow(high / low, std::uniform_real_distribution<double>()(engine));
  };
  const std::vector<int> peaks = peaks_by_use(equaliser, excerpt);
  const Band wanted = most_wanted_peak(equaliser, excerpt, between(1.5, 5));
  if (attempt % 2 == 1) {
    const double top = std::min(12000.0, 0.42 * equaliser.sample_rate());
    const std::vector<Band> bands = equaliser.bands();
    equaliser.set_band(0, {bands.front().kind, between(top / 100, top / 25), 0.6, 0});
    equaliser.set_band(static_cast<int>(bands.size()) - 1,
                       {bands.back().kind, between(top / 2, top), 0.6, 0});
    for (const int index : peaks) {
      if (bands[index].q < 0.7)
        equaliser.set_band(index, {bands[index].kind, between(top / 20, top), 1.5, 0});
    }
  }
  if (!peaks.empty()) equaliser.set_band(peaks[attempt / 2 % peaks.size()], wanted);
}

void show_progress(double share, size_t steps, double loss_db) {
  constexpr int kWidth = 30;
  const int filled = static_cast<int>(share * kWidth);
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal && share < 1 && steps % (2 * kRoundSteps) != 0) return;
  std::fprintf(stderr, "%s[%s%s] step %5zu  %7.1f dB%s", is_terminal ? "\r" : "",
               std::string(filled, '#').c_str(), std::string(kWidth - filled, '.').c_str(), steps,
               loss_db, is_terminal && share < 1 ? "" : "\n");
}

reel::Tensors snapshot(const reel::Tensors& parameters) {
  reel::Tensors copies;
  for (const auto& tensor : parameters) copies.push_back(reel::clone(tensor));
  return copies;
}

}  // namespace

reel::Tensor error_to_signal_db(const reel::Tensor& output, const reel::Tensor& target) {
  return 10 *
         reel::log10(reel::mse_loss(output, target) / reel::mean(reel::square(target)) + kFloor);
}

Training train(Equaliser& equaliser, const reel::Tensor& input, const reel::Tensor& target,
               TrainingOptions options) {
  const auto start = std::chrono::steady_clock::now();
  // At unit power, no recording is too quiet or too loud for Float32.
  const auto scale =
      1 / reel::sqrt(reel::mean(reel::square(reel::cast(target, reel::DType::Float64))));
  const Excerpt excerpt = choose_excerpt(input * scale, target * scale);
  const auto power = reel::mean(reel::square(excerpt.target));
  const reel::Tensors parameters = equaliser.parameters();
  reel::Adam adam(parameters, {.lr = options.learning_rate, .beta2 = 0.99});
  const reel::NamedTensors fresh_adam = adam.state();

  auto step = reel::graphed([&] {
    reel::Tape tape;
    const auto error = reel::mse_loss(filter(equaliser.sections(), excerpt), excerpt.target);
    auto loss = 10 * reel::log10(error / power + kFloor);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  });

  Training training;
  const int total = options.steps > 0 ? options.steps : kRoundSteps * kMostRounds;
  const int rounds = std::max(1, total / kRoundSteps);
  reel::Tensors best = snapshot(parameters), pending;
  double best_loss = loss_of(equaliser, excerpt);
  std::mt19937 engine(1);
  int failures = 0;
  bool is_still_falling = true;
  for (int round = 0; round < rounds; ++round) {
    // The last round only polishes.
    const bool explores = !is_still_falling && round + 1 < rounds;
    if (explores) shake(equaliser, excerpt, failures, engine);
    const double rate =
        options.learning_rate * (round == 0 || explores || best_loss > -45 ? 1 : 0.2);
    adam.load_state(fresh_adam);
    const int steps = total / rounds + (round < total % rounds ? 1 : 0);
    for (int i = 0; i < steps; ++i) {
      adam.set_lr(rate * (1 + std::cos(std::numbers::pi * i / steps)) / 2);
      pending.push_back(step());
      // Reading a value waits for the device, so losses are fetched in batches.
      if (pending.size() < 50 && i + 1 < steps) continue;
      for (const double loss : reel::stack(pending, 0).to_vector<double>())
        training.losses.push_back(loss);
      pending.clear();
      const size_t done = training.losses.size();
      if (std::ssize(training.losses) < total)
        show_progress(static_cast<double>(done) / total, done, training.losses.back());
    }

    const double loss = loss_of(equaliser, excerpt);
    is_still_falling = loss < best_loss - 3;
    if (explores && !is_still_falling) ++failures;
    if (loss < best_loss) {
      best_loss = loss;
      best = snapshot(parameters);
    }
    for (size_t i = 0; i < parameters.size(); ++i) reel::assign(parameters[i], best[i]);
    if (options.steps == 0 && best_loss < kGoodEnoughDb) break;
  }
  show_progress(1, training.losses.size(), best_loss);
  training.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  training.graph = step.stats();
  return training;
}
