// Neural Amp Modeler's A2: a stack of dilated convolutions, whose activations a last one mixes.
#pragma once

#include <reel/reel.h>

struct AmpLayer {
  int64_t dilation;
  double slope;                          // of its leaky ReLU
  reel::Tensor taps, bias;               // [C, C, K] and [C]
  reel::Tensor mix;                      // [C, 1], for the input signal
  reel::Tensor residual, residual_bias;  // [C, C, 1] and [C]
};

struct Amp {
  reel::Tensor input;  // [C, 1]
  std::vector<AmpLayer> layers;
  reel::Tensor head, head_bias;  // [1, C, K] and [1]
  double head_scale = 0.01;
  int64_t head_dilation = 1;

  /// In the order of a .nam file.
  reel::Tensors weights() const;
  /// How many earlier samples an output depends on.
  int64_t reach() const;
  /// From x [B, 1, T] to its last T - reach() outputs. Given a state for each layer and the head,
  /// it gives all T and moves the states on.
  reel::Tensor operator()(const reel::Tensor& x, const reel::Tensors& states = {}) const;
};

/// Parameters drawn as PyTorch draws a convolution's.
Amp untrained_amp(int64_t channels, const std::vector<int64_t>& taps,
                  const std::vector<int64_t>& dilations, int64_t head_taps, reel::Device device);
/// The same for the standard size, with 8 channels.
Amp untrained_amp(reel::Device device);

/// A step for a Processor, which plays each channel through the amplifier as if silence had come
/// before.
std::function<reel::Tensor(const reel::Tensor&)> streaming(const Amp& amp, int64_t channels);
