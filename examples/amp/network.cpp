#include "network.h"

using namespace reel;

Tensor Amp::operator()(const Tensor& x, const Tensors& states) const {
  auto state = states.begin();
  const auto convolve = [&](const Tensor& h, const Tensor& taps, const Conv1dOptions& options) {
    if (states.empty()) return conv1d(h, taps, options);
    const Filtered result = causal_conv1d(h, taps, *state, options);
    assign(*state++, result.state);
    return result.y;
  };
  const auto last = [](const Tensor& h, int64_t count) {
    return slice(h, 2, h.shape()[2] - count, h.shape()[2]);
  };
  const int64_t kept =
      x.shape()[2] - (states.empty() ? reach() - (head.shape()[2] - 1) * head_dilation : 0);
  Tensor h = x * input, skip;
  for (const AmpLayer& layer : layers) {
    const Tensor z = convolve(h, layer.taps, {.bias = layer.bias, .dilation = layer.dilation});
    const Tensor active = leaky_relu(z + last(x, z.shape()[2]) * layer.mix, layer.slope);
    skip = skip.defined() ? skip + last(active, kept) : last(active, kept);
    h = last(h, z.shape()[2]) + conv1d(active, layer.residual, {.bias = layer.residual_bias});
  }
  return convolve(skip, head, {.bias = head_bias, .dilation = head_dilation}) * head_scale;
}

Tensors Amp::weights() const {
  Tensors all{input};
  for (const AmpLayer& each : layers)
    all.insert(all.end(), {each.taps, each.bias, each.mix, each.residual, each.residual_bias});
  all.insert(all.end(), {head, head_bias});
  return all;
}

int64_t Amp::reach() const {
  int64_t total = (head.shape()[2] - 1) * head_dilation;
  for (const AmpLayer& layer : layers) total += (layer.taps.shape()[2] - 1) * layer.dilation;
  return total;
}

Amp untrained_amp(int64_t channels, const std::vector<int64_t>& taps,
                  const std::vector<int64_t>& dilations, int64_t head_taps, Device device) {
  const auto draw = [&](const Shape& shape, int64_t inputs) {
    return parameter((2 * rand(shape, {.device = device}) - 1) / std::sqrt(inputs));
  };
  Amp amp{draw({channels, 1}, 1),
          {},
          draw({1, channels, head_taps}, channels * head_taps),
          draw({1}, channels * head_taps)};
  for (size_t i = 0; i < taps.size(); ++i) {
    amp.layers.push_back({dilations[i], 0.01,
                          draw({channels, channels, taps[i]}, channels * taps[i]),
                          draw({channels}, channels * taps[i]), draw({channels, 1}, 1),
                          draw({channels, channels, 1}, channels), draw({channels}, channels)});
  }
  return amp;
}

Amp untrained_amp(Device device) {
  const std::vector<int64_t> dilations{1,   3,   7, 17, 41, 101, 239, 1,  3,  7,   17, 41,
                                       101, 239, 1, 13, 1,  3,   7,   17, 41, 101, 239};
  std::vector<int64_t> taps(dilations.size(), 6);
  taps[14] = taps[15] = 15;
  return untrained_amp(8, taps, dilations, 16, device);
}

std::function<Tensor(const Tensor&)> streaming(const Amp& amp, int64_t channels) {
  Tensors states;
  const auto add_state = [&](const Tensor& taps, int64_t dilation) {
    states.push_back(zeros({channels, taps.shape()[1], (taps.shape()[2] - 1) * dilation}));
  };
  for (const AmpLayer& layer : amp.layers) add_state(layer.taps, layer.dilation);
  add_state(amp.head, amp.head_dilation);
  auto step = [amp, states](const Tensor& x) { return squeeze(amp(unsqueeze(x, 1), states), 1); };
  // The biases keep the layers busy in silence.
  step(zeros({channels, amp.reach() + 1}));
  return step;
}
