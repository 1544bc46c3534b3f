// Each pass of the step compiler does its work, and changes no bit of a result.
#include "autograd/compiler/compiler.h"

#include <random>

#include "core/program/passes.h"
#include "core/program/recorder.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

using detail::Program;

// What the body writes to captured tensors is all that counts as used.
Program recording_of(const std::function<void()>& body) {
  detail::Recorder recorder;
  body();
  return detail::drop_dead_commands(recorder.finish());
}

std::string names_in(const Program& program) {
  std::string names;
  for (const detail::Command& command : detail::drop_dead_commands(program).commands) {
    names += names.empty() ? "" : "; ";
    names += command.fused_names.empty() ? command.name : command.fused_names;
  }
  return names;
}

TEST(Simplify, DropsRepeatsCopiesAndFills) {
  const Tensor x = randn({100}), result = zeros({100});
  const Program program = recording_of([&] {
    const Tensor first = exp(clone(x)), product = first * exp(x);
    assign(result, product + ones_like(x));
  });
  EXPECT_EQ(names_in(program), "copy; exp; exp; multiply; fill; add; copy");
  EXPECT_EQ(names_in(detail::simplify(program)), "exp; multiply; add; copy");
}

TEST(Simplify, KeepsWhatAWriteHasMadeDifferent) {
  const Tensor x = randn({100}), result = zeros({100});
  const Program program = recording_of([&] {
    const Tensor before = clone(x), first = exp(x);
    assign(x, first);
    assign(result, exp(x) + before);
  });
  EXPECT_EQ(names_in(detail::simplify(program)), names_in(program));
}

TEST(Fuse, JoinsMapsBroadcastsAndSums) {
  const Tensor x = randn({8, 100}), gain = randn({8, 1}), sums = zeros({8});
  const Program program = recording_of([&] { assign(sums, sum(tanh(x * gain) + 1, 1)); });
  EXPECT_EQ(names_in(detail::fuse(program)), "multiply, tanh, add, sum; copy");
}

TEST(Fuse, StopsWhereAnElementNeedsAnother) {
  const Tensor x = randn({100}), result = zeros({100});
  const Program program = recording_of([&] { assign(result, sin(flip(exp(x), 0))); });
  EXPECT_EQ(names_in(detail::fuse(program)), "exp; sin");
}

TEST(Recompute, StoresNothingThatComesCheaplyFromSmallInputs) {
  const Tensor rows = randn({1, 4096}), columns = randn({64, 1}), result = zeros({64});
  const Program fused = detail::fuse(recording_of([&] {
    const Tensor table = rows * columns + 1;
    assign(result, sum(table * sum(table, 0), 1));
  }));
  const auto arena_of = [](const Program& program) {
    return detail::peak_live_bytes(detail::lifetimes_of(detail::drop_dead_commands(program)));
  };
  EXPECT_GT(arena_of(fused), 1 << 20);
  EXPECT_LT(arena_of(detail::recompute(fused)), 1 << 16);
}

TEST(Slices, TakeABatchThroughAStretchAFewRowsAtATime) {
  const Tensor x = randn({32, 4, 8192}), w = randn({4, 4, 1}), result = zeros_like(x);
  const Program fused = detail::fuse(recording_of([&] {
    Tensor h = x;
    for (int layer = 0; layer < 3; ++layer) h = tanh(conv1d(h, w, {.method = Method::Direct}));
    assign(result, h);
  }));
  const Program sliced = detail::slice_stretches(fused, 2);
  ASSERT_EQ(sliced.stretches.size(), 1);
  EXPECT_EQ(sliced.stretches[0].slices(), 32);
  EXPECT_EQ(sliced.stretches[0].last - sliced.stretches[0].first, 5);
  EXPECT_LE(sliced.stretches[0].bytes_for_worker, 2 * 4 * 8192 * 4);
}

TEST(ZeroedGradients, AreReplacedUnlessSomethingReadsTheZeros) {
  const Tensor w = parameter(ones({3})), seen = zeros({3});
  Adam adam({w});
  for (const bool looks : {false, true}) {
    const Program program = recording_of([&] {
      Tape tape;
      const Tensor loss = sum(w);
      adam.zero_grad();
      if (looks) assign(seen, w.grad());
      tape.backward(loss);
    });
    EXPECT_EQ(detail::replace_zeroed_gradients(program).commands.size(),
              program.commands.size() - (looks ? 0 : 1));
  }
}

TEST(Verify, FindsEachKindOfBrokenProgram) {
  const Tensor x = randn({100}), result = zeros({100});
  const Program good = recording_of([&] { assign(result, sin(flip(exp(x), 0)) + x); });
  const detail::ArenaPlan plan = detail::plan_arena(detail::lifetimes_of(good));
  EXPECT_NO_THROW(detail::verify(good, "nothing"));
  EXPECT_NO_THROW(detail::verify(good, plan));

  Program swapped = good, shifted = good;
  std::swap(swapped.commands[0], swapped.commands[1]);
  EXPECT_ERROR("after a swap, sin reads buffer", detail::verify(swapped, "a swap"));
  shifted.commands[0].accesses[0].byte_offset = 4;
  EXPECT_ERROR("exp reaches outside", detail::verify(shifted, "a shift"));
  detail::ArenaPlan crowded = plan;
  for (int64_t& offset : crowded.offsets) offset = std::min<int64_t>(offset, 0);
  EXPECT_ERROR("overlap while both are live", detail::verify(good, crowded));
  crowded.bytes = 399;
  EXPECT_ERROR("has no room", detail::verify(good, crowded));
}

