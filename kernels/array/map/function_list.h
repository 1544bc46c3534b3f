// Every elementwise function, by number.
#pragma once

#include "kernels/array/map/functions.h"
#include "kernels/array/map/softmax_functions.h"

namespace reel::detail {

template <int kIndex, class First, class... Rest>
struct TypeAt : TypeAt<kIndex - 1, Rest...> {};
template <class First, class... Rest>
struct TypeAt<0, First, Rest...> {
  using Type = First;
};

template <class... Functions>
struct FunctionList {
  template <class Function>
  static constexpr int index_of() {
    static_assert((std::is_same_v<Function, Functions> || ...), "list it in MapFunctions");
    int index = 0;
    (void)((++index, std::is_same_v<Function, Functions>) || ...);
    return index - 1;
  }
  static constexpr const char* kNames[] = {Functions::kName...};
  /// Calls visit.operator()<Function>() for the function at `index`.
  template <class Visit>
  REEL_HD static void with_function(int index, Visit visit) {
    (void)((index-- == 0 && (visit.template operator()<Functions>(), true)) || ...);
  }
  template <int kIndex>
  using At = typename TypeAt<kIndex, Functions...>::Type;
};

namespace fn {

template <class... Sloped>
using WithGradients = FunctionList<
    Add, Subtract, Multiply, Divide, Negate, Maximum, Minimum, Clamp, Where, Sign, Floor, Ceil,
    Round, Atan2, LeakyRelu, Remainder, Equal, NotEqual, Less, LessEqual, IsFinite, And, Conjugate,
    Magnitude, Angle, MakeComplex, Power, Chain, NumeratorGradient, DenominatorGradient,
    MaximumGradient, ClampGradient, SquaredErrorGradient, SquaredMagnitude,
    SquaredMagnitudeGradient, RmsGradient, MagnitudeGradient, AngleGradient, ClampKeeps,
    ClampRaises, ClampLowers, BaseGradient, ExponentGradient, PowerBelowPeak, BelowOne,
    SoftmaxTerms<false>, SoftmaxTerms<true>, LogSoftmaxTerms<false>, LogSoftmaxTerms<true>, Pulls,
    RestOfTotal, LogSoftmax, SoftmaxGradient, LogSoftmaxGradient, Sloped..., Gradient<Sloped>...>;

using All = WithGradients<Square, Cube, Abs, Relu, Sqrt, Exp, Expm1, Log, Log10, Log2, Log1p, Tanh,
                          Sigmoid, Softplus, Sin, Cos, Tan, Atan, Erf, Gelu, Silu>;

}  // namespace fn

using MapFunctions = fn::All;

}  // namespace reel::detail
