// A team of threads over one tile of a row. Each thread finds its own end state from rest, a scan
// with the section's transition matrices turns those into true start states, and each thread runs
// its steps from there.
//
// The scan holds a state (s1, s2) as (s1, s2 + sign * s1). When the poles lie near 1 or -1, as
// those of a 5 Hz filter do, the plain entries nearly cancel and would lose their digits to the
// matrices. A filter that blows up is run one thread after another instead, like a serial loop.
#pragma once

#include "core/cuda/launch.cuh"
#include "kernels/recursive/iir/gpu_biquads.h"

namespace reel::detail {

/// sum + matrix * x, or with the transposed matrix. The fused operations are spelled out, so that
/// the forward and the backward kernel judge a filter alike.
template <bool kTransposed>
__device__ StatePair plus_product(StatePair sum, const PairMatrix& matrix, StatePair x) {
  const double right = kTransposed ? matrix.bottom.first : matrix.top.second;
  const double below = kTransposed ? matrix.top.second : matrix.bottom.first;
  return {std::fma(matrix.top.first, x.first, std::fma(right, x.second, sum.first)),
          std::fma(below, x.first, std::fma(matrix.bottom.second, x.second, sum.second))};
}

__device__ inline PairMatrix product(const PairMatrix& a, const PairMatrix& b) {
  return {plus_product<true>({}, b, a.top), plus_product<true>({}, b, a.bottom)};
}

/// `taps` are normalised, as Iir has them.
__device__ inline void prepare_section(BiquadSection& section, const double* taps, int64_t order,
                                       int64_t length) {
  section.b0 = taps[0];
  section.b1 = taps[1];
  section.b2 = order == 2 ? taps[2] : 0;
  section.feedback1 = taps[order + 1];
  section.feedback2 = order == 2 ? taps[4] : 0;
  const double sign = section.sign = section.feedback1 >= 0 ? 1 : -1;
  const PairMatrix one{{1, 0}, {0, 1}};
  PairMatrix power{{section.feedback1 - sign, 1},
                   {(std::fabs(section.feedback1) - 1) + section.feedback2, sign}};
  const double into_first = std::fma(section.feedback1, section.b0, section.b1);
  StatePair reach{into_first,
                  sign * into_first + std::fma(section.feedback2, section.b0, section.b2)};
  REEL_UNROLL_BY(1)
  for (int t = BiquadSection::kSteps - 1; t >= 0; --t)
    reach = plus_product<false>({}, power, section.reach[t] = reach);

  section.memory = std::max<int64_t>(length, cuda::kWarp * BiquadSection::kSteps);
  REEL_UNROLL_BY(1)
  for (int64_t steps = 2; steps <= BiquadSection::kSteps || steps < 2 * section.memory;
       steps *= 2) {
    power = product(power, power);
    if (steps == BiquadSection::kSteps) section.short_hops[1] = power;
    const double size = std::fabs(power.top.first) + std::fabs(power.top.second) +
                        std::fabs(power.bottom.first) + std::fabs(power.bottom.second);
    if (size < 1e-24) section.memory = std::min(section.memory, steps);
    if (!(size < 1e6 * static_cast<double>(steps))) section.memory = -1;
  }
  section.short_hops[0] = section.long_hops[0] = one;
  REEL_UNROLL_BY(1)
  for (int k = 2; k <= 8; ++k)
    (k < 8 ? section.short_hops[k] : section.long_hops[1]) =
        product(section.short_hops[k / 2], section.short_hops[k - k / 2]);
  REEL_UNROLL_BY(1)
  for (int k = 2; k <= 4; ++k)
    section.long_hops[k] = product(section.long_hops[k / 2], section.long_hops[k - k / 2]);
}

/// With kPlain, a tile is whole and the filter does not blow up.
template <class T>
class BiquadTeam {
 public:
  static constexpr int kSteps = GpuBiquads::kSteps, kWarp = cuda::kWarp;
  using Signal = double[kSteps];

  const int thread, lane, warp;  ///< within the team, but for the lane
  bool blows_up = false;
  int64_t memory = 0;  ///< of the whole cascade, in steps

