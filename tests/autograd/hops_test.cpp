// Processors whose steps take whole hops, and their Controls.
#include <random>

#include "tests/support/real_time.h"

namespace reel::test {
namespace {

// A spectral mask, a strided encoder and decoder, or a model at another rate.
struct FramedModel {
  const char* name;
  int64_t hop;
  std::function<Filtered(const Tensor& x, const Tensor& state)> in, out;

  std::function<Tensor(const Tensor&)> step() const {
    const Filtered inner = in(zeros({2, hop}), {});
    return [*this, first = zeros_like(inner.state),
            second = zeros_like(out(inner.y, {}).state)](const Tensor& x) {
      const Filtered coded = in(x, first), decoded = out(tanh(coded.y), second);
      assign(first, coded.state);
      assign(second, decoded.state);
      return decoded.y;
    };
  }
};

std::vector<FramedModel> framed_models() {
  const StftOptions framing{6, hann_window(20)};
  const Tensor taps = randn({3, 2, 9}) / 4;
  return {
      {"spectral", 6, [=](auto& x, auto& state) { return causal_stft(x / 20, 20, state, framing); },
       [=](auto& z, auto& state) { return causal_istft(z, 20, state, framing); }},
      {"strided", 4,
       [=](auto& x, auto& state) { return causal_conv1d(x, taps, state, {.stride = 4}); },
       [=](auto& x, auto& state) {
         return causal_conv_transpose1d(x, taps, state, {.stride = 4});
       }},
      {"oversampled", 1, [](auto& x, auto& state) { return causal_resample(x, 4, 1, state); },
       [](auto& x, auto& state) { return causal_resample(x, 1, 4, state); }},
      {"another rate", 147,
       [](auto& x, auto& state) { return causal_resample(x, 48000, 44100, state); },
       [](auto& x, auto& state) { return causal_resample(x, 44100, 48000, state); }}};
}

TEST(Hops, AnyCutsGiveTheWholeSignalsResultAfterTheLatency) {
  manual_seed(1);
  std::mt19937 engine(1);
  for (const FramedModel& model : framed_models()) {
    SCOPED_TRACE(model.name);
    const Tensor x = randn({2, 1764}), wanted = shift(model.step()(x), model.hop - 1);
    for (const int64_t max_block : {1, 300}) {
      ::testing::internal::CaptureStderr();
      Processor processor(model.step(), {2, max_block, model.hop});
      EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
      EXPECT_EQ(processor.latency(), model.hop - 1);
      std::vector<int64_t> blocks{0, 1, 700};
      for (int i = 0; i < 9; ++i)
        blocks.push_back(static_cast<int64_t>(engine() % (3 * model.hop)));
      const Channels other(slice(x, 1, 5, 1000));
      EXPECT_TRUE(is_real_time_safe([&] {
        other.play(processor, blocks);
        processor.reset();
      }));
      EXPECT_TRUE(close(played(processor, x, blocks), wanted, 1e-5));
      other.play(processor, blocks);
      processor.reset();
      EXPECT_TRUE(close(played(processor, x), wanted, 1e-5));
    }
  }
}

TEST(Hops, AreNamedWhenAStepCannotTakeABlock) {
  const auto step = framed_models()[1].step();
  EXPECT_ERROR(
      "cannot take a block [2, 2]: causal_conv1d: a chunk's length must be a multiple of the "
      "stride, 4",
      Processor(step, {2}));
  EXPECT_ERROR("`hop`", Processor(step, {2, 64, 2}));
  EXPECT_ERROR("hop must be from 1", Processor(step, {2, 64, 0}));
}

TEST(Hops, AForgottenStateAtTheRateOfFramesIsNamed) {
  const auto step = [](const Tensor& x) {
    return interpolate(ema(avg_pool1d(x, 4, 4), 0.5), x.shape()[1], {Interpolation::Nearest});
  };
  ::testing::internal::CaptureStderr();
  const Processor processor(step, {1, 64, 4});
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("Give ema a state"), std::string::npos);
}

TEST(Controls, AreFollowedWhereverTheirValueWasTaken) {
  Control gain(full({}, 2)), offsets(tensor({1.0, 2.0}));
  const Tensor early = select(offsets.value(), 0, 1);
  const auto step = [&](const Tensor& x) {
    const auto cell = [&](const Tensors& now, const Tensors& state) -> Scanned {
      return {{now[0] * gain.value()}, state};
    };
    return scan(cell, {x}, {zeros({1})}).y[0] + exp(0 * gain.value()) * early;
  };
  Processor first(step, {1, 4}), second(step, {1, 4});
  const Tensor x = ones({1, 5});
  EXPECT_TRUE(holds(played(first, x), {4, 4, 4, 4, 4}));
  const Channels signal(x);
  const std::vector<int64_t> blocks{3};
  EXPECT_TRUE(is_real_time_safe([&] {
    gain.set(10);
    signal.play(first, blocks);
  }));
  gain.set(10);
  offsets.set(tensor({0, 7}));
  for (Processor* each : {&first, &second}) EXPECT_TRUE(holds(mean(played(*each, x)), {17}));
  offsets.set(3);
  gain.set(full({}, 1));
  first.reset();
  EXPECT_TRUE(holds(mean(played(first, x)), {4}));
  EXPECT_TRUE(holds(offsets.value(), {3, 3}) && holds(early, {2}));

  EXPECT_ERROR("does not fit in Float64 of shape [2]", offsets.set(zeros({3})));
  EXPECT_ERROR("read-only", assign(gain.value(), zeros({})));
  EXPECT_ERROR("Pass its value() as an argument", graphed([&] { return gain.value() * 2; })());
}

TEST(Processors, ComputeConstantsOnceButNotWhatChanges) {
  const Tensor level = ones({});
  Processor processor(
      [&](const Tensor& x) {
        const Tensor sum_so_far = arange(3, {DType::Float32});
        const Tensor before = sum(sum_so_far * level);
        assign(sum_so_far, sum_so_far + 1);
        return x * before + sum(sum_so_far) + sum(hann_window(8));
      },
      {1, 2});
  EXPECT_TRUE(holds(played(processor, ones({1, 3})), {13, 13, 13}, 1e-5));
  assign(level, zeros({}));
  EXPECT_TRUE(holds(played(processor, ones({1, 3})), {10, 10, 10}, 1e-5));
}

}  // namespace
}  // namespace reel::test
