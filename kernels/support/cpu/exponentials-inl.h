// Functions of vectors that are built on exp, and keep their digits in the tails. Included once for
// each target.
#if defined(REEL_EXPONENTIALS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_EXPONENTIALS_INL_H
#undef REEL_EXPONENTIALS_INL_H
#else
#define REEL_EXPONENTIALS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <limits>
#include <numbers>

#include "kernels/support/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr bool kIsSingle = sizeof(hn::TFromD<D>) == 4;
template <class D>
inline constexpr int kFractionBits = std::numeric_limits<hn::TFromD<D>>::digits - 1;

template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
/// Adding this rounds to a whole number, and leaves that number in the last bits.
template <class T>
inline constexpr T kRounder = T(1.5) / std::numeric_limits<T>::epsilon();

/// log(2) as a sum, whose first part is short enough to multiply exactly.
template <class T>
inline constexpr std::array<T, 2> kLnTwo{0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
template <>
inline constexpr std::array<float, 2> kLnTwo<float>{0x1.62e4p-1F, 0x1.7f7d1cp-20F};

// Beyond these, exp is zero or infinite.
template <class D>
inline constexpr hn::TFromD<D> kExpVanishes = kIsSingle<D> ? -104 : -746;
template <class D>
inline constexpr hn::TFromD<D> kExpOverflows = kIsSingle<D> ? 89 : 710;

/// Within this of zero, exp is a normal number.
template <class D>
inline constexpr hn::TFromD<D> kExpIsNormal = kIsSingle<D> ? 87 : 708;

/// Beyond this, tanh rounds to 1 and expm1 of the negative to -1.
inline constexpr int kSaturated = 40;

template <class V>
HWY_INLINE V keep_nan(V x, V y) {
  return hn::IfThenElse(hn::Eq(x, x), y, x);
}

/// The Taylor series of sine or cosine from order kOrder to kLast, as a polynomial in `square`.
template <int kOrder, int kLast, class D, class V>
HWY_INLINE V taylor_terms(D d, V square) {
  constexpr auto kCoefficient = static_cast<hn::TFromD<D>>([] {
    double factorial = 1;
    for (int factor = 2; factor <= kOrder; ++factor) factorial *= factor;
    return (kOrder / 2 % 2 == 0 ? 1 : -1) / factorial;
  }());
  if constexpr (kOrder + 2 > kLast) {
    return hn::Set(d, kCoefficient);
  } else {
    return hn::MulAdd(taylor_terms<kOrder + 2, kLast>(d, square), square, hn::Set(d, kCoefficient));
  }
}

/// exp(x) is 2^twos (1 + excess). The last bits of `rounded` hold twos + kOffset.
template <class D, int kOffset>
struct ReducedExp {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  V rounded, twos, excess;

  HWY_INLINE ReducedExp(D d, V rest)
      : rounded(hn::MulAdd(rest, hn::Set(d, std::numbers::log2e_v<T>),
                           hn::Set(d, kRounder<T> + kOffset))),
        twos(hn::Sub(rounded, hn::Set(d, kRounder<T> + kOffset))),
        excess(rest) {
    for (const T part : kLnTwo<T>) rest = hn::NegMulAdd(twos, hn::Set(d, part), rest);
    // With a negative square, the series are those of cosh and sinh.
    constexpr int kLast = kIsSingle<D> ? 7 : 13;
    const V square = hn::NegMulAdd(rest, rest, hn::Zero(d));
    const V tail =
        hn::MulAdd(taylor_terms<3, kLast>(d, square), rest, taylor_terms<2, kLast>(d, square));
    excess = hn::MulAdd(tail, square, rest);
  }

  /// 2^twos, if the offset is the exponent's bias.
  HWY_INLINE V power() const {
    return hn::BitCast(
        D(), hn::ShiftLeft<kFractionBits<D>>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
  }
};

template <class D, class V>
HWY_INLINE bool is_usual(D d, V x) {
  return hn::AllTrue(d, hn::Lt(hn::Abs(x), hn::Set(d, kExpIsNormal<D>)));
}

/// exp(x) for x up to kExpOverflows, or NaN. Highway's turns NaN into 0, and is too slow for the
/// gradients that need it.
template <class D, class V>
HWY_INLINE V bounded_exp(D d, V x) {
  // Lanes that vanish skip the arithmetic, because underflow is slow on some CPUs.
  const auto vanishes = hn::Lt(x, hn::Set(d, kExpVanishes<D>));
#if HWY_TARGET <= HWY_AVX3
  const ReducedExp<D, 0> parts(d, x);
  const V near_one = hn::Add(parts.excess, hn::Set(d, 1));
  if constexpr (sizeof(V) == 16 && kIsSingle<D>) {
    return V{_mm_maskz_scalef_ps(hn::Not(vanishes).raw, near_one.raw, parts.twos.raw)};
  } else if constexpr (sizeof(V) == 16) {
    return V{_mm_maskz_scalef_pd(hn::Not(vanishes).raw, near_one.raw, parts.twos.raw)};
  } else if constexpr (kIsSingle<D>) {
    return V{_mm512_maskz_scalef_ps(hn::Not(vanishes).raw, near_one.raw, parts.twos.raw)};
  } else {
    return V{_mm512_maskz_scalef_pd(hn::Not(vanishes).raw, near_one.raw, parts.twos.raw)};
  }
#else
  // Outside the usual range the power of two is applied in halves, each of which is normal.
  constexpr int kBias = kExponentBias<hn::TFromD<D>>;
  if (HWY_LIKELY(is_usual(d, x))) {
    const ReducedExp<D, kBias> parts(d, x);
    return hn::MulAdd(parts.excess, parts.power(), parts.power());
  }
  const ReducedExp<D, kBias> parts(d, hn::IfThenZeroElse(vanishes, x));
  const hn::RebindToUnsigned<D> words;
  const auto whole = hn::Add(hn::BitCast(words, parts.rounded), hn::Set(words, kBias)),
             half = hn::ShiftRight<1>(whole);
  const V first = hn::BitCast(d, hn::ShiftLeft<kFractionBits<D>>(half));
  const V second = hn::BitCast(d, hn::ShiftLeft<kFractionBits<D>>(hn::Sub(whole, half)));
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::MulAdd(parts.excess, first, first), second));
#endif
}

