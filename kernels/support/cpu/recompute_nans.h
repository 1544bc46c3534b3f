#pragma once

#include <algorithm>

#include "core/number.h"

namespace reel::detail {

/// Replaces each NaN among values[begin, end) by sum_again(index).
template <class T, class SumAgain>
REEL_INLINE void recompute_nans(T* values, int64_t begin, int64_t end, const SumAgain& sum_again) {
  constexpr int64_t kRun = 1024;
  for (; begin < end; begin += kRun) {
    const int64_t last = std::min(end, begin + kRun);
    int nans = 0;
    for (int64_t i = begin; i < last; ++i) nans |= is_nan(values[i]) ? -1 : 0;
    for (int64_t i = begin; i < last && nans != 0; ++i) {
      if (is_nan(values[i])) values[i] = sum_again(i);
    }
  }
}

}  // namespace reel::detail
