// Recursions cannot be vectorised along time, so they run many sequences (lanes) side by side. A
// tile holds a short stretch of each, transposed so that a vector spans lanes, and widened to
// double.
#pragma once

#include "core/number.h"

namespace reel::detail {

/// More would hide more latency with AVX-512, but overflow the first-level cache in a backward
/// pass.
inline constexpr int kGroupLanes = 16;
/// Lanes are computed in whole vectors, so arrays must be set up to a multiple of this.
inline constexpr int kWidestVector = 8;
/// A tile is double[kTileWords][kGroupLanes]. A complex step takes two words, real part first.
inline constexpr int kTileWords = 32;
inline constexpr int kTileSize = kTileWords * kGroupLanes;

template <class Wide>
inline constexpr int kWordsOf = kIsComplex<Wide> ? 2 : 1;

template <class T>
REEL_INLINE void prefetch(const T* address, int64_t shift) {
  // Integer arithmetic, because the address may lie outside the array.
  const uintptr_t target = reinterpret_cast<uintptr_t>(address) + shift * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  REEL_PREFETCH(reinterpret_cast<const void*>(target));
}

/// Where a group's lanes lie in an array, in elements.
struct Lanes {
  int count = 0;
  int64_t stride = 1;  ///< between steps
  int64_t first[kGroupLanes];

  int padded_count() const { return static_cast<int>(round_up(count, kWidestVector)); }
  /// Call once `count` and `first` are set.
  void pad() {
    for (int lane = count; lane < padded_count(); ++lane) first[lane] = first[count - 1];
  }
};

/// Moves steps [step, step + steps) of a floating or complex array to or from a tile. The stretch
/// `ahead` steps further on is prefetched.
struct TileMover {
  void (*load)(const void* array, const Lanes& lanes, int64_t step, int64_t steps, int64_t ahead,
               double* tile);
  void (*store)(void* array, const Lanes& lanes, int64_t step, int64_t steps, int64_t ahead,
                const double* tile);
};
TileMover find_tile_mover(DType dtype);

/// Values that differ by lane, laid out as a tile's steps are.
template <class Wide>
struct LaneArray {
  static constexpr int64_t kStride = int64_t{kWordsOf<Wide>} * kGroupLanes;
  double* words;

  double* at(int64_t index) const { return words + index * kStride; }
  Wide get(int64_t index, int lane) const {
    if constexpr (kIsComplex<Wide>) {
      return {at(index)[lane], at(index)[kGroupLanes + lane]};
    } else {
      return at(index)[lane];
    }
  }
  void set(int64_t index, int lane, Wide value) const {
    if constexpr (kIsComplex<Wide>) {
      at(index)[lane] = value.re;
      at(index)[kGroupLanes + lane] = value.im;
    } else {
      at(index)[lane] = value;
    }
  }
};

/// Deals lanes into groups of nearly equal size: two at least, if the work pays for two threads.
struct Grouping {
  int64_t lanes, size, count;
  bool is_parallel;

  Grouping(int64_t lane_count, int64_t work_per_lane) : lanes(lane_count) {
    constexpr int64_t kParallelWork = int64_t{1} << 15;
    is_parallel = lanes > kWidestVector && lanes * work_per_lane >= kParallelWork;
    const int64_t fewest = ceil_div(lanes, kGroupLanes);
    const int64_t wanted = is_parallel && fewest < 2 ? 2 : fewest;
    size = lanes == 0 ? kWidestVector : round_up(ceil_div(lanes, wanted), kWidestVector);
    count = ceil_div(lanes, size);
  }

  /// For parallel_for over the groups.
  int64_t grain() const { return is_parallel ? 1 : count + 1; }
  int lanes_in(int64_t group) const {
    return static_cast<int>(group + 1 < count ? size : lanes - group * size);
  }
};

}  // namespace reel::detail
