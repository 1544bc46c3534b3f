// Internal: takes a graphed step's arguments and result apart into flat lists, and rebuilds them.
#pragma once

#include <reel/core/tensor.h>

#include <tuple>
#include <utility>

namespace reel::detail {

struct Packed {
  Tensors tensors;
  std::vector<int64_t> numbers;  // bools, integers and the lengths of vectors
};

class Unpacker {
 public:
  explicit Unpacker(Packed packed) : packed_(std::move(packed)) {}
  Tensor tensor() { return std::move(packed_.tensors[tensors_++]); }
  int64_t number() { return packed_.numbers[numbers_++]; }

 private:
  Packed packed_;
  size_t tensors_ = 0, numbers_ = 0;
};

template <class T>
struct Packing;

template <>
struct Packing<Tensor> {
  static void pack(const Tensor& value, Packed& out) { out.tensors.push_back(value); }
  static Tensor unpack(Unpacker& in) { return in.tensor(); }
};

template <>
struct Packing<Tensors> {
  static void pack(const Tensors& values, Packed& out) {
    out.numbers.push_back(std::ssize(values));
    out.tensors.insert(out.tensors.end(), values.begin(), values.end());
  }
  static Tensors unpack(Unpacker& in) {
    Tensors values(in.number());
    for (Tensor& value : values) value = in.tensor();
    return values;
  }
};

template <class T>
concept Whole = std::is_integral_v<T> || std::is_enum_v<T>;

/// A type made of tensors alone.
template <class T>
concept Returnable = !Whole<T> && requires { sizeof(Packing<T>); };

template <Whole T>
struct Packing<T> {
  static void pack(T value, Packed& out) { out.numbers.push_back(static_cast<int64_t>(value)); }
  static T unpack(Unpacker& in) { return static_cast<T>(in.number()); }
};

template <class Tuple, class... Parts>
struct TuplePacking {
  static void pack(const Tuple& value, Packed& out) {
    std::apply([&](const Parts&... parts) { (Packing<Parts>::pack(parts, out), ...); }, value);
  }
  static Tuple unpack([[maybe_unused]] Unpacker& in) {
    return Tuple{Packing<Parts>::unpack(in)...};
  }
};

template <Returnable... Parts>
struct Packing<std::tuple<Parts...>> : TuplePacking<std::tuple<Parts...>, Parts...> {};
template <Returnable First, Returnable Second>
struct Packing<std::pair<First, Second>> : TuplePacking<std::pair<First, Second>, First, Second> {};

}  // namespace reel::detail
