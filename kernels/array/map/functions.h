// The elementwise functions, each written once for the CPU and the GPU.
//
// A function has a name and value<T>(), whose constraint says which dtypes it takes and whose
// signature gives its operands. To add one, write it here and list it in function_list.h. A unary
// one gets its gradient from a rule in slopes-inl.h. NVRTC compiles this too, so of the standard
// library it may use only what core/cuda/freestanding.h has.
#pragma once

#include <algorithm>
#include <numbers>

#include "kernels/array/map/complex_math.h"
#include "kernels/support/chain.h"

namespace reel::detail::fn {

template <class T>
concept Real = !kIsComplex<T>;
template <class T>
concept Number = !std::is_same_v<T, bool>;
template <class T>
concept RealNumber = Real<T> && Number<T>;
template <class T>
concept Floating = std::is_floating_point_v<T>;
template <class T>
concept ComplexNumber = kIsComplex<T>;
template <class T>
concept Truth = std::is_same_v<T, bool>;

// Integers wrap around, as in NumPy, where signed overflow would be undefined.
template <class T>
REEL_HD auto wrapping(T x) {
  if constexpr (std::is_integral_v<T> && Number<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

using detail::chain;

/// chain() for a slope of 1 / divisor, which might overflow alone.
template <class T>
REEL_HD T chain_divided(T gradient, T divisor) {
  const T ratio = quotient(gradient, conjugate(divisor));
  return gradient == T(0) ? T(0) : ratio;
}

// clang-format off
#define REEL_FUNCTION(Name, text, Domain, Result, parameters, ...)      \
  struct Name {                                                         \
    static constexpr const char* kName = text;                          \
    template <Domain T>                                                 \
    REEL_HD static Result value parameters { return __VA_ARGS__; }      \
  }

// ---- arithmetic
REEL_FUNCTION(Add, "add", class, T, (T a, T b), static_cast<T>(wrapping(a) + wrapping(b)));
REEL_FUNCTION(Subtract, "subtract", Number, T, (T a, T b), static_cast<T>(wrapping(a) - wrapping(b)));
REEL_FUNCTION(Multiply, "multiply", Number, T, (T a, T b), static_cast<T>(wrapping(a) * wrapping(b)));
REEL_FUNCTION(Divide, "divide", Inexact, T, (T a, T b), quotient(a, b));
REEL_FUNCTION(Negate, "negate", Number, T, (T x), static_cast<T>(-wrapping(x)));
REEL_FUNCTION(Maximum, "maximum", Real, T, (T a, T b), ((a > b) | is_nan(a)) ? a : b);
REEL_FUNCTION(Minimum, "minimum", Real, T, (T a, T b), ((a < b) | is_nan(a)) ? a : b);
REEL_FUNCTION(Clamp, "clamp", RealNumber, T, (T x, T low, T high),
              is_nan(low) ? low : is_nan(high) ? high : std::min(std::max(x, low), high));
REEL_FUNCTION(Where, "where", class, T, (bool condition, T a, T b), condition ? a : b);
REEL_FUNCTION(Sign, "sign", RealNumber, T, (T x), x > 0 ? T(1) : x < 0 ? T(-1) : x);
REEL_FUNCTION(Floor, "floor", Floating, T, (T x), std::floor(x));
REEL_FUNCTION(Ceil, "ceil", Floating, T, (T x), std::ceil(x));
REEL_FUNCTION(Round, "round", Floating, T, (T x), std::rint(x));
REEL_FUNCTION(Atan2, "atan2", Floating, T, (T y, T x), std::atan2(y, x));
// Its own gradient too: that scales g where this scales x.
REEL_FUNCTION(LeakyRelu, "leaky_relu", Floating, T, (T scaled, T x, T slope), x > 0 ? scaled : scaled * slope);

// ---- tests
REEL_FUNCTION(Equal, "equal", class, bool, (T a, T b), a == b);
REEL_FUNCTION(NotEqual, "not_equal", class, bool, (T a, T b), !(a == b));
REEL_FUNCTION(Less, "less", Real, bool, (T a, T b), a < b);
REEL_FUNCTION(LessEqual, "less_equal", Real, bool, (T a, T b), a <= b);
REEL_FUNCTION(IsFinite, "isfinite", Inexact, bool, (T x), is_finite(x));
REEL_FUNCTION(And, "logical_and", Truth, T, (T a, T b), a && b);
// Which operand a clamp gives. With a NaN among them it is none.
REEL_FUNCTION(ClampKeeps, "clamp_mask", Floating, bool, (T x, T low, T high), (x >= low) & (x <= high));
REEL_FUNCTION(ClampRaises, "clamp_mask", Floating, bool, (T x, T low, T high), (x < low) & (low <= high));
REEL_FUNCTION(ClampLowers, "clamp_mask", Floating, bool, (T x, T low, T high), Maximum::value(x, low) > high);

// ---- complex parts
REEL_FUNCTION(Conjugate, "conj", ComplexNumber, T, (T z), conjugate(z));
REEL_FUNCTION(Magnitude, "abs", ComplexNumber, RealOf<T>, (T z), magnitude(z));
REEL_FUNCTION(SquaredMagnitude, "power", ComplexNumber, RealOf<T>, (T z), z.re * z.re + z.im * z.im);
REEL_FUNCTION(Angle, "angle", ComplexNumber, RealOf<T>, (T z), std::atan2(z.im, z.re));
REEL_FUNCTION(MakeComplex, "complex", Floating, Complex<T>, (T re, T im), {re, im});

// ---- gradients of the functions of several arguments; g is the gradient of the result
REEL_FUNCTION(Chain, "multiply_backward", Inexact, T, (T g, T slope), chain(g, slope));
REEL_FUNCTION(NumeratorGradient, "divide_backward", Inexact, T, (T g, T b),
              chain_divided(g, b));
// As in PyTorch, a tie shares the gradient.
REEL_FUNCTION(MaximumGradient, "maximum_backward", Floating, T, (T g, T a, T b),
              a < b ? T(0) : a == b ? g / 2 : g);
REEL_FUNCTION(ClampGradient, "clamp_backward", Floating, T, (T g, T x, T low, T high),
              ClampKeeps::value(x, low, high) ? g : T(0));
REEL_FUNCTION(SquaredErrorGradient, "mse_loss_backward", Inexact, T, (T g, T a, T b, T scale),
              g == T(0) ? T(0) : (a - b) * (g * scale));
REEL_FUNCTION(RmsGradient, "rms_backward", Floating, T, (T g, T rms), rms == 0 ? T(0) : chain_divided(g, rms));
REEL_FUNCTION(MagnitudeGradient, "abs_backward", ComplexNumber, T, (RealOf<T> g, T z),
              g == 0 || z == T(0) ? T(0) : direction(z) * g);
REEL_FUNCTION(SquaredMagnitudeGradient, "power_backward", ComplexNumber, T, (RealOf<T> g, T z),
              T(chain(g + g, z.re), chain(g + g, z.im)));
REEL_FUNCTION(AngleGradient, "angle_backward", ComplexNumber, T, (RealOf<T> g, T z),
              g == 0 || z == T(0) ? T(0) : quotient(T(0, g), conjugate(z)));
// clang-format on

struct DenominatorGradient {
  static constexpr const char* kName = "divide_backward";
  template <Inexact T>
  REEL_HD static T value(T g, T a, T b) {
    // A large factor meets a small one first, so nothing leaves the range unless the result does.
    const T y = conjugate(quotient(a, b));
    const bool balances = (rough_size(g) < 1) != (rough_size(y) < 1);
    const T first = balances ? g : T(1), last = balances ? T(1) : g;
    const T product = quotient(first * y, conjugate(b)) * last;
    return g == T(0) ? T(0) : -product;
  }
};

struct Remainder {
  static constexpr const char* kName = "remainder";
  template <RealNumber T>
  REEL_HD static T value(T x, T divisor) {
    if constexpr (Floating<T>) {
      const T rest = std::fmod(x, divisor);
      return std::copysign(rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest,
                           divisor);
    } else {
      const T rest = divisor == 0 || divisor == -1 ? 0 : x % divisor;
      return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
    }
  }
};

using std::exp, std::log, std::sqrt, std::pow;

// From here on, CUDA reduces a float's angle by some 70 instructions over an array on the stack.
// Those are better called than copied into every loop.
#ifdef __CUDA_ARCH__
inline constexpr float kHugeAngle = 105615;
inline __device__ __noinline__ float huge_sin(float x) { return std::sin(x); }
inline __device__ __noinline__ float huge_cos(float x) { return std::cos(x); }
#endif

template <Floating T>
REEL_HD T sin(T x) {
#ifdef __CUDA_ARCH__
  if (sizeof(T) == sizeof(float) && std::fabs(x) >= kHugeAngle) return huge_sin(x);
#endif
  return std::sin(x);
}

template <Floating T>
REEL_HD T cos(T x) {
#ifdef __CUDA_ARCH__
  if (sizeof(T) == sizeof(float) && std::fabs(x) >= kHugeAngle) return huge_cos(x);
#endif
  return std::cos(x);
}

/// exp(-|x|)
template <class T>
REEL_HD T decay(T x) {
  return std::exp(-std::fabs(x));
}

template <class T>
REEL_HD T sigmoid(T x) {
  const T small = decay(x);
  return (x < 0 ? small : T(1)) / (1 + small);
}

template <class T>
REEL_HD T sigmoid_slope(T x) {
  const T small = decay(x);
  return small / (small * (small + 2) + 1);
}

/// The binary exponent's share is computed apart and has hardly any error, so a power of the base
/// gives a whole number with any maths library. Base::kLogOfTwo is short enough to multiply
/// exactly.
template <class Base, class T>
REEL_HD T log_in_base(T x) {
  int exponent = 0;
  const T fraction = std::frexp(x, &exponent);
  const bool is_low = fraction < std::numbers::sqrt2_v<T> / 2;
  const auto twos = static_cast<T>(is_low ? exponent - 1 : exponent);
  const T rest = std::log(is_low ? 2 * fraction : fraction) * T(Base::kLogOfE);
  return twos * T(Base::kLogOfTwo) + (rest + twos * T(Base::kLogOfTwoRest));
}

struct Log10 {
  static constexpr const char* kName = "log10";
  static constexpr double kLogOfE = std::numbers::log10e;
  static constexpr double kLogOfTwo = 1233.0 / 4096, kLogOfTwoRest = 4.605038981195214e-06;
  template <Floating T>
  REEL_HD static T value(T x) {
    return log_in_base<Log10>(x);
  }
};

struct Log2 {
  static constexpr const char* kName = "log2";
  static constexpr double kLogOfE = std::numbers::log2e, kLogOfTwo = 1, kLogOfTwoRest = 0;
  template <Floating T>
  REEL_HD static T value(T x) {
    return log_in_base<Log2>(x);
  }
};

inline constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
inline constexpr double kErfSlopeAtZero = 2 * std::numbers::inv_sqrtpi;
inline constexpr double kNormalPeak = kRootOfHalf * std::numbers::inv_sqrtpi;

template <class T>
REEL_HD T normal_share_below(T x) {
  return std::erfc(x * T(-kRootOfHalf)) / 2;
}

struct Abs {
  static constexpr const char* kName = "abs";
  template <RealNumber T>
  REEL_HD static T value(T x) {
    if constexpr (Floating<T>) return std::fabs(x);
    return x < 0 ? Negate::value(x) : x;
  }
};

// clang-format off
REEL_FUNCTION(Square, "square", Number, T, (T x), Multiply::value(x, x));
REEL_FUNCTION(Cube, "pow", Floating, T, (T x), x * x * x);
REEL_FUNCTION(Relu, "relu", RealNumber, T, (T x), x < 0 ? T(0) : x);
REEL_FUNCTION(Sqrt, "sqrt", Inexact, T, (T x), sqrt(x));
REEL_FUNCTION(Exp, "exp", Inexact, T, (T x), exp(x));
REEL_FUNCTION(Expm1, "expm1", Floating, T, (T x), std::expm1(x));
REEL_FUNCTION(Log, "log", Inexact, T, (T x), log(x));
REEL_FUNCTION(Log1p, "log1p", Floating, T, (T x), std::log1p(x));
REEL_FUNCTION(Tanh, "tanh", Floating, T, (T x), std::tanh(x));
REEL_FUNCTION(Sigmoid, "sigmoid", Floating, T, (T x), sigmoid(x));
REEL_FUNCTION(Softplus, "softplus", Floating, T, (T x), Relu::value(x) + std::log1p(decay(x)));
REEL_FUNCTION(Sin, "sin", Floating, T, (T x), sin(x));
REEL_FUNCTION(Cos, "cos", Floating, T, (T x), cos(x));
REEL_FUNCTION(Tan, "tan", Floating, T, (T x), std::tan(x));
REEL_FUNCTION(Atan, "atan", Floating, T, (T x), std::atan(x));
REEL_FUNCTION(Erf, "erf", Floating, T, (T x), std::erf(x));
REEL_FUNCTION(Gelu, "gelu", Floating, T, (T x), x * normal_share_below(x));
REEL_FUNCTION(Silu, "silu", Floating, T, (T x), x * sigmoid(x));
REEL_FUNCTION(Power, "pow", Inexact, T, (T base, T exponent), pow(base, exponent));

// ---- the slopes on numbers
template <class T> REEL_HD T number(double value) { return T(static_cast<RealOf<T>>(value)); }
template <class T> REEL_HD T sign(T x) { return Sign::value(x); }
template <class T> REEL_HD T where(bool condition, T a, T b) { return condition ? a : b; }
/// |x|, but at least 1 and finite.
template <class T> REEL_HD T size_from_one(T x) {
  return Minimum::value(Maximum::value(std::fabs(x), T(1)), std::numeric_limits<T>::max());
}
// clang-format on

#include "kernels/array/map/slopes-inl.h"

template <class Function>
inline constexpr bool kSlopeOfResult =
    std::is_same_v<Function, Relu> || std::is_same_v<Function, Sqrt> ||
    std::is_same_v<Function, Exp> || std::is_same_v<Function, Tan>;

struct BaseGradient {
  static constexpr const char* kName = "pow_backward";
  template <Inexact T>
  REEL_HD static T value(T g, T base, T exponent) {
    if (exponent == T(0)) return chain(g, T(0));
    if constexpr (Floating<T>) {
      // Here exponent - 1 may be rounded, and the power would magnify that error.
      const bool rounds = exponent < T(0.5) || exponent > 1 / std::numeric_limits<T>::epsilon();
      if (rounds && base != 0 && is_finite(base))
        return chain(g, exponent * std::pow(base, exponent) / base);
    }
    return chain(g, exponent * Power::value(base, exponent - T(1)));
  }
};

struct ExponentGradient {
  static constexpr const char* kName = "pow_backward";
  template <Inexact T>
  REEL_HD static T value(T g, T exponent, T base) {
    // As in PyTorch, a finite power of zero has no slope.
    if (base == T(0) && convert<RealOf<T>>(exponent) >= 0 && !is_nan(exponent)) return T(0);
    return chain(g, Power::value(base, exponent) * Log::value(base));
  }
};

/// The backward pass of a unary function.
template <class Function>
struct Gradient {
  struct Text {
    char letters[32];
  };
  static constexpr Text kText = [] {
    Text text{};
    char* end = text.letters;
    for (const char* letter = Function::kName; *letter != '\0'; ++letter) *end++ = *letter;
    for (const char letter : "_backward") *end++ = letter;
    return text;
  }();
  static constexpr const char* kName = kText.letters;
  template <Inexact T>
    requires requires(T x) { Function::template value<T>(x); }
  REEL_HD static T value(T g, T point) {
    return gradient(Function(), g, point);
  }
};

}  // namespace reel::detail::fn
