// The elementwise functions, each written once for the CPU and the GPU.
//
// A function has a name and value<T>(), whose constraint says which dtypes it takes and whose
// signature gives its operands. A unary one may add slope<T>(), its derivative, of the argument or
// (with kSlopeOfResult) of the result. To add one, write it here and list it in map.h.
#pragma once

#include <array>

#include "core/number.h"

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

/// gradient * conj(slope), and exactly zero for a zero gradient whatever the slope.
template <class T>
REEL_HD T chain(T gradient, T slope) {
  const T product = gradient * conjugate(slope);
  return gradient == T(0) ? T(0) : product;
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
REEL_FUNCTION(Divide, "divide", Inexact, T, (T a, T b), a / b);
REEL_FUNCTION(Negate, "negate", Number, T, (T x), static_cast<T>(-wrapping(x)));
REEL_FUNCTION(Maximum, "maximum", Real, T, (T a, T b), (a > b) | is_nan(a) ? a : b);
REEL_FUNCTION(Minimum, "minimum", Real, T, (T a, T b), (a < b) | is_nan(a) ? a : b);
REEL_FUNCTION(Clamp, "clamp", RealNumber, T, (T x, T low, T high),
              Minimum::value(Maximum::value(x, low), high));
REEL_FUNCTION(Where, "where", class, T, (bool condition, T a, T b), condition ? a : b);
REEL_FUNCTION(Sign, "sign", RealNumber, T, (T x), x > 0 ? T(1) : x < 0 ? T(-1) : x);
REEL_FUNCTION(Floor, "floor", Floating, T, (T x), std::floor(x));
REEL_FUNCTION(Ceil, "ceil", Floating, T, (T x), std::ceil(x));
REEL_FUNCTION(Round, "round", Floating, T, (T x), std::rint(x));

// ---- tests
REEL_FUNCTION(Equal, "equal", class, bool, (T a, T b), a == b);
REEL_FUNCTION(NotEqual, "not_equal", class, bool, (T a, T b), !(a == b));
REEL_FUNCTION(Less, "less", Real, bool, (T a, T b), a < b);
REEL_FUNCTION(LessEqual, "less_equal", Real, bool, (T a, T b), a <= b);
REEL_FUNCTION(IsFinite, "isfinite", Inexact, bool, (T x), is_finite(x));
REEL_FUNCTION(And, "logical_and", Truth, T, (T a, T b), a && b);

// ---- complex parts
REEL_FUNCTION(Conjugate, "conj", ComplexNumber, T, (T z), conjugate(z));
REEL_FUNCTION(Magnitude, "abs", ComplexNumber, RealOf<T>, (T z), magnitude(z));
REEL_FUNCTION(SquaredMagnitude, "power", ComplexNumber, RealOf<T>, (T z), z.re * z.re + z.im * z.im);
REEL_FUNCTION(Angle, "angle", ComplexNumber, RealOf<T>, (T z), std::atan2(z.im, z.re));
REEL_FUNCTION(MakeComplex, "complex", Floating, Complex<T>, (T re, T im), {re, im});

// ---- gradients of the functions of several arguments; g is the gradient of the result
REEL_FUNCTION(Chain, "multiply_backward", Inexact, T, (T g, T slope), chain(g, slope));
REEL_FUNCTION(NumeratorGradient, "divide_backward", Inexact, T, (T g, T b),
              g == T(0) ? T(0) : g / conjugate(b));
REEL_FUNCTION(DenominatorGradient, "divide_backward", Inexact, T, (T g, T a, T b),
              chain(g, -(a / b) / b));
// As in PyTorch, a tie shares the gradient.
REEL_FUNCTION(MaximumGradient, "maximum_backward", Floating, T, (T g, T a, T b),
              a < b ? T(0) : a == b ? g / 2 : g);
REEL_FUNCTION(ClampGradient, "clamp_backward", Floating, T, (T g, T x, T low, T high),
              (x >= low) & (x <= high) ? g : T(0));
REEL_FUNCTION(SquaredErrorGradient, "mse_loss_backward", Inexact, T, (T g, T a, T b, T scale),
              g == T(0) ? T(0) : (a - b) * (g * scale));
REEL_FUNCTION(RmsGradient, "rms_backward", Floating, T, (T g, T rms),
              (g == 0) | (rms == 0) ? T(0) : g / rms);
REEL_FUNCTION(MagnitudeGradient, "abs_backward", ComplexNumber, T, (RealOf<T> g, T z),
              g == 0 || z == T(0) ? T(0) : z / T(magnitude(z)) * g);
REEL_FUNCTION(SquaredMagnitudeGradient, "power_backward", ComplexNumber, T, (RealOf<T> g, T z),
              T(chain(g + g, z.re), chain(g + g, z.im)));
REEL_FUNCTION(AngleGradient, "angle_backward", ComplexNumber, T, (RealOf<T> g, T z),
              g == 0 || z == T(0) ? T(0) : T(0, g) / conjugate(z));
#undef REEL_FUNCTION
// clang-format on

struct OfArgument {
  static constexpr bool kSlopeOfResult = false;
};
struct OfResult {
  static constexpr bool kSlopeOfResult = true;
};

struct Square : OfArgument {
  static constexpr const char* kName = "square";
  template <Number T>
  REEL_HD static T value(T x) {
    return Multiply::value(x, x);
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return x + x;
  }
};

struct Abs : OfArgument {
  static constexpr const char* kName = "abs";
  template <RealNumber T>
  REEL_HD static T value(T x) {
    if constexpr (Floating<T>) return std::fabs(x);
    return x < 0 ? Negate::value(x) : x;
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return Sign::value(x);
  }
};

struct Relu : OfResult {
  static constexpr const char* kName = "relu";
  template <RealNumber T>
  REEL_HD static T value(T x) {
    return x < 0 ? T(0) : x;
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return y > 0 ? T(1) : T(0);
  }
};

struct Sqrt : OfResult {
  static constexpr const char* kName = "sqrt";
  template <Inexact T>
  REEL_HD static T value(T x) {
    if constexpr (kIsComplex<T>) {
      if (x == T(0)) return {0, x.im};
      const auto larger = std::sqrt(magnitude(x) / 2 + std::fabs(x.re) / 2);
      const auto smaller = x.im / (2 * larger);
      return x.re >= 0 ? T(larger, smaller) : T(std::fabs(smaller), std::copysign(larger, x.im));
    } else {
      return std::sqrt(x);
    }
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return T(0.5) / y;
  }
};

struct Exp : OfResult {
  static constexpr const char* kName = "exp";
  template <Inexact T>
  REEL_HD static T value(T x) {
    if constexpr (kIsComplex<T>) {
      if (x.im == 0) return {std::exp(x.re), x.im};
      return T(std::cos(x.im), std::sin(x.im)) * std::exp(x.re);
    } else {
      return std::exp(x);
    }
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return y;
  }
};

struct Expm1 : OfResult {
  static constexpr const char* kName = "expm1";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::expm1(x);
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return y + 1;
  }
};

