// One tile of a cascade of biquads, forward and backward. The backward pass runs the sections again
// from the tile's checkpoint, and keeps only each thread's start states.
#pragma once

#include "kernels/recursive/iir/gpu_team.cuh"

namespace reel::detail {

/// One row's entries in an array of states in SciPy's layout, which may be null.
struct RowStates {
  const Iir& iir;
  double* states;
  int64_t row;

  __device__ RowStates(const Iir& of, const void* all, int64_t index)
      : iir(of), states(static_cast<double*>(const_cast<void*>(all))), row(index) {}

  __device__ double* place(int section) const {
    return states + iir.state_offset(row) + iir.state_shift(iir.rows(), section, 0);
  }
  __device__ StatePair get(int section) const {
    if (states == nullptr) return {};
    return {place(section)[0], iir.order == 2 ? place(section)[1] : 0};
  }
  __device__ void set(int section, StatePair state) const {
    if (states == nullptr) return;
    place(section)[0] = state.first;
    if (iir.order == 2) place(section)[1] = state.second;
  }
};

/// A row of a forward pass. Without y, only the carried states are wanted.
template <class T>
struct ForwardTiles {
  const T* x;
  T* y;
  StatePair* checkpoints;
  RowStates final_state;

  template <bool kPlain>
  __device__ void run(BiquadTeam<T>& team, int tile) const {
    const int steps = kPlain ? 0 : team.steps_left(tile);
    typename BiquadTeam<T>::Signal signal;
    team.template load<kPlain>(x, tile, signal);
    // A loop that might not run would cost a copy of the signal.
    int index = 0;
    REEL_UNROLL_BY(1)
    do {
      const BiquadSection& taps = team.section(index);
      StatePair entering = team.carried(index);
      const StatePair start = team.template forward_start<kPlain>(taps, entering, steps, signal);
      if (team.lane == 0) team.carried(index) = entering;
      if (checkpoints != nullptr && team.thread == 0)
        checkpoints[int64_t{tile} * team.count() + index] = start;
      const StatePair end = team.template filter<kPlain>(taps, start, steps, signal, signal);
      if (!kPlain && steps > 0 && steps <= GpuBiquads::kSteps) final_state.set(index, end);
    } while (++index < team.count());
    if (y != nullptr) team.template store<kPlain>(y, tile, signal);
  }
};

/// Without checkpoints, the taps' gradients are not wanted.
template <class T>
struct BackwardTiles {
  using Signal = typename BiquadTeam<T>::Signal;
  static constexpr int kSteps = GpuBiquads::kSteps;

  const T *y_gradient, *x;
  T* x_gradient;
  const StatePair* checkpoints;
  RowStates final_gradient;

  template <bool kPlain>
  __device__ void run(BiquadTeam<T>& team, int tile) const {
    const int steps = kPlain ? 0 : team.steps_left(tile), last = team.count() - 1;
    const bool ends_row = !kPlain && steps > 0 && steps <= kSteps;
    Signal gradient, input = {}, output = {};
    if (checkpoints != nullptr) find_starts<kPlain>(team, tile, steps, input);
    team.template load<kPlain>(y_gradient, tile, gradient);
    REEL_UNROLL_BY(1)
    for (int index = last; index >= 0; --index) {
      const BiquadSection& taps = team.section(index);
      if (checkpoints != nullptr) {
        if (index < last) team.template load<kPlain>(x, tile, input);
        REEL_UNROLL_BY(1)
        for (int before = 0; before < index && index < last; ++before)
          team.template filter<kPlain>(team.section(before), team.own_start(before), steps, input,
                                       input);
        team.template filter<kPlain>(taps, team.own_start(index), steps, input, output);
      }
      // The state's gradient holds the next two values of u, the gradient of the recursion's
      // output.
      const auto step_back = [&](StatePair future, auto on_step) {
        if (ends_row) future = final_gradient.get(index);
        REEL_UNROLL
        for (int t = kSteps - 1; t >= 0; --t) {
          if (!kPlain && t >= steps) continue;
          const double u =
              (gradient[t] + taps.feedback2 * future.second) + taps.feedback1 * future.first;
          on_step(t, u, future);
          future = {u,
                    kPlain || final_gradient.iir.order == 2 || !team.blows_up ? future.first : 0};
        }
        return future;
      };
      const auto end_from = [&](StatePair future) {
        return step_back(future, [](int, double, StatePair) {});
      };
      StatePair entering = team.carried(index);
      const StatePair start =
          !kPlain && team.blows_up
              ? team.template hand_on<true>(entering, end_from)
              : team.template scan<true>(
                    taps, entering, team.template converted<true, true>(taps, end_from({}), 1));
      if (team.lane == 0) team.carried(index) = entering;
      double sums[GpuBiquads::kTaps] = {};
      step_back(start, [&](int t, double u, StatePair future) {
        gradient[t] = taps.b0 * u + (taps.b1 * future.first + taps.b2 * future.second);
        // A zero gradient must give zero even where the signal is not finite.
        if (u != 0) sums[0] += u * input[t];
        if (future.first != 0) sums[1] += future.first * input[t];
        if (future.second != 0) sums[2] += future.second * input[t];
        if (future.first != 0) sums[3] += future.first * output[t];
        if (future.second != 0) sums[4] += future.second * output[t];
      });
      if (checkpoints == nullptr) continue;
      REEL_UNROLL
      for (int tap = 0; tap < GpuBiquads::kTaps; ++tap) {
        const double total = cuda::reduce_warp(sums[tap], [](double a, double b) { return a + b; });
        if (team.lane == 0) team.tap_sums(team.warp, index)[tap] += total;
      }
    }
    if (x_gradient != nullptr) team.template store<kPlain>(x_gradient, tile, gradient);
  }

  // Leaves the last section's input in `signal`.
  template <bool kPlain>
  __device__ void find_starts(BiquadTeam<T>& team, int tile, int steps, Signal& signal) const {
    team.template load<kPlain>(x, tile, signal);
    REEL_UNROLL_BY(1)
    for (int index = 0; index < team.count(); ++index) {
      const BiquadSection& taps = team.section(index);
      StatePair entering = team.template converted<false, kPlain>(
          taps, checkpoints[int64_t{tile} * team.count() + index], 1);
      const StatePair start = team.own_start(index) =
          team.template forward_start<kPlain>(taps, entering, steps, signal);
      if (index + 1 < team.count())
        team.template filter<kPlain>(taps, start, steps, signal, signal);
    }
  }
};

}  // namespace reel::detail
