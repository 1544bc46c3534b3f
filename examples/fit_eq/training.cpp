// Adam in rounds, each with a cosine schedule. Gradient descent can leave a band where it does no
// good, so after a round that gains little, a peak is moved to where the error is.
#include "training.h"
#include "common/program.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>

#include "excerpt.h"

namespace {

constexpr int kRoundSteps = 250, kMostRounds = 20;
constexpr double kGoodEnoughDb = -70;
constexpr double kNearlyWhole = 0.15;    // samples
constexpr double kWorthAFractionDb = 1;  // what a fractional delay must gain over a whole one

double loss_of(const Equaliser& equaliser, const Excerpt& excerpt) {
  return excerpt.loss(equaliser.sections()).item<double>();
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
  const auto output = excerpt.filter(equaliser.sections()),
             error = excerpt.target_for(output) - output;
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

// Bands that overlap leave a long, narrow valley, in which Adam stops wherever its rounds end.
// Least squares follows it down.
void polish(Equaliser& equaliser, const Excerpt& excerpt) {
  const reel::Tensors parameters = equaliser.parameters();
  reel::Tensors flat;
  for (const auto& each : parameters) flat.push_back(reel::reshape(reel::detach(each), {-1}));
  const auto unpacked = [&](const reel::Tensor& all) {
    reel::Tensors values;
    int64_t end = 0;
    for (const auto& each : parameters) {
      end += each.numel();
      values.push_back(reel::reshape(reel::slice(all, 0, end - each.numel(), end), each.shape()));
    }
    return values;
  };
  const auto errors = [&](const reel::Tensor& all) {
    const auto output = excerpt.filter(equaliser.sections_at(unpacked(all)));
    return output - excerpt.target_for(output);
  };
  const reel::Tensors found = unpacked(
      reel::least_squares(errors, reel::concat(flat, 0), {.max_iterations = 20, .tolerance = 1e-2})
          .x);
  for (size_t i = 0; i < parameters.size(); ++i) reel::assign(parameters[i], found[i]);
}

void show_progress(double share, size_t steps, double loss_db) {
  constexpr int kBarWidth = 30;
  const int filled = static_cast<int>(share * kBarWidth);
  const bool redraws = is_terminal(stderr);
  if (!redraws && share < 1 && steps % (2 * kRoundSteps) != 0) return;
  std::fprintf(stderr, "%s[%s%s] step %5zu  %7.1f dB%s", redraws ? "\r" : "",
               std::string(filled, '#').c_str(), std::string(kBarWidth - filled, '.').c_str(),
               steps, loss_db, redraws && share < 1 ? "" : "\n");
}

reel::Tensors snapshot(const reel::Tensors& parameters) {
  reel::Tensors copies;
  for (const auto& tensor : parameters) copies.push_back(reel::clone(tensor));
  return copies;
}

void restore(const reel::Tensors& parameters, const reel::Tensors& values) {
  for (size_t i = 0; i < parameters.size(); ++i) reel::assign(parameters[i], values[i]);
}

struct Settings {
  reel::Tensors parameters;
  double delay, loss;
};

}  // namespace

Training train(Equaliser& equaliser, const AlignedPair& pair, double delay,
               TrainingOptions options) {
  const auto start = std::chrono::steady_clock::now();
  const reel::Tensors parameters = equaliser.parameters();
  Excerpt excerpt(pair, parameters.front().device());
  excerpt.set_delay(delay, true);
  reel::Adam adam(parameters, {.lr = options.learning_rate, .beta2 = 0.99});
  const reel::NamedTensors fresh_adam = adam.state();

  auto step = reel::graphed([&] {
    reel::Tape tape;
    auto loss = excerpt.loss(equaliser.sections());
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  });

  Training training;
  const int total = options.steps > 0 ? options.steps : kRoundSteps * kMostRounds;
  const int rounds = std::max(1, total / kRoundSteps);
  reel::Tensors pending;
  const auto note = [&](double loss) { return Settings{snapshot(parameters), delay, loss}; };
  // Polishing may push a band to where no gradient leads back, so the search goes on without it.
  Settings best = note(loss_of(equaliser, excerpt)), polished = best;
  std::mt19937 engine(1);
  int failures = 0;
  bool is_still_falling = true, is_last = false;
  for (int round = 0; !is_last; ++round) {
    // The last round only polishes.
    is_last = round + 1 == rounds ||
              (options.steps == 0 && std::min(best.loss, polished.loss) < kGoodEnoughDb);
    if (is_last && polished.loss < best.loss) best = polished;
    restore(parameters, best.parameters);
    // Most delays are whole numbers. One is tried at the end, and at the start if there is time to
    // correct it, since a free delay would imitate the phase of bands that are not yet in place.
    const bool tries_whole = (is_last || (round == 0 && rounds > 2)) &&
                             std::abs(std::remainder(best.delay, 1)) < kNearlyWhole;
    excerpt.set_delay(tries_whole ? std::round(best.delay) : best.delay, !tries_whole);
    const bool explores = !is_still_falling && !is_last;
    if (explores) shake(equaliser, excerpt, failures, engine);
    const double caution = best.loss < kGoodEnoughDb ? 0.04 : best.loss <= -45 ? 0.2 : 1;
    const double rate = options.learning_rate * (round == 0 || explores ? 1 : caution);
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

    delay = excerpt.best_delay(excerpt.filter(equaliser.sections()));
    excerpt.set_delay(delay, !tries_whole);
    const double loss = loss_of(equaliser, excerpt);
    is_still_falling = loss < best.loss - 3;
    if (explores && !is_still_falling) ++failures;
    if (loss < (tries_whole && is_last ? std::max(best.loss + kWorthAFractionDb, kGoodEnoughDb)
                                       : best.loss))
      best = note(loss);
    if (options.steps > 0 || is_still_falling || is_last) continue;
    polish(equaliser, excerpt);
    if (const double lower = loss_of(equaliser, excerpt); lower < polished.loss)
      polished = note(lower);
  }
  restore(parameters, best.parameters);
  training.delay = best.delay;
  show_progress(1, training.losses.size(), best.loss);
  training.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  training.graph = step.stats();
  return training;
}
