// A filter and its backward pass, recorded once and replayed on new data.
#include <reel/reel.h>

#include <iostream>

int main() {
  const auto device = reel::Device::best();
  const auto b = reel::tensor({1.0}, device), a = reel::tensor({1.0, -0.5}, device);

  auto step = reel::graphed([&](const reel::Tensor& input) {
    reel::Tape tape;
    const auto x = tape.watch(input);
    const auto y = reel::lfilter(b, a, x);
    return std::pair(y, tape.grad(reel::sum(y), {x})[0]);
  });

  step(reel::ones({4}, b.options()));
  const auto [y, dx] = step(reel::full({4}, 2, b.options()));
  std::cout << "y " << y << "\ndx " << dx << '\n';
}
