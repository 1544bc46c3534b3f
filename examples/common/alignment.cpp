#include "common/alignment.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "common/measures.h"

namespace {

using reel::Tensor;

// Sound has a mean of its own, so the quietest moments count most.
Tensor offset_of(const Audio& audio) {
  const int64_t length = std::min<int64_t>(audio.sample_rate / 50 + 1, frames_of(audio));
  const int64_t count = frames_of(audio) / length;
  const auto blocks = reel::reshape(
      reel::cast(reel::slice(audio.samples, 1, 0, count * length), reel::DType::Float64),
      {channels_of(audio), count, length});
  const auto means = reel::mean(blocks, 2), powers = reel::var(blocks, 2);
  // An editor pads with exact zeros, which say nothing of the offset under the sound. They are left
  // out unless the sound's own mean is too small to tell from theirs.
  const auto weights = 1 / (powers + 1e-8 * reel::mean(powers) + 1e-100);
  const auto average = [&](const Tensor& by) {
    return reel::sum(means * by, 1, true) / (reel::sum(by, 1, true) + 1e-100);
  };
  const auto is_padding = reel::logical_and(powers == 0, means == 0);
  const auto sound_weights = reel::where(is_padding, 0, weights);
  const auto under_sound = average(sound_weights);
  const auto uncertainty = 1 / reel::sqrt(reel::sum(sound_weights, 1, true) + 1e-100);
  return reel::cast(
      reel::where(reel::abs(under_sound) > uncertainty, under_sound, average(weights)),
      reel::DType::Float32);
}

// Rounding first keeps a tiny negative number from printing as -0.
double rounded(double value, double scale) { return std::round(value * scale) / scale + 0.0; }

std::string with_decimals(double value, int count) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(count) << rounded(value, std::pow(10, count));
  return text.str();
}

void print_offsets(const char* name, const Tensor& offsets) {
  std::cout << name << " offset (DC):";
  for (const double offset : offsets.to_vector<double>())
    std::cout << ' ' << with_decimals(offset, 4);
  std::cout << '\n';
}

}  // namespace

Alignment find_alignment(const Recordings& recordings) {
  const auto& [input, target] = recordings;
  const auto input_offset = offset_of(input), target_offset = offset_of(target);
  // The margin lets a filter move the correlation's peak past a delay of just one second.
  const int64_t reach = input.sample_rate + input.sample_rate / 100;
  return {find_delay(input.samples, target.samples, reach), input_offset, target_offset};
}

void print_alignment(const Alignment& alignment, int sample_rate) {
  const Delay& delay = alignment.delay;
  std::cout << "delay: " << with_decimals(delay.samples, 2) << " samples ("
            << with_decimals(1000 * delay.samples / sample_rate, 3) << " ms)"
            << (delay.is_clear ? "" : ", uncertain: no lag stood out")
            << "\npolarity: " << (delay.polarity < 0 ? "reversed" : "same") << '\n';
  print_offsets("input", alignment.input_offset);
  print_offsets("target", alignment.target_offset);
}

AlignedPair align(const Recordings& recordings, const Alignment& alignment) {
  const auto& [input, target] = recordings;
  const int64_t whole = std::llround(alignment.delay.samples);
  const int64_t start = std::max<int64_t>(0, -whole),
                end = std::min(frames_of(input), frames_of(target) - whole);
  if (end <= start) throw std::runtime_error("the recordings are too short to be aligned");
  const auto restored = (target.samples - alignment.target_offset) * alignment.delay.polarity;
  AlignedPair pair{reel::slice(input.samples, 1, 0, end),
                   delayed(restored, -alignment.delay.samples, end), start, end};

  // An end that holds much of the sound, as with a click, cannot be spared.
  const auto energy = [&](int64_t from, int64_t to) {
    const auto part = reel::cast(reel::slice(pair.target, 1, from, to), reel::DType::Float64);
    return reel::sum(reel::square(part)).item<double>();
  };
  const double spare = energy(start, end) / 4;
  const int64_t settling = std::min<int64_t>(input.sample_rate / 20, (end - start) / 8),
                tail = std::min<int64_t>(64, (end - start) / 16);
  if (energy(start, start + settling) < spare) pair.first += settling;
  if (energy(end - tail, end) < spare) pair.last -= tail;
  for (const auto& signal : {pair.input, pair.target}) {
    if (power_of(pair.compared(signal)) == 0)
      throw std::runtime_error("one recording is silent wherever the two overlap");
  }
  return pair;
}
