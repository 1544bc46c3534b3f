// A graphed step equals the eager step.

#include "core/program/passes.h"
#include "tests/support/heap.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Graphs);

constexpr GraphOptions kNoAudit{.audit = Audit::Never};

auto descend(const Tensor& w, Optimizer optimizer) {
  return graphed(
      [w, optimizer]() mutable {
        Tape tape;
        optimizer.zero_grad();
        tape.backward(w);
        optimizer.step();
        return w;
      },
      kNoAudit);
}

TEST_P(Graphs, ReplayAFilterWithItsBackwardPass) {
  const Tensor b = parameter(make({1})), a = parameter(make({1, -0.5}));
  auto step = graphed([&](const Tensor& x) {
    Tape tape;
    auto y = lfilter(b, a, x);
    tape.backward(sum(y));
    return y;
  });
  step(ones({4}, f64()));
  EXPECT_TRUE(holds(step(full({4}, 2, f64())), {2, 3, 3.5, 3.75}));
  EXPECT_TRUE(holds(b.grad(), {3 * 6.125}));
}

TEST_P(Graphs, GiveResultsThatAreTheCallersOwn) {
  const std::function<Tensor(const Tensor&)> next = graphed([](const Tensor& x) { return x + 1; });
  const Tensor kept = next(make({1}));
  EXPECT_TRUE(holds(concat({kept, next(make({5})), next(next(kept)), kept}, 0), {2, 6, 4, 2}));

  auto fibonacci = graphed([](const Tensor& a, const Tensor& b) { return std::pair(b, a + b); });
  Tensor a = make({1}), b = a;
  for (int i = 0; i < 8; ++i) std::tie(a, b) = fibonacci(a, b);
  EXPECT_TRUE(holds(b, {55}));

  auto twice = graphed([](const Tensor& x) {
    const Tensor y = x * 2;
    return std::tuple(y, Tensors{y, slice(y, 0, 1, 2), x, {}});
  });
  const Tensor x = make({1, 2});
  const auto [first, rest] = twice(x);
  assign(first, make({0}));
  assign(x, make({0}));
  EXPECT_TRUE(holds(concat({rest[0], rest[1], rest[2]}, 0), {2, 4, 4, 1, 2}));
  EXPECT_FALSE(rest[3].defined());
}

TEST_P(Graphs, ReadAndWriteViews) {
  auto step = graphed([](const Tensor& out, const Tensor& in) { assign(out, out + in); });
  const Tensor grid = make({1, 2, 3, 4}, {2, 2});
  step(select(grid, 1, 0), broadcast_to(make({10}), {2}));
  step(select(grid, 0, 1), flip(make({100, 200}), 0));
  EXPECT_TRUE(holds(grid, {11, 2, 213, 104}));
  EXPECT_EQ(step.stats().graphs_built, 1);
}

TEST_P(Graphs, GiveAPassedParameterItsGradient) {
  auto step = graphed([](const Tensor& w, const Tensor& x) {
    Tape tape;
    tape.backward(sum(w * x));
  });
  const Tensor first = parameter(make({1})), second = parameter(make({1}));
  step(first, make({2}));
  step(second, make({3}));
  step(first, make({5}));
  EXPECT_TRUE(holds(concat({first.grad(), second.grad()}, 0), {7, 3}));
}

TEST_P(Graphs, ReturnAPassedParameterAsItself) {
  Tensor w = parameter(make({1}));
  const Tensor other = parameter(make({1}));
  Sgd sgd({w, other}, {.lr = 0.1});
  auto step = graphed([&](const Tensor& weight) {
    Tape tape;
    sgd.zero_grad();
    tape.backward(sum(weight + other));
    sgd.step();
    return weight;
  });
  for (int call = 0; call < 3; ++call) w = step(w);
  EXPECT_TRUE(holds(w, {0.7}, 1e-15));
  EXPECT_EQ(step.stats().graphs_built, 1);
  graphed([&] { step(step(w)); })();
  EXPECT_TRUE(holds(w, {0.5}, 1e-15));
}

