// What every .cu file builds on. Kernels take their shared memory from shared<T>() and are started
// by start(), and use no CUB, cooperative groups or inline PTX: that is what lets the tests compile
// the same source with the host compiler and run it.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/grid.h"
#include "core/cuda/status.h"
#include "core/launch/fault.h"
#include "core/launch/kernel.h"

namespace reel::detail {

/// A block's threads and each one's items, unless a kernel has a reason for others.
inline constexpr int kThreads = 256, kPerThread = 4;

}  // namespace reel::detail

namespace reel::detail::cuda {

inline constexpr unsigned kAllLanes = 0xffffffffU;

extern __shared__ __align__(16) unsigned char shared_memory[];

/// The block's shared memory, of Grid::shared_bytes.
template <class T>
__device__ T* shared() {
  return reinterpret_cast<T*>(shared_memory);
}

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ inline int threads_in_block() { return static_cast<int>(blockDim.x); }
__device__ inline int64_t block_index() { return blockIdx.x; }
__device__ inline int64_t thread_index() { return block_index() * blockDim.x + threadIdx.x; }

/// Calls visit(index) for this thread's share of a grid_for(count, threads, kItems) launch.
/// Neighbouring threads get neighbouring indices.
template <int kItems, class Visit>
__device__ void for_each_item(int64_t count, Visit visit) {
  const int64_t first = block_index() * threads_in_block() * kItems + thread_in_block();
  REEL_UNROLL
  for (int i = 0; i < kItems; ++i) {
    const int64_t index = first + int64_t{i} * threads_in_block();
    if (index < count) visit(index);
  }
}

template <class T, class Exchange>
__device__ T exchange_words(T value, Exchange exchange) {
  unsigned words[ceil_div(sizeof(T), sizeof(unsigned))] = {};
  memcpy(words, &value, sizeof(T));
  REEL_UNROLL
  for (unsigned& word : words) word = exchange(word);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

/// The value held by the lane `delta` above this one. All 32 lanes must call it.
template <class T>
__device__ T shuffle_down(T value, int delta) {
  return exchange_words(value,
                        [&](unsigned word) { return __shfl_down_sync(kAllLanes, word, delta); });
}

/// Likewise below.
template <class T>
__device__ T shuffle_up(T value, int delta) {
  return exchange_words(value,
                        [&](unsigned word) { return __shfl_up_sync(kAllLanes, word, delta); });
}

/// The value held by one lane. All 32 lanes must call it.
template <class T>
__device__ T from_lane(T value, int lane) {
  return exchange_words(value, [&](unsigned word) { return __shfl_sync(kAllLanes, word, lane); });
}

/// An index into shared memory that skips a word for each 32, so that threads which read a few
/// neighbours each meet in no bank.
REEL_HD constexpr int skewed(int index) { return index + index / kWarp; }

/// Combines the values of a warp in a fixed order. The result is in lane 0.
template <class T, class Combine>
__device__ T reduce_warp(T value, Combine combine) {
  REEL_UNROLL
  for (int delta = kWarp / 2; delta > 0; delta /= 2)
    value = combine(value, shuffle_down(value, delta));
  return value;
}

/// The same for a block of whole warps, given shared room for one value a warp. The result is in
/// thread 0.
template <class T, class Combine>
__device__ T reduce_block(T value, Combine combine, T* by_warp) {
  value = reduce_warp(value, combine);
  if (thread_in_block() % kWarp == 0) by_warp[thread_in_block() / kWarp] = value;
  __syncthreads();
  if (thread_in_block() == 0) {
    for (int warp = 1; warp < threads_in_block() / kWarp; ++warp)
      value = combine(value, by_warp[warp]);
  }
  __syncthreads();
  return value;
}

/// Leaves the fault for the host, unless an earlier one is still there. One thread at a time may
/// call it.
__device__ inline void report_fault(FaultReport* report, const Fault& fault) {
  if (report->is_pending != 0) return;
  report->fault = fault;
  __threadfence_system();  // Another thread of the host may be looking.
  report->is_pending = 1;
}

#ifdef __CUDACC__
/// The template of cudaLaunchKernel takes no function in CUDA 12.0 to 12.4, so the plain one is
/// used.
template <class Kernel>
const void* address_of(Kernel* kernel) {
  return reinterpret_cast<const void*>(kernel);
}
#else
using emulator::address_of;
#endif

/// Launches a kernel, unless the grid is empty.
template <class... Parameters>
void start(void (*kernel)(Parameters...), Grid grid, Stream stream,
           std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "older drivers take no more");
  if (grid.blocks == 0) return;
  if (grid.blocks > kMaxBlocks) fail("cuda", grid.blocks, " blocks are too many for one launch");
  void* pointers[] = {static_cast<void*>(&arguments)..., nullptr};
  check(cudaLaunchKernel(address_of(kernel), dim3(static_cast<unsigned>(grid.blocks)),
                         dim3(grid.threads), pointers, grid.shared_bytes, stream),
        "cudaLaunchKernel");
}

}  // namespace reel::detail::cuda
