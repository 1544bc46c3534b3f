// Most loops are the function's own scalar code, which the compiler vectorises for each target.
// Transcendental functions have vector versions. Where one holds only for a range, the scalar code
// does each element outside it, so a result never depends on its neighbours.
#include "kernels/array/map/map.h"

#define HWY_TARGET_INCLUDE "kernels/array/map/loops.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/array/map/joined-inl.h"
#include "kernels/array/map/vectorised-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// Bools are read as bytes, which the compiler vectorises.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;

template <class T>
struct Source {
  const Stored<T>* data;
  int64_t mask;

  HWY_INLINE explicit Source(const MapInput* input)
      : data(static_cast<const Stored<T>*>(input->data)), mask(input->mask) {}
  HWY_INLINE const Stored<T>* at(int64_t index) const { return data + (index & mask); }
};

// Turns two vectors of complex numbers into their real and their imaginary parts, or back. No
// element moves far, which is quick but mixes their order. So it suits maps that are all complex.
template <class V>
HWY_INLINE void swap_parts([[maybe_unused]] V& first, [[maybe_unused]] V& second) {
#if HWY_TARGET != HWY_SCALAR
  const V evens = hn::OddEven(hn::DupEven(second), first);
  second = hn::OddEven(second, hn::DupOdd(first));
  first = evens;
#endif
}

template <bool kInOrder = true, class D, class T>
HWY_INLINE auto load_lanes(D d, const T* from) {
  if constexpr (!kIsComplex<T>) {
    return hn::LoadU(d, from);
  } else if constexpr (kInOrder) {
    math::Parts<hn::Vec<D>> z{hn::Zero(d), hn::Zero(d)};
    hn::LoadInterleaved2(d, &from->re, z.re, z.im);
    return z;
  } else {
    math::Parts<hn::Vec<D>> z{hn::LoadU(d, &from->re), hn::LoadU(d, &from->re + hn::MaxLanes(d))};
    swap_parts(z.re, z.im);
    return z;
  }
}

template <bool kInOrder, class V, class D, class T>
HWY_INLINE void store_lanes(V values, D d, T* to) {
  if constexpr (!kIsComplex<T>) {
    hn::StoreU(values, d, to);
  } else if constexpr (kInOrder) {
    hn::StoreInterleaved2(values.re, values.im, d, &to->re);
  } else {
    swap_parts(values.re, values.im);
    hn::StoreU(values.re, d, &to->re);
    hn::StoreU(values.im, d, &to->re + hn::MaxLanes(d));
  }
}

template <class Version, class D, class First, class... Rest>
HWY_INLINE auto is_in_range(D d, First first, Rest... rest) {
  if constexpr (requires { Version::holds(d, first, rest...); }) {
    return Version::holds(d, first, rest...);
  } else {
    return is_in_range<Version>(d, rest...);
  }
}

// The C library is called in a second pass, so that the first keeps its constants in registers.
template <class Function, class T, class Result, class... Sources>
HWY_NOINLINE void map_outside_range(Result* y, int64_t count, Sources... x) {
  const hn::ScalableTag<RealOf<T>> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t done = 0; done < count; done += kLanes) {
    const int64_t i = std::min(done, count - kLanes);
    const auto holds =
        is_in_range<Vectorised<Function, kIsComplex<T>>>(d, load_lanes(d, x.at(i))...);
    if (hn::AllTrue(d, holds)) continue;
    RealOf<T> is_done[kLanes];
    hn::StoreU(hn::IfThenElseZero(holds, hn::Set(d, 1)), d, is_done);
    REEL_SIMD_UNROLL_BY(1)
    for (int64_t at = i; at < i + kLanes; ++at) {
      if (is_done[at - i] == 0) y[at] = Function::template value<T>(*x.at(at)...);
    }
  }
}

// For at least one vector. The last overlaps the one before.
template <class Function, class T, class Result, class... Inputs>
HWY_NOINLINE void map_vectors(Result* y, int64_t count, Source<Inputs>... x) {
  constexpr bool kInOrder = !(kIsComplex<Result> && ... && kIsComplex<Inputs>);
  using Version = Vectorised<Function, kIsComplex<T>>;
  constexpr bool kHasRange = !std::is_base_of_v<Everywhere, Version>;
  const hn::ScalableTag<RealOf<T>> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  [[maybe_unused]] auto always_holds = hn::FirstN(d, kLanes);
  for (int64_t done = 0; done < count; done += kLanes) {
    const int64_t i = std::min(done, count - kLanes);
    if constexpr (kHasRange)
      always_holds =
          hn::And(always_holds, is_in_range<Version>(d, load_lanes<kInOrder>(d, x.at(i))...));
    store_lanes<kInOrder>(Version::value(d, load_lanes<kInOrder>(d, x.at(i))...), d, y + i);
  }
  if constexpr (kHasRange) {
    if (HWY_UNLIKELY(!hn::AllTrue(d, always_holds))) map_outside_range<Function, T>(y, count, x...);
  }
}

// Less than a vector is padded to one, so that it gets the same arithmetic.
template <class T, int64_t kLanes>
struct Padded {
  T lanes[kLanes];