TEST(HostCompiler, ComplexProductsRoundAlikeWhereverALoopStarts) {
  for_each_simd_target(Device::cpu(), [] {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      const auto noise = [&](const Shape& shape) {
        return complex(randn(shape, {dtype}), randn(shape, {dtype}));
      };
      const Tensor v = noise({8, 513, 63}), h = noise({513, 63});
      const auto body = [&](const Tensor& spectra) { return sum(abs(spectra * h), -1); };
      EXPECT_TRUE(identical(graphed(body)(v), body(v)));

      const auto repeated = [&] { return contiguous(broadcast_to(noise({40, 1}), {40, 63})); };
      const Tensor z = repeated(), w = repeated();
      for (const Tensor& row : {z * w, z / w, square(z), z * z * z, exp(z), tanh(z), z * real(w)})
        EXPECT_TRUE(identical(row, contiguous(broadcast_to(slice(row, 1, 0, 1), {40, 63}))));
    }
  });
}

REEL_DEVICE_SUITE(Compiler);

TEST_P(Compiler, ShowsWhatItFusedAndCanBeTurnedOff) {
  const auto body = [](const Tensor& x) { return roll(sqrt(roll(exp(x * 2), 1)), 1); };
  const auto fused = graphed(body, {.profile = true}), plain = graphed(body, {.fuse = false});
  const Tensor x = randn({50}, f32());
  EXPECT_TRUE(identical(fused(x), plain(x)));
  EXPECT_EQ(fused.stats().commands, 4);
  EXPECT_EQ(plain.stats().commands, 5);
  EXPECT_NE(fused.dot().find("fused(multiply, exp)"), std::string::npos);
  EXPECT_NE(fused.time_table().find("fused(multiply, exp)"), std::string::npos);
  EXPECT_EQ(fused.time_table().find(" roll\n"), fused.time_table().rfind(" roll\n"));
}

// Layers over [batch, channels, time], large enough to be recomputed and sliced.
class RandomNetwork {
 public:
  explicit RandomNetwork(unsigned seed) : engine_(seed) { manual_seed(seed); }

  /// Two steps' losses, and the weights that they leave.
  Tensors train(bool is_graphed) {
    const Shape shape{pick({2, 4, 6, 16, 37}), pick({1, 3, 8, 16}), pick({1001, 2048})};
    const Tensor x = randn(shape), y = randn(shape);
    std::vector<Layer> layers(pick({2, 3, 5}));
    for (Layer& layer : layers) layer = next_layer(shape[1]);
    Adam adam(weights_, {.lr = 0.01});
    std::function step = [&](const Tensor& input) {
      Tape tape;
      Tensor h = input * weights_[0];
      for (const Layer& layer : layers) h = layer(h);
      Tensor loss = mse_loss(h, y) + mean(abs(h));
      adam.zero_grad();
      tape.backward(loss);
      adam.step();
      return loss;
    };
    if (is_graphed) step = graphed(step, {.audit = Audit::Never});
    Tensors found{step(x), step(x)};
    found.insert(found.end(), weights_.begin(), weights_.end());
    return found;
  }

 private:
  using Layer = std::function<Tensor(const Tensor&)>;

  int64_t pick(std::initializer_list<int64_t> from) {
    return from.begin()[engine_() % from.size()];
  }
  Tensor weight(const Shape& shape) { return weights_.emplace_back(parameter(randn(shape) * 0.3)); }

  Layer next_layer(int64_t channels) {
    const Tensor gain = weight({channels, 1});
    switch (engine_() % 7) {
      case 0:
      case 1: {
        const Tensor taps = weight({2 * channels, channels, pick({1, 3})});
        const Conv1dOptions options{.bias = weight({2 * channels}),
                                    .padding = Padding::causal(),
                                    .dilation = pick({1, 7, 500})};
        return [=](const Tensor& h) {
          const Tensor z = conv1d(h, taps, options);
          return h + tanh(slice(z, 1, 0, channels)) * sigmoid(slice(z, 1, channels, 2 * channels));
        };
      }
      case 2:
        return [=, mix = weight({channels, channels})](const Tensor& h) {
          const Tensor by_time = linear(contiguous(transpose(h, 1, 2)), mix);
          return transpose(
              real(linear_recurrence(
                  complex(sigmoid(squeeze(gain, 1)), 0.1 * squeeze(gain, 1)) * 0.5, by_time, 1)),
              1, 2);
        };
      case 3:
        return [=, mix = weight({channels, channels})](const Tensor& h) {
          return sin(matmul(mix, h)) + gain;
        };
      case 4: return [=](const Tensor& h) { return irfft(rfft(h) * gain, h.shape()[2]) + h; };
      case 5: return [=](const Tensor& h) { return h * softmax(h * gain, 1) - mean(h, 2, true); };
      default:
        return [=](const Tensor& h) { return where(h > 0, h, h * gain) / (mean(square(h)) + 1); };
    }
  }

  std::mt19937 engine_;
  Tensors weights_;
};

TEST(HostCompiler, RandomNetworksTrainAsTheyDoEagerly) {
  const char* wanted = std::getenv("REEL_RANDOM_PROGRAMS");
  const int count = wanted != nullptr ? std::stoi(wanted) / 100 : 6, most_threads = num_threads();
  unsigned seed = 0;
  for_each_simd_target(Device::cpu(), [&] {
    for (int trial = 0; trial < count; ++trial, ++seed) {
      const Tensors eager = RandomNetwork(seed).train(false);
      set_num_threads(seed % 3 == 0 ? 1 : most_threads);
      const Tensors replayed = RandomNetwork(seed).train(true);
      set_num_threads(most_threads);
      for (size_t i = 0; i < eager.size(); ++i)
        ASSERT_TRUE(identical(replayed[i], eager[i])) << "seed " << seed << ", tensor " << i;
    }
  });
}

}  // namespace
}  // namespace reel::test
