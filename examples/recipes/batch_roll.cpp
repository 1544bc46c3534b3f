// Rolls each item of a complex batch by its own shift, in one kernel.
#include <reel/reel.h>

#include <iostream>

int main() {
  const auto device = reel::Device::best();
  const auto ramp = reel::reshape(reel::arange(4, {.device = device}), {4, 1});
  const auto x = reel::broadcast_to(reel::complex(ramp, -ramp), {3, 4, 64});

  const auto y = reel::roll(x, reel::tensor({0, 1, -1}, device), -2);  // x[j] by shifts[j]

  std::cout << reel::real(reel::select(y, -1, 0)) << '\n';
}