struct Log : OfArgument {
  static constexpr const char* kName = "log";
  template <Inexact T>
  REEL_HD static T value(T x) {
    if constexpr (kIsComplex<T>) {
      return {std::log(magnitude(x)), Angle::value(x)};
    } else {
      return std::log(x);
    }
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return T(1) / x;
  }
};

struct Log10 : OfArgument {
  static constexpr const char* kName = "log10";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::log10(x);
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return T(0.4342944819032518) / x;
  }
};

struct Log2 : OfArgument {
  static constexpr const char* kName = "log2";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::log2(x);
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return T(1.4426950408889634) / x;
  }
};

struct Log1p : OfArgument {
  static constexpr const char* kName = "log1p";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::log1p(x);
  }
  template <class T>
  REEL_HD static T slope(T x) {
    return 1 / (1 + x);
  }
};

struct Tanh : OfResult {
  static constexpr const char* kName = "tanh";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::tanh(x);
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return (1 - y) * (1 + y);
  }
};

struct Sigmoid : OfResult {
  static constexpr const char* kName = "sigmoid";
  template <Floating T>
  REEL_HD static T value(T x) {
    const T small = std::exp(-std::fabs(x));
    return (x < 0 ? small : T(1)) / (1 + small);
  }
  template <class T>
  REEL_HD static T slope(T y) {
    return y * (1 - y);
  }
};

// The slopes of the next ones are calls themselves, so their ops chain a vectorised function.

struct Softplus {
  static constexpr const char* kName = "softplus";
  template <Floating T>
  REEL_HD static T value(T x) {
    return Relu::value(x) + std::log1p(std::exp(-std::fabs(x)));
  }
};

struct Sin {
  static constexpr const char* kName = "sin";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::sin(x);
  }
};

struct Cos {
  static constexpr const char* kName = "cos";
  template <Floating T>
  REEL_HD static T value(T x) {
    return std::cos(x);
  }
};

struct Power {
  static constexpr const char* kName = "pow";
  template <Inexact T>
  REEL_HD static T value(T base, T exponent) {
    if constexpr (kIsComplex<T>) {
      if (exponent == T(0)) return T(1);
      return base == T(0) && exponent.re > 0 ? T(0) : Exp::value(exponent * Log::value(base));
    } else {
      return std::pow(base, exponent);
    }
  }
};

/// The backward pass of a unary function with a slope.
template <class Function>
struct Gradient {
  static constexpr auto kText = [] {
    std::array<char, 32> text{};
    char* end = text.data();
    for (const char* part : {Function::kName, "_backward"}) {
      while (*part != '\0') *end++ = *part++;
    }
    return text;
  }();
  static constexpr const char* kName = kText.data();
  template <Inexact T>
    requires requires(T x) { Function::template value<T>(x); }
  REEL_HD static T value(T g, T point) {
    return chain(g, Function::slope(point));
  }
};

}  // namespace reel::detail::fn
