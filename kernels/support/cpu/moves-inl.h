// Transposed and partial moves of vectors. Included once for each target.
#if defined(REEL_SIMD_MOVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_MOVES_INL_H
#undef REEL_SIMD_MOVES_INL_H
#else
#define REEL_SIMD_MOVES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "kernels/support/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
/// One round of a transposition, which deals two vectors out into two others. AVX2 is quick only
/// within halves of a vector, so there the rounds interleave ever larger pieces.
template <class D, class V>
HWY_INLINE void deal(D d, [[maybe_unused]] size_t round, V a, V b, V& first, V& second) {
  if constexpr (HWY_TARGET != HWY_AVX2 || sizeof(V) != 32) {
    first = hn::ConcatEven(d, b, a);
    second = hn::ConcatOdd(d, b, a);
  } else if (round * sizeof(hn::TFromD<D>) == 16) {
    first = hn::ConcatLowerLower(d, b, a);
    second = hn::ConcatUpperUpper(d, b, a);
  } else if (round == 2) {
    const hn::Repartition<double, D> pairs;
    first =
        hn::BitCast(d, hn::InterleaveLower(pairs, hn::BitCast(pairs, a), hn::BitCast(pairs, b)));
    second =
        hn::BitCast(d, hn::InterleaveUpper(pairs, hn::BitCast(pairs, a), hn::BitCast(pairs, b)));
  } else {
    first = hn::InterleaveLower(d, a, b);
    second = hn::InterleaveUpper(d, a, b);
  }
}
#endif

template <class D, class V, size_t kCount>
HWY_INLINE void transpose_square([[maybe_unused]] D d, [[maybe_unused]] V (&rows)[kCount]) {
#if HWY_TARGET != HWY_SCALAR
  REEL_SIMD_UNROLL
  for (size_t round = 1; round < kCount; round *= 2) {
    V dealt[kCount];
    REEL_SIMD_UNROLL
    for (size_t i = 0; i < kCount / 2; ++i)
      deal(d, round, rows[2 * i], rows[2 * i + 1], dealt[i], dealt[kCount / 2 + i]);
    REEL_SIMD_UNROLL
    for (size_t i = 0; i < kCount; ++i) rows[i] = dealt[i];
  }
  if constexpr (HWY_TARGET == HWY_AVX2 && kCount == 8) {
    std::swap(rows[1], rows[2]);
    std::swap(rows[5], rows[6]);
  }
#endif
}

/// The sum of each vector's lanes, stored as whole vectors. Dealing two out and adding the halves
/// leaves one vector for both.
template <class D, class V, size_t kCount, class T>
HWY_INLINE void sum_lanes(D d, V (&vectors)[kCount], T* sums) {
  constexpr size_t kLanes = hn::MaxLanes(d);
#if HWY_TARGET != HWY_SCALAR
  REEL_SIMD_UNROLL
  for (size_t done = 1; done < kLanes; done *= 2) {
    const size_t left = (kCount + done - 1) / done;
    REEL_SIMD_UNROLL
    for (size_t i = 0; i < left; i += 2) {
      V first, second;
      deal(d, done, vectors[i], vectors[std::min(i + 1, left - 1)], first, second);
      vectors[i / 2] = first + second;
    }
  }
#endif
  REEL_SIMD_UNROLL
  for (size_t i = 0; i < kCount; i += kLanes) hn::StoreU(vectors[i / kLanes], d, sums + i);
}

/// The first `count` elements, and zeros in the other lanes.
template <class D, class T>
HWY_INLINE auto load_first(D d, const T* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_SCALAR
  T lanes[hn::MaxLanes(d)] = {};
  std::copy_n(from, std::min<int64_t>(count, hn::MaxLanes(d)), lanes);
  return hn::LoadU(d, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(d, std::min<int64_t>(count, hn::MaxLanes(d))), d, from);
#endif
}

/// In pieces of ever half the size, since AVX2's masked stores are very slow on AMD's processors.
template <class D, class V, class T>
HWY_INLINE void store_first(V vector, D d, T* to, int64_t count) {
  constexpr int64_t kCount = hn::MaxLanes(d);
  if (count >= kCount) return hn::StoreU(vector, d, to);
#if HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(vector, hn::FirstN(d, count), d, to);
#else
  T lanes[kCount];
  hn::StoreU(vector, d, lanes);
  REEL_SIMD_UNROLL
  for (int64_t piece = kCount / 2; piece > 0; piece /= 2) {
    const int64_t done = count & -2 * piece;
    if ((count & piece) != 0) std::memcpy(to + done, lanes + done, piece * sizeof(T));
  }
#endif
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
