// Averages along a middle axis, with no loop and no transpose.
#include <reel/reel.h>

#include <iostream>

int main() {
  const auto x = reel::ones({8, 8, 64, 64}, {.device = reel::Device::best()});
  const auto decaying = reel::ema(x, 0.995, {.axis = 2});
  const auto windowed = reel::running_mean(reel::cumsum(x, 2), 3, {.axis = 2});

  for (const auto& y : {decaying, windowed})
    std::cout << reel::slice(reel::mean(y, {0, 1, 3}), 0, 0, 3) << '\n';
}
