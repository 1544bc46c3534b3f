// The snippets of the reference, the tutorial and docs/graphs.md, with the values that they state.
#include "tests/support/testing.h"

namespace {

using reel::test::close;
using reel::test::holds;

TEST(ByExample, Arrays) {
  const auto x = reel::reshape(reel::arange(6, {reel::DType::Float32}), {2, 3});
  const auto last_column = reel::select(x, 1, -1);             // [2, 5], a view
  const auto centred = x - reel::mean(x, 1, true);             // each row is [-1, 0, 1]
  const auto spread = reel::var(x, 1);                         // 2/3: it divides by N
  const auto unbiased = reel::var(x, 1, reel::Correction{1});  // 1, as in PyTorch
  EXPECT_TRUE(holds(last_column, {2, 5}) && holds(centred, {-1, 0, 1, -1, 0, 1}));
  EXPECT_TRUE(holds(spread, {2.0 / 3, 2.0 / 3}, 1e-7) && holds(unbiased, {1, 1}));
}

TEST(ByExample, RecursiveFilters) {
  const auto impulse = reel::tensor({1.0, 0.0, 0.0});
  const auto decay =
      reel::lfilter(reel::tensor({1.0}), reel::tensor({1.0, -0.5}), impulse);  // [1, 0.5, 0.25]
  const auto bank = reel::butter(4, reel::tensor({500.0, 2000.0}), reel::Pass::Low, 48000);
  const auto bands = reel::sosfilt(bank, reel::randn({1, 4800}));          // [2, 4800]
  const auto gain = reel::abs(reel::sosfreqz(bank, reel::tensor({0.0})));  // 1 at 0 Hz
  EXPECT_TRUE(holds(decay, {1, 0.5, 0.25}) && holds(gain, {1, 1}, 1e-12));
  EXPECT_EQ(bands.shape(), reel::Shape({2, 4800}));
}

TEST(ByExample, FiltersThatChange) {
  const auto a = reel::tensor({0.0, -0.5, -1.0}, {3, 1});  // one coefficient for each sample
  const auto y = reel::allpole(a, reel::tensor({1.0, 0.0, 0.0}));  // [1, 0.5, 0.5]
  const auto k = reel::tanh(reel::randn({10, 4}) / 4);             // four for each of ten frames
  const auto voice = reel::lattice(k, reel::randn({1600}));
  EXPECT_TRUE(holds(y, {1, 0.5, 0.5}));
  EXPECT_EQ(voice.shape(), reel::Shape({1600}));
}

TEST(ByExample, AveragesAndWindows) {
  const auto x = reel::tensor({4.0, 0.0, 8.0, 2.0});
  const auto smooth = reel::ema(x, 0.5);          // [2, 1, 4.5, 3.25]
  const auto peak = reel::envelope(x, 0.0, 0.5);  // [4, 2, 8, 5]
  const auto mean = reel::running_mean(x, 2);     // [4, 2, 4, 5]
  const auto median = reel::running_median(x, 3, {.window = reel::Window::Valid});  // [4, 2]
  EXPECT_TRUE(holds(smooth, {2, 1, 4.5, 3.25}) && holds(peak, {4, 2, 8, 5}));
  EXPECT_TRUE(holds(mean, {4, 2, 4, 5}) && holds(median, {4, 2}));
}

TEST(ByExample, RollsAndDelays) {
  const auto rows = reel::tensor({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}, {2, 3});
  const auto rolled = reel::roll(rows, reel::tensor({1, 2}));  // [[3, 1, 2], [5, 6, 4]]
  const auto click = reel::tensor({1.0, 0.0, 0.0, 0.0, 0.0});
  const auto late =
      reel::delay(click, reel::tensor({1.5}), {.max_delay = 4});  // [0, 0.5, 0.5, 0, 0]
  const auto echoes = reel::comb(click, reel::tensor({2.0}), reel::tensor({0.5}),
                                 {.max_delay = 4});  // [1, 0, 0.5, 0, 0.25]
  EXPECT_TRUE(holds(rolled, {3, 1, 2, 5, 6, 4}) && holds(late, {0, 0.5, 0.5, 0, 0}));
  EXPECT_TRUE(holds(echoes, {1, 0, 0.5, 0, 0.25}));
}

TEST(ByExample, Convolutions) {
  const auto full =
      reel::convolve(reel::tensor({1.0, 2.0}), reel::tensor({1.0, 10.0}));  // [1, 12, 20]
  const auto x = reel::randn({8, 2, 1000}), weight = reel::randn({16, 2, 3});
  const auto y = reel::conv1d(
      x, weight, {.padding = reel::Padding::causal(), .dilation = 4});  // [8, 16, 1000]
  EXPECT_TRUE(holds(full, {1, 12, 20}, 1e-12));
  EXPECT_EQ(y.shape(), reel::Shape({8, 16, 1000}));
}

TEST(ByExample, SpectraAndRates) {
  const auto x = reel::randn({2, 16000});
  const reel::StftOptions framing{.hop_length = 100, .window = reel::hann_window(400)};
  const auto spectra = reel::stft(x, 400, framing);        // [2, 201, 161]
  const auto again = reel::istft(spectra, 400, framing);   // x, to rounding
  const auto bank = reel::mel_filterbank(400, 40, 16000);  // Float64, so cast it
  const auto triangles = reel::transpose(reel::cast(bank, x.dtype()), 0, 1);
  const auto mel = reel::matmul(triangles, reel::square(reel::abs(spectra)));  // [2, 40, 161]
  const auto at_48_khz = reel::resample(x, 3, 1);                              // [2, 48000]
  EXPECT_TRUE(close(again, x, 1e-5));
  EXPECT_EQ(spectra.shape(), reel::Shape({2, 201, 161}));
  EXPECT_EQ(mel.shape(), reel::Shape({2, 40, 161}));
  EXPECT_EQ(mel.dtype(), reel::DType::Float32);
  EXPECT_EQ(at_48_khz.shape(), reel::Shape({2, 48000}));
}

TEST(ByExample, Matrices) {
  const auto a = reel::tensor({2.0, 1.0, 0.0, 4.0}, {2, 2});
  const auto b = reel::matmul(a, reel::tensor({1.0, 2.0}));  // [4, 8]
  const auto x = reel::solve(a, b);                          // [1, 2]
  EXPECT_TRUE(holds(b, {4, 8}) && holds(x, {1, 2}));
}

TEST(ByExample, AValueFromBeforeTheTape) {
  const auto w = reel::parameter(reel::tensor({3.0}));
  const auto before = 2 * w;  // no Tape sees this, so it is the constant 6
  reel::Tape tape;
  tape.backward(before * w);  // w.grad() is 6, not 12
  EXPECT_TRUE(holds(w.grad(), {6}));
}

TEST(ByExample, StateInAGraphedStep) {
  const auto decay = reel::parameter(reel::tensor({0.5}));
  const auto state = reel::zeros({1}, {reel::DType::Float64});
  auto step = reel::graphed([&](const reel::Tensor& chunk) {
    reel::Tape tape;
    const reel::Filtered result = reel::ema(chunk, decay, state);
    tape.backward(reel::sum(result.y));
    reel::assign(state, reel::detach(result.state));
    return result.y;
  });
  step(reel::tensor({4.0, 0.0}));                    // [2, 1]
  const auto next = step(reel::tensor({8.0, 2.0}));  // [4.5, 3.25]: it goes on from 1
  EXPECT_TRUE(holds(next, {4.5, 3.25}));
}

}  // namespace
