// The CUDA rules that the emulator assumes. The same probes run on it and on a real GPU, where a
// failure means that the emulator must be corrected.
#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "core/cuda/launch.cuh"

namespace reel::detail::cuda {
namespace {

__global__ void store_value(int* target, int value) { *target = value; }
__global__ void first_used_in_a_capture(int* target) { *target = 11; }
__global__ void shuffle_lanes(int* target) {
  target[thread_in_block()] = shuffle_down(thread_in_block(), 16);
}

class CudaContract : public ::testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
      ASSERT_EQ(std::getenv("REEL_REQUIRE_GPU"), nullptr) << "there is no GPU";
      GTEST_SKIP() << "there is no GPU";
    }
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaMalloc(&memory, kWarp * sizeof(int)), cudaSuccess);
    start(store_value, {1, 1}, stream, memory, 0);
    ASSERT_EQ(read(), 0);
  }
  void TearDown() override {
    if (stream == nullptr) return;
    if (graph != nullptr) cudaGraphDestroy(graph);
    cudaFree(memory);
    cudaStreamDestroy(stream);
    cudaGetLastError();
  }

  cudaError_t begin() const {
    return cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  }
  cudaError_t end() { return cudaStreamEndCapture(stream, &graph); }

  int read(int index = 0) const {
    int value = -1;
    check(cudaMemcpyAsync(&value, memory + index, sizeof(int), cudaMemcpyDeviceToHost, stream),
          "copy");
    check(cudaStreamSynchronize(stream), "synchronise");
    return value;
  }

  // The executable is destroyed while its launch may still be queued.
  void replay() const {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "instantiate");
    check(cudaGraphLaunch(executable, stream), "launch");
    check(cudaGraphExecDestroy(executable), "destroy");
  }

  cudaError_t try_launch(dim3 grid, dim3 block, size_t shared_bytes = 0) {
    int value = 1;
    void* arguments[] = {static_cast<void*>(&memory), &value};
    return cudaLaunchKernel(store_value, grid, block, arguments, shared_bytes, stream);
  }

  void expect_invalidated() {
    EXPECT_EQ(try_launch(1, 1), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(graph, nullptr);
    cudaGetLastError();
    EXPECT_EQ(read(), 0) << "the stream must be usable again";
  }

  Stream stream = nullptr;
  cudaGraph_t graph = nullptr;
  int* memory = nullptr;
};

TEST_F(CudaContract, CapturedWorkWaitsAndKeepsItsArguments) {
  ASSERT_EQ(begin(), cudaSuccess);
  int value = 5;
  void* arguments[] = {static_cast<void*>(&memory), &value};
  EXPECT_EQ(cudaLaunchKernel(store_value, dim3(1), dim3(1), arguments, 0, stream), cudaSuccess);
  value = 6;
  EXPECT_EQ(cudaMemcpyAsync(memory + 1, memory, sizeof(int), cudaMemcpyDeviceToDevice, stream),
            cudaSuccess);
  ASSERT_EQ(end(), cudaSuccess);
  EXPECT_EQ(read(), 0);
  replay();
  EXPECT_EQ(read(1), 5);
}

TEST_F(CudaContract, AKernelMayFirstBeUsedInACapture) {
  ASSERT_EQ(begin(), cudaSuccess);
  start(first_used_in_a_capture, {1, 1}, stream, memory);
  ASSERT_EQ(end(), cudaSuccess);
  replay();
  EXPECT_EQ(read(), 11);
}

TEST_F(CudaContract, AnEmptyGraphLaunches) {
  ASSERT_EQ(begin(), cudaSuccess);
  ASSERT_EQ(end(), cudaSuccess);
  replay();
  EXPECT_EQ(read(), 0);
}

TEST_F(CudaContract, AllocatingBreaksACapture) {
  ASSERT_EQ(begin(), cudaSuccess);
  void* more = nullptr;
  EXPECT_EQ(cudaMalloc(&more, 8), cudaErrorStreamCaptureUnsupported);
  expect_invalidated();
}

TEST_F(CudaContract, FreeingBreaksACapture) {
  ASSERT_EQ(begin(), cudaSuccess);
  EXPECT_EQ(cudaFree(memory), cudaErrorStreamCaptureUnsupported);
  expect_invalidated();
}

TEST_F(CudaContract, SynchronisingBreaksACapture) {
  ASSERT_EQ(begin(), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
  expect_invalidated();
}

TEST_F(CudaContract, AnotherThreadMayAllocateAndFreeDuringACapture) {
  ASSERT_EQ(begin(), cudaSuccess);
  std::thread([] {
    void* more = nullptr;
    EXPECT_EQ(cudaMalloc(&more, 8), cudaSuccess);
    EXPECT_EQ(cudaFree(more), cudaSuccess);
  }).join();
  EXPECT_EQ(end(), cudaSuccess);
}

TEST_F(CudaContract, CapturesDoNotNest) {
  EXPECT_EQ(end(), cudaErrorIllegalState);
  ASSERT_EQ(begin(), cudaSuccess);
  EXPECT_EQ(begin(), cudaErrorIllegalState);
  end();
}

TEST_F(CudaContract, LaunchesPastTheLimitsFail) {
  EXPECT_NE(try_launch(0, 1), cudaSuccess);
  EXPECT_NE(try_launch(dim3(1, 65536), 1), cudaSuccess);
  EXPECT_NE(try_launch(1U << 31, 1), cudaSuccess);
  EXPECT_NE(try_launch(1, 1025), cudaSuccess);
  EXPECT_NE(try_launch(1, 1, 48 * 1024 + 1), cudaSuccess);
  EXPECT_EQ(try_launch(1, 1024, size_t{48} * 1024), cudaSuccess);
}

TEST_F(CudaContract, RunningOutOfMemoryIsNotSticky) {
  void* huge = nullptr;
  EXPECT_EQ(cudaMalloc(&huge, size_t{1} << 46), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(read(), 0);
}

TEST_F(CudaContract, AShuffleFromPastTheWarpKeepsItsOwnValue) {
  start(shuffle_lanes, {1, kWarp}, stream, memory);
  EXPECT_EQ(read(3), 19);
  EXPECT_EQ(read(20), 20);
}

}  // namespace
}  // namespace reel::detail::cuda
