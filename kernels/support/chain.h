// A zero gradient gives zero, whatever it meets: the slope of a branch that where() has masked may
// be NaN. Every backward pass keeps to that by multiplying with chain().
//
// A sum of many products is quicker without the test. So such a kernel sums plainly, and then
// rechains each result that came out NaN: it takes that one again as a chained_sum().
#pragma once

#include "core/number.h"

namespace reel::detail {

/// gradient * conj(slope), and exactly zero for a zero gradient.
template <Inexact T>
REEL_HD T chain(T gradient, T slope) {
  const T product = gradient * conjugate(slope);
  return gradient == T(0) ? T(0) : product;
}

/// Replaces each NaN among values[begin, end) by chained_sum(index), on the CPU.
template <class T, class ChainedSum>
REEL_INLINE void rechain(T* values, int64_t begin, int64_t end, const ChainedSum& chained_sum) {
  constexpr int64_t kRun = 1024;
  for (; begin < end; begin += kRun) {
    const int64_t last = end < begin + kRun ? end : begin + kRun;
    int nans = 0;
    for (int64_t i = begin; i < last; ++i) nans |= is_nan(values[i]) ? -1 : 0;
    for (int64_t i = begin; i < last && nans != 0; ++i) {
      if (is_nan(values[i])) values[i] = chained_sum(i);
    }
  }
}

}  // namespace reel::detail
