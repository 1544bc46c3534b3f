#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <iosfwd>

namespace reel {

enum class DType { Bool, Int32, Int64, Float32, Float64, Complex64, Complex128 };

constexpr bool is_integer(DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; }

constexpr bool is_floating(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float64;
}

constexpr bool is_complex(DType dtype) {
  return dtype == DType::Complex64 || dtype == DType::Complex128;
}

/// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return 1;
    case DType::Int32:
    case DType::Float32: return 4;
    case DType::Complex128: return 16;
    default: return 8;
  }
}

/// The C++ types that a tensor can hold.
template <class T>
concept Element = std::same_as<T, bool> || (std::signed_integral<T> && sizeof(T) >= 4) ||
                  std::same_as<T, float> || std::same_as<T, double> ||
                  std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::same_as<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::integral<T>) {
    return sizeof(T) == 4 ? DType::Int32 : DType::Int64;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else {
    return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  }
}

std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace reel