  HWY_NOINLINE Padded(const MapInput* given, int64_t count) {
    std::fill_n(lanes, kLanes, T(1));
    std::copy_n(Source<T>(given).data, count, lanes);
  }
  Source<T> source() const {
    const MapInput dense{lanes, MapInput::kDense};
    return Source<T>(&dense);
  }
};

template <class Function, class T, class Result, class... Inputs, size_t... kInput>
HWY_INLINE void map_any_count(SignatureOf<Result, Inputs...> /*types*/,
                              std::index_sequence<kInput...> /*numbers*/, void* result,
                              const MapInput* const* inputs, int64_t count) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<RealOf<T>>());
  Result *y = static_cast<Result*>(result), lanes[kLanes];
  if (count >= kLanes) return map_vectors<Function, T>(y, count, Source<Inputs>(inputs[kInput])...);
  map_vectors<Function, T>(lanes, kLanes,
                           Padded<Inputs, kLanes>(inputs[kInput], count).source()...);
  std::copy_n(lanes, count, y);
}

template <class Function, class T>
void vector_loop(void* result, const MapInput* const* inputs, int64_t count) {
  using Types = Signature<Function, T>;
  map_any_count<Function, T>(Types(), std::make_index_sequence<Types::kInputs>(), result, inputs,
                             count);
}

template <class Function, class T, class Result, class... Inputs>
HWY_INLINE void map_chunk(Result* HWY_RESTRICT result, const Inputs* HWY_RESTRICT... inputs) {
  for (int64_t i = 0; i < kMapChunk; ++i) result[i] = Function::template value<T>(inputs[i]...);
}

// The last chunk overlaps the one before.
template <class Function, class T, class Result, class... Sources>
HWY_INLINE void map_chunks(Result* result, int64_t count, Sources... x) {
  for (int64_t done = 0; done < count && count >= kMapChunk; done += kMapChunk) {
    const int64_t i = std::min(done, count - kMapChunk);
    map_chunk<Function, T>(result + i, x.at(i)...);
  }
  for (int64_t i = 0; i < count && count < kMapChunk; ++i) {
    // This keeps the loop scalar, as its vector forms would double the time to compile.
    REEL_KEEP_POINTER(result);
    result[i] = Function::template value<T>(x.data[i]...);
  }
}

template <class Function, class T, class Types, size_t... kInput>
void plain_loop(void* result, const MapInput* const* inputs, int64_t count) {
  map_chunks<Function, T>(static_cast<Stored<typename Types::Result>*>(result), count,
                          Source<typename Types::template Input<kInput>>(inputs[kInput])...);
}

template <class Function, class T, class Types>
constexpr MapLoop kPlainLoop = []<size_t... kInput>(std::index_sequence<kInput...>) {
  return &plain_loop<Function, T, Types, kInput...>;
}(std::make_index_sequence<Types::kInputs>());

template <class From>
struct CastFrom {
  template <class To>
  HWY_INLINE static To value(From x) {
    return convert<To>(x);
  }
};

template <class To, class From>
void cast_loop(void* result, const MapInput* const* inputs, int64_t count) {
  map_chunks<CastFrom<From>, To>(static_cast<Stored<To>*>(result), count, Source<From>(inputs[0]));
}

struct ChooseLoop {
  template <class Function, class T>
  constexpr MapLoop operator()() const {
    if constexpr (Inexact<T> && hn::MaxLanes(hn::ScalableTag<double>()) > 1 &&
                  requires { sizeof(Vectorised<Function, kIsComplex<T>>); }) {
      return &vector_loop<Function, T>;
    } else {
      return kPlainLoop<Function, T, Signature<Function, T>>;
    }
  }
};

template <class Outer, int kPlace>
MapLoop joined_loop(InputOf<Outer, kPlace> /*input*/, int outer, int place, int inner) {
  MapLoop loop = nullptr;
  if (outer != MapFunctions::index_of<Outer>() || place != kPlace) return loop;
  table_of(JoinedInner(), [&]<class Inner>() {
    using Pair = Joined<Outer, kPlace, Inner>;
    if constexpr (Pair::kFits) {
      if (inner == MapFunctions::index_of<Inner>())
        loop = kPlainLoop<Pair, float, typename Pair::Types>;
    }
    return 0;
  });
  return loop;
}

}  // namespace

MapLoop find_loop(int function, DType dtype) {
  static constexpr auto kLoops = map_table<MapLoop>(ChooseLoop());
  return kLoops[function][static_cast<int>(dtype)];
}

MapLoop find_joined(int outer, int place, int inner) {
  MapLoop loop = nullptr;
  std::apply(
      [&](auto... inputs) { (void)((loop = joined_loop(inputs, outer, place, inner)) || ...); },
      JoinedOuter());
  return loop;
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
HWY_EXPORT(find_joined);
HWY_EXPORT(find_cast);

MapLoop find_map_loop(int function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(function, dtype);
}

MapLoop find_joined_loop(int outer, int place, int inner, DType dtype) {
  if (dtype != DType::Float32) return nullptr;
  return HWY_DYNAMIC_DISPATCH(find_joined)(outer, place, inner);
}

MapLoop find_cast_loop(DType to, DType from) { return HWY_DYNAMIC_DISPATCH(find_cast)(to, from); }

}  // namespace reel::detail
#endif
