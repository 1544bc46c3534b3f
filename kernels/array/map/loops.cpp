// Most loops are the function's own scalar code, which the compiler vectorises for each target.
// Transcendental functions have vector versions. Where one holds only for a range, the scalar code
// does each element outside it, so a result never depends on its neighbours.
#include "kernels/array/map/map.h"

#define HWY_TARGET_INCLUDE "kernels/array/map/loops.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/array/map/special-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Function>
struct Vectorised;

struct Everywhere {};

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

// The range is that of the last input.
// clang-format off
#define REEL_VECTORISED(Function, Range, parameters, ...)           \
  template <>                                                       \
  struct Vectorised<fn::Function> : Range {                         \
    template <class D, class V>                                     \
    HWY_INLINE static V value parameters { return __VA_ARGS__; }    \
  }
#define REEL_UNARY(Function, Range, ...) REEL_VECTORISED(Function, Range, (D d, V x), __VA_ARGS__)
#define REEL_WITH_SLOPE(Function, Range, ...) \
  REEL_UNARY(Function, Range, __VA_ARGS__);   \
  REEL_VECTORISED(Gradient<fn::Function>, Range, (D, V g, V x), on_vectors::gradient(fn::Function(), g, x))

REEL_UNARY(Exp, Everywhere, math::exp(d, x));
REEL_WITH_SLOPE(Expm1, Everywhere, math::expm1(d, x));
REEL_WITH_SLOPE(Tanh, Everywhere, math::tanh(d, x));
REEL_WITH_SLOPE(Sigmoid, Everywhere, math::sigmoid(d, x));
REEL_WITH_SLOPE(Softplus, Everywhere, math::softplus(d, x));
REEL_UNARY(Log, NormalAndPositive, hn::Log(d, x));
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
                on_vectors::chain(g, hn::Mul(math::pow(d, base, exponent), hn::Log(d, base))));
#undef REEL_WITH_SLOPE
#undef REEL_UNARY
#undef REEL_VECTORISED
// clang-format on

// An input's place in the current chunk.
template <class T>
struct Cursor {
  const T* at;
  int64_t step;

  HWY_INLINE explicit Cursor(const MapInput* input)
      : at(static_cast<const T*>(input->data)), step(input->step) {}
  HWY_INLINE void advance() { at += step; }
  HWY_INLINE const T* element(int64_t index) const {
    return at + index / kMapChunk * step + index % kMapChunk;
  }
};

// The C library is called in a second pass, so that the first keeps its constants in registers.
template <class Function, class T, class... Cursors>
HWY_NOINLINE void map_outside_range(T* y, int64_t count, Cursors... x) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t i = 0; i < count; i += kLanes) {
    const T* const inputs[] = {x.element(i)...};
    const auto holds = Vectorised<Function>::holds(d, hn::LoadU(d, inputs[sizeof...(x) - 1]));
    if (hn::AllTrue(d, holds)) continue;
    T is_done[kLanes];
    hn::StoreU(hn::IfThenElseZero(holds, hn::Set(d, 1)), d, is_done);
    REEL_SIMD_UNROLL_BY(1)
    for (int64_t at = i; at < i + kLanes; ++at) {
      if (is_done[at - i] == 0) y[at] = Function::value(*x.element(at)...);
    }
  }
}

template <class Function, class T, size_t... kInput>
HWY_NOINLINE void map_whole_vectors(void* result, const MapInput* const* inputs, int64_t count) {
  constexpr bool kHasRange = !std::is_base_of_v<Everywhere, Vectorised<Function>>;
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  Cursor<T> x[] = {Cursor<T>(inputs[kInput])...};
  T* y = static_cast<T*>(result);
  [[maybe_unused]] auto always_holds = hn::FirstN(d, kLanes);
  for (int64_t left = count; left > 0; left -= kMapChunk, y += kMapChunk) {
    for (int64_t i = 0; i < std::min(left, kMapChunk); i += kLanes) {
      if constexpr (kHasRange) {
        const auto last = hn::LoadU(d, x[sizeof...(kInput) - 1].at + i);
        always_holds = hn::And(always_holds, Vectorised<Function>::holds(d, last));
      }
      hn::StoreU(Vectorised<Function>::value(d, hn::LoadU(d, x[kInput].at + i)...), d, y + i);
    }
    (x[kInput].advance(), ...);
  }
  if constexpr (kHasRange) {
    if (HWY_UNLIKELY(!hn::AllTrue(d, always_holds)))
      map_outside_range<Function>(static_cast<T*>(result), count, Cursor<T>(inputs[kInput])...);
  }
}

