// The arc tangent, the error function and the remainder of vectors. Included once for each target.
#if defined(REEL_MAP_SPECIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_MAP_SPECIAL_INL_H
#undef REEL_MAP_SPECIAL_INL_H
#else
#define REEL_MAP_SPECIAL_INL_H
#endif

#include "kernels/array/map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE::math {

/// The coefficients start with the highest order.
template <class D, class V, size_t kCount>
HWY_INLINE V polynomial(D d, V x, const std::array<double, kCount>& coefficients,
                        double factor = 1) {
  V total = hn::Set(d, factor * coefficients[0]);
  REEL_SIMD_UNROLL
  for (size_t i = 1; i < kCount; ++i)
    total = hn::MulAdd(total, x, hn::Set(d, factor * coefficients[i]));
  return total;
}

template <class D, class V>
HWY_INLINE V atan2(D d, V y, V x) {
  const V rise = hn::Abs(y), run = hn::Abs(x), pi = hn::Set(d, std::numbers::pi);
  const auto is_steep = hn::Gt(rise, run);
  // Two zeros or two infinities have no quotient.
  const V slope = hn::IfThenElse(
      hn::Eq(rise, run), hn::IfThenZeroElse(hn::Eq(rise, hn::Zero(d)), hn::Set(d, 1)),
      hn::Div(hn::IfThenElse(is_steep, run, rise), hn::IfThenElse(is_steep, rise, run)));
  V angle = keep_nan(slope, hn::Atan(d, slope));
  angle = hn::IfThenElse(is_steep, pi * hn::Set(d, 0.5) - angle, angle);
  const auto points_left = hn::Lt(hn::CopySign(pi, x), hn::Zero(d));
  return hn::CopySign(hn::IfThenElse(points_left, pi - angle, angle), y);
}

/// factor erfc(a) exp(a^2), for a >= 0. The polynomials are Chebyshev fits of that times a + 3, in
/// (a - 3) / (a + 3), up to where erfc vanishes.
template <class D, class V>
HWY_INLINE V scaled_erfc(D d, V a, double factor = 1) {
  static constexpr std::array kSingle{
      -0.000333150355, -0.000497142238, 0.00307963215, -0.00121720932, -0.0268374257,
      0.119527078,     -0.310466518,    0.590228447,   -0.883394464,   1.07400691};
  static constexpr std::array kDouble{
      -1.6264297830467865e-9, -6.4215614204774521e-9,  2.4910423127917102e-9,
      4.8920275880392766e-8,  4.0140407142415912e-8,   -2.3331470746830067e-7,
      -4.0257359975628768e-7, 9.9958129102797814e-7,   2.7624151327076427e-6,
      -4.7498110895711441e-6, -1.7469531163649672e-5,  3.0398395857214976e-5,
      0.00010756125978404707, -0.00027677789851188685, -0.00054830966138827731,
      0.0030340620078960487,  -0.0012124166295302538,  -0.026827234624938668,
      0.11952776128737946,    -0.31046726190055322,    0.59022835710410052,
      -0.88339445316988376,   1.0740069070883397};
  a = hn::Min(a, hn::Set(d, kIsSingle<D> ? 10.5 : 27.5));
  const V share = hn::Set(d, 1) / (a + hn::Set(d, 3)), ratio = (a - hn::Set(d, 3)) * share;
  if constexpr (kIsSingle<D>) return share * polynomial(d, ratio, kSingle, factor);
  return share * polynomial(d, ratio, kDouble, factor);
}

template <class D, class V>
HWY_INLINE V erf(D d, V x) {
  // Below 1 it is its Taylor series, because 1 - erfc would cancel.
  static constexpr auto kSeries = [] {
    std::array<double, kIsSingle<D> ? 11 : 19> terms{};
    double term = fn::kErfSlopeAtZero;
    for (size_t n = 0; n < terms.size(); term /= -static_cast<double>(++n))
      terms[terms.size() - 1 - n] = term / static_cast<double>(2 * n + 1);
    return terms;
  }();
  const V size = hn::Abs(x), square = x * x, one = hn::Set(d, 1);
  const V far = hn::NegMulAdd(decay(d, square), scaled_erfc(d, size), one);
  return hn::IfThenElse(hn::Lt(size, one), x * polynomial(d, square, kSeries),
                        hn::CopySign(far, x));
}

template <class D, class V>
HWY_INLINE V normal_share_below(D d, V x) {
  const V tail = decay(d, x * x * hn::Set(d, 0.5)) *
                 scaled_erfc(d, hn::Abs(x) * hn::Set(d, fn::kRootOfHalf), 0.5);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Set(d, 1) - tail);
}

/// With a fused multiply-add and a quotient that is not too large, this is as exact as fmod.
template <class D, class V>
HWY_INLINE V remainder(D d, V x, V divisor) {
  using T = hn::TFromD<D>;
  const V times = hn::Trunc(x / divisor), zero = hn::Zero(d);
  if (HWY_NATIVE_FMA && hn::AllTrue(d, hn::And(hn::Lt(hn::Abs(times), hn::Set(d, kRounder<T> / 4)),
                                               hn::IsFinite(divisor)))) {
    const V rest = hn::NegMulAdd(times, divisor, x);
    const auto is_opposed = hn::Lt(hn::Xor(rest, hn::And(divisor, hn::SignBit(d))), zero);
    return hn::CopySign(hn::IfThenElse(is_opposed, rest + divisor, rest), divisor);
  }
  constexpr size_t kCount = hn::MaxLanes(D());
  T rests[kCount], divisors[kCount];
  hn::StoreU(x, d, rests);
  hn::StoreU(divisor, d, divisors);
  REEL_SIMD_UNROLL_BY(1)
  for (size_t i = 0; i < kCount; ++i) rests[i] = fn::Remainder::value(rests[i], divisors[i]);
  return hn::LoadU(d, rests);
}

}  // namespace reel::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
