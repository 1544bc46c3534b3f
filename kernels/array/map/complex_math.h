// Complex functions that keep their digits at the ends of the range, and near 1.
#pragma once

#include <numbers>

#include "core/number.h"

namespace reel::detail {

/// Within a factor of 1.5 of the magnitude, and much cheaper.
template <class T>
REEL_HD RealOf<T> rough_size(T x) {
  if constexpr (kIsComplex<T>) {
    return std::fabs(x.re) + std::fabs(x.im);
  } else {
    return std::fabs(x);
  }
}

template <class T>
inline constexpr T kNearOverflow = std::numeric_limits<T>::max() / 4;
/// Makes any subnormal number normal.
template <class T>
inline constexpr T kLift = 0x1p56;

/// A power of four by which numbers of this size neither overflow when added nor are subnormal.
template <class T>
REEL_HD T safe_scale(T size) {
  if (size > kNearOverflow<T>) return T(0.25);
  return size < 4 * std::numeric_limits<T>::min() ? T(kLift<T>) : T(1);
}

template <class T>
REEL_HD T quotient(T a, T b) {
  return a / b;
}

/// Smith's method, rescaled. Its cases share their divisions, because a vector computes them all.
template <class T>
REEL_HD Complex<T> quotient(Complex<T> a, Complex<T> b) {
  // Either may be subnormal, so both are scaled up wherever there is room.
  const T size = rough_size(a) + rough_size(b);
  const T scale = size > kNearOverflow<T> ? T(0.25) : size < T(0x1p64) ? T(kLift<T>) : T(1);
  const bool is_steep = std::fabs(b.re) < std::fabs(b.im);
  const Complex<T> top = (is_steep ? Complex<T>(a.im, -a.re) : a) * scale;
  const Complex<T> bottom = (is_steep ? Complex<T>(b.im, -b.re) : b) * scale;
  // A real divisor must not mix the parts, one of which may be infinite.
  const bool mixes = bottom.im != 0;
  const T ratio = bottom.im / bottom.re;
  const T divisor = bottom.re + (mixes ? bottom.im * ratio : T(-0.0));
  return {(top.re + (mixes ? top.im * ratio : T(-0.0))) / divisor,
          (top.im - (mixes ? top.re * ratio : T(0))) / divisor};
}

/// z / |z|
template <class T>
REEL_HD Complex<T> direction(Complex<T> z) {
  z = z * safe_scale(rough_size(z));
  const T length = magnitude(z);
  return {z.re / length, z.im / length};
}

}  // namespace reel::detail

namespace reel::detail::fn {

template <class T>
REEL_HD Complex<T> sqrt(Complex<T> z) {
  if (z == Complex<T>(0)) return {0, z.im};
  if (std::isinf(z.im)) return {std::fabs(z.im), z.im};
  const T scale = safe_scale(rough_size(z));
  T larger = std::sqrt((magnitude(z * scale) + std::fabs(z.re * scale)) / 2);
  if (scale != 1) larger /= std::sqrt(scale);
  const T smaller = z.im / (2 * larger);
  if (z.re >= 0) return {larger, smaller};
  return {std::fabs(smaller), std::copysign(larger, z.im)};
}

template <class T>
REEL_HD Complex<T> exp(Complex<T> z) {
  if (z.im == 0) return {std::exp(z.re), z.im};
  const Complex<T> turn(std::cos(z.im), std::sin(z.im));
  if (z.re < (std::numeric_limits<T>::max_exponent - 1) * std::numbers::ln2_v<T>)
    return turn * std::exp(z.re);
  // The parts may be finite though the magnitude is not.
  const T root = std::exp(z.re / 2);
  return turn * root * root;
}

template <class T>
REEL_HD_OUT_OF_LINE Complex<T> log(Complex<T> z) {
  const T angle = std::atan2(z.im, z.re), squared = z.re * z.re + z.im * z.im;
  if (squared >= std::numeric_limits<T>::min() && is_finite(squared)) {
    // Near 1, what rounding took from the square is a large share of its logarithm.
    const T lost = ((z.re - 1) * (z.re + 1) + z.im * z.im) - (squared - 1);
    return {std::log(squared) / 2 + lost / (squared + 1), angle};
  }
  const T scale = safe_scale(rough_size(z));
  return {std::log(magnitude(z * scale)) - std::log(scale), angle};
}

template <class T>
REEL_HD_OUT_OF_LINE Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  if (exponent == Complex<T>(0)) return 1;
  if (base == Complex<T>(0) && exponent.re > 0 && !is_nan(exponent.im)) return 0;
  return exp(exponent * log(base));
}

}  // namespace reel::detail::fn
