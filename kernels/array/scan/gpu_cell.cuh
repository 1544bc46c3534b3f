// What the generated kernel of a cell is written in.
#pragma once

#include <algorithm>
#include "core/cuda/threads.cuh"
#include "kernels/support/chain.h"

namespace reel::detail {

/// A block's threads take a value's elements in turn, and keep them in registers.
template <int kThreads>
struct CellBlock {
  template <class T, int kCount>
  struct Spread {
    T at[(kCount + kThreads - 1) / kThreads];
  };

  /// The value whose i-th element is make(slot, i). A spare thread repeats the last element.
  template <int kCount, class Make>
  __device__ static auto spread(Make make) {
    Spread<decltype(make(0, 0)), kCount> value;
    REEL_UNROLL
    for (int slot = 0; slot * kThreads < kCount; ++slot)
      value.at[slot] = make(slot, std::min(slot * kThreads + cuda::thread_in_block(), kCount - 1));
    return value;
  }

  /// Calls visit(slot, i) just once for each element.
  template <int kCount, class Visit>
  __device__ static void each(Visit visit) {
    REEL_UNROLL
    for (int slot = 0; slot * kThreads < kCount; ++slot) {
      const int i = slot * kThreads + cuda::thread_in_block();
      if (i < kCount) visit(slot, i);
    }
  }
};

template <int kLength, class T>
__device__ double sum_of_run(const T* x, int step) {
  double total = 0;
  REEL_UNROLL_BY(8)
  for (int k = 0; k < kLength; ++k) total += x[k * step];
  return total;
}

/// With `chains`, a is a gradient.
template <int kLength, class T>
__device__ T dot_of_runs(const T* a, int a_step, const T* b, int b_step, bool chains) {
  T total = 0;
  REEL_UNROLL_BY(16)
  for (int k = 0; k < kLength; ++k) total = fma(a[k * a_step], b[k * b_step], total);
  if (!chains || !is_nan(total)) return total;
  total = 0;
  REEL_UNROLL_BY(1)
  for (int k = 0; k < kLength; ++k) total += chain(a[k * a_step], b[k * b_step]);
  return total;
}

}  // namespace reel::detail
