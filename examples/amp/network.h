// Neural Amp Modeler's WaveNets: stacks of dilated convolutions, whose activations a head mixes.
#pragma once

#include <reel/reel.h>

using Activation = std::function<reel::Tensor(const reel::Tensor&)>;

struct LayerShape {
  int64_t taps, dilation;
  Activation activation;
  bool is_gated = false;  // the activation then halves its channels
};

struct StackShape {
  int64_t channels, bottleneck;
  std::vector<LayerShape> layers;
  int64_t head_outputs = 1, head_taps = 1, head_dilation = 1;
  bool has_head_bias = true;

  int64_t reach_of_layers() const;
  int64_t reach() const { return reach_of_layers() + (head_taps - 1) * head_dilation; }
  int64_t weight_count(int64_t inputs) const;
};

struct AmpLayer {
  reel::nn::Conv1d conv;
  reel::Tensor mix;  // [Z, 1], for the input signal
  reel::nn::Conv1d residual;
};

struct AmpStack {
  StackShape shape;
  reel::Tensor input;  // [C, In]
  std::vector<AmpLayer> layers;
  reel::nn::Conv1d head;
};

struct Amp {
  reel::nn::Parameters weights;  // in the order of a .nam file
  std::vector<AmpStack> stacks;
  double head_scale = 0.01;

  Amp(const std::vector<StackShape>& shapes, reel::Device device);

  /// How many earlier samples an output may depend on.
  int64_t reach() const;
  /// From x [B, 1, T] to the outputs that have all those. Given a state for each layer and each
  /// head, it gives all T and moves the states on.
  reel::Tensor operator()(const reel::Tensor& x, const reel::Tensors& states = {}) const;
};

inline constexpr double kA2Slope = 0.01;  // of its leaky ReLU
/// The networks of the standard size: today's, and the one before it.
std::vector<StackShape> a2_standard();
std::vector<StackShape> a1_standard();

/// A step for a Processor, which plays each channel through the amplifier as if silence had come
/// before.
std::function<reel::Tensor(const reel::Tensor&)> streaming(const Amp& amp, int64_t channels);
