// One section over one lane's tile, on a GPU. Up to order kHeld its taps and state are held in
// registers; with kHeld = 0 any order works on them in memory.
#pragma once

#include "core/cuda/launch.cuh"

namespace reel::detail {

/// An array of one lane, with entries `stride` apart, or a copy of it in registers.
template <class Wide, int kHeld>
class LaneValues {
 public:
  __device__ void open(Wide* memory, int64_t stride, int count) {
    memory_ = memory;
    stride_ = stride;
    REEL_UNROLL
    for (int k = 0; k < kHeld; ++k) held_[k] = k < count ? memory[k * stride] : Wide(0);
  }
  __device__ void write_back(int count) const {
    REEL_UNROLL
    for (int k = 0; k < kHeld; ++k) {
      if (k < count) memory_[k * stride_] = held_[k];
    }
  }
  __device__ Wide& operator[](int k) {
    if constexpr (kHeld > 0) {
      return held_[k];
    } else {
      return memory_[k * stride_];
    }
  }

 private:
  Wide held_[kHeld > 0 ? kHeld : 1];
  Wide* memory_;
  int64_t stride_;
};

/// Calls visit(k) for k in [0, count), upwards or downwards. With kHeld > 0 the loop is unrolled,
/// so that k indexes registers.
template <int kHeld, bool kUpwards = true, class Visit>
__device__ void for_each_entry(int count, Visit visit) {
  if constexpr (kHeld > 0) {
    REEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      const int k = kUpwards ? i : kHeld - 1 - i;
      if (k < count) visit(k);
    }
  } else {
    REEL_UNROLL_BY(1)
    for (int i = 0; i < count; ++i) visit(kUpwards ? i : count - 1 - i);
  }
}

/// A section's taps, or their gradients: b[0], and then b[k + 1] and -a[k + 1] by k.
template <class Wide, int kHeld>
struct Taps {
  LaneValues<Wide, 1> first;
  LaneValues<Wide, kHeld> b, a;

  __device__ void open(Wide* memory, int64_t stride, int order) {
    first.open(memory, stride, 1);
    b.open(memory + stride, stride, order);
    a.open(memory + (1 + order) * stride, stride, order);
  }
  __device__ void write_back(int order) const {
    first.write_back(1);
    b.write_back(order);
    a.write_back(order);
  }
};

template <class Wide, int kHeld, int kSteps>
__device__ void run_section(Taps<Wide, kHeld>& taps, LaneValues<Wide, kHeld>& state, int order,
                            int steps, Wide (&signal)[kSteps]) {
  REEL_UNROLL
  for (int t = 0; t < kSteps; ++t) {
    if (t >= steps) continue;
    const Wide x = signal[t], y = taps.first[0] * x + state[0];
    for_each_entry<kHeld>(order, [&](int k) {
      // Held entries past the order are zero.
      const Wide next = k + 1 < (kHeld > 0 ? kHeld : order) ? state[k + 1] : Wide(0);
      state[k] = (taps.b[k] * x + next) + taps.a[k] * y;
    });
    signal[t] = y;
  }
}

/// One step back: takes y's gradient and gives x's. `future` is the gradient of the state.
/// on_entry(k, u) sees each entry of it, and with k = -1 the new one.
template <class Wide, int kHeld, class OnEntry>
__device__ Wide step_back(Taps<Wide, kHeld>& taps, LaneValues<Wide, kHeld>& future, int order,
                          Wide gradient, OnEntry on_entry) {
  Wide x_gradient = 0;
  for_each_entry<kHeld, false>(order, [&](int k) {
    const Wide later = future[k];
    gradient += conjugate(taps.a[k]) * later;
    x_gradient += conjugate(taps.b[k]) * later;
    on_entry(k, later);
    if (k + 1 < (kHeld > 0 ? kHeld : order)) future[k + 1] = later;
  });
  future[0] = gradient;
  on_entry(-1, gradient);
  return x_gradient + conjugate(taps.first[0]) * gradient;
}

}  // namespace reel::detail
