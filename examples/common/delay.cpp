#include "common/delay.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "common/measures.h"

namespace {

using reel::Tensor;
using std::numbers::pi;

constexpr reel::Options kDouble{reel::DType::Float64};

// Filters by an ideal response, given as a function of time, under a Blackman window.
Tensor interpolate(const Tensor& signal, double centre, double (*response)(double)) {
  std::vector<double> taps;
  for (int64_t tap = -kInterpolationReach; tap <= kInterpolationReach; ++tap) {
    const double time = static_cast<double>(tap) - centre, angle = pi * time / kInterpolationReach;
    taps.push_back(response(time) * (0.42 + 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle)));
  }
  const auto whole = reel::convolve(signal, reel::tensor(taps, signal.options()));
  return reel::slice(whole, 1, kInterpolationReach, -kInterpolationReach);
}

Tensor centred(const Tensor& signal) {
  const auto precise = reel::cast(signal, reel::DType::Float64);
  return precise - reel::mean(precise, 1, true);
}

// In a band that holds no sound, the abrupt ends of two files would be all there is to match.
Tensor faded(const Tensor& signal) {
  const int64_t frames = signal.shape()[1];
  const double length = std::min(256.0, static_cast<double>(frames) / 8);
  const auto rising = reel::arange(frames, kDouble) + 1;
  const auto ramp = reel::minimum(reel::minimum(rising, reel::flip(rising, 0)) / length, 1);
  return centred(signal) * reel::square(reel::sin(ramp * (pi / 2)));
}

// The lag, within `reach` of `undelayed`, at which the correlation stands out, if it does anywhere.
// Every frequency counts the same, or the loudest tones would give a broad row of peaks.
std::optional<int64_t> clearest_lag(const Tensor& input, const Tensor& target, int64_t undelayed,
                                    int64_t reach) {
  constexpr double kClear = 7;  // standard deviations, which chance does not reach
  const int64_t input_frames = input.shape()[1], target_frames = target.shape()[1];
  const int64_t least_overlap = std::min(input_frames, target_frames) / 8 + 1;
  const int64_t lowest = std::max(undelayed - reach, least_overlap - input_frames),
                highest = std::min(undelayed + reach, target_frames - least_overlap);
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(input_frames + target_frames));
  const auto cross = reel::rfft(faded(target), size) * reel::conj(reel::rfft(faded(input), size));
  const auto whitened = cross / (reel::abs(cross) + 1e-4 * reel::mean(reel::abs(cross)) + 1e-200);
  // Channels add by power, so that those of opposite polarity do not cancel.
  const auto power = reel::sum(reel::square(reel::irfft(whitened, size)), 0);
  const auto wanted = reel::slice(reel::roll(power, -lowest), 0, 0, highest - lowest + 1);
  const auto chance =
      reel::sum(power).item<double>() / static_cast<double>(input_frames + target_frames);
  if (reel::max(wanted).item<double>() <= kClear * kClear * chance) return std::nullopt;
  // A loop matches at every period, so of equal peaks the one nearest to no delay wins.
  const auto distance = reel::abs(reel::arange(wanted.numel(), kDouble) + (lowest - undelayed));
  return lowest + reel::argmax(wanted * (1 - 0.5 * distance / wanted.numel())).item<int64_t>();
}

// A minimum-phase filter's phase follows from its log gain, by folding the cepstrum.
Tensor minimum_phase(const Tensor& log_gain) {
  const auto cepstrum = reel::irfft(reel::complex(log_gain, reel::zeros_like(log_gain)));
  const int64_t size = cepstrum.numel();
  return 2 * reel::imag(reel::rfft(reel::slice(cepstrum, 0, 0, size / 2), size));
}

