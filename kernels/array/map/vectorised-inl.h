// The functions that have a vector version, and the range in which each holds. Included once for
// each target.
#if defined(REEL_MAP_VECTORISED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_MAP_VECTORISED_INL_H
#undef REEL_MAP_VECTORISED_INL_H
#else
#define REEL_MAP_VECTORISED_INL_H
#endif

#include "kernels/array/map/complex-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Function, bool kIsComplex>
struct Vectorised;

struct Everywhere {};

// A range tests the last inputs.
struct NormalAndPositive {
  template <class D, class V>
  static auto holds(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    return hn::And(hn::Ge(x, hn::Set(d, Limits::min())), hn::Le(x, hn::Set(d, Limits::max())));
  }
};

struct AboveMinusOne {
  template <class D, class V>
  static auto holds(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    return hn::And(hn::Gt(x, hn::Set(d, -1)), hn::Le(x, hn::Set(d, Limits::max())));
  }
};

struct ModerateAngle {
  template <class D, class V>
  static auto holds(D d, V x) {
    return hn::Lt(hn::Abs(x), hn::Set(d, math::kLargestAngle<D>));
  }
};

struct ModerateMagnitude {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> z) {
    return math::is_moderate(d, z);
  }
};

// Zeros are common in spectra.
struct ModerateMagnitudeOrZero {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> z) {
    return hn::Or(math::is_moderate(d, z), math::is_zero(d, z));
  }
};

struct ModerateExponent {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> z) {
    return hn::And(hn::Lt(z.re, hn::Set(d, math::kExpIsNormal<D>)), ModerateAngle::holds(d, z.im));
  }
};

struct ModeratePower {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> base, math::Parts<V> exponent) {
    return hn::And(math::is_moderate(d, base),
                   ModerateExponent::holds(d, math::product(exponent, math::log(d, base))));
  }
};

struct ModerateSlopeByBase {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> base, math::Parts<V> exponent) {
    return ModeratePower::holds(d, base, math::less_one(d, exponent));
  }
};

struct ModerateSlopeByExponent {
  template <class D, class V>
  static auto holds(D d, math::Parts<V> exponent, math::Parts<V> base) {
    return ModeratePower::holds(d, base, exponent);
  }
};

