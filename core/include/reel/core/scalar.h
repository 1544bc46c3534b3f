#pragma once

#include <reel/core/dtype.h>

namespace reel {

/// A C++ number beside a tensor. As in PyTorch, its kind (bool, integer, floating or complex) can
/// raise the kind of a result, but its width never widens one.
class Scalar {
 public:
  template <std::integral I>
  Scalar(I value)
      : dtype_(std::same_as<I, bool> ? DType::Bool : DType::Int64),
        integer_(static_cast<int64_t>(value)),
        number_(static_cast<double>(value)) {}
  template <std::floating_point F>
  Scalar(F value) : dtype_(DType::Float64), number_(static_cast<double>(value)) {}
  template <std::floating_point F>
  Scalar(std::complex<F> value) : dtype_(DType::Complex128), number_(value) {}

  /// Bool, Int64, Float64 or Complex128.
  DType dtype() const { return dtype_; }
  /// The exact value of a bool or an integer.
  int64_t integer() const { return integer_; }
  std::complex<double> number() const { return number_; }

 private:
  DType dtype_;
  int64_t integer_ = 0;
  std::complex<double> number_;
};

}  // namespace reel