TEST_P(Graphs, AliasAStridedArgumentAsTheEagerStepDoes) {
  const auto scale = [](const Tensor& y) { assign(y, y * 10); };
  const std::function<void(const Tensor&)> bodies[] = {
      [&](const Tensor& v) { scale(contiguous(v)); },
      [&](const Tensor& v) { scale(reshape(v, {4})); },
      [&](const Tensor& v) { scale(reshape(transpose(v, 0, 1), {4})); },
      [&](const Tensor& v) {
        const Tensor y = contiguous(v);
        scale(v);
        assign(v, v + y);
      },
  };
  const std::function<Tensor(const Tensor&)> views[] = {
      [](const Tensor& x) { return slice(x, 0, 0, 2); },
      [](const Tensor& x) { return transpose(slice(x, 0, 0, 2), 0, 1); },
      [](const Tensor& x) { return slice(x, 0, 0, 4, 2); }};
  for (const auto& body : bodies) {
    const auto step = graphed(body);
    for (const auto& view : views) {
      const Tensor eager = reshape(arange(8, f64()), {4, 2}), replayed = clone(eager);
      body(view(eager));
      step(view(replayed));
      EXPECT_TRUE(identical(replayed, eager));
    }
  }
}

TEST_P(Graphs, TakeExactlyOneStepEachCall) {
  const Tensor w = parameter(make({0}));
  auto step = descend(w, Adam({w}, {.lr = 0.1}));
  const Tensors seen{step(), step(), step()};
  EXPECT_TRUE(holds(concat(seen, 0), {-0.1, -0.2, -0.3}, 1e-8));
}

TEST_P(Graphs, FollowTheLearningRate) {
  const Tensor w = parameter(make({0}));
  Sgd sgd({w});
  auto step = descend(w, sgd);
  Tensors seen;
  for (const double lr : {0.1, 0.01, 0.0}) {
    sgd.set_lr(lr);
    seen.push_back(step());
  }
  EXPECT_TRUE(holds(concat(seen, 0), {-0.1, -0.11, -0.11}, 1e-15));
}

TEST_P(Graphs, FollowRestoredState) {
  const Tensor w = parameter(make({0}));
  Sgd sgd({w}, {.lr = 0.1, .momentum = 0.5});
  auto step = descend(w, sgd);
  const Tensor weights = step();
  const NamedTensors state = sgd.state();
  const Tensor expected = step();
  sgd.set_lr(9);
  step();
  assign(w, weights);
  sgd.load_state(state);
  EXPECT_TRUE(identical(step(), expected));
}

TEST_P(Graphs, DrawTheEagerRandomNumbers) {
  const auto body = [&] {
    (void)randn({3}, f32());
    return rand({4}, f32());
  };
  const auto draws = [](const auto& draw) {
    Tensors all;
    for (const auto& [seed, calls] : {std::pair{1, 3}, {2, 1}, {1, 1}}) {
      manual_seed(seed);
      for (int call = 0; call < calls; ++call) all.push_back(draw());
    }
    return stack(all, 0);
  };
  auto step = graphed(body);
  const Tensor replayed = draws(step);
  EXPECT_TRUE(identical(replayed, draws(body)));
  EXPECT_TRUE(holds(sum(replayed == select(replayed, 0, 0), 1), {4, 0, 0, 0, 4}));
  EXPECT_EQ(step.stats().commands, 3) << "the unused draw goes, and its ticket stays";
}

TEST_P(Graphs, CarryFilterStateFromCallToCall) {
  const Tensor b = make({1, 0.5}), a = make({1, -0.5}), state = make({0});
  auto step = graphed([&](const Tensor& x) {
    Filtered result = lfilter(b, a, x, state);
    assign(state, result.state);
    return result;
  });
  const Filtered first = step(make({1, 2})), second = step(make({3, 4}));
  EXPECT_TRUE(holds(concat({first.state, second.y, state}, 0), {2.5, 5.5, 8.25, 6.125}));
}

