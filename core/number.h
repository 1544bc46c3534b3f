// The element types as kernels see them, on the host and on the device.
#pragma once

#include <reel/core/dtype.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/platform/compiler.h"

namespace reel::detail {

/// Laid out as std::complex, which device code cannot use and whose product does not vectorise.
template <class T>
struct Complex {
  T re, im;

  Complex() = default;
  REEL_HD constexpr Complex(T real, T imaginary = 0) : re(real), im(imaginary) {}

  REEL_HD friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  REEL_HD friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  REEL_HD friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  REEL_HD friend Complex operator*(Complex a, Complex b) {
    return {unfused(a.re * b.re) - unfused(a.im * b.im),
            unfused(a.re * b.im) + unfused(a.im * b.re)};
  }
  REEL_HD friend Complex operator*(Complex a, T b) { return {a.re * b, a.im * b}; }
  // Smith's method: the squared magnitude of b is never formed, so it cannot overflow.
  REEL_HD friend Complex operator/(Complex a, Complex b) {
    if (b.im == 0) return {a.re / b.re, a.im / b.re};
    if (std::fabs(b.re) >= std::fabs(b.im)) {
      const T ratio = b.im / b.re, scale = b.re + b.im * ratio;
      return {(a.re + unfused(a.im * ratio)) / scale, (a.im - unfused(a.re * ratio)) / scale};
    }
    const T ratio = b.re / b.im, scale = b.re * ratio + b.im;
    return {(unfused(a.re * ratio) + a.im) / scale, (unfused(a.im * ratio) - a.re) / scale};
  }
  REEL_HD friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  REEL_HD Complex& operator+=(Complex other) { return *this = *this + other; }
};

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<Complex<T>> = true;

template <class T>
struct RealPart {
  using Type = T;
};
template <class T>
struct RealPart<Complex<T>> {
  using Type = T;
};
template <class T>
using RealOf = typename RealPart<T>::Type;

template <class T>
concept Inexact = std::is_floating_point_v<RealOf<T>>;

/// The type in which values of T are accumulated.
template <class T>
using WideOf = std::conditional_t<kIsComplex<T>, Complex<double>,
                                  std::conditional_t<Inexact<T>, double, int64_t>>;

template <class T>
REEL_HD T conjugate(T x) {
  if constexpr (kIsComplex<T>) x.im = -x.im;
  return x;
}

template <class T>
REEL_HD RealOf<T> magnitude(T x) {
  if constexpr (kIsComplex<T>) {
    return std::hypot(x.re, x.im);
  } else {
    return std::fabs(x);
  }
}

template <class T>
REEL_HD bool is_nan(T x) {
  return !(x == x);  // NOLINT(misc-redundant-expression): this form vectorises
}

template <class T>
REEL_HD bool is_finite(T x) {
  return x - x == T(0);  // NOLINT(misc-redundant-expression): this form vectorises
}

/// A cast that is defined for every value: to an integer it saturates and takes NaN to 0, and to a
/// real type it drops the imaginary part.
template <class To, class From>
REEL_HD To convert(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return !(x == From(0));
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {static_cast<RealOf<To>>(x.re), static_cast<RealOf<To>>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<RealOf<To>>(x));
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(x.re);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLowest = std::numeric_limits<To>::min();
    constexpr To kHighest = std::numeric_limits<To>::max();
    if (is_nan(x)) return 0;
    if (x <= static_cast<From>(kLowest)) return kLowest;
    return x >= -static_cast<From>(kLowest) ? kHighest : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

/// Calls `visit.template operator()<T>()` with the element type of `dtype`.
template <class Visit>
decltype(auto) with_type(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::Bool: return visit.template operator()<bool>();
    case DType::Int32: return visit.template operator()<int32_t>();
    case DType::Int64: return visit.template operator()<int64_t>();
    case DType::Float32: return visit.template operator()<float>();
    case DType::Float64: return visit.template operator()<double>();
    case DType::Complex64: return visit.template operator()<Complex<float>>();
    default: return visit.template operator()<Complex<double>>();
  }
}

/// The same for a dtype known to be Float32 or Float64.
template <class Visit>
decltype(auto) with_floating_type(DType dtype, Visit&& visit) {
  if (dtype == DType::Float32) return visit.template operator()<float>();
  return visit.template operator()<double>();
}

/// The same for a floating or complex dtype.
template <class Visit>
void with_inexact_type(DType dtype, Visit&& visit) {
  with_type(dtype, [&]<class T>() {
    if constexpr (Inexact<T>) visit.template operator()<T>();
  });
}

/// Calls `visit.template operator()<Wide>()` with double or Complex<double>.
template <class Visit>
decltype(auto) with_wide_type(DType dtype, Visit&& visit) {
  if (is_complex(dtype)) return visit.template operator()<Complex<double>>();
  return visit.template operator()<double>();
}

/// Element `index` of a floating or complex array whose dtype is known only at run time.
template <class Wide>
REEL_HD Wide load_as(const void* array, DType dtype, int64_t index) {
  if (dtype == DType::Float32) return convert<Wide>(static_cast<const float*>(array)[index]);
  if (dtype == DType::Float64) return convert<Wide>(static_cast<const double*>(array)[index]);
  if (dtype == DType::Complex64) {
    return convert<Wide>(static_cast<const Complex<float>*>(array)[index]);
  }
  return convert<Wide>(static_cast<const Complex<double>*>(array)[index]);
}

template <class Wide>
REEL_HD void store_as(void* array, DType dtype, int64_t index, Wide value) {
  if (dtype == DType::Float32) {
    static_cast<float*>(array)[index] = convert<float>(value);
  } else if (dtype == DType::Float64) {
    static_cast<double*>(array)[index] = convert<double>(value);
  } else if (dtype == DType::Complex64) {
    static_cast<Complex<float>*>(array)[index] = convert<Complex<float>>(value);
  } else {
    static_cast<Complex<double>*>(array)[index] = convert<Complex<double>>(value);
  }
}

/// One element of any dtype, as bytes in a parameter block.
struct Constant {
  uint64_t bits[2] = {};

  template <class T>
  REEL_HD T as() const {
    T value;
    memcpy(static_cast<void*>(&value), bits, sizeof(T));
    return value;
  }
};

REEL_HD constexpr int64_t ceil_div(int64_t count, int64_t divisor) {
  return count / divisor + (count % divisor > 0 ? 1 : 0);
}

REEL_HD constexpr int64_t round_up(int64_t count, int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

}  // namespace reel::detail
