// Chunks that pass their state on equal one call, and a bank of filters equals its members.
#include <random>

#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Streaming);

constexpr int64_t kLength = 96;

// Runs the steps [begin, end) from a state.
using Chunk = std::function<Filtered(int64_t begin, int64_t end, const Tensor& state)>;

void expect_any_cuts_to_agree(const char* name, const Tensor& leaf, Axis time, const Chunk& run) {
  SCOPED_TRACE(name);
  const auto cut_at = [&](const std::vector<int64_t>& ends) {
    Tape tape;
    Tensors parts;
    Tensor state;
    int64_t begin = 0;
    for (const int64_t end : ends) {
      const Filtered result = run(std::exchange(begin, end), end, state);
      parts.push_back(result.y);
      state = result.state;
    }
    const Tensor y = concat(parts, time);
    return Tensors{y, state, tape.grad(sum(sin(y)), {leaf})[0]};
  };
  const Tensors whole = cut_at({kLength});
  std::mt19937 engine(3);
  for (int trial = 0; trial < 2; ++trial) {
    std::vector<int64_t> ends{0, 1, kLength};
    for (int i = 0; i < 3; ++i) ends.push_back(static_cast<int64_t>(engine() % kLength));
    std::ranges::sort(ends);
    const Tensors cut = cut_at(ends);
    for (size_t i = 0; i < whole.size(); ++i) EXPECT_TRUE(close(cut[i], whole[i], 1e-13)) << i;
  }
}

TEST_P(Streaming, DelayLinesAndFramedFilters) {
  manual_seed(1);
  const Tensor x = randn({2, kLength}, f64()), d = parameter(rand({kLength}, f64()) * 20),
               k = parameter(rand({2, 7, 5}, f64()) * 0.4 - 0.2), gain = make({0.8, -0.6}, {2, 1});
  constexpr DelayOptions kLine{18, Interpolation::Cubic};
  expect_any_cuts_to_agree("delay", d, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return delay(slice(x, -1, from, to), slice(d, -1, from, to), state, kLine);
  });
  expect_any_cuts_to_agree("comb", d, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return comb(slice(x, -1, from, to), slice(d, -1, from, to), gain, state, kLine);
  });
  expect_any_cuts_to_agree("allpole", k, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return allpole(k, slice(x, -1, from, to), state, {14, 3.5 - static_cast<double>(from)});
  });
  expect_any_cuts_to_agree("lattice", k, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return lattice(k, slice(x, -1, from, to), state, {14, 3.5 - static_cast<double>(from)});
  });
  const Tensor gappy = where(x > 1, NAN, x), decay = parameter(full({}, 0.8, f64()));
  expect_any_cuts_to_agree("ema", decay, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return ema(slice(gappy, -1, from, to), decay, state, -1, true);
  });
}

TEST_P(Streaming, Layers) {
  manual_seed(1);
  const Tensor x = randn({2, 2, kLength}, f64()), taps = parameter(randn({3, 2, 4}, f64()));
  const Conv1dOptions causal{.bias = make({1, 2, 3}), .padding = Padding::causal(), .dilation = 5};
  EXPECT_TRUE(close(causal_conv1d(x, taps, {}, causal).y, conv1d(x, taps, causal), 1e-14));
  EXPECT_TRUE(
      identical(causal_conv1d(x, taps, {}, causal).state, slice(x, -1, kLength - 15, kLength)));
  expect_any_cuts_to_agree("conv", taps, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return causal_conv1d(slice(x, -1, from, to), taps, state, causal);
  });
  EXPECT_ERROR("a multiple of the stride, 5", causal_conv1d(x, taps, {}, {.stride = 5}));
  EXPECT_ERROR("state must have shape [2, 2, 3]", causal_conv1d(x, taps, zeros({2, 2, 4}, f64())));
  for (const int64_t gates : {3, 4}) {
    const RecurrentWeights weights{randn({gates * 5, 2}, f64()),
                                   parameter(randn({gates * 5, 5}, f64()) / 2)};
    expect_any_cuts_to_agree(
        "gated", weights.hidden, 1, [&](int64_t from, int64_t to, const Tensor& state) {
          return (gates == 4 ? lstm : gru)(slice(transpose(x, 1, 2), 1, from, to), weights, state);
        });
  }
}