TEST_P(Graphs, AreKeptBySignatureAndDroppedByAge) {
  auto step = graphed([](const Tensor& x) { return sum(2 * x); }, {.max_graphs = 2});
  for (const int64_t length : {4, 4, 1, 3, 4, 3})
    EXPECT_EQ(step(ones({length}, f32())).item<int64_t>(), 2 * length);
  EXPECT_EQ(step.stats().graphs_built, 4);
  EXPECT_EQ(step.stats().replays, 6);

  auto scale = graphed(
      [](const Tensor& x, bool negate, int factor) { return x * (negate ? -factor : factor); });
  const Tensor x = make({1});
  EXPECT_TRUE(holds(
      concat({scale(x, false, 2), scale(x, true, 2), scale(x, true, 3), scale(x, false, 2)}, 0),
      {2, -2, -3, 2}));
  EXPECT_EQ(scale.stats().graphs_built, 3);
  EXPECT_ERROR("max_graphs", graphed([] {}, {.max_graphs = 0}));
}

TEST_P(Graphs, KeepAliveWhatTheyUse) {
  Tensor offset = make({5});
  auto step = graphed([&](const Tensor& x) { return x + offset; }, kNoAudit);
  step(make({1}));
  offset = Tensor();
  empty_cache(device);
  const Tensor in_its_place = make({-1});
  EXPECT_TRUE(holds(step(make({2})), {7}));
}

TEST_P(Graphs, RunEagerlyUnderATapeAndJoinAnOuterStep) {
  const Tensor w = parameter(make({3}));
  auto model = graphed([&](const Tensor& x) { return w * x; });
  model(make({1}));
  auto step = graphed([&](const Tensor& x) {
    Tape tape;
    tape.backward(model(model(x)));
  });
  step(make({1}));
  step(make({2}));
  {
    Tape tape;
    tape.backward(model(make({100})));
  }
  EXPECT_TRUE(holds(w.grad(), {118}));
  EXPECT_EQ(model.stats().replays, 1);
}

TEST_P(Graphs, AreShortAndAllocateOnlyTheirResults) {
  const Tensor b = parameter(make({0.2, 0, 0})), a = parameter(make({1, -0.5, 0.1}));
  const Tensor x = randn({4, 512}, f32()), target = randn({4, 512}, f32());
  Adam adam({b, a});
  int bodies = 0;
  auto step = graphed(
      [&](const Tensor& input, const Tensor& wanted) {
        ++bodies;
        Tape tape;
        auto loss = mse_loss(lfilter(b, a, input), wanted);
        (void)exp(input);
        adam.zero_grad();
        tape.backward(loss);
        adam.step();
        return loss;
      },
      kNoAudit);
  step(x, target);
  const MemoryStats before = memory_stats(device);
  const int64_t heap_before = heap_allocations();
  for (int i = 0; i < 10; ++i) step(x, target);
  // The lists of arguments and results, and the result's handle; the emulator adds its own.
  if (!device.is_cuda()) {
    EXPECT_LE(heap_allocations() - heap_before, 10 * 7);
  }
  EXPECT_EQ(memory_stats(device).allocations, before.allocations + 10);
  EXPECT_EQ(bodies, 1);
  EXPECT_LE(step.stats().commands, 10);
  EXPECT_LE(4 * step.stats().arena_bytes, 5 * step.stats().peak_live_bytes);
  EXPECT_EQ(step.dot().find("exp"), std::string::npos);
  EXPECT_NE(step.dot().find("lfilter_backward"), std::string::npos);
}

TEST_P(Graphs, NameTheFirstNaNAndTimeEachCommand) {
  auto step = graphed([](const Tensor& x) { return sum(sqrt(x - 1)); },
                      {.check_finite = true, .profile = true});
  EXPECT_TRUE(holds(step(make({2, 5})), {3}));
  EXPECT_ERROR("command 1 (sqrt) produced a NaN at element 1", step(make({2, 0})));
  EXPECT_ERROR("command 0 (subtract) produced an infinity", step(make({INFINITY, 0})));
  EXPECT_NE(step.time_table().find(" sum\n"), std::string::npos);
  EXPECT_ERROR(".profile = true", graphed([] {}).time_table());
}

