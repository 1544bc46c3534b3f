#include "take.h"

#include <iostream>

#include "common/alignment.h"
#include "common/sequence.h"

namespace {

using namespace reel;

constexpr double kLargestMargin = 48;  // samples, a small part of what the network hears

// The network can learn a polarity and a little lateness, but cannot look ahead.
Delay undone_part_of(const Delay& found, int64_t margin, int sample_rate) {
  const double learnable = 1 + 2e-4 * sample_rate;
  const double moved = std::floor(found.samples + 0.25) - static_cast<double>(margin);
  const bool is_left = found.samples > -1 && (found.samples < learnable || moved < 0);
  return {is_left ? 0 : moved, 1, found.is_clear};
}

}  // namespace

// Plucked strings, through an overdrive between two filters.
Recordings plucks_and_overdrive() {
  constexpr int kRate = 48000;
  constexpr int64_t kNotes = 40, kLength = kRate / 2;
  const Tensor picks =
      pad(ema(randn({kNotes, 200}), 0.8) * exp(-3 * rand({kNotes, 1})), 0, kLength - 200);
  const Tensor periods = kRate / (82 * exp(2 * rand({kNotes, 1})));
  const Tensor dry = reshape(comb(picks, periods, tensor({0.96}), {kRate / 80}), {1, -1});
  const auto filter = [](const Tensor& x, double hertz, Pass pass) {
    return sosfilt(butter(2, full({}, hertz, {DType::Float64}), pass, kRate), x);
  };
  return {{dry, kRate},
          {0.3 * filter(tanh(15 * filter(dry, 150, Pass::High)), 4000, Pass::Low), kRate}};
}

Take prepare_take(const Recordings& recordings, bool is_test_signal, int64_t reach,
                  std::optional<int64_t> margin, Device device) {
  const int sample_rate = recordings.input.sample_rate;
  Alignment alignment = find_alignment(recordings);
  print_alignment(alignment, sample_rate);
  if (!margin) margin = std::llround(std::min(alignment.delay.doubt, kLargestMargin));
  alignment.delay = undone_part_of(alignment.delay, *margin, sample_rate);
  std::cout << "the wet recording is moved " << alignment.delay.samples << " samples earlier\n";
  const AlignedPair pair = align(recordings, alignment);
  if (pair.last - pair.first < std::max(sample_rate / 2, 100))
    throw std::runtime_error("the recordings are too short: they must share half a second");

  const auto channel = argmax(var(pair.target, 1)).item<int64_t>();
  if (channels_of(recordings.target) > 1)
    std::cout << "channels: training on channel " << channel + 1 << ", the loudest\n";
  const Tensor dry = slice(pad(select(pair.input, 0, channel), reach, 0), 0, pair.first,
                           pair.last + reach),
               wet = select(pair.compared(pair.target), 0, channel);
  const auto level = [](const Tensor& x) { return sqrt(mean(square(x))).item<double>(); };
  if (level(dry) == 0) throw std::runtime_error("that channel of the dry recording is silent");
  const double dry_gain = 0.5 / level(dry), wet_gain = 0.125 / level(wet);
  // A tenth of the energy and not of the time, since a recording may end in silence.
  const Tensor energy = cumsum(square(cast(wet, DType::Float64)));
  const auto held_out_from = sum(energy < 0.9 * select(energy, 0, -1)).item<int64_t>();
  // The test signal has no fingerprint, since its last bits depend on the processor.
  const auto flat = [](const Audio& audio) { return reshape(audio.samples, {-1}); };
  return {to(dry * dry_gain, device),
          to(wet * wet_gain, device),
          dry_gain,
          wet_gain,
          std::max(held_out_from, wet.numel() / 2),
          sample_rate,
          *margin,
          is_test_signal
              ? 0
              : fingerprint_of(concat({flat(recordings.input), flat(recordings.target)}, 0))};
}
