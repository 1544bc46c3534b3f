// Adds terms to their places in any order, and always to the same bits. Floating-point atomics
// would not repeat, so each place first learns its largest term, and the terms are then added as
// integers scaled by that.
#pragma once

#include <bit>

#include "core/cuda/launch.cuh"
#include "kernels/support/exact_sum.h"

namespace reel::detail::cuda {

inline constexpr unsigned kInfinitePeak = 0x7ff00000;

template <class T>
__device__ int scale_of(const ExactSum<T>& sum, int bits) {
  return bits - (static_cast<int>(sum.peak >> 20) - 1022);
}

template <class T>
__global__ void __launch_bounds__(kThreads) clear_sums(ExactSum<T>* sums, int64_t count) {
  if (thread_index() < count) sums[thread_index()] = {};
}

template <class T, class Terms, bool kAdds>
__global__ void __launch_bounds__(kThreads, 1)
    scatter_terms(const __grid_constant__ Terms terms, int64_t count, ExactSum<T>* sums, int bits) {
  if (thread_index() >= count) return;
  terms.for_each(thread_index(), [&](int64_t place, double term) {
    ExactSum<T>& sum = sums[place];
    if constexpr (!kAdds) {
      atomicMax(&sum.peak, static_cast<unsigned>(std::bit_cast<uint64_t>(std::fabs(term)) >> 32));
      if (!is_finite(term)) atomicOr(&sum.infinities, is_nan(term) ? 3U : term > 0 ? 1U : 2U);
    } else if (const ExactSum<T> known{{}, sum.peak}; known.peak < kInfinitePeak) {
      double rest = std::ldexp(term, scale_of(known, bits));
      REEL_UNROLL
      for (unsigned long long& word : sum.words) {
        const double whole = std::rint(rest);
        atomicAdd(&word, static_cast<unsigned long long>(static_cast<int64_t>(whole)));
        rest = std::ldexp(rest - whole, bits);
      }
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    read_sums(const ExactSum<T>* sums, int64_t count, T* results, int bits) {
  if (thread_index() >= count) return;
  const ExactSum<T> sum = sums[thread_index()];
  double total = 0;
  REEL_UNROLL
  for (int i = ExactSum<T>::kWords - 1; i >= 0; --i)
    total = std::ldexp(total, -bits) + static_cast<double>(static_cast<int64_t>(sum.words[i]));
  total = std::ldexp(total, -scale_of(sum, bits));
  if (sum.infinities != 0)
    total = sum.infinities == 3 ? NAN : sum.infinities == 1 ? INFINITY : -INFINITY;
  results[thread_index()] = static_cast<T>(total);
}

/// terms.for_each(index, add) calls add(place, term) for each index below `count`, and no place
/// gets more than `most_terms`. `scratch` holds an ExactSum for each place.
template <class T, class Terms>
void scatter_exactly(const Terms& terms, int64_t count, int64_t most_terms, T* results,
                     int64_t places, void* scratch, Stream stream) {
  const int bits = 62 - static_cast<int>(std::bit_width(static_cast<uint64_t>(most_terms)));
  auto* sums = static_cast<ExactSum<T>*>(scratch);
  start(clear_sums<T>, grid_for(places, kThreads), stream, sums, places);
  start(scatter_terms<T, Terms, false>, grid_for(count, kThreads), stream, terms, count, sums,
        bits);
  start(scatter_terms<T, Terms, true>, grid_for(count, kThreads), stream, terms, count, sums, bits);
  start(read_sums<T>, grid_for(places, kThreads), stream, sums, places, results, bits);
}

}  // namespace reel::detail::cuda
