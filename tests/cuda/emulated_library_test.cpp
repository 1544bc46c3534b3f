// What only the emulator can see of the library: its runtime calls, failures among them, and
// launches too large to run in full.
#include <thread>

#include "core/cuda/grid.h"
#include "tests/emulator/emulator.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

class EmulatedLibrary : public DeviceTest {
 protected:
  void SetUp() override { choose_device("cuda"); }
  void TearDown() override { emulator::run_edge_blocks_only(false); }

  auto make_step() const {
    const Tensor b = parameter(make({0.2, 0, 0})), a = parameter(make({1, -0.5, 0.1}));
    return graphed(
        [b, a, adam = Adam({b, a}, {.lr = 0.1})](const Tensor& x, const Tensor& target) mutable {
          Tape tape;
          auto loss = mse_loss(lfilter(b, a, x), target);
          adam.zero_grad();
          tape.backward(loss);
          adam.step();
          return loss;
        });
  }
};

TEST_F(EmulatedLibrary, AReplayIsOneGraphLaunchAndItsCopies) {
  auto step = make_step();
  const Tensor x = randn({4, 512}, f32()), target = randn({4, 512}, f32());
  step(x, target);
  const emulator::Counters before = emulator::counters();
  for (int i = 0; i < 5; ++i) step(x, target);
  const emulator::Counters after = emulator::counters();
  EXPECT_EQ(after.graph_launches - before.graph_launches, 5);
  EXPECT_EQ(after.copies - before.copies + after.launches - before.launches, 5 * 2);
  EXPECT_EQ(after.synchronisations, before.synchronisations);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_LE(after.graph_nodes, 6);
}

TEST_F(EmulatedLibrary, ThrowsAndLeaksNothingWhicheverCallFails) {
  const auto train = [&] {
    auto step = make_step();
    const Tensor x = make(std::vector<double>(100, 1)), target = x * 2;
    step(x, target);
    return step(x, target).item<double>();
  };
  const auto held = [&] {
    empty_cache(device);
    const emulator::Counters now = emulator::counters();
    return std::tuple(now.live_allocations, now.live_graphs, now.live_streams,
                      memory_stats(device).live_bytes);
  };
  const double expected = train();
  const auto baseline = held();
  int unreported = 0;
  for (int64_t n = 1;; ++n) {
    emulator::fail_call(n);
    const bool threw = throws([&] { EXPECT_EQ(train(), expected); }, "failed");
    if (emulator::is_failure_pending()) {
      emulator::fail_call(0);
      EXPECT_GT(n, 50);
      break;
    }
    // The graph's destructor makes two calls to set its GPU, and cannot throw.
    ASSERT_TRUE(threw || ++unreported <= 2) << "call " << n;
    ASSERT_EQ(held(), baseline) << "call " << n;
    ASSERT_EQ(train(), expected) << "call " << n;
    ASSERT_EQ(held(), baseline);
  }
}

TEST_F(EmulatedLibrary, IndexesPastTwoBillionElements) {
  constexpr int64_t kRows = 70001, kColumns = 65537;  // past 2^32 elements, and 65,535 rows
  const auto corner = [](const Tensor& x) { return select(select(x, 0, -1), 0, -1); };
  const Tensor column = unsqueeze(arange(kRows, f32()), 1), row = arange(kColumns, f32());
  synchronize(device);
  emulator::run_edge_blocks_only(true);
  EXPECT_TRUE(holds(corner(column + row), {kRows + kColumns - 2}));
  EXPECT_TRUE(
      holds(corner(cast(broadcast_to(row, {kRows, kColumns}), DType::Int32)), {kColumns - 1}));

  // Untouched memory reads as zero here, so one value at the very end decides each result.
  const Tensor x = zeros({int64_t{1} << 22, 513}, f32());
  assign(corner(x), full({}, 3, f32()));
  EXPECT_TRUE(holds(select(sum(x, 1), 0, -1), {3}));
  EXPECT_TRUE(holds(corner(lfilter(make({2}), make({1, 0.5}), x)), {6}));
  empty_cache(device);
}

TEST(EmulatedGrids, StayWithinCudasLimits) {
  using detail::cuda::grid_for;
  EXPECT_EQ(grid_for(0, 256).blocks, 0);
  EXPECT_EQ(grid_for((int64_t{1} << 33) + 1, 256, 4).blocks, (1 << 23) + 1);
  EXPECT_EQ(grid_for(int64_t{INT32_MAX} * 32, 32).blocks, INT32_MAX);
  EXPECT_ERROR("too many for one launch", grid_for(int64_t{INT32_MAX} * 32 + 1, 32));
}

// In a fresh process, since a context stays.
TEST(EmulatedGpus, AreLeftAloneUnlessTheyAreUsed) {
  const auto train_on_the_second = [] {
    const Device device = Device::cuda(1);
    const Tensor w = parameter(randn({4, 4}, {.device = device}));
    Adam adam({w});
    const auto step = [&] {
      Tape tape;
      tape.backward(sum(abs(rfft(matmul(w, lfilter(select(w, 0, 0), exp(0 * w), w))))));
      adam.step();
    };
    step();
    std::thread(graphed(step)).join();
    std::thread([x = clone(w)]() mutable { x = {}, empty_cache(Device::cuda(1)); }).join();
    std::cerr << isfinite(sum(w)).item<bool>() << ' ' << Device::best() << ' '
              << emulator::has_primary_context(0);
  };
  EXPECT_PRINTS("^1 cuda:0 0$", train_on_the_second());
  EXPECT_PRINTS("^1 cuda:1 ", emulator::set_capability(0, 70), train_on_the_second());
  EXPECT_PRINTS("^1$", emulator::set_capability(0, 70),
                std::cerr << static_cast<bool>(throws([] { Device::cuda(); }, "capability, 7.0")));
}

TEST_F(EmulatedLibrary, TakesMemoryThatIsAlignedTo64BytesOnly) {
  const Tensor x = randn({20, 20}, f32()), pool = empty({1 << 22}, {DType::Bool, device});
  const auto work = [](const Tensor& a) { return abs(rfft(matmul(a, a))); };
  const Tensor expected = work(x);
  int64_t used = 0;
  const UseAllocator callers(device, [&](int64_t bytes) {
    used += detail::round_up(bytes + 64, 256);
    return std::shared_ptr<void>(pool.data<bool>() + used - detail::round_up(bytes + 64, 256) + 64,
                                 [](void*) {});
  });
  EXPECT_TRUE(identical(work(x), expected));
  EXPECT_TRUE(identical(graphed(work)(x), expected));
}

}  // namespace
}  // namespace reel::test
