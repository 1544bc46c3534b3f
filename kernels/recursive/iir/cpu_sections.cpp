// Up to order 8 a section's state stays in registers, and low orders keep several vectors of lanes
// in flight to cover the latency of the recursion. Higher orders work on the state in memory.
#include "kernels/recursive/iir/cpu_sections.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/iir/cpu_sections.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// kCount entries of a LaneArray, for kVectors vectors of lanes, in registers.
template <class Wide, int kCount, int kVectors = 1>
struct Held {
  Pack<Wide> packs[kVectors][kCount] = {};

  HWY_INLINE explicit Held(const double* words) {
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      REEL_SIMD_UNROLL
      for (int k = 0; k < kCount; ++k) {
        packs[v][k] = Pack<Wide>::load(words + k * LaneArray<Wide>::kStride + v * kLanes);
      }
    }
  }
  HWY_INLINE void store(double* words) const {
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      REEL_SIMD_UNROLL
      for (int k = 0; k < kCount; ++k)
        packs[v][k].store(words + k * LaneArray<Wide>::kStride + v * kLanes);
    }
  }
};

template <int kOrder, class P>
HWY_INLINE P advance(const P* c, P* s, P x) {
  const P y = s[0].plus(c[0], x);
  REEL_SIMD_UNROLL
  for (int k = 1; k < kOrder; ++k) s[k - 1] = s[k].plus(c[k], x).plus(c[kOrder + k], y);
  s[kOrder - 1] = c[kOrder].times(x).plus(c[2 * kOrder], y);
  return y;
}

void forward_two_biquads(const SectionRun& run) {
  constexpr int64_t kStride = LaneArray<double>::kStride;
  const Held<double, 10> taps(run.taps);
  Held<double, 4> state(run.state);
  const double* input = run.input;
  double* output = run.output;
  for (int64_t left = run.steps; left > 0; --left, input += kStride, output += kStride) {
    const auto between = advance<2>(taps.packs[0], state.packs[0], Pack<double>::load(input));
    advance<2>(taps.packs[0] + 5, state.packs[0] + 2, between).store(output);
  }
  state.store(run.state);
}

template <class Wide, int kOrder, bool kSharesTaps, int kVectors>
HWY_INLINE void forward_from(const SectionRun& run, int lane) {
  using P = Pack<Wide>;
  constexpr int64_t kStride = LaneArray<Wide>::kStride;
  for (; lane + (kVectors - 1) * kLanes < run.lanes; lane += kVectors * kLanes) {
    const Held<Wide, 2 * kOrder + 1, kSharesTaps ? 1 : kVectors> taps(run.taps + lane);
    Held<Wide, kOrder, kVectors> state(run.state + lane);
    const double* input = run.input + lane;
    double* output = run.output + lane;
    for (int64_t left = run.steps; left > 0; --left, input += kStride, output += kStride) {
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        advance<kOrder>(taps.packs[kSharesTaps ? 0 : v], state.packs[v],
                        P::load(input + v * kLanes))
            .store(output + v * kLanes);
      }
    }
    state.store(run.state + lane);
  }
  if constexpr (kVectors > 1) forward_from<Wide, kOrder, kSharesTaps, kVectors / 2>(run, lane);
}

template <class Wide, int kOrder, bool kSharesTaps>
void forward(const SectionRun& run) {
  constexpr int kWork = kOrder * kWordsOf<Wide>;
  forward_from<Wide, kOrder, kSharesTaps, (kWork <= 2 ? 4 : kWork <= 5 ? 2 : 1)>(run, 0);
}

template <class Wide>
void forward_any_order(const SectionRun& run) {
  using P = Pack<Wide>;
  constexpr int64_t kStride = LaneArray<Wide>::kStride;
  const int64_t last = run.order * kStride;
  for (int lane = 0; lane < run.lanes; lane += kLanes) {
    const double *b = run.taps + lane, *a = b + last;
    double* s = run.state + lane;
    for (int64_t at = lane; at < run.steps * kStride; at += kStride) {
      const P x = P::load(run.input + at);
      const P y = P::load(s).plus(P::load(b), x);
      y.store(run.output + at);
      for (int64_t k = kStride; k < last; k += kStride) {
        P::load(s + k).plus(P::load(b + k), x).plus(P::load(a + k), y).store(s + k - kStride);
      }
      P::load(b + last).times(x).plus(P::load(a + last), y).store(s + last - kStride);
    }
  }
}