// The slopes on vectors.
namespace on_vectors {

template <class V>
HWY_INLINE V number(double value) {
  return hn::Set(hn::DFromV<V>(), value);
}

template <class V>
HWY_INLINE V chain(V gradient, V slope) {
  return hn::IfThenZeroElse(hn::Eq(gradient, number<V>(0)), hn::Mul(gradient, slope));
}

// clang-format off
template <class V> HWY_INLINE V exp(V x) { return math::exp(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V decay(V x) { return math::decay(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V sin(V x) { return math::sine<0>(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V cos(V x) { return math::sine<1>(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V sigmoid(V x) { return math::sigmoid(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V sigmoid_slope(V x) { return math::sigmoid_slope(hn::DFromV<V>(), x); }
template <class V> HWY_INLINE V normal_share_below(V x) { return math::normal_share_below(hn::DFromV<V>(), x); }
// clang-format on

#include "kernels/array/map/slopes-inl.h"

}  // namespace on_vectors

// clang-format off
#define REEL_ON_VECTORS(kIsComplex, Function, Range, parameters, ...) \
  template <>                                                         \
  struct Vectorised<fn::Function, kIsComplex> : Range {               \
    template <class D, class V>                                       \
    HWY_INLINE static auto value parameters { return __VA_ARGS__; }   \
  }
#define REEL_VECTORISED(...) REEL_ON_VECTORS(false, __VA_ARGS__)
#define REEL_UNARY(Function, Range, ...) REEL_VECTORISED(Function, Range, (D d, V x), __VA_ARGS__)
#define REEL_WITH_SLOPE(Function, Range, ...) \
  REEL_UNARY(Function, Range, __VA_ARGS__);   \
  REEL_VECTORISED(Gradient<fn::Function>, Range, (D, V g, V x), on_vectors::gradient(fn::Function(), g, x))

REEL_UNARY(Exp, Everywhere, math::exp(d, x));
REEL_WITH_SLOPE(Expm1, Everywhere, math::expm1(d, x));
REEL_WITH_SLOPE(Tanh, Everywhere, math::tanh(d, x));
REEL_WITH_SLOPE(Sigmoid, Everywhere, math::sigmoid(d, x));
REEL_WITH_SLOPE(Softplus, Everywhere, math::softplus(d, x));
REEL_UNARY(Log, NormalAndPositive, math::natural_log(d, x));
REEL_UNARY(Log2, NormalAndPositive, math::log_in_base<fn::Log2>(d, x));
REEL_UNARY(Log10, NormalAndPositive, math::log_in_base<fn::Log10>(d, x));
REEL_UNARY(Log1p, AboveMinusOne, hn::Log1p(d, x));
REEL_WITH_SLOPE(Sin, ModerateAngle, math::sine<0>(d, x));
REEL_WITH_SLOPE(Cos, ModerateAngle, math::sine<1>(d, x));
REEL_UNARY(Tan, ModerateAngle, hn::Div(math::sine<0>(d, x), math::sine<1>(d, x)));
REEL_UNARY(Atan, Everywhere, math::atan2(d, x, hn::Set(d, 1)));
REEL_WITH_SLOPE(Erf, Everywhere, math::erf(d, x));
REEL_WITH_SLOPE(Gelu, Everywhere, hn::Mul(x, math::normal_share_below(d, x)));
REEL_WITH_SLOPE(Silu, Everywhere, hn::Mul(x, math::sigmoid(d, x)));
REEL_VECTORISED(Atan2, Everywhere, (D d, V y, V x), math::atan2(d, y, x));
REEL_VECTORISED(Remainder, Everywhere, (D d, V x, V divisor), math::remainder(d, x, divisor));
REEL_VECTORISED(PowerBelowPeak, Everywhere, (D d, V x, V peak), math::power_below_peak(d, x, peak));
REEL_VECTORISED(Power, Everywhere, (D d, V base, V exponent), math::pow(d, base, exponent));
REEL_VECTORISED(BaseGradient, Everywhere, (D d, V g, V base, V exponent),
                on_vectors::chain(g, math::slope_by_base(d, base, exponent)));
REEL_VECTORISED(ExponentGradient, NormalAndPositive, (D d, V g, V exponent, V base),
                on_vectors::chain(g, hn::Mul(math::pow(d, base, exponent), math::natural_log(d, base))));

REEL_ON_VECTORS(true, Exp, ModerateExponent, (D d, V z), math::exp_of_parts(d, z));
REEL_ON_VECTORS(true, Chain, Everywhere, (D d, V g, V slope), math::chain_parts(d, g, slope));
REEL_ON_VECTORS(true, Gradient<fn::Exp>, Everywhere, (D d, V g, V y), math::chain_parts(d, g, y));
REEL_ON_VECTORS(true, Log, ModerateMagnitude, (D d, V z), math::log(d, z));
REEL_ON_VECTORS(true, Sqrt, ModerateMagnitude, (D d, V z), math::sqrt(d, z));
REEL_ON_VECTORS(true, Angle, Everywhere, (D d, V z), math::atan2(d, z.im, z.re));
REEL_ON_VECTORS(true, SquaredMagnitude, Everywhere, (D, V z), z.re * z.re + z.im * z.im);
REEL_ON_VECTORS(true, Magnitude, ModerateMagnitudeOrZero, (D, V z), math::magnitude(z));
REEL_ON_VECTORS(true, MagnitudeGradient, ModerateMagnitudeOrZero, (D d, V g, math::Parts<V> z),
                math::along(d, z, g));
REEL_ON_VECTORS(true, Power, ModeratePower, (D d, V base, V exponent),
                math::pow_of_parts(d, base, exponent));
REEL_ON_VECTORS(true, BaseGradient, ModerateSlopeByBase, (D d, V g, V base, V exponent),
                math::chain_parts(d, g, math::product(exponent, math::pow_of_parts(d, base, math::less_one(d, exponent)))));
REEL_ON_VECTORS(true, ExponentGradient, ModerateSlopeByExponent, (D d, V g, V exponent, V base),
                math::chain_parts(d, g, math::product(math::pow_of_parts(d, base, exponent), math::log(d, base))));
#undef REEL_ON_VECTORS
#undef REEL_WITH_SLOPE
#undef REEL_UNARY
#undef REEL_VECTORISED
// clang-format on

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
