// Each of the emulator's checks, shown to fire on a bug planted for it.
#include <gtest/gtest.h>

#include <set>

#include "core/cuda/launch.cuh"
#include "core/cuda/runtime.h"
#include "tests/emulator/emulator.h"

namespace reel::detail::cuda {
namespace {

constexpr int kTwoWarps = 64;

__global__ void store_at(int* target, int index, int value) { target[index] = value; }

__global__ void read_left_neighbour(int* target, bool has_barrier) {
  const int thread = thread_in_block();
  shared<int>()[thread] = thread;
  if (has_barrier) __syncthreads();
  if (thread == kWarp) *target = shared<int>()[thread - 1];
}

__global__ void last_block_wins(int* target) { *target = static_cast<int>(block_index()); }

__global__ void divergent_barrier() {
  if (thread_in_block() < kWarp) __syncthreads();
}

__global__ void shuffle_after_exit() {
  if (thread_in_block() < 20) shuffle_down(1, 1);
}

__global__ void shuffle_from_outside_the_mask() {
  if (thread_in_block() < 16) __shfl_down_sync(0xffff, 1, 8);
}

__global__ void misaligned_vector(int* target) { reinterpret_cast<int4*>(target + 1)->x = 1; }

__global__ void overrun_shared() { shared<int>()[thread_in_block()] = 0; }

// The last block to arrive publishes the answer. memory: the input, the arrival flag, the answer.
__global__ void last_arrival_publishes(int* memory) {
  if (atomicAdd(memory + 1, 1) == static_cast<int>(gridDim.x) - 1) memory[2] = memory[0];
}

class PlantedBugs : public ::testing::Test {
 protected:
  PlantedBugs() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~PlantedBugs() override { release(0, memory); }

  int read(int index = 0) const {
    int value = 0;
    transfer(0, &value, memory + index, sizeof(int), Direction::ToHost);
    return value;
  }

  template <class Kernel, class... Arguments>
  void run(Kernel kernel, Grid grid, Arguments... arguments) {
    start(kernel, grid, stream, arguments...);
    synchronize(0);
  }

  template <class Launch>
  std::set<int> results_over_seeds(Launch launch_once) {
    std::set<int> results;
    for (uint64_t seed = 0; seed < 6; ++seed) {
      emulator::set_seed(seed);
      launch_once();
      results.insert(read());
    }
    return results;
  }

  Stream stream = stream_of(0);
  int* memory = static_cast<int*>(allocate(0, 10 * sizeof(int)));
};

TEST_F(PlantedBugs, ARemovedBarrierShowsInSomeOrder) {
  const Grid grid{1, kTwoWarps, kTwoWarps * sizeof(int)};
  EXPECT_EQ(results_over_seeds([&] { run(read_left_neighbour, grid, memory, true); }),
            std::set{kWarp - 1});
  EXPECT_EQ(results_over_seeds([&] { run(read_left_neighbour, grid, memory, false); }),
            (std::set{-1, kWarp - 1}));
}

TEST_F(PlantedBugs, RelyingOnBlockOrderShows) {
  EXPECT_GT(results_over_seeds([&] { run(last_block_wins, {9, 1}, memory); }).size(), 2U);
}

TEST_F(PlantedBugs, AFlagThatIsNotResetSpoilsTheSecondReplay) {
  for (const bool resets : {true, false}) {
    run(store_at, {1, 1}, memory, 1, 0);
    const Graph graph = capture(0, [&](Stream capturing) {
      if (resets) start(store_at, {1, 1}, capturing, memory, 1, 0);
      start(last_arrival_publishes, {4, 1}, capturing, memory);
    });
    for (const int input : {7, 8}) {
      run(store_at, {1, 1}, memory, 0, input);
      launch(0, graph);
    }
    EXPECT_EQ(read(2), resets ? 8 : 7);
  }
}

TEST_F(PlantedBugs, FreshMemoryIsPoisonedAndWorkIsDeferred) {
  int value = 0;
  check(cudaMemcpyAsync(&value, memory, sizeof(int), cudaMemcpyDeviceToHost, stream), "copy");
  EXPECT_EQ(value, 0);
  synchronize(0);
  EXPECT_EQ(value, -1);
}

TEST_F(PlantedBugs, BadSynchronisationAborts) {
  EXPECT_DEATH(run(divergent_barrier, {1, kTwoWarps}), "divergent barrier");
  EXPECT_DEATH(run(shuffle_after_exit, {1, kWarp}), "bad shuffle mask");
  EXPECT_DEATH(run(shuffle_from_outside_the_mask, {1, kWarp}), "bad shuffle mask");
}

TEST_F(PlantedBugs, BadAccessesAbort) {
  for (const int index : {10, -1, 100})
    EXPECT_DEATH(run(store_at, {1, 1}, memory, index, 1), "out of bounds");
  EXPECT_DEATH(run(overrun_shared, {1, kTwoWarps, 16}), "out of bounds in shared memory");
  EXPECT_DEATH(run(misaligned_vector, {1, 1}, memory), "misaligned address");
  EXPECT_DEATH(*static_cast<volatile int*>(memory) = 1, "the host touched device memory");
}

TEST_F(PlantedBugs, WorkOutsideTheGraphAborts) {
  int host = 0;
  EXPECT_DEATH(start(store_at, {1, 1}, nullptr, memory, 0, 1), "default stream");
  EXPECT_DEATH(capture(0, [&](Stream) { start(store_at, {1, 1}, stream, memory, 0, 1); }),
               "escaped a capture");
  EXPECT_DEATH(capture(0, [](Stream) { synchronize(0); }), "synchronisation inside a capture");
  EXPECT_DEATH(capture(0,
                       [&](Stream capturing) {
                         cudaMemcpyAsync(memory, &host, 4, cudaMemcpyHostToDevice, capturing);
                       }),
               "captured copy uses host memory");
  EXPECT_THROW(capture(0, [](Stream) { allocate(0, 8); }), Error);
}

TEST_F(PlantedBugs, ReplayingOverFreedMemoryAborts) {
  auto* doomed = static_cast<int*>(allocate(0, sizeof(int)));
  const Graph graph =
      capture(0, [&](Stream capturing) { start(store_at, {1, 1}, capturing, doomed, 0, 1); });
  release(0, doomed);
  EXPECT_DEATH((launch(0, graph), synchronize(0)), "touched freed memory");
}

TEST_F(PlantedBugs, AHostFunctionThatCallsCudaAborts) {
  const auto ask = [](void* device) { cudaGetDevice(static_cast<int*>(device)); };
  int device = 0;
  EXPECT_DEATH((cudaLaunchHostFunc(stream, ask, &device), synchronize(0)), "host function called");
}

}  // namespace
}  // namespace reel::detail::cuda
