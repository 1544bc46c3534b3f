// Applies one elementwise function to broadcast, strided inputs.
#pragma once

#include <array>
#include <tuple>

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/array/map/function_list.h"

namespace reel::detail {

/// make.operator()<Function>() for every function, in order.
template <class... Functions, class Make>
constexpr auto table_of(FunctionList<Functions...> /*list*/, Make make) {
  return std::array { make.template operator()<Functions>()... };
}

inline constexpr int kMaxMapInputs = 4;

template <class T>
constexpr DType kDTypeOf = [] {
  if constexpr (kIsComplex<T>) {
    return dtype_of<std::complex<RealOf<T>>>();
  } else {
    return dtype_of<T>();
  }
}();

/// The operand types of Function::value<T>.
template <class R, class... Arguments>
struct SignatureOf {
  using Result = R;
  static constexpr int kInputs = sizeof...(Arguments);
  template <size_t kIndex>
  using Input = std::tuple_element_t<kIndex, std::tuple<Arguments...>>;
  static constexpr std::array<DType, kMaxMapInputs> kInputDTypes{kDTypeOf<Arguments>...};
};
template <class R, class... Arguments>
SignatureOf<R, Arguments...> signature_of(R (*)(Arguments...));
template <class Function, class T>
using Signature = decltype(signature_of(&Function::template value<T>));

// Spelled as calls, because nvcc rejects every address of a constrained template in a concept.
template <class Function, class T>
concept Accepts = requires(T x) { Function::template value<T>(x); } ||
                  requires(T x, RealOf<T> real) { Function::template value<T>(real, x); } ||
                  requires(T x) { Function::template value<T>(true, x, x); } ||
                  requires(T x) { Function::template value<T>(x, x, x, x); };

/// make.operator()<Function, T>() for each function and dtype; Entry{} where it does not apply.
template <class Entry, class Make>
constexpr auto map_table(Make make) {
  return table_of(MapFunctions(), [make]<class Function>() {
    const auto entry = [make]<class T>() -> Entry {
      if constexpr (Accepts<Function, T>) {
        return make.template operator()<Function, T>();
      } else {
        return Entry{};
      }
    };
    return std::array<Entry, 7> {
      entry.template operator()<bool>(),
      entry.template operator()<int32_t>(),
      entry.template operator()<int64_t>(),
      entry.template operator()<float>(),
      entry.template operator()<double>(),
      entry.template operator()<Complex<float>>(),
      entry.template operator()<Complex<double>>()
    };
  });
}

/// The dtypes that a function reads and writes when it computes in some dtype.
struct MapTypes {
  int inputs = 0;  ///< 0 if the function does not take that dtype
  DType result = DType::Bool;
  std::array<DType, kMaxMapInputs> input{};
};
const MapTypes& map_types(int function, DType dtype);

/// A CPU loop takes its inputs in chunks of this many elements.
inline constexpr int64_t kMapChunk = 64;

/// Element i of an input is data[i & mask], and a chunk may be read from any element on.
struct MapInput {
  static constexpr int64_t kDense = -1;
  static constexpr int64_t kNumber = 0;               ///< one chunk of equal elements
  static constexpr int64_t kPattern = kMapChunk - 1;  ///< two equal chunks

  const void* data;
  int64_t mask;
};

/// Computes `count` dense results on the CPU, with its best instruction set. An element's result
/// depends on its inputs alone, not on its place in the block.
using MapLoop = void (*)(void* result, const MapInput* const* inputs, int64_t count);
MapLoop find_map_loop(int function, DType dtype);
MapLoop find_cast_loop(DType to, DType from);

/// The loop of `outer` with the result of `inner` as its input number `place`, or null. It saves a
/// pass through the cache, and takes inner's inputs and then outer's others.
MapLoop find_joined_loop(int outer, int place, int inner, DType dtype);

struct Map {
  struct Operands : Named {
    Out result;                     // contiguous
    MaybeIn inputs[kMaxMapInputs];  // where null, the constant stands in
  };
  Layout<kMaxMapInputs> layout;
  Constant constants[kMaxMapInputs];
  int function;
  DType dtype;

  const char* name() const { return MapFunctions::kNames[function]; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
