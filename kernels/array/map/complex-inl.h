// The formulas of complex_math.h on vectors, for numbers that need no rescaling. Included once for
// each target.
#if defined(REEL_MAP_COMPLEX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_MAP_COMPLEX_INL_H
#undef REEL_MAP_COMPLEX_INL_H
#else
#define REEL_MAP_COMPLEX_INL_H
#endif

#include "kernels/array/map/special-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE::math {

template <class V>
struct Parts {
  V re, im;
};

template <class V>
HWY_INLINE Parts<V> product(Parts<V> a, Parts<V> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class V>
HWY_INLINE V squared_magnitude(Parts<V> z) {
  return hn::MulAdd(z.re, z.re, z.im * z.im);
}

template <class V>
HWY_INLINE V magnitude(Parts<V> z) {
  return hn::Sqrt(squared_magnitude(z));
}

/// Whether the squared magnitude has all its digits.
template <class D, class V>
HWY_INLINE auto is_moderate(D d, Parts<V> z) {
  using Limits = std::numeric_limits<hn::TFromD<D>>;
  const V squared = squared_magnitude(z);
  return hn::And(hn::Gt(squared, hn::Set(d, Limits::min() / Limits::epsilon())),
                 hn::Lt(squared, hn::Set(d, Limits::max())));
}

template <class D, class V>
HWY_INLINE auto is_zero(D d, Parts<V> z) {
  return hn::Eq(hn::Or(z.re, z.im), hn::Zero(d));
}

/// In z's direction, with that length; zero where either is.
template <class D, class V>
HWY_INLINE Parts<V> along(D d, Parts<V> z, V length) {
  const V size = magnitude(z);
  const auto vanishes = hn::Or(hn::Eq(length, hn::Zero(d)), is_zero(d, z));
  return {hn::IfThenZeroElse(vanishes, z.re / size * length),
          hn::IfThenZeroElse(vanishes, z.im / size * length)};
}

template <class D, class V>
HWY_INLINE Parts<V> exp_of_parts(D d, Parts<V> z) {
  const V size = bounded_exp(d, z.re);
  return {sine<1>(d, z.im) * size, sine<0>(d, z.im) * size};
}

template <class D, class V>
HWY_INLINE Parts<V> log(D d, Parts<V> z) {
  const V one = hn::Set(d, 1), squared = squared_magnitude(z);
  const V lost = hn::MulAdd(z.re - one, z.re + one, z.im * z.im) - (squared - one);
  return {hn::MulAdd(natural_log(d, squared), hn::Set(d, 0.5), lost / (squared + one)),
          atan2(d, z.im, z.re)};
}

template <class D, class V>
HWY_INLINE Parts<V> pow_of_parts(D d, Parts<V> base, Parts<V> exponent) {
  return exp_of_parts(d, product(exponent, log(d, base)));
}

template <class D, class V>
HWY_INLINE Parts<V> less_one(D d, Parts<V> z) {
  return {z.re - hn::Set(d, 1), z.im};
}

/// As chain().
template <class D, class V>
HWY_INLINE Parts<V> chain_parts(D d, Parts<V> gradient, Parts<V> slope) {
  const Parts<V> all = product(gradient, {slope.re, hn::Neg(slope.im)});
  return {hn::IfThenZeroElse(is_zero(d, gradient), all.re),
          hn::IfThenZeroElse(is_zero(d, gradient), all.im)};
}

template <class D, class V>
HWY_INLINE Parts<V> sqrt(D d, Parts<V> z) {
  const V larger = hn::Sqrt((magnitude(z) + hn::Abs(z.re)) * hn::Set(d, 0.5));
  const V smaller = z.im / (larger + larger);
  const auto points_left = hn::Lt(z.re, hn::Zero(d));
  return {hn::IfThenElse(points_left, hn::Abs(smaller), larger),
          hn::IfThenElse(points_left, hn::CopySign(larger, z.im), smaller)};
}

}  // namespace reel::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