// The gradient of the state holds the next kOrder values of u, the gradient of the recursion's
// output. The nearest enters each sum last, which keeps the chain between steps to one operation.
template <class Wide, int kOrder, bool kSharesTaps, bool kFindsTaps, int kVectors>
HWY_INLINE void backward_from(const SectionGradientRun& run, int lane) {
  using P = Pack<Wide>;
  constexpr int64_t kStride = LaneArray<Wide>::kStride;
  constexpr int kTaps = 2 * kOrder + 1;
  const double *input = run.input, *x_tile = run.x, *y_tile = run.y;
  double* output = run.output;
  for (; lane + (kVectors - 1) * kLanes < run.lanes; lane += kVectors * kLanes) {
    const Held<Wide, kTaps, kSharesTaps ? 1 : kVectors> taps(run.taps + lane);
    Held<Wide, kOrder, kVectors> future(run.state + lane);
    Held<Wide, kFindsTaps ? kTaps : 1, kVectors> sums((kFindsTaps ? run.tap_gradients : run.taps) +
                                                      lane);
    // Unrolled, so that the gradient of the state rotates through its registers without moves.
    REEL_SIMD_UNROLL_BY(2)
    for (int64_t step = (run.steps - 1) * kStride + lane; step >= 0; step -= kStride) {
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = step + v * kLanes;
        const P* c = taps.packs[kSharesTaps ? 0 : v];
        P* u = future.packs[v];
        P now = P::load(input + at), dx = c[kOrder].conjugate().times(u[kOrder - 1]);
        REEL_SIMD_UNROLL
        for (int k = kOrder; k > 0; --k) {
          now = now.plus(c[kOrder + k].conjugate(), u[k - 1]);
          dx = dx.plus(c[k - 1].conjugate(), k > 1 ? u[k - 2] : now);
        }
        dx.store(output + at);
        if constexpr (kFindsTaps) {
          P* sum = sums.packs[v];
          const P x = P::load(x_tile + at).conjugate(), y = P::load(y_tile + at).conjugate();
          sum[0] = sum[0].plus(now, x);
          REEL_SIMD_UNROLL
          for (int k = 1; k <= kOrder; ++k) {
            sum[k] = sum[k].plus(u[k - 1], x);
            sum[kOrder + k] = sum[kOrder + k].plus(u[k - 1], y);
          }
        }
        REEL_SIMD_UNROLL
        for (int k = kOrder - 1; k > 0; --k) u[k] = u[k - 1];
        u[0] = now;
      }
    }
    future.store(run.state + lane);
    if constexpr (kFindsTaps) sums.store(run.tap_gradients + lane);
  }
  if constexpr (kVectors > 1)
    backward_from<Wide, kOrder, kSharesTaps, kFindsTaps, kVectors / 2>(run, lane);
}

template <class Wide, int kOrder, bool kSharesTaps>
void backward(const SectionGradientRun& run) {
  constexpr int kWork = kOrder * kWordsOf<Wide>;
  if (run.x == nullptr)
    return backward_from<Wide, kOrder, kSharesTaps, false, (kWork <= 3 ? 2 : 1)>(run, 0);
  backward_from<Wide, kOrder, kSharesTaps, true, (kWork == 1 ? 2 : 1)>(run, 0);
}

template <class Wide>
void backward_any_order(const SectionGradientRun& run) {
  using P = Pack<Wide>;
  constexpr int64_t kStride = LaneArray<Wide>::kStride;
  const int64_t last = run.order * kStride;
  const auto accumulate = [](double* sum, P u, P signal)
                              HWY_ATTR { P::load(sum).plus(u, signal.chained_to(u)).store(sum); };
  // Lanes are the inner loop, so that their chains of additions overlap.
  for (int64_t step = (run.steps - 1) * kStride; step >= 0; step -= kStride) {
    for (int lane = 0; lane < run.lanes; lane += kLanes) {
      const double *b = run.taps + lane, *a = b + last;
      double* u = run.state + lane;
      P now = P::load(run.input + step + lane), dx = P::zero();
      P x = P::zero(), y = P::zero();
      if (run.x != nullptr) {
        x = P::load(run.x + step + lane).conjugate();
        y = P::load(run.y + step + lane).conjugate();
      }
      for (int64_t k = last; k > 0; k -= kStride) {
        const P later = P::load(u + k - kStride);
        now = now.plus(P::load(a + k).conjugate(), later);
        dx = dx.plus(P::load(b + k).conjugate(), later);
        if (k < last) later.store(u + k);
        if (run.x == nullptr) continue;
        accumulate(run.tap_gradients + lane + k, later, x);
        accumulate(run.tap_gradients + lane + last + k, later, y);
      }
      now.store(u);
      if (run.x != nullptr) accumulate(run.tap_gradients + lane, now, x);
      dx.plus(P::load(b).conjugate(), now).store(run.output + step + lane);
    }
  }
}

template <class Wide, int kOrder>
SectionLoops loops_up_to(int64_t order, bool shares_taps) {
  if constexpr (kOrder == 0) {
    return {&forward_any_order<Wide>, &backward_any_order<Wide>, &backward_any_order<Wide>};
  } else {
    if (order != kOrder) return loops_up_to<Wide, kOrder - 1>(order, shares_taps);
    if constexpr (kOrder <= 4 && !kIsComplex<Wide>) {
      if (shares_taps)
        return {&forward<Wide, kOrder, true>, &backward<Wide, kOrder, true>,
                &backward_any_order<Wide>};
    }
    return {&forward<Wide, kOrder, false>, &backward<Wide, kOrder, false>,
            &backward_any_order<Wide>};
  }
}

}  // namespace

SectionLoops find_loops(int64_t order, bool is_complex, bool shares_taps) {
  if (is_complex) return loops_up_to<Complex<double>, 2>(order, shares_taps);
  SectionLoops loops = loops_up_to<double, 8>(order, shares_taps);
  loops.forward_pair = &forward_two_biquads;
  loops.lanes_of_pair = order == 2 ? kLanes : 0;
  return loops;
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_loops);

SectionLoops find_section_loops(int64_t order, bool is_complex, bool shares_taps) {
  return HWY_DYNAMIC_DISPATCH(find_loops)(order, is_complex, shares_taps);
}

}  // namespace reel::detail
#endif
