// Two long vectors of a prime length, convolved around the circle. It takes the FFT by itself.
#include <reel/reel.h>

#include <iostream>

int main() {
  constexpr int64_t kLength = 100003;
  const reel::Options options{reel::DType::Float64, reel::Device::best()};
  const auto x = reel::randn({kLength}, options);
  const auto delay = reel::cast(reel::arange(kLength, options) == 500, options.dtype);

  const auto y = reel::convolve(x, delay, {.mode = reel::Mode::Circular});

  const auto error = reel::max(reel::abs(y - reel::roll(x, 500))).item<double>();
  std::cout << (error < 1e-12 ? "equals" : "differs from") << " a roll by 500\n";
}
