// What an amplifier is trained on.
#pragma once

#include <optional>
#include "common/recordings.h"

/// One channel of each recording, aligned, on the device and scaled to levels that suit
/// the network's first weights.
struct Take {
  reel::Tensor dry, wet;  // [T]; the first starts `reach` samples earlier
  double dry_gain, wet_gain;
  int64_t held_out_from;
  int sample_rate;
  int64_t margin;  // samples of the delay that were left in, lest the wet come before its cause
  int64_t fingerprint;
};

/// The test signal.
Recordings plucks_and_overdrive();

/// It prints what it finds, and chooses the margin unless one is given.
Take prepare_take(const Recordings& recordings, bool is_test_signal, int64_t reach,
                  std::optional<int64_t> margin, reel::Device device);
