// The arrays of reference implementations: complex, as precise as may be, row-major, and naive on
// purpose.
#pragma once

#include <reel/reel.h>

#include <functional>

#include "core/platform/widest_float.h"

namespace reel::test {

using Real = detail::WidestFloat;
constexpr Real operator""_r(long double value) { return static_cast<Real>(value); }
using Number = std::complex<Real>;
using Index = std::vector<int64_t>;

struct Array {
  Index shape;
  std::vector<Number> values;

  Array() = default;
  explicit Array(const Tensor& tensor);
  /// Element `index` is element(index).
  Array(Index sizes, const std::function<Number(const Index&)>& element);

  int rank() const { return static_cast<int>(shape.size()); }
  /// Broadcasts: extra leading positions, and those on axes of size 1, are ignored.
  Number operator()(const Index& index) const;
  /// Complex128, on the CPU.
  Tensor to_tensor() const;
};
using Arrays = std::vector<Array>;

void for_each_index(const Index& shape, const std::function<void(const Index&)>& visit);
Index broadcast(const Arrays& arrays);
Index with(Index index, int axis, int64_t value);
Index without(Index index, int axis);
Index inserted(Index index, int axis, int64_t value);

/// By its series, since libc++ has no std::cyl_bessel_i.
inline Real bessel_i0(Real x) {
  Real total = 1, term = 1;
  for (int k = 1; k < 40; ++k) total += term *= x * x / (4 * k * k);
  return total;
}

/// One filter over one row, in transposed direct form II. `state` is updated.
template <class T>
std::vector<T> serial_filter(std::vector<T> b, std::vector<T> a, std::vector<T> signal,
                             std::vector<T>& state) {
  const size_t order = std::max(b.size(), a.size()) - 1;
  const T a0 = a[0];
  for (std::vector<T>* taps : {&b, &a}) {
    taps->resize(order + 1);
    for (T& tap : *taps) tap /= a0;
  }
  state.resize(order + 1);
  for (T& sample : signal) {
    const T x = sample;
    sample = b[0] * x + state[0];
    for (size_t k = 0; k < order; ++k) state[k] = state[k + 1] + b[k + 1] * x - a[k + 1] * sample;
  }
  state.pop_back();
  return signal;
}

}  // namespace reel::test