  __device__ explicit BiquadTeam(const GpuBiquads& gpu)
      : thread(cuda::thread_in_block() % gpu.team_threads),
        lane(thread % kWarp),
        warp(thread / kWarp),
        gpu_(gpu) {}

  __device__ int count() const { return static_cast<int>(gpu_.iir.sections); }
  __device__ int warps() const { return gpu_.team_threads / kWarp; }
  __device__ BiquadSection& section(int index) const {
    return array<BiquadSection>(
        gpu_.shared
            .sections)[(cuda::thread_in_block() >= gpu_.team_threads ? own_warp() * count() : 0) +
                       index];
  }
  /// The state between tiles, as the scan holds it. Each warp has a copy.
  __device__ StatePair& carried(int index) const {
    return array<StatePair>(gpu_.shared.carried)[own_warp() * count() + index];
  }
  __device__ StatePair& own_start(int index) const {
    return array<StatePair>(
        gpu_.shared.starts)[index * GpuBiquads::kThreads + cuda::thread_in_block()];
  }
  __device__ double* tap_sums(int of_warp, int index) const {
    return array<double>(gpu_.shared.sums) +
           ((own_warp() - warp + of_warp) * count() + index) * GpuBiquads::kTaps;
  }

  /// This warp's room for staging, while no tile is in it.
  __device__ static double* spare_words() { return reinterpret_cast<double*>(staged()); }

  __device__ void sync() const {
    if (gpu_.team_threads == kWarp) return __syncwarp();
    __syncthreads();
  }

  /// Call once the sections are prepared.
  __device__ void judge_sections() {
    sync();
    for (int index = 0; index < count(); ++index) {
      blows_up |= section(index).memory < 0;
      memory += section(index).memory;
    }
  }

  /// How many of a tile's steps this thread has; more than kSteps unless the row ends in them.
  __device__ int steps_left(int tile) const {
    return static_cast<int>(std::clamp<int64_t>(
        gpu_.iir.length - int64_t{tile} * gpu_.tile_steps() - thread * kSteps, 0, kSteps + 1));
  }

