// Seeded random programs and plans, long runs, and threads.
#include <malloc.h>

#include <random>
#include <thread>

#include "autograd/graph/passes.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(GraphSoak);

// A step over [4, 4] tensors that is the same for the same seed.
Tensors random_step(unsigned seed, const Tensors& captured, const Tensor& w, Tensors pool) {
  std::mt19937 engine(seed);
  Tensors writable = captured;
  writable.push_back(pool[0]);
  pool.insert(pool.end(), captured.begin(), captured.end());
  const auto pick = [&](const Tensors& from) { return from[engine() % from.size()]; };
  for (int i = 0; i < 25; ++i) {
    const Tensor x = pick(pool), y = pick(pool), target = pick(writable);
    const auto index = static_cast<int64_t>(engine() % 4);
    switch (engine() % 12) {
      case 0: pool.push_back(x - y); break;
      case 1: pool.push_back(tanh(x * y)); break;
      case 2: pool.push_back(transpose(x, 0, 1)); break;
      case 3: pool.push_back(flip(x, index % 2)); break;
      case 4: pool.push_back(broadcast_to(mean(x, index % 2), {4, 4})); break;
      case 5: pool.push_back(concat({slice(x, 0, 0, index), slice(y, 0, index, 4)}, 0)); break;
      case 6: pool.push_back(where(x > y, rand_like(x), y)); break;
      case 7:
        pool.push_back(lfilter(select(w, 0, index), tensor({1.0, 0.5}, x.device()), x, index % 2));
        break;
      case 8: assign(target, x); break;
      case 9: assign(select(target, index % 2, index), select(x, 0, index)); break;
      case 10: pool.push_back(writable.emplace_back(clone(x))); break;
      default: {
        Tape tape;
        tape.backward(mse_loss(sin(w * x), y));
        assign(w, w - 0.1 * w.grad());
      }
    }
  }
  return {clone(pick(pool)), clone(pool.back()), sum(pick(pool))};
}

TEST_P(GraphSoak, RandomProgramsReplayAsTheyRunEagerly) {
  for (unsigned seed = 0; seed < (device.is_cuda() ? 15U : 300U); ++seed) {
    const auto history = [&](bool is_graphed) {
      manual_seed(seed);
      const auto fresh = [&] { return randn({4, 4}, f32()); };
      const Tensors captured{fresh(), fresh()};
      const Tensor w = parameter(fresh());
      std::function<Tensors(const Tensors&)> step = [&](const Tensors& in) {
        return random_step(seed, captured, w, in);
      };
      if (is_graphed) step = graphed(step);
      Tensors seen{fresh()};
      for (int call = 0; call < 4; ++call) {
        const Tensor written = call % 2 == 0 ? fresh() : transpose(fresh(), 0, 1);
        const Tensors results = step({written, seen.back()});
        seen.insert(seen.end(),
                    {written, broadcast_to(results[2], {4, 4}), results[1], results[0]});
      }
      seen.insert(seen.end(), {captured[0], captured[1], w, w.grad(), fresh()});
      return stack(seen, 0);
    };
    ASSERT_TRUE(identical(history(true), history(false))) << "seed " << seed;
  }
}

TEST_P(GraphSoak, TwoThreadsTrainTheirOwnModels) {
  const Tensor x = randn({2, device.is_cuda() ? 300 : 40000}, f32());
  const auto train = [&](double pole) {
    const Tensor target = lfilter(make({1}), make({1, pole}), x), a = parameter(make({1, 0}));
    Adam adam({a}, {.lr = 0.02});
    auto step = graphed([&](const Tensor& input) {
      Tape tape;
      adam.zero_grad();
      tape.backward(mse_loss(lfilter(make({1}), a, input), target));
      adam.step();
    });
    for (int i = 0; i < 100; ++i) step(x);
    return a;
  };
  Tensor first;
  std::thread other([&] { first = train(0.5); });
  const Tensor second = train(-0.3);
  other.join();
  EXPECT_TRUE(identical(first, train(0.5)));
  EXPECT_TRUE(identical(second, train(-0.3)));
  EXPECT_TRUE(holds(first, {1, 0.5}, 0.02));
}

TEST(HostGraphSoak, AMillionReplaysKeepMemoryFlat) {
  Tensor total = zeros({1}, {DType::Float64});
  const Tensor one = ones({1});
  auto step = graphed([&](const Tensor& x) {
    assign(total, total + x);
    return total;
  });
  for (int i = 0; i < 1000; ++i) step(one);
  const MemoryStats before = memory_stats(Device::cpu());
  const size_t heap = mallinfo2().uordblks;
  for (int i = 1000; i < 1'000'000; ++i) step(one);
  EXPECT_TRUE(holds(total, {1e6}));
  EXPECT_EQ(memory_stats(Device::cpu()).system_allocations, before.system_allocations);
  EXPECT_EQ(memory_stats(Device::cpu()).live_bytes, before.live_bytes);
  EXPECT_LE(mallinfo2().uordblks, heap + 65536);
}

TEST(ArenaPlanner, KeepsLiveBuffersApartAndPacksThemWell) {
  std::mt19937 engine(1);
  double total_ratio = 0;
  constexpr int kTrials = 200;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<detail::Lifetime> lives(trial == 0 ? 5000 : 1 + engine() % 80);
    for (auto& life : lives) {
      life.bytes = static_cast<int64_t>(1 + engine() % (64U << engine() % 14));
      life.first = static_cast<int64_t>(engine() % lives.size());
      life.last = life.first + static_cast<int64_t>(engine() % 20);
    }
    const detail::ArenaPlan plan = detail::plan_arena(lives);
    for (size_t i = 0; i < lives.size(); ++i) {
      const int64_t begin = plan.offsets[i], end = begin + lives[i].bytes;
      ASSERT_TRUE(begin >= 0 && begin % detail::kArenaAlignment == 0 && end <= plan.bytes);
      for (size_t k = 0; k < i; ++k) {
        if (lives[k].last < lives[i].first || lives[i].last < lives[k].first) continue;
        ASSERT_TRUE(end <= plan.offsets[k] || plan.offsets[k] + lives[k].bytes <= begin);
      }
    }
    ASSERT_GE(plan.bytes, detail::peak_live_bytes(lives));
    total_ratio +=
        static_cast<double>(plan.bytes) / static_cast<double>(detail::peak_live_bytes(lives));
  }
  EXPECT_LE(total_ratio / kTrials, 1.05);
}

}  // namespace
}  // namespace reel::test
