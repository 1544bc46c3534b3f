// Generated kernels, and the other passes for a GPU, give the bits of eager code.
#include "core/program/passes.h"
#include "tests/cuda/kernel_cache.h"
#include "tests/support/every_function.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"

#ifdef REEL_TEST_EMULATED
#include "tests/emulator/emulator.h"
#endif

namespace reel::test {
namespace {

using detail::Generation;

class Generated : public OnEachDevice {
 protected:
  void TearDown() override {
    detail::compiler_settings().generation = usual_;
    detail::cuda::filling_blocks = filling_blocks_;
  }
  static void generate(Generation when) { detail::compiler_settings().generation = when; }

  /// Returns the graph's stats.
  static GraphStats expect_eager_bits(const std::function<Tensors()>& body) {
    const auto step = graphed(body, {.audit = Audit::Never});
    const Tensors replayed = step(), eager = body();
    for (size_t i = 0; i < eager.size(); ++i)
      EXPECT_TRUE(identical(replayed[i], eager[i])) << "result " << i;
    return step.stats();
  }

  GraphStats run_two_kernels(int64_t length = 40000, double gain = 2) const {
    const Tensor x = randn({length}, f32());
    return expect_eager_bits([&] { return Tensors{exp(roll(x * gain + 1, 1)) - 1}; });
  }

