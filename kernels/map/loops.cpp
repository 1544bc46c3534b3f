// Most loops are the function's own scalar code, which the compiler vectorises for each target.
// Transcendental functions use Highway's versions inside the range where those hold, and the C
// library for any other element: NaN, infinities, zero, subnormals and huge arguments.
#include "kernels/map/loops.h"

#include "kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/map/loops.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Function>
struct Vectorised;

template <class T>
constexpr T kExpLimit = sizeof(T) == 4 ? 87 : 700;

struct WithinExpRange {
  template <class D, class V>
  static auto holds(D d, V x) {
    return hn::Lt(hn::Abs(x), hn::Set(d, kExpLimit<hn::TFromD<D>>));
  }
};

struct NormalAndPositive {
  template <class D, class V>
  static auto holds(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    return hn::And(hn::Ge(x, hn::Set(d, Limits::min())), hn::Le(x, hn::Set(d, Limits::max())));
  }
};

struct WithinFewTurns {
  template <class D, class V>
  static auto holds(D d, V x) {
    // Without fused multiply-add, the reduction of larger angles loses digits.
    return hn::Lt(hn::Abs(x), hn::Set(d, HWY_NATIVE_FMA ? 39000 : 100));
  }
};

// clang-format off
#define REEL_VECTORISED(Function, Range, ...)                \
  template <>                                                \
  struct Vectorised<fn::Function> : Range {                  \
    template <class D, class V>                              \
    static V value(D d, V x) { return __VA_ARGS__; }         \
  }
REEL_VECTORISED(Exp, WithinExpRange, hn::Exp(d, x));
REEL_VECTORISED(Expm1, WithinExpRange, hn::Expm1(d, x));
REEL_VECTORISED(Tanh, WithinExpRange, hn::Tanh(d, x));
REEL_VECTORISED(Log, NormalAndPositive, hn::Log(d, x));
REEL_VECTORISED(Log2, NormalAndPositive, hn::Log2(d, x));
REEL_VECTORISED(Log10, NormalAndPositive, hn::Log10(d, x));
REEL_VECTORISED(Log1p, NormalAndPositive, hn::Log1p(d, x));
REEL_VECTORISED(Sin, WithinFewTurns, hn::Sin(d, x));
REEL_VECTORISED(Cos, WithinFewTurns, hn::Cos(d, x));
REEL_VECTORISED(Sigmoid, WithinExpRange,
                hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, 1), hn::Exp(d, hn::Neg(x)))));
REEL_VECTORISED(Softplus, WithinExpRange,
                hn::Add(hn::Max(x, hn::Zero(d)), hn::Log1p(d, hn::Exp(d, hn::Neg(hn::Abs(x))))));
#undef REEL_VECTORISED
// clang-format on

template <class Function, class T>
HWY_INLINE void map_whole_vectors(T* HWY_RESTRICT y, const T* HWY_RESTRICT x, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto vector = hn::LoadU(d, x + i);
    const auto holds = Vectorised<Function>::holds(d, vector);
    const auto safe = hn::IfThenElse(holds, vector, hn::Set(d, 1));
    hn::StoreU(Vectorised<Function>::value(d, safe), d, y + i);
    if (HWY_LIKELY(hn::AllTrue(d, holds))) continue;
    T is_done[kLanes];
    hn::StoreU(hn::IfThenElseZero(holds, hn::Set(d, 1)), d, is_done);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (is_done[lane] == 0) y[i + lane] = Function::value(x[i + lane]);
    }
  }
}

template <class Function, class T>
void vector_loop(void* result, const void* const* inputs, int64_t count) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const T* x = static_cast<const T*>(inputs[0]);
  T* y = static_cast<T*>(result);
  const int64_t whole = count / kLanes * kLanes;
  map_whole_vectors<Function>(y, x, whole);
  if (whole == count) return;
  T x_tail[kLanes], y_tail[kLanes];
  std::fill_n(x_tail, kLanes, T(1));
  std::copy(x + whole, x + count, x_tail);
  map_whole_vectors<Function>(y_tail, x_tail, kLanes);
  std::copy_n(y_tail, count - whole, y + whole);
}

// Bools are read as bytes, which the compiler vectorises.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;

template <class Function, class T, class Result, class... Inputs>
HWY_INLINE void map_elements(Result* HWY_RESTRICT result, int64_t count,
                             const Inputs* HWY_RESTRICT... inputs) {
  for (int64_t i = 0; i < count; ++i) result[i] = Function::template value<T>(inputs[i]...);
}

template <class Function, class T, size_t... kInput>
void plain_loop(void* result, const void* const* inputs, int64_t count) {
  using Types = Signature<Function, T>;
  map_elements<Function, T>(
      static_cast<Stored<typename Types::Result>*>(result), count,
      static_cast<const Stored<typename Types::template Input<kInput>>*>(inputs[kInput])...);
}

struct ChooseLoop {
  template <class Function, class T, size_t... kInput>
  static constexpr MapLoop plain(std::index_sequence<kInput...> /*inputs*/) {
    return &plain_loop<Function, T, kInput...>;
  }

  template <class Function, class T>
  constexpr MapLoop operator()() const {
    if constexpr (std::is_floating_point_v<T> && hn::MaxLanes(hn::ScalableTag<double>()) > 1 &&
                  requires { sizeof(Vectorised<Function>); }) {
      return &vector_loop<Function, T>;
    } else {
      return plain<Function, T>(std::make_index_sequence<Signature<Function, T>::kInputs>());
    }
  }
};

}  // namespace

MapLoop find_loop(int function, DType dtype) {
  static constexpr auto kLoops = map_table<MapLoop>(ChooseLoop());
  return kLoops[function][static_cast<int>(dtype)];
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_loop);

MapLoop find_map_loop(int function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(function, dtype);
}

}  // namespace reel::detail
#endif