template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  if (HWY_TARGET > HWY_AVX3 && HWY_LIKELY(is_usual(d, x))) return bounded_exp(d, x);
  const V limit = hn::Set(d, kExpOverflows<D>);
  return bounded_exp(d, hn::IfThenElse(hn::Gt(x, limit), limit, x));
}

/// exp(-|x|)
template <class D, class V>
HWY_INLINE V decay(D d, V x) {
  return bounded_exp(d, hn::Or(x, hn::SignBit(d)));
}

template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  const V bounded = hn::Min(hn::Max(x, hn::Set(d, -kSaturated)), hn::Set(d, kExpOverflows<D>));
  // Highway's drops the sign of a zero.
  return keep_nan(x, hn::CopySignToAbs(hn::Expm1(d, bounded), x));
}

template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  const V twice = hn::Abs(hn::Add(x, x)), limit = hn::Set(d, kSaturated);
  const ReducedExp<D, kExponentBias<hn::TFromD<D>>> parts(
      d, hn::IfThenElse(hn::Gt(twice, limit), limit, twice));
  const V power = parts.power();
  const V grown = hn::MulAdd(parts.excess, power, hn::Sub(power, hn::Set(d, 1)));
  return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, hn::Set(d, 2))), x);
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V small = decay(d, x), one = hn::Set(d, 1);
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

template <class D, class V>
HWY_INLINE V sigmoid_slope(D d, V x) {
  const V small = decay(d, x);
  return hn::Div(small, hn::MulAdd(small, hn::Add(small, hn::Set(d, 2)), hn::Set(d, 1)));
}

template <class D, class V>
HWY_INLINE V softplus(D d, V x) {
  return hn::Add(hn::Max(x, hn::Zero(d)), hn::Log1p(d, decay(d, x)));
}

}  // namespace reel::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
