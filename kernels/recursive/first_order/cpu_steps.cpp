#include "kernels/recursive/first_order/cpu_steps.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/first_order/cpu_steps.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// T is a tensor's element, or double for the words of a tile.
template <class Wide, class T>
HWY_INLINE Pack<Wide> load_pack(const void* array, int64_t at) {
  const T* place = static_cast<const T*>(array) + at;
  if constexpr (kIsComplex<T>) {
    const hn::Rebind<RealOf<T>, Doubles> d;
    hn::Vec<decltype(d)> re, im;
    hn::LoadInterleaved2(d, &place->re, re, im);
    return {widen(re), widen(im)};
  } else if constexpr (kIsComplex<Wide>) {
    return Pack<Wide>::load(place);
  } else {
    return {load_wide(place)};
  }
}

template <class T, class Wide>
HWY_INLINE void store_pack(Pack<Wide> pack, void* array, int64_t at) {
  T* place = static_cast<T*>(array) + at;
  if constexpr (kIsComplex<T>) {
    using Real = RealOf<T>;
    hn::StoreInterleaved2(narrow_to<Real>(pack.re), narrow_to<Real>(pack.im),
                          hn::Rebind<Real, Doubles>(), &place->re);
  } else if constexpr (kIsComplex<Wide>) {
    pack.store(place);
  } else {
    store_narrow(pack.re, place);
  }
}

template <class Wide>
HWY_INLINE Pack<Wide> real_pack(double value) {
  Pack<Wide> pack = Pack<Wide>::zero();
  pack.re = hn::Set(Doubles(), value);
  return pack;
}

template <class Wide, class T, FirstOrderRule kRule, bool kVaries>
struct Stepper {
  using P = Pack<Wide>;
  static constexpr bool kIsEnvelope = kRule == FirstOrderRule::Envelope;

  HWY_INLINE static P weighted(P p, P x) {
    if constexpr (kRule == FirstOrderRule::Sum) return x;
    return real_pack<Wide>(1).plus(real_pack<Wide>(-1), p).times(x);
  }

  HWY_INLINE static P coefficient(const FirstOrderSteps& run, int which, int64_t at, int64_t lane) {
    if constexpr (kVaries) return load_pack<Wide, T>(run.coefficients[which], at);
    return P::load(static_cast<const double*>(run.coefficients[which]) + lane);
  }

  HWY_INLINE static void forward(const FirstOrderSteps& run, int64_t at, int64_t lane, P& state) {
    const P x = load_pack<Wide, T>(run.input, at), before = state;
    const P p = coefficient(run, 0, at, lane);
    state = weighted(p, x).plus(p, before);
    if constexpr (kIsEnvelope) {
      const P release = coefficient(run, 1, at, lane);
      state.re = hn::IfThenElse(hn::Gt(x.re, before.re), state.re,
                                weighted(release, x).plus(release, before).re);
    }
    if (run.gain != nullptr) return P::load(run.gain + lane).times(p).store(run.gain + lane);
    store_pack<T>(state, run.output, at);
    if (run.gaps == nullptr) return;
    P gap = kRule == FirstOrderRule::Sum ? before : before.plus(real_pack<Wide>(-1), x);
    // The sign bit says whether x rose, even if the gap is too small for the dtype.
    if constexpr (kIsEnvelope) gap.re = hn::Add(gap.re, hn::Zero(Doubles()));
    store_pack<T>(gap, run.gaps, at);
  }

  HWY_INLINE static void put_slope(void* slopes, int64_t at, int64_t lane, P slope) {
    if (slopes == nullptr) return;
    if constexpr (kVaries) return store_pack<T>(slope, slopes, at);
    double* sums = static_cast<double*>(slopes) + lane;
    P::load(sums).plus(real_pack<Wide>(1), slope).store(sums);
  }

