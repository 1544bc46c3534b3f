// Vectors of doubles, real and complex, behind one set of names. Included once for each target.
#if defined(REEL_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_VECTORS_INL_H
#undef REEL_SIMD_VECTORS_INL_H
#else
#define REEL_SIMD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/support/cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, kWidestVector>;
using Vector = hn::Vec<Doubles>;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Doubles()));

template <class V>
HWY_INLINE Vector widen(V vector) {
  if constexpr (std::is_same_v<V, Vector>) {
    return vector;
  } else {
    return hn::PromoteTo(Doubles(), vector);
  }
}

/// Highway's scalar DemoteTo would turn an infinity into the largest float.
template <class D, class V>
HWY_INLINE auto demote(D d, V vector) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::Set(d, static_cast<hn::TFromD<D>>(hn::GetLane(vector)));
  } else {
    return hn::DemoteTo(d, vector);
  }
}

template <class T>
HWY_INLINE auto narrow_to(Vector vector) {
  if constexpr (std::is_same_v<T, double>) {
    return vector;
  } else {
    return demote(hn::Rebind<T, Doubles>(), vector);
  }
}

template <class T>
HWY_INLINE Vector load_wide(const T* address) {
  return widen(hn::LoadU(hn::Rebind<T, Doubles>(), address));
}

template <class T>
HWY_INLINE void store_narrow(Vector vector, T* address) {
  hn::StoreU(narrow_to<T>(vector), hn::Rebind<T, Doubles>(), address);
}

/// One vector of lanes out of a tile or a LaneArray. Always initialise it: on NEON, GCC builds the
/// implicit constructor of a struct of vectors for the wrong target.
template <class Wide>
struct Pack;

template <>
struct Pack<double> {
  Vector re;

  HWY_INLINE static Pack zero() { return {hn::Zero(Doubles())}; }
  HWY_INLINE static Pack load(const double* words) { return {hn::Load(Doubles(), words)}; }
  HWY_INLINE void store(double* words) const { hn::Store(re, Doubles(), words); }
  HWY_INLINE Pack conjugate() const { return *this; }
  HWY_INLINE Pack times(Pack other) const { return {hn::Mul(re, other.re)}; }
  /// *this + a * b
  HWY_INLINE Pack plus(Pack a, Pack b) const { return {hn::MulAdd(a.re, b.re, re)}; }
  /// Zero in the lanes where the gradient is, as in chain().
  HWY_INLINE Pack chained_to(Pack gradient) const {
    return {hn::IfThenZeroElse(hn::Eq(gradient.re, hn::Zero(Doubles())), re)};
  }
};

template <>
struct Pack<Complex<double>> {
  Vector re, im;

  HWY_INLINE static Pack zero() { return {hn::Zero(Doubles()), hn::Zero(Doubles())}; }
  HWY_INLINE static Pack load(const double* words) {
    return {hn::Load(Doubles(), words), hn::Load(Doubles(), words + kGroupLanes)};
  }
  HWY_INLINE void store(double* words) const {
    hn::Store(re, Doubles(), words);
    hn::Store(im, Doubles(), words + kGroupLanes);
  }
  HWY_INLINE Pack conjugate() const { return {re, hn::Neg(im)}; }
  HWY_INLINE Pack times(Pack other) const {
    return {hn::NegMulAdd(im, other.im, hn::Mul(re, other.re)),
            hn::MulAdd(im, other.re, hn::Mul(re, other.im))};
  }
  HWY_INLINE Pack plus(Pack a, Pack b) const {
    return {hn::NegMulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, re)),
            hn::MulAdd(a.im, b.re, hn::MulAdd(a.re, b.im, im))};
  }
  HWY_INLINE Pack chained_to(Pack gradient) const {
    const Vector zero = hn::Zero(Doubles());
    const auto closed = hn::And(hn::Eq(gradient.re, zero), hn::Eq(gradient.im, zero));
    return {hn::IfThenZeroElse(closed, re), hn::IfThenZeroElse(closed, im)};
  }
};

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
