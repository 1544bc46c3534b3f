#pragma once

#include "equaliser.h"

struct TrainingOptions {
  int steps = 0;  // 0 to go on until the fit is good or stops improving
  double learning_rate = 0.05;
};

struct Training {
  std::vector<double> losses;  // the error-to-signal ratio before each step, in dB
  double seconds = 0;
  reel::GraphStats graph{};
};

/// Error energy over target energy, in dB.
reel::Tensor error_to_signal_db(const reel::Tensor& output, const reel::Tensor& target);

/// Fits the equaliser so that it turns `input` into `target`, both [channels, frames] on its
/// device.
Training train(Equaliser& equaliser, const reel::Tensor& input, const reel::Tensor& target,
               TrainingOptions options);