  HWY_INLINE static void backward(const FirstOrderSteps& run, int64_t at, int64_t lane, P& state) {
    const P u = load_pack<Wide, T>(run.input, at).plus(real_pack<Wide>(1), state);
    const P gap = run.gaps != nullptr ? load_pack<Wide, T>(run.gaps, at) : P::zero();
    const auto rose = hn::Lt(hn::CopySign(hn::Set(Doubles(), 1), gap.re), hn::Zero(Doubles()));
    P p = coefficient(run, 0, at, lane).conjugate();
    if constexpr (kIsEnvelope) p.re = hn::IfThenElse(rose, p.re, coefficient(run, 1, at, lane).re);
    state = p.times(u).chained_to(u);
    if (run.gain != nullptr) return P::load(run.gain + lane).times(p).store(run.gain + lane);
    if (run.output != nullptr) store_pack<T>(weighted(p, u).chained_to(u), run.output, at);
    if (run.gaps == nullptr) return;
    const P slope = gap.conjugate().times(u).chained_to(u);
    if constexpr (kIsEnvelope) {
      put_slope(run.slopes[0], at, lane, {hn::IfThenElseZero(rose, slope.re)});
      put_slope(run.slopes[1], at, lane, {hn::IfThenZeroElse(rose, slope.re)});
    } else {
      put_slope(run.slopes[0], at, lane, slope);
    }
  }

  // Where a lane lies in the arrays by lane.
  HWY_INLINE static int64_t word_of(int64_t lane) {
    return kIsComplex<Wide> ? lane + (lane & -kGroupLanes) : lane;
  }

  template <bool kBackward, int kVectors>
  HWY_INLINE static void run_vectors(const FirstOrderSteps& run, int64_t first) {
    P states[kVectors] = {};
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v) states[v] = P::load(run.state + word_of(first + v * kLanes));
    for (int64_t s = 0; s < run.steps; ++s) {
      const int64_t row = (kBackward ? run.steps - 1 - s : s) * run.stride;
      for (int64_t lane = 0; !kVaries && run.ahead != 0 && lane < kVectors * kLanes;
           lane += 64 / sizeof(T)) {
        for (const void* array : {run.input, static_cast<const void*>(run.output),
                                  static_cast<const void*>(run.gaps)}) {
          if (array != nullptr)
            prefetch(static_cast<const T*>(array), row + first + lane + run.ahead);
        }
      }
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t lane = first + v * kLanes;
        if constexpr (kBackward) {
          backward(run, row + lane, word_of(lane), states[v]);
        } else {
          forward(run, row + lane, word_of(lane), states[v]);
        }
      }
    }
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v) states[v].store(run.state + word_of(first + v * kLanes));
  }

  template <bool kBackward>
  static void run_steps(const FirstOrderSteps& given) {
    const FirstOrderSteps run = given;  // a copy, which the stores cannot alias
    int64_t lane = 0;
    for (; lane + 4 * kLanes <= run.lanes; lane += 4 * kLanes) run_vectors<kBackward, 4>(run, lane);
    for (; lane < run.lanes; lane += kLanes) run_vectors<kBackward, 1>(run, lane);
  }
};

template <class Wide, class T, bool kVaries>
RunFirstOrderSteps steps_for(const Sweep& kernel) {
  const auto directed = [&]<FirstOrderRule kRule>() -> RunFirstOrderSteps {
    using Chosen = Stepper<Wide, T, kRule, kVaries>;
    if (kernel.is_backward != 0) return &Chosen::template run_steps<true>;
    return &Chosen::template run_steps<false>;
  };
  if constexpr (!kIsComplex<Wide> && (!kVaries || std::is_same_v<T, double>)) {
    if (kernel.rule == FirstOrderRule::Envelope)
      return directed.template operator()<FirstOrderRule::Envelope>();
  }
  return kernel.rule == FirstOrderRule::Sum
             ? directed.template operator()<FirstOrderRule::Sum>()
             : directed.template operator()<FirstOrderRule::Average>();
}

}  // namespace

RunFirstOrderSteps find_steps(const Sweep& kernel) {
  RunFirstOrderSteps found = nullptr;
  const auto choose = [&]<class Wide, class T>() {
    found = kernel.varies() ? steps_for<Wide, T, true>(kernel) : steps_for<Wide, T, false>(kernel);
  };
  with_inexact_type(kernel.dtype, [&]<class T>() {
    if (kernel.streams()) return choose.template operator()<WideOf<T>, T>();
    choose.template operator()<WideOf<T>, double>();
  });
  return found;
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_steps);

RunFirstOrderSteps find_first_order_steps(const Sweep& kernel) {
  return HWY_DYNAMIC_DISPATCH(find_steps)(kernel);
}

}  // namespace reel::detail
#endif