// ctest also runs this alone, so that every library is first used inside the recording.
TEST_P(Graphs, HoldAFilterAProductATransformAndAdam) {
  const auto losses = [&](bool is_graphed) {
    manual_seed(1);
    const Tensor b = parameter(make({0.5, 0.1})), mix = parameter(randn({3, 2}, f64()));
    Adam adam({b, mix}, {.lr = 0.05});
    std::function step = [&](const Tensor& x) {
      Tape tape;
      auto loss = mean(abs(rfft(matmul(mix, lfilter(b, make({1, -0.5}), x)))));
      adam.zero_grad();
      tape.backward(loss);
      adam.step();
      return loss;
    };
    if (is_graphed) step = graphed(step);
    Tensors all(4);
    for (Tensor& loss : all) loss = step(randn({2, 131}, f64()));
    return stack(all, 0);
  };
  const Tensor replayed = losses(true);
  EXPECT_TRUE(identical(replayed, losses(false)));
}

TEST_P(Graphs, RandomProgramsReplayAsTheyRunEagerly) {
  const char* wanted = std::getenv("REEL_RANDOM_PROGRAMS");
  const int count = wanted != nullptr ? std::stoi(wanted) : device.is_cuda() ? 25 : 600;
  const int most_threads = num_threads();
  int64_t replays = 0;
  int seed = 0;
  for_each_simd_target(device, [&] {
    // The best instruction set comes first, and the others get fewer programs.
    for (const int end = seed + (seed == 0 ? count : count / 5); seed < end; ++seed) {
      const RandomProgram program(seed, device);
      const History eager = program.run(std::nullopt);
      set_num_threads(seed % 3 == 0 ? 1 : 2);
      // With a tiny cache, even these small tensors are sliced and computed again.
      detail::compiler_settings().cache_bytes = std::array{16, 64, 1024, 256 << 10}[seed / 2 % 4];
      const History replayed = program.run(GraphOptions{
          .audit = seed % 2 == 0 ? Audit::Never : Audit::Always, .fuse = seed % 5 != 0});
      set_num_threads(most_threads);
      detail::compiler_settings().cache_bytes = detail::CompilerSettings().cache_bytes;
      ASSERT_EQ(replayed.tensors.size(), eager.tensors.size());
      for (size_t i = 0; i < eager.tensors.size(); ++i)
        ASSERT_TRUE(identical(replayed.tensors[i], eager.tensors[i]))
            << "seed " << seed << ", tensor " << i;
      replays += replayed.replays;
    }
  });
  EXPECT_GT(replays, seed * RandomProgram::kCalls * 3 / 4);
}

size_t bytes_on_heap() {
#ifdef __GLIBC__
  return mallinfo2().uordblks;
#else
  return 0;
#endif
}

TEST(HostGraphs, AMillionReplaysKeepMemoryFlat) {
  Tensor total = zeros({1}, {DType::Float64});
  const Tensor one = ones({1});
  auto step = graphed([&](const Tensor& x) {
    assign(total, total + x);
    return total;
  });
  for (int i = 0; i < 1000; ++i) step(one);
  const MemoryStats before = memory_stats(Device::cpu());
  const size_t heap = bytes_on_heap();
  for (int i = 1000; i < kManyTimes; ++i) step(one);
  EXPECT_TRUE(holds(total, {kManyTimes}));
  EXPECT_EQ(memory_stats(Device::cpu()).system_allocations, before.system_allocations);
  EXPECT_EQ(memory_stats(Device::cpu()).live_bytes, before.live_bytes);
  EXPECT_LE(bytes_on_heap(), heap + 65536);
}

}  // namespace
}  // namespace reel::test