TEST_P(Streaming, StridesFramesAndRates) {
  manual_seed(1);
  const Tensor x = parameter(randn({2, 3 * kLength}, f64())), window = hann_window(10, f64()) + 0.1;
  const auto thirds = [&](int64_t from, int64_t to) { return slice(x, -1, 3 * from, 3 * to); };
  for (const int64_t count : {2, 3, 8}) {
    const Tensor taps = randn({2, 2, count}, f64()), bias = make({1, 2});
    const Conv1dOptions down{bias, 3, Padding::causal()};
    const ConvTranspose1dOptions up{bias, 3};
    EXPECT_TRUE(close(causal_conv1d(x, taps, {}, down).y, conv1d(x, taps, down), 1e-14));
    EXPECT_TRUE(close(causal_conv_transpose1d(x, taps, {}, up).y,
                      slice(conv_transpose1d(pad(x, 0, 1), taps, up), 1, 0, 9 * kLength), 1e-14));
    expect_any_cuts_to_agree("strided", x, -1, [&](int64_t from, int64_t to, const Tensor& state) {
      return causal_conv1d(thirds(from, to), taps, state, down);
    });
    expect_any_cuts_to_agree("transposed", x, -1,
                             [&](int64_t from, int64_t to, const Tensor& state) {
                               return causal_conv_transpose1d(thirds(from, to), taps, state, up);
                             });
  }

  const StftOptions framing{.hop_length = 3, .window = window, .normalized = true};
  const Tensor spectra = causal_stft(x, 11, {}, framing).y;
  EXPECT_TRUE(
      close(spectra, stft(pad(x, 8, 0), 11, {3, window, false, PadMode::Zeros, true}), 1e-14));
  EXPECT_TRUE(close(causal_istft(spectra, 11, {}, framing).y, shift(x, 8), 1e-13));
  expect_any_cuts_to_agree("stft", x, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    const Filtered result = causal_stft(thirds(from, to), 11, state, framing);
    return Filtered{imag(result.y), result.state};
  });
  const Tensor frames = parameter(randn({6, kLength}, f64()));
  expect_any_cuts_to_agree("istft", frames, -1, [&](int64_t from, int64_t to, const Tensor& state) {
    return causal_istft(complex(slice(frames, -1, from, to), make({1})), 11, state, framing);
  });
  EXPECT_ERROR("a multiple of the hop, 3", causal_stft(slice(x, 1, 0, 4), 11, {}, framing));

  for (const auto& ratio : {std::pair{2, 1}, {2, 6}, {7, 3}, {2, 3}, {331, 3}, {5, 5}}) {
    const auto [up, down] = ratio;
    SCOPED_TRACE(up);
    // Silence before the signal, of which the results start a whole number of samples earlier.
    const int64_t lead = 30 * down, early = 30 * up - resample_delay(up, down);
    const Tensor part = up > 300 ? thirds(0, 3) : x, y = causal_resample(part, up, down, {}).y;
    EXPECT_EQ(y.shape()[1], part.shape()[1] * up / down);
    EXPECT_TRUE(close(
        y, slice(resample(pad(part, lead, 0), up, down), 1, early, early + y.shape()[1]), 1e-13));
    if (up > 300) continue;
    expect_any_cuts_to_agree("resample", x, -1, [&](int64_t from, int64_t to, const Tensor& state) {
      return causal_resample(thirds(from, to), ratio.first, ratio.second, state);
    });
  }
}

TEST_P(Streaming, ABankOfFiltersEqualsItsMembers) {
  manual_seed(1);
  const Tensor x = parameter(randn({1, 150}, f64())), shares = parameter(make({0.1, 0.35, 0.6}));
  using Bank = std::function<Tensor(const Tensor& shares)>;
  const auto taps = [](const Tensor& s) { return stack({ones_like(s), -s}, -1); };
  const Bank banks[] = {
      [&](const Tensor& s) { return sosfilt(butter(4, s), x); },
      [&](const Tensor& s) { return sosfilt(butter(2, s, s + 0.2, Band::Pass), x, {}, -1).y; },
      [&](const Tensor& s) { return sosfiltfilt(butter(2, s), x); },
      [&](const Tensor& s) { return lfilter(make({1, 2}), taps(s), x); },
      [&](const Tensor& s) { return lfilter(taps(s), make({2}), x); },
      [&](const Tensor& s) { return ema(x, unsqueeze(s, 1), {.start = Start::Debiased}); },
      [&](const Tensor& s) { return envelope(x, unsqueeze(s, 1), make({0.9})); },
      [&](const Tensor& s) { return lattice(reshape(s, {-1, 1, 1}), x); },
      [&](const Tensor& s) { return comb(x, unsqueeze(s, 1) * 33, make({0.5}), {30}); }};
  for (const Bank& bank : banks) {
    SCOPED_TRACE(&bank - banks);
    const auto results = [&](int64_t parts) {
      Tape tape;
      Tensors rows;
      for (const Tensor& part : chunk(shares, parts, 0)) rows.push_back(bank(part));
      const Tensor y = concat(rows, 0);
      Tensors all = tape.grad(sum(sin(y)), {x, shares});
      all.push_back(y);
      return all;
    };
    const Tensors together = results(1), apart = results(3);
    EXPECT_EQ(together.back().shape(), (Shape{3, 150}));
    for (size_t i = 0; i < apart.size(); ++i) EXPECT_TRUE(close(together[i], apart[i], 1e-12));
  }
}

}  // namespace
}  // namespace reel::test
