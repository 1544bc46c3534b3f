// How each unary function passes a gradient g on, written once for numbers, SIMD vectors and
// tensors. So this has no include guard: it stands in a namespace for each, after that kind's
// chain(), chain_divided(), number<T>() and the other functions below. Tensors use it only for
// higher derivatives. A rule is of the argument x or, with kSlopeOfResult, of the result y.

#define REEL_SLOPE(Function, point, ...)                         \
  template <class T>                                             \
  REEL_HD T gradient(fn::Function, const T& g, const T& point) { \
    return __VA_ARGS__;                                          \
  }

// clang-format off
REEL_SLOPE(Square, x, chain(g, x + x))
REEL_SLOPE(Cube, x, chain(g, number<T>(3) * (x * x)))
REEL_SLOPE(Abs, x, chain(g, sign(x)))
REEL_SLOPE(Relu, y, where(y <= number<T>(0), number<T>(0), g))
REEL_SLOPE(Sqrt, y, chain(g, number<T>(0.5) / y))
REEL_SLOPE(Exp, y, chain(g, y))
REEL_SLOPE(Expm1, x, chain(g, exp(x)))
REEL_SLOPE(Log, x, chain_divided(g, x))
REEL_SLOPE(Log10, x, chain_divided(g * number<T>(fn::Log10::kLogOfE), x))
REEL_SLOPE(Log2, x, chain_divided(g, x) * number<T>(fn::Log2::kLogOfE))
REEL_SLOPE(Log1p, x, chain_divided(g, number<T>(1) + x))
// Of the argument, because the result has no digits left in the tails.
REEL_SLOPE(Tanh, x, chain(g, number<T>(4) * sigmoid_slope(x + x)))
REEL_SLOPE(Sigmoid, x, chain(g, sigmoid_slope(x)))
REEL_SLOPE(Softplus, x, chain(g, sigmoid(x)))
REEL_SLOPE(Silu, x, chain(g, sigmoid(x) + x * sigmoid_slope(x)))
REEL_SLOPE(Sin, x, chain(g, cos(x)))
REEL_SLOPE(Cos, x, chain(g, number<T>(-1) * sin(x)))
REEL_SLOPE(Tan, y, chain(g, number<T>(1) + y * y))
// 1 + x^2 would overflow while the gradient is still a number.
REEL_SLOPE(Atan, x, chain_divided(chain_divided(g, size_from_one(x)),
                                  number<T>(1) / size_from_one(x) + x / size_from_one(x) * x))
REEL_SLOPE(Erf, x, chain(g, number<T>(fn::kErfSlopeAtZero) * decay(x * x)))
REEL_SLOPE(Gelu, x, chain(g, normal_share_below(x) +
                             x * (number<T>(fn::kNormalPeak) * decay(x * x * number<T>(0.5)))))
// clang-format on

#undef REEL_SLOPE