  /// A warp's accesses are coalesced, and pass through shared memory. A null row reads as zeros.
  template <bool kPlain>
  __device__ void load(const T* row, int tile, Signal& signal) const {
    const int64_t first = first_moved(tile);
    const int room = row != nullptr ? room_after(first) : 0;
    T held[kSteps];
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i)
      held[i] = kPlain || i * kWarp < room ? row[first + i * kWarp] : T(0);
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) staged()[lane + cuda::skewed(i * kWarp)] = held[i];
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) signal[i] = staged()[cuda::skewed(lane * kSteps) + i];
  }

  template <bool kPlain>
  __device__ void store(T* row, int tile, const Signal& signal) const {
    const int64_t first = first_moved(tile);
    const int room = room_after(first);
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i)
      staged()[cuda::skewed(lane * kSteps) + i] = static_cast<T>(signal[i]);
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      if (kPlain || i * kWarp < room)
        row[first + i * kWarp] = staged()[lane + cuda::skewed(i * kWarp)];
    }
  }

  /// Runs a section from `state`, and returns the state after. `y` may be `x`.
  template <bool kPlain>
  __device__ StatePair filter(const BiquadSection& taps, StatePair state, int steps,
                              const Signal& x, Signal& y) const {
    REEL_UNROLL
    for (int t = 0; t < kSteps; ++t) {
      if (!kPlain && t >= steps) continue;
      const double input = x[t], output = y[t] = taps.b0 * input + state.first;
      // With a product of the input alone, the compiler would hold all 16 across hand_on()'s loop.
      const double second = std::fma(taps.b2, input, taps.feedback2 * output);
      // A second entry of zeros would turn an infinity into NaN.
      state = {(taps.b1 * input + state.second) + taps.feedback1 * output,
               kPlain || gpu_.iir.order == 2 ? second : 0};
    }
    return state;
  }

  /// Into the scan's form with a direction of 1, and out of it with -1. A gradient takes the dual.
  template <bool kBackward, bool kPlain = false>
  __device__ StatePair converted(const BiquadSection& taps, StatePair state,
                                 double direction) const {
    if (!kPlain && blows_up) return state;
    if (kBackward) return {state.first - direction * taps.sign * state.second, state.second};
    return {state.first, state.second + direction * taps.sign * state.first};
  }

  /// This thread's start state, from its end state from rest. `entering` moves on by the tile.
  template <bool kBackward>
  __device__ StatePair scan(const BiquadSection& taps, StatePair& entering, StatePair total) {
    const int rank = kBackward ? kWarp - 1 - lane : lane,
              turn = kBackward ? warps() - 1 - warp : warp;
    const auto from_before = [&](StatePair own, int distance) {
      const StatePair found =
          kBackward ? cuda::shuffle_down(own, distance) : cuda::shuffle_up(own, distance);
      return rank >= distance ? found : StatePair{};
    };
    REEL_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2)
      total = plus_product<kBackward>(total, taps.hop_over(distance), from_before(total, distance));
    StatePair* totals = next_totals();
    if (rank == kWarp - 1) totals[turn] = total;
    const StatePair before = from_before(total, 1);
    sync();
    StatePair start = entering;
    REEL_UNROLL
    for (int other = 0; other < GpuBiquads::kWarps; ++other) {
      if (other > 0 && warps() == 1) break;
      if (other == turn) start = entering;
      entering = plus_product<kBackward>(totals[other], taps.hop_over(kWarp), entering);
    }
    start = plus_product<kBackward>({}, taps.long_hops[rank / 8], start);
    return converted<kBackward, true>(
        taps, plus_product<kBackward>(before, taps.short_hops[rank % 8], start), -1);
  }

  /// The same for a filter that blows up. end_from(state) runs this thread's steps.
  template <bool kBackward, class EndFrom>
  __device__ StatePair hand_on(StatePair& entering, EndFrom end_from) {
    StatePair start = entering;
    REEL_UNROLL_BY(1)
    for (int turn = 0; turn < gpu_.team_threads; ++turn) {
      StatePair* handed_on = next_totals();
      if (thread == (kBackward ? gpu_.team_threads - 1 - turn : turn))
        *handed_on = end_from(start = entering);
      sync();
      entering = *handed_on;
    }
    return start;
  }

  template <bool kPlain>
  __device__ StatePair forward_start(const BiquadSection& taps, StatePair& entering, int steps,
                                     const Signal& x) {
    if (!kPlain && blows_up) {
      Signal unused;
      return hand_on<false>(
          entering, [&](StatePair state) { return filter<false>(taps, state, steps, x, unused); });
    }
    StatePair end{};
    REEL_UNROLL
    for (int t = 0; t < kSteps; ++t) {
      const StatePair reach = taps.reach[t];
      end = {end.first + reach.first * x[t], end.second + reach.second * x[t]};
    }
    return scan<false>(taps, entering, end);
  }

 private:
  template <class Element>
  __device__ static Element* array(int byte_offset) {
    return reinterpret_cast<Element*>(cuda::shared<char>() + byte_offset);
  }
  __device__ static int own_warp() { return cuda::thread_in_block() / kWarp; }
  __device__ static T* staged() {
    return cuda::shared<T>() + own_warp() * GpuBiquads::kStagedSteps;
  }
  __device__ int64_t first_moved(int tile) const {
    return int64_t{tile} * gpu_.tile_steps() + (warp * kWarp * kSteps + lane);
  }

  __device__ int room_after(int64_t step) const {
    return static_cast<int>(std::clamp<int64_t>(gpu_.iir.length - step, 0, kWarp * kSteps));
  }

  // Two arrays take turns, so that one barrier is enough for each use.
  __device__ StatePair* next_totals() {
    parity_ = GpuBiquads::kWarps - parity_;
    return array<StatePair>(gpu_.shared.totals) + parity_ + own_warp() - warp;
  }

  const GpuBiquads& gpu_;
  int parity_ = 0;
};

}  // namespace reel::detail
