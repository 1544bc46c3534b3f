// A thread's place in a launch, and how threads exchange values. Kernels use no CUB, cooperative
// groups or inline PTX: that is what lets the tests compile the same source with the host compiler
// and run it.
#pragma once

#include "core/cuda/warp.h"
#include "core/number.h"

namespace reel::detail::cuda {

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

}  // namespace reel::detail::cuda
