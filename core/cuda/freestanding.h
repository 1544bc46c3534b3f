// The little of the standard library that generated kernels use, since NVRTC has none. The maths
// functions are NVRTC's built-in ones, which are those that nvcc calls.
#pragma once

#ifdef __CUDACC_RTC__

using int32_t = int;
using int64_t = long long;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace std {

using ::atan, ::atan2, ::ceil, ::copysign, ::cos, ::erf, ::erfc, ::exp, ::expm1, ::fabs, ::floor,
    ::fmod, ::frexp, ::hypot, ::isinf, ::log, ::log1p, ::pow, ::rint, ::sin, ::sqrt, ::tan, ::tanh;

template <class T>
class complex;
class ostream;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class T>
inline constexpr bool is_same_v<T, T> = true;
template <class T>
inline constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;

template <class A, class B>
concept same_as = is_same_v<A, B>;
template <class T>
concept floating_point = is_floating_point_v<T>;
template <class T>
concept signed_integral = same_as<T, int32_t> || same_as<T, int64_t>;
template <class T>
concept integral =
    signed_integral<T> || same_as<T, bool> || same_as<T, uint32_t> || same_as<T, uint64_t>;
template <class T>
inline constexpr bool is_integral_v = integral<T>;

template <bool kFirst, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool kFirst, class A, class B>
using conditional_t = typename conditional<kFirst, A, B>::type;
template <class T>
using make_unsigned_t = conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
constexpr const T& min(const T& a, const T& b) {
  return b < a ? b : a;
}
template <class T>
constexpr const T& max(const T& a, const T& b) {
  return a < b ? b : a;
}

template <class T>
struct numeric_limits {
  static constexpr T max() { return static_cast<T>(~make_unsigned_t<T>(0) >> 1); }
  static constexpr T min() { return -max() - 1; }
};
template <>
struct numeric_limits<float> {
  static constexpr int max_exponent = 128;
  static constexpr float max() { return 0x1.fffffep127F; }
  static constexpr float min() { return 0x1p-126F; }
  static constexpr float epsilon() { return 0x1p-23F; }
};
template <>
struct numeric_limits<double> {
  static constexpr int max_exponent = 1024;
  static constexpr double max() { return 0x1.fffffffffffffp1023; }
  static constexpr double min() { return 0x1p-1022; }
  static constexpr double epsilon() { return 0x1p-52; }
};

namespace numbers {

template <class T>
inline constexpr T sqrt2_v = static_cast<T>(1.4142135623730950488);
template <class T>
inline constexpr T ln2_v = static_cast<T>(0.69314718055994530942);
inline constexpr double sqrt2 = sqrt2_v<double>, log2e = 1.4426950408889634074,
                        log10e = 0.43429448190325182765, inv_sqrtpi = 0.56418958354775628695;

}  // namespace numbers
}  // namespace std

#endif
