#include <reel/reel.h>

#include <iostream>

int main() {
  const auto device = reel::Device::best();
  const auto x = reel::randn({8, 4096}, {.device = device});
  const auto target = reel::lfilter(reel::tensor({0.3, 0.2, 0.1}, device),
                                    reel::tensor({1.0, -0.9, 0.4}, device), x);

  auto b = reel::parameter(reel::tensor({0.2, 0.0, 0.0}, device));
  auto a = reel::parameter(reel::tensor({1.0, -0.5, 0.1}, device));
  reel::Adam adam({b, a}, {.lr = 1e-2});

  auto step = reel::graphed([&](const reel::Tensor& input, const reel::Tensor& wanted) {
    reel::Tape tape;
    auto loss = reel::mse_loss(reel::lfilter(b, a, input), wanted);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  });
  for (int i = 0; i < 500; ++i) step(x, target);  // one graph launch a step
  std::cout << "loss " << step(x, target).item<double>() << '\n';
}
