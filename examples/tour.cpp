// The README's program: it trains a filter, and plays it into a feedback loop.
#include <reel/reel.h>

#include <iostream>

int main() try {
  const auto x = reel::randn({8, 4096});
  const auto target =
      reel::lfilter(reel::tensor({0.3, 0.2, 0.1}), reel::tensor({1.0, -0.9, 0.4}), x);
  auto b = reel::parameter(reel::tensor({0.2, 0.0, 0.0}));
  auto a = reel::parameter(reel::tensor({1.0, -0.5, 0.1}));
  reel::Adam adam({b, a}, {.lr = 1e-2});
  auto step = reel::graphed([&] {
    reel::Tape tape;
    auto loss = reel::mse_loss(reel::lfilter(b, a, x), target);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  });
  for (int i = 0; i < 500; ++i) step();  // on a GPU, one graph launch each
  std::cout << "loss " << step().item<double>() << '\n';

  float impulse[64] = {1};
  float* const channels[] = {impulse};
  const auto cell = [](const reel::Tensors& in, const reel::Tensors& last) -> reel::Scanned {
    const auto y = reel::tanh(in[0] + 0.9 * last[0]);
    return {.y = {y}, .state = {y}};
  };
  const auto zi = reel::zeros({1, 2}, {reel::DType::Float64}), state = reel::zeros({1});
  reel::Processor processor([&](const reel::Tensor& block) {
    const auto filtered = reel::lfilter(b, a, block, zi);
    const auto driven = reel::scan(cell, {filtered.y}, {state});
    reel::assign(zi, filtered.state);
    reel::assign(state, driven.state[0]);
    return driven.y[0];
  });
  processor.process(channels, channels, 64);  // in the audio callback
  std::cout << "first sample " << impulse[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
