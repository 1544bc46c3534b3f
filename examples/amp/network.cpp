#include "network.h"

using namespace reel;

int64_t StackShape::reach_of_layers() const {
  int64_t total = 0;
  for (const LayerShape& layer : layers) total += (layer.taps - 1) * layer.dilation;
  return total;
}

int64_t StackShape::weight_count(int64_t inputs) const {
  int64_t total =
      channels * inputs + head_outputs * (bottleneck * head_taps + (has_head_bias ? 1 : 0));
  for (const LayerShape& layer : layers)
    total += (layer.is_gated ? 2 : 1) * bottleneck * (channels * layer.taps + 2) +
             channels * (bottleneck + 1);
  return total;
}

Amp::Amp(const std::vector<StackShape>& shapes, Device device) : weights({.device = device}) {
  const auto mixer = [&](const std::string& name, int64_t in, int64_t out) {
    return nn::Linear(weights, name, in, out, false).weight;
  };
  for (const StackShape& shape : shapes) {
    const std::string stack = std::to_string(stacks.size());
    const Tensor input =
        mixer(stack + ".input", stacks.empty() ? 1 : stacks.back().shape.channels, shape.channels);
    std::vector<AmpLayer> layers;
    for (const LayerShape& layer : shape.layers) {
      const std::string name = stack + "." + std::to_string(layers.size());
      const int64_t width = (layer.is_gated ? 2 : 1) * shape.bottleneck;
      layers.push_back({{weights,
                         name + ".conv",
                         shape.channels,
                         width,
                         layer.taps,
                         {.dilation = layer.dilation}},
                        mixer(name + ".mix", 1, width),
                        {weights, name + ".residual", shape.bottleneck, shape.channels, 1}});
    }
    stacks.push_back({shape,
                      input,
                      layers,
                      {weights,
                       stack + ".head",
                       shape.bottleneck,
                       shape.head_outputs,
                       shape.head_taps,
                       {.dilation = shape.head_dilation},
                       shape.has_head_bias}});
  }
}

int64_t Amp::reach() const {
  int64_t total = 0;
  for (const AmpStack& stack : stacks) total += stack.shape.reach();
  return total;
}

Tensor Amp::operator()(const Tensor& x, const Tensors& states) const {
  auto state = states.begin();
  const auto convolve = [&](const nn::Conv1d& conv, const Tensor& h) {
    if (states.empty()) return conv(h);
    const Filtered result = conv(h, *state);
    assign(*state++, result.state);
    return result.y;
  };
  const auto last = [](const Tensor& h, int64_t count) {
    return slice(h, 2, -count, h.shape()[2]);
  };
  Tensor h = x, skip;
  for (const auto& [shape, input, layers, head] : stacks) {
    int64_t kept = h.shape()[2] - (states.empty() ? shape.reach_of_layers() : 0);
    if (skip.defined()) skip = last(skip, kept = std::min(kept, skip.shape()[2]));
    h = input.shape()[1] == 1 ? h * input : conv1d(h, unsqueeze(input, 2));
    for (size_t i = 0; i < layers.size(); ++i) {
      const Tensor z = convolve(layers[i].conv, h);
      const Tensor active = shape.layers[i].activation(z + last(x, z.shape()[2]) * layers[i].mix);
      skip = skip.defined() ? skip + last(active, kept) : last(active, kept);
      h = last(h, z.shape()[2]) + layers[i].residual(active);
    }
    skip = convolve(head, skip);
  }
  return skip * head_scale;
}

std::vector<StackShape> a2_standard() {
  StackShape stack{.channels = 8, .bottleneck = 8, .head_taps = 16};
  for (const int64_t dilation :
       {1, 3, 7, 17, 41, 101, 239, 1, 3, 7, 17, 41, 101, 239, 1, 13, 1, 3, 7, 17, 41, 101, 239})
    stack.layers.push_back({6, dilation, [](const Tensor& z) { return leaky_relu(z, kA2Slope); }});
  stack.layers[14].taps = stack.layers[15].taps = 15;
  return {stack};
}

std::vector<StackShape> a1_standard() {
  std::vector<LayerShape> layers;
  for (int64_t dilation = 1; dilation <= 512; dilation *= 2)
    layers.push_back({3, dilation, [](const Tensor& z) { return tanh(z); }});
  return {{16, 16, layers, 8, 1, 1, false}, {8, 8, layers}};
}

std::function<Tensor(const Tensor&)> streaming(const Amp& amp, int64_t channels) {
  Tensors states;
  const auto add_state = [&](const nn::Conv1d& conv) {
    const Shape& shape = conv.weight.shape();
    states.push_back(
        zeros({channels, shape[1], (shape[2] - 1) * conv.options.dilation}, amp.weights.options()));
  };
  for (const AmpStack& stack : amp.stacks) {
    for (const AmpLayer& layer : stack.layers) add_state(layer.conv);
    add_state(stack.head);
  }
  auto step = [amp, states](const Tensor& x) { return squeeze(amp(unsqueeze(x, 1), states), 1); };
  // The biases keep the layers busy in silence.
  step(zeros({channels, amp.reach() + 1}, amp.weights.options()));
  return step;
}
