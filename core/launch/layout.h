// Walking several strided arrays of one shape together.
#pragma once

#include <reel/core/shape.h>

#include <algorithm>
#include <array>

#include "core/number.h"

namespace reel::detail {

/// A shape with the strides of N arrays. Axes that can be walked as one are merged, so that dense
/// arrays of any rank come out with rank 1.
template <int N>
struct Layout {
  using Offsets = std::array<int64_t, N>;

  int64_t rank = 1;
  int64_t count = 1;
  int64_t sizes[kMaxRank] = {1};
  int64_t strides[N][kMaxRank] = {};

  Layout() = default;

  Layout(const Shape& shape, const std::array<Shape, N>& all_strides) : rank(0) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = shape[axis];
      count *= size;
      if (size == 1) continue;
      bool merges = rank > 0;
      for (int k = 0; k < N && merges; ++k) {
        merges = strides[k][rank - 1] == all_strides[k][axis] * size;
      }
      if (!merges) sizes[rank++] = 1;
      sizes[rank - 1] *= size;
      for (int k = 0; k < N; ++k) strides[k][rank - 1] = all_strides[k][axis];
    }
    rank = std::max<int64_t>(rank, 1);
  }

  static Layout dense(int64_t elements) {
    Layout layout;
    layout.count = layout.sizes[0] = elements;
    for (auto& each : layout.strides) each[0] = 1;
    return layout;
  }

  /// One array's, which may have fewer axes.
  Layout<1> of(int array) const {
    Layout<1> own;
    own.count = count;
    own.rank = 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (axis == 0 || own.strides[0][own.rank - 1] != strides[array][axis] * sizes[axis])
        own.sizes[own.rank++] = 1;
      own.sizes[own.rank - 1] *= sizes[axis];
      own.strides[0][own.rank - 1] = strides[array][axis];
    }
    return own;
  }

  Shape shape() const { return std::vector(sizes, sizes + rank); }
  Shape strides_of(int array) const { return std::vector(strides[array], strides[array] + rank); }

  bool operator==(const Layout&) const = default;

  REEL_HD int64_t inner_size() const { return sizes[rank - 1]; }
  REEL_HD int64_t inner_stride(int array) const { return strides[array][rank - 1]; }

  /// Where the element with this row-major index lies in each array.
  REEL_HD Offsets offsets(int64_t index) const {
    Offsets result{};
    REEL_UNROLL_BY(1)
    for (int64_t axis = rank - 1; axis > 0; --axis) {
      // A 64-bit division costs several 32-bit ones, above all on a GPU.
      const int64_t rest = count <= int64_t{UINT32_MAX}
                               ? static_cast<uint32_t>(index) / static_cast<uint32_t>(sizes[axis])
                               : index / sizes[axis];
      const int64_t position = index - rest * sizes[axis];
      for (int k = 0; k < N; ++k) result[k] += position * strides[k][axis];
      index = rest;
    }
    for (int k = 0; k < N; ++k) result[k] += index * strides[k][0];
    return result;
  }

  /// Calls visit(offsets, length) for each stretch of [begin, end) along the innermost axis.
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, Visit&& visit) const {
    if (begin >= end) return;
    const int64_t last = rank - 1;
    int64_t position[kMaxRank];
    for (int64_t axis = last, rest = begin; axis >= 0; --axis) {
      position[axis] = rest % sizes[axis];
      rest /= sizes[axis];
    }
    Offsets at = offsets(begin);
    while (true) {
      const int64_t length = std::min(end - begin, sizes[last] - position[last]);
      visit(at, length);
      begin += length;
      if (begin == end) return;
      for (int64_t axis = last;; --axis) {
        for (int k = 0; k < N; ++k) at[k] -= position[axis] * strides[k][axis];
        if (axis < last && ++position[axis] < sizes[axis]) {
          for (int k = 0; k < N; ++k) at[k] += position[axis] * strides[k][axis];
          break;
        }
        position[axis] = 0;
      }
    }
  }
};

}  // namespace reel::detail
