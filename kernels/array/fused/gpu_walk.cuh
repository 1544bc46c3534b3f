// One thread's share of a Walk, and what else generated kernels are written in.
#pragma once

#include "core/cuda/threads.cuh"
#include "kernels/array/fused/gpu_walk.h"

namespace reel::detail {

struct Walker {
  static constexpr int64_t kNoSum = -1;

  int64_t first, stride;
  int steps;
  int64_t sum = kNoSum;  ///< the number of the sum that this thread is to store

  /// For a walk of one column whose teams are whole blocks, which takes no division.
  __device__ static Walker without_sums(const Walk& walk) {
    const int64_t begin = cuda::block_index() * walk.part_length;
    const int length = static_cast<int>(std::min(walk.part_length, walk.length - begin));
    return {begin + cuda::thread_in_block(), Walk::kThreads,
            (length - cuda::thread_in_block() + Walk::kThreads - 1) / Walk::kThreads};
  }

  __device__ static Walker of(const Walk& walk, int64_t block) {
    const int thread = cuda::thread_in_block(), depth = 1 << walk.depth_bits;
    const int64_t team = (block * Walk::kThreads + thread) >> (walk.column_bits + walk.depth_bits);
    const int64_t part = walk.strips.divide(team), slab = walk.parts.divide(part);
    const int64_t begin = (part - slab * walk.parts.divisor) * walk.part_length;
    const int64_t column = ((team - part * walk.strips.divisor) << walk.column_bits) +
                           (thread & ((1 << walk.column_bits) - 1));
    if (slab >= walk.outer || column >= walk.inner) return {0, 0, 0};
    const int layer = (thread >> walk.column_bits) & (depth - 1);
    const int length = static_cast<int>(std::min(walk.part_length, walk.length - begin));
    return {(slab * walk.length + begin + layer) * walk.inner + column,
            walk.inner << walk.depth_bits, (length - layer + depth - 1) >> walk.depth_bits,
            layer == 0 ? part * walk.inner + column : kNoSum};
  }

  /// Calls finish(index, load(index)) for each index in order. A few loads are issued before any
  /// is used, to keep the memory busy.
  template <class Index, int kAtOnce, class Load, class Finish>
  __device__ void for_each(Load load, Finish finish) const {
    auto index = static_cast<Index>(first);
    const auto step = static_cast<Index>(stride);
    int left = steps;
    REEL_UNROLL_BY(1)
    for (; left >= kAtOnce; left -= kAtOnce, index += kAtOnce * step) {
      decltype(load(index)) loaded[kAtOnce];
      REEL_UNROLL
      for (int i = 0; i < kAtOnce; ++i) loaded[i] = load(index + i * step);
      REEL_UNROLL
      for (int i = 0; i < kAtOnce; ++i) finish(index + i * step, loaded[i]);
    }
    if constexpr (kAtOnce > 1) {
      REEL_UNROLL_BY(1)
      for (; left > 0; --left, index += step) finish(index, load(index));
    }
  }

  /// Adds up the team's totals and stores their quotient. The whole block must call it, with a
  /// double for each thread at the start of its shared memory.
  __device__ void put_sum(const Walk& walk, double total, double divisor, void* sums,
                          DType dtype) const {
    const int thread = cuda::thread_in_block(),
              team_size = 1 << (walk.column_bits + walk.depth_bits);
    double* totals = cuda::shared<double>() + thread;
    int reach = team_size / 2;
    REEL_UNROLL_BY(1)
    for (; reach >= cuda::kWarp; reach /= 2) {
      __syncthreads();
      *totals = total;
      __syncthreads();
      if ((thread & (team_size - 1)) < reach) total += totals[reach];
    }
    REEL_UNROLL_BY(1)
    for (; reach >= 1 << walk.column_bits; reach /= 2)
      total += __shfl_down_sync(cuda::kAllLanes, total, reach);
    if (sum != kNoSum) store_as(sums, dtype, sum, total / divisor);
  }
};

/// Where it is aligned, a Complex<float> moves as one word.
template <class To, class From>
__device__ To same_bits(From value) {
  To bits;
  memcpy(static_cast<void*>(&bits), &value, sizeof(To));
  return bits;
}

/// A generated kernel's parameter. The words hold all that may differ between two programs of the
/// same form: addresses, constants, strides and dividers.
template <int kWords>
struct Words {
  uint64_t words[kWords];

  template <class T>
  __device__ T get(int first_word) const {
    T value;
    memcpy(static_cast<void*>(&value), words + first_word, sizeof(T));
    return value;
  }
};

}  // namespace reel::detail