// For signals within a few samples of each other. With the filter's own phase taken out, what is
// left of the impulse response is one spike, whose place is the delay and whose sign the polarity.
Delay excess_delay(const Tensor& input, const Tensor& target) {
  constexpr int64_t kStepsPerSample = 64;
  const Spectra spectra = measure_spectra(centred(input), centred(target));
  const int64_t bins = spectra.cross.numel(), size = 2 * (bins - 1) * kStepsPerSample;
  // Converters and resamplers cut the top of the band with filters that are not minimum-phase.
  constexpr double kUsableShare = 0.9;
  const auto is_usable =
      reel::logical_and(reel::linspace(0, 1, bins, kDouble) < kUsableShare,
                        spectra.input_power > 1e-7 * reel::mean(spectra.input_power));
  const auto trust = reel::where(is_usable, reel::square(spectra.coherence()), 0);
  const auto measured =
      reel::log((reel::abs(spectra.cross) + 1e-100) / (spectra.input_power + 1e-100));
  // A bin that cannot be trusted takes the gain of those below it.
  const auto log_gain = reel::linear_recurrence(1 - trust, trust * measured) /
                        (reel::linear_recurrence(1 - trust, trust) + 1e-100);
  const auto excess = reel::angle(spectra.cross) - minimum_phase(log_gain);
  const auto response =
      reel::irfft(reel::complex(trust * reel::cos(excess), trust * reel::sin(excess)), size);
  const auto place = reel::argmax(reel::abs(response)).item<int64_t>();
  // By Bode's relation, a fall of order n from w radians a sample on delays by 2 n / (pi w).
  constexpr double kSteepestOrder = 12;
  const auto frequency_below = [&](double share, const Tensor& weights) {
    const auto lower = reel::sum(reel::cumsum(weights) < share * reel::sum(weights));
    return pi * (lower.item<double>() + 1) / static_cast<double>(bins);
  };
  const double edge =
      std::min(2 * frequency_below(0.5, trust), frequency_below(0.999, spectra.output_power));
  return {.samples = static_cast<double>(place < size / 2 ? place : place - size) / kStepsPerSample,
          .polarity = reel::select(response, 0, place).item<double>() < 0 ? -1 : 1,
          .doubt = 2 * kSteepestOrder / pi * std::max(0.0, 1 / edge - 1 / (kUsableShare * pi))};
}

}  // namespace

Tensor delayed(const Tensor& signal, double delay, int64_t frames) {
  const int64_t whole = std::llround(delay);
  const double fraction = delay - static_cast<double>(whole);
  const auto sinc = [](double time) { return std::sin(pi * time) / (pi * time); };
  return reel::crop(fraction == 0 ? signal : interpolate(signal, fraction, sinc),
                    reel::full({}, -whole, {reel::DType::Int64}), frames);
}

Tensor slope_of(const Tensor& signal) {
  return interpolate(signal, 0,
                     [](double time) { return time == 0 ? 0 : std::cos(pi * time) / time; });
}

Delay find_delay(const Tensor& input, const Tensor& target, int64_t reach) {
  // A few seconds of sound are enough, so the cost hardly grows with the length.
  const int64_t stretch = std::max<int64_t>(1 << 18, 4 * reach);
  const int64_t start = loudest_start(reel::slice(input, 1, 0, target.shape()[1]), stretch);
  const int64_t before = std::min(start, reach);
  const auto x = reel::slice(input, 1, start, start + stretch),
             y = reel::slice(target, 1, start - before, start + stretch + reach);
  const int64_t x_frames = x.shape()[1], y_frames = y.shape()[1];
  const auto clear = clearest_lag(x, y, before, reach);
  const int64_t lag = clear.value_or(before);
  const int64_t first = std::max<int64_t>(0, -lag), last = std::min(x_frames, y_frames - lag);
  // The response may begin a little before the peak, and for a click that is all of it.
  const int64_t margin = std::min<int64_t>(32, (last - first) / 32);
  const auto overlap = [&](const Tensor& signal, int64_t from) {
    return delayed(signal, static_cast<double>(margin - from), margin + last - first);
  };
  Delay delay = excess_delay(overlap(x, first), overlap(y, first + lag));
  // A spike far from the correlation's peak is chance, and might leave no overlap.
  const int64_t farthest = std::min<int64_t>(clear ? 256 : 8, (last - first) / 16);
  if (std::abs(delay.samples) > static_cast<double>(farthest)) delay = {};
  delay.samples += static_cast<double>(lag - before);
  delay.is_clear = clear.has_value();
  return delay;
}