// The tail is padded to a vector, so that it gets the same arithmetic as the rest.
template <class T, int kInputs>
HWY_NOINLINE void map_padded(MapLoop whole_vectors, void* result, const MapInput* const* inputs,
                             int64_t count) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const int64_t whole = count / kLanes * kLanes;
  whole_vectors(result, inputs, whole);
  if (whole == count) return;
  T x_tail[kInputs][kLanes], y_tail[kLanes];
  MapInput tails[kInputs];
  const MapInput* of_tails[kInputs];
  for (int k = 0; k < kInputs; ++k) {
    std::fill_n(x_tail[k], kLanes, T(1));
    std::copy_n(Cursor<T>(inputs[k]).element(whole), count - whole, x_tail[k]);
    tails[k] = {x_tail[k], 0};
    of_tails[k] = tails + k;
  }
  whole_vectors(y_tail, of_tails, kLanes);
  std::copy_n(y_tail, count - whole, static_cast<T*>(result) + whole);
}

template <class Function, class T, size_t... kInput>
void vector_loop(void* result, const MapInput* const* inputs, int64_t count) {
  map_padded<T, sizeof...(kInput)>(&map_whole_vectors<Function, T, kInput...>, result, inputs,
                                   count);
}

// Bools are read as bytes, which the compiler vectorises.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;

template <class Function, class T, class Result, class... Inputs>
HWY_INLINE void map_chunk(Result* HWY_RESTRICT result, const Inputs* HWY_RESTRICT... inputs) {
  for (int64_t i = 0; i < kMapChunk; ++i) result[i] = Function::template value<T>(inputs[i]...);
}

template <class Function, class T, class Result, class... Cursors>
HWY_INLINE void map_chunks(Result* result, int64_t count, Cursors... x) {
  for (; count >= kMapChunk; count -= kMapChunk, result += kMapChunk) {
    map_chunk<Function, T>(result, x.at...);
    (x.advance(), ...);
  }
  for (int64_t i = 0; i < count; ++i) {
    // This keeps the tail scalar, as its vector forms would double the time to compile.
    REEL_KEEP_POINTER(result);
    result[i] = Function::template value<T>(x.at[i]...);
  }
}

template <class Function, class T, size_t... kInput>
void plain_loop(void* result, const MapInput* const* inputs, int64_t count) {
  using Types = Signature<Function, T>;
  map_chunks<Function, T>(
      static_cast<Stored<typename Types::Result>*>(result), count,
      Cursor<Stored<typename Types::template Input<kInput>>>(inputs[kInput])...);
}

template <class From>
struct CastFrom {
  template <class To>
  HWY_INLINE static To value(From x) {
    return convert<To>(x);
  }
};

template <class To, class From>
void cast_loop(void* result, const MapInput* const* inputs, int64_t count) {
  map_chunks<CastFrom<From>, To>(static_cast<Stored<To>*>(result), count,
                                 Cursor<Stored<From>>(inputs[0]));
}

struct ChooseLoop {
  template <class Function, class T, size_t... kInput>
  static constexpr MapLoop choose(std::index_sequence<kInput...> /*inputs*/) {
    if constexpr (std::is_floating_point_v<T> && hn::MaxLanes(hn::ScalableTag<double>()) > 1 &&
                  requires { sizeof(Vectorised<Function>); }) {
      return &vector_loop<Function, T, kInput...>;
    } else {
      return &plain_loop<Function, T, kInput...>;
    }
  }

  template <class Function, class T>
  constexpr MapLoop operator()() const {
    return choose<Function, T>(std::make_index_sequence<Signature<Function, T>::kInputs>());
  }
};

}  // namespace

MapLoop find_loop(int function, DType dtype) {
  static constexpr auto kLoops = map_table<MapLoop>(ChooseLoop());
  return kLoops[function][static_cast<int>(dtype)];
}

MapLoop find_cast(DType to, DType from) {
  return with_type(to, [&]<class To>() {
    return with_type(from, []<class From>() -> MapLoop { return &cast_loop<To, From>; });
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_loop);
HWY_EXPORT(find_cast);

MapLoop find_map_loop(int function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(function, dtype);
}

MapLoop find_cast_loop(DType to, DType from) { return HWY_DYNAMIC_DISPATCH(find_cast)(to, from); }

}  // namespace reel::detail
#endif
