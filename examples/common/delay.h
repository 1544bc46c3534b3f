// Delays of any fraction of a sample, for signals [channels, frames] on the CPU.
#pragma once

#include <reel/reel.h>

/// How far, to each side, `delayed` and `slope_of` read.
constexpr int64_t kInterpolationReach = 1024;

/// y[t] = x[t - delay] for t < frames, and zero where there is no such sample. It is exact for a
/// whole number.
reel::Tensor delayed(const reel::Tensor& signal, double delay, int64_t frames);

/// The derivative by time, for each sample. A signal `d` samples early has gained d times this.
reel::Tensor slope_of(const reel::Tensor& signal);

struct Delay {
  double samples = 0;  // positive if the target is late
  int polarity = 1;
  bool is_clear = false;  // whether one lag stood out; if not, only lags near 0 were tried
  /// How many of the samples may be the phase of a filter above the band that could be measured.
  double doubt = 0;
};

/// The target's delay, up to `reach` samples either way, not counting the phase of a minimum-phase
/// filter between the two. Expect an error of a few tenths of a sample, which a fit can refine.
Delay find_delay(const reel::Tensor& input, const reel::Tensor& target, int64_t reach);