 private:
  Generation usual_ = detail::compiler_settings().generation;
  int64_t filling_blocks_ = detail::cuda::filling_blocks;
};
INSTANTIATE_TEST_SUITE_P(, Generated, ::testing::Values("cuda"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(Generated, EveryFunctionRoundsAsItDoesEagerly) {
  generate(Generation::Always);
  const Tensor special = make({0, -0.0, 1, -1, 0.5, 2, 1e-40, 1e-30, 1e30, 3e38, 88.5, -104,
                               INFINITY, -INFINITY, NAN, 0x1p31});
  Tensors inputs;
  for (int k = 0; k < 4; ++k) {
    const Tensor picked =
        index_select(special, 0, randint(0, special.numel(), {500}, {DType::Int64, device}));
    inputs.push_back(concat({picked, randn({500}, f64()) * exp(2 * randn({500}, f64()))}, 0));
  }
  EXPECT_GT(expect_eager_bits([&] { return every_function_of(inputs); }).generated_kernels, 5);
}

TEST_P(Generated, RandomProgramsHaveTheSameBitsEagerlyInterpretedAndGenerated) {
  const char* wanted = std::getenv("REEL_RANDOM_PROGRAMS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 16); ++seed) {
    // On a smaller GPU, a thread takes several indices.
    detail::cuda::filling_blocks = seed % 2 == 0 ? 1024 : 1;
    const RandomProgram program(seed, device);
    const History eager = program.run(std::nullopt);
    for (const Generation when : {Generation::Never, Generation::Always}) {
      generate(when);
      const History replayed = program.run(GraphOptions{.audit = Audit::Never});
      for (size_t i = 0; i < eager.tensors.size(); ++i)
        ASSERT_TRUE(identical(replayed.tensors[i], eager.tensors[i]))
            << "seed " << seed << ", tensor " << i;
    }
  }
}

TEST_P(Generated, ComplexNumbersMayBeAlignedOnlyAsTheirParts) {
  generate(Generation::Always);
  const Tensor parts = randn({202}, f32());
  for (const int first : {0, 1}) {
    const Tensor z = from_blob(reinterpret_cast<std::complex<float>*>(parts.data<float>() + first),
                               {100}, device);
    expect_eager_bits([&] { return Tensors{z * z + 1}; });
  }
}

TEST_P(Generated, SumsKeepTheirOrderInEveryShape) {
  generate(Generation::Always);
  detail::cuda::filling_blocks = 2;
  for (const Shape& shape :
       {Shape{3, 5001, 1}, {70, 7, 1}, {2, 700, 3}, {1, 530, 40}, {9, 2, 33}, {1, 1, 1}}) {
    const Tensor x = randn(shape, f64()), gain = randn({shape[0], 1, shape[2]}, f64());
    expect_eager_bits([&] {
      const Tensor y = flip(x, 1) * gain;
      return Tensors{sum(y, 1), mean(square(y), 1), y + 1};
    });
    EXPECT_TRUE(close(sum(x, 1), sum(to(x, Device::cpu()), 1), 1e-13));
  }
}

TEST_P(Generated, KernelsServeOtherSizesAndConstantsFromMemoryOrDisk) {
  const FreshKernelCache cache;
  const auto counts = [](const GraphStats& stats) {
    return std::pair<int, int>(stats.generated_kernels, stats.cached_kernels);
  };
  generate(Generation::WhereItPays);
  EXPECT_EQ(counts(run_two_kernels()), std::pair(2, 0));
  EXPECT_EQ(counts(run_two_kernels(33333, 3)), std::pair(2, 2));
  detail::cuda::forget_generated_kernels();
  EXPECT_EQ(counts(run_two_kernels()), std::pair(2, 2));
  EXPECT_EQ(counts(run_two_kernels(100)), std::pair(0, 0));
  generate(Generation::Never);
  EXPECT_EQ(counts(run_two_kernels()), std::pair(0, 0));
}

TEST_P(Generated, SmallSumsShareLaunches) {
  const Tensor x = randn({50, 6, 70}, f32());
  const GraphStats stats = expect_eager_bits([&] {
    Tensors results;
    for (int64_t i = 0; i < 50; ++i) results.push_back(mean(sum(select(x, 0, i), i % 2)));
    return results;
  });
  EXPECT_LE(stats.commands, 4);

  // A sum must not wait past a write to its input.
  expect_eager_bits([&] {
    const Tensor own = roll(x, 1), before = sum(own, 0);
    assign(own, roll(x, 2));
    return Tensors{before, sum(own, 0), roll(before, 1)};
  });
}

TEST_P(Generated, ConvolutionsAddTheirResiduals) {
  const Tensor x = randn({2, 5, 600}, f32()), w = randn({5, 5, 3}, f32()), bias = randn({5}, f32());
  const auto convolved = [&](const Tensor& h) {
    return conv1d(h, w, {.bias = bias, .dilation = 2, .method = Method::Direct});
  };
  EXPECT_EQ(expect_eager_bits([&] { return Tensors{slice(x, 2, 4, 600) + convolved(x)}; }).commands,
            1);
  expect_eager_bits([&] {
    const Tensor own = roll(x, 1), y = convolved(own);
    assign(own, roll(x, 2));
    return Tensors{y + slice(roll(own, 1), 2, 0, 596), convolved(x) + unsqueeze(bias, 1),
                   flip(convolved(own), 2) + slice(x, 2, 4, 600)};
  });
  // A gradient that meets a NaN weight stays zero, and still gets its residual.
  const Tensor spoiled = where(w > 1, NAN, w), masked = where(x > 2, x, 0);
  expect_eager_bits([&] {
    Tape tape;
    const Tensor leaf = tape.watch(x);
    const Tensor y =
        conv1d(leaf, spoiled, {.padding = Padding::causal(), .method = Method::Direct});
    return Tensors{tape.grad(y, {leaf}, masked)[0] + x};
  });
}

#ifdef REEL_TEST_EMULATED
TEST_P(Generated, EachFailureLeavesAWorkingStepAndOneWarning) {
  using emulator::Nvrtc;
  generate(Generation::WhereItPays);
  for (const auto& failure : {std::pair(Nvrtc::Missing, "cannot open libnvrtc"),
                              {Nvrtc::Newer, "may round otherwise"},
                              {Nvrtc::Refusing, "planted"}}) {
    EXPECT_PRINTS(
        detail::join("^reel: warning: graphed: fused kernels are interpreted[^\n]*", failure.second,
                     "[^\n]*\n$"),
        {
          const FreshKernelCache cache;
          emulator::nvrtc = failure.first;
          if (run_two_kernels().generated_kernels + run_two_kernels().generated_kernels != 0 ||
              HasFailure())
            std::abort();
        });
  }
}

TEST_P(Generated, IndexPastFourBillionElements) {
  constexpr int64_t kRows = 70001, kColumns = 65537;
  generate(Generation::WhereItPays);
  const Tensor column = unsqueeze(arange(kRows, f32()), 1), row = arange(kColumns, f32());
  synchronize(device);
  emulator::run_edge_blocks_only(true);
  {
    const auto step =
        graphed([&] { return clone(select(select(column * 2 + row, 0, -1), 0, -1)); });
    EXPECT_TRUE(holds(step(), {2 * (kRows - 1) + kColumns - 1}));
    EXPECT_EQ(step.stats().generated_kernels, 1);
  }
  empty_cache(device);
  emulator::run_edge_blocks_only(false);
}
#endif

}  // namespace
}  // namespace reel::test
