// Logarithms, powers and sines of vectors, which keep their digits in the tails and are exact where
// the answer is a whole number. Included once for each target.
#if defined(REEL_MAP_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_MAP_MATH_INL_H
#undef REEL_MAP_MATH_INL_H
#else
#define REEL_MAP_MATH_INL_H
#endif

#include "kernels/array/map/functions.h"
#include "kernels/support/cpu/exponentials-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE::math {

/// As fn::PowerBelowPeak.
template <class D, class V>
HWY_INLINE V power_below_peak(D d, V x, V peak) {
  const V difference = hn::Sub(x, peak), taken = hn::Sub(x, difference);
  const V lost = hn::Add(hn::Sub(x, hn::Add(difference, taken)), hn::Sub(taken, peak));
  const V power = bounded_exp(d, difference);
  return hn::IfThenZeroElse(hn::Eq(power, hn::Zero(d)), hn::MulAdd(power, lost, power));
}

/// log(x) for x within a factor of sqrt(2) of 1. Highway's would split off the exponent again.
template <class D, class V>
HWY_INLINE V log_near_one(D d, V x) {
  using T = hn::TFromD<D>;
  // It is 2 atanh(ratio), whose first term is written as excess - ratio * excess to round less.
  const V excess = hn::Sub(x, hn::Set(d, 1)), ratio = hn::Div(excess, hn::Add(x, hn::Set(d, 1)));
  const V square = hn::Mul(ratio, ratio);
  constexpr int kLast = kIsSingle<D> ? 9 : 19;
  V series = hn::Set(d, T(2) / kLast);
  REEL_SIMD_UNROLL
  for (int order = kLast - 2; order > 1; order -= 2)
    series = hn::MulAdd(series, square, hn::Set(d, T(2) / static_cast<T>(order)));
  return hn::NegMulAdd(ratio, hn::NegMulAdd(series, square, excess), excess);
}

/// As fn::log_in_base, for a positive normal x.
template <class Base, class D, class V>
HWY_INLINE V log_in_base(D d, V x) {
  using T = hn::TFromD<D>;
  constexpr int kShift = kFractionBits<D>;
  const hn::RebindToUnsigned<D> words;
  const auto one = hn::BitCast(words, hn::Set(d, 1));
  const auto least = hn::BitCast(words, hn::Set(d, std::numbers::sqrt2_v<T> / 2));
  const auto biased = hn::ShiftRight<kShift>(hn::Add(hn::BitCast(words, x), hn::Sub(one, least)));
  const V fraction =
      hn::BitCast(d, hn::Sub(hn::Add(hn::BitCast(words, x), one), hn::ShiftLeft<kShift>(biased)));
  // This converts the exponent faster than ConvertTo.
  const V exponent = hn::Sub(hn::Or(hn::BitCast(d, biased), hn::Set(d, kRounder<T>)),
                             hn::Set(d, kRounder<T> + kExponentBias<T>));
  const V scale = hn::Set(d, T(Base::kLogOfE)), natural = log_near_one(d, fraction);
  if constexpr (Base::kLogOfTwo == 1) return hn::MulAdd(natural, scale, exponent);
  const V rest = hn::MulAdd(natural, scale, hn::Mul(exponent, hn::Set(d, T(Base::kLogOfTwoRest))));
  return hn::MulAdd(exponent, hn::Set(d, T(Base::kLogOfTwo)), rest);
}

struct BaseE {
  static constexpr double kLogOfE = 1, kLogOfTwo = kLnTwo<float>[0],
                          kLogOfTwoRest = (kLnTwo<double>[0] - kLogOfTwo) + kLnTwo<double>[1];
};

/// For a positive normal x.
template <class D, class V>
HWY_INLINE V natural_log(D d, V x) {
  return log_in_base<BaseE>(d, x);
}

/// A positive float's power is found in double. The C library takes all others, lane by lane.
template <class D, class V>
HWY_INLINE V pow(D d, V base, V exponent) {
  using T = hn::TFromD<D>;
  constexpr size_t kLanes = hn::MaxLanes(D());
  T bases[kLanes], exponents[kLanes], powers[kLanes];
  hn::StoreU(base, d, bases);
  hn::StoreU(exponent, d, exponents);
  if constexpr (kIsSingle<D> && kLanes > 1) {
    const hn::Repartition<double, D> wide;
    const hn::Half<D> half;
    for (size_t i = 0; i < kLanes; i += kLanes / 2) {
      const auto twos =
          log_in_base<fn::Log2>(wide, hn::PromoteTo(wide, hn::LoadU(half, bases + i))) *
          hn::PromoteTo(wide, hn::LoadU(half, exponents + i));
      hn::StoreU(hn::DemoteTo(half, exp(wide, twos * hn::Set(wide, std::numbers::ln2))), half,
                 powers + i);
    }
    if (hn::AllTrue(d, hn::And(hn::Gt(base, hn::Zero(d)),
                               hn::And(hn::IsFinite(base), hn::IsFinite(exponent)))))
      return hn::LoadU(d, powers);
  }
  REEL_SIMD_UNROLL_BY(1)
  for (size_t i = 0; i < kLanes; ++i) {
    if (!kIsSingle<D> || kLanes == 1 ||
        !(bases[i] > 0 && is_finite(bases[i]) && is_finite(exponents[i])))
      powers[i] = std::pow(bases[i], exponents[i]);
  }
  return hn::LoadU(d, powers);
}

/// The slope in fn::BaseGradient.
template <class D, class V>
HWY_INLINE V slope_by_base(D d, V base, V exponent) {
  using T = hn::TFromD<D>;
  const V zero = hn::Zero(d), one = hn::Set(d, 1);
  const auto rounds = hn::Or(hn::Lt(exponent, hn::Set(d, T(0.5))),
                             hn::Gt(exponent, hn::Set(d, 1 / std::numeric_limits<T>::epsilon())));
  const auto divides = hn::AndNot(hn::Eq(base, zero), hn::And(rounds, hn::IsFinite(base)));
  const V power = pow(d, base, hn::IfThenElse(divides, exponent, hn::Sub(exponent, one)));
  const V slope = hn::Div(hn::Mul(exponent, power), hn::IfThenElse(divides, base, one));
  return hn::IfThenZeroElse(hn::Eq(exponent, zero), slope);
}

/// pi / 2 as a sum, whose first three parts have 16 bits in float and 33 in double.
template <class T>
inline constexpr std::array<T, 4> kHalfPi{0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                          0x1.b839a252049c1p-104};
template <>
inline constexpr std::array<float, 4> kHalfPi<float>{0x1.922p+0F, -0x1.2aeep-18F, -0x1.e974p-35F,
                                                     0x1.1a6264p-54F};

/// The angles that sine() takes. Without fused multiply-add, the number of quarter turns must
/// multiply the leading parts of pi / 2 exactly.
template <class D>
inline constexpr hn::TFromD<D> kLargestAngle =
    kIsSingle<D> ? (HWY_NATIVE_FMA ? 1e5 : 400) : (HWY_NATIVE_FMA ? 1e9 : 1e6);

/// sin(x + kQuarterTurns * pi / 2). Highway has one polynomial for half a turn, which misses 1 at
/// its ends. Here the peaks have their own.
template <int kQuarterTurns, class D, class V>
HWY_INLINE V sine(D d, V x) {
  using T = hn::TFromD<D>;
  const V rounder = hn::Set(d, kRounder<T>);
  V angle = hn::Abs(x);
  const V rounded = hn::MulAdd(angle, hn::Set(d, 2 * std::numbers::inv_pi_v<T>), rounder);
  const V turns = hn::Sub(rounded, rounder);
  for (const T part : kHalfPi<T>) angle = hn::NegMulAdd(turns, hn::Set(d, part), angle);

  constexpr int kLast = kIsSingle<D> ? 9 : 16;
  const V square = hn::Mul(angle, angle);
  const V near_zero = hn::MulAdd(taylor_terms<3, kLast>(d, square), hn::Mul(square, angle), angle);
  const V near_peak = taylor_terms<0, kLast>(d, square);
  const hn::RebindToUnsigned<D> words;
  const auto quadrant = hn::Add(hn::BitCast(words, rounded), hn::Set(words, kQuarterTurns));
  const auto is_near_peak = hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(words, 1)));
  V sign = hn::BitCast(d, hn::ShiftLeft<8 * sizeof(T) - 2>(quadrant));
  if constexpr (kQuarterTurns % 2 == 0) sign = hn::Xor(sign, x);
  return hn::Xor(hn::IfThenElse(is_near_peak, near_peak, near_zero), hn::And(sign, hn::SignBit(d)));
}

}  // namespace reel::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
