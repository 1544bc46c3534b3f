// How a GPU's threads share the indices of a fused program. The interpreter, the plain sums and the
// generated kernels all go by this, so they add the same terms in the same order.
//
// A team of threads walks one part of a few adjacent columns of [outer, length, inner]:
// neighbouring threads take neighbouring indices, and a tree joins the totals of those that share a
// column.
#pragma once

#include "core/number.h"

namespace reel::detail {

/// Divides by multiplying, as a division takes a GPU dozens of instructions.
struct Divider {
  static constexpr int64_t kMostSmall = 0x7fffffff;

  int64_t divisor;
  uint32_t multiplier, shift;

  static constexpr Divider by(int64_t divisor) {
    if (divisor > kMostSmall) return {divisor, 0, 0};
    uint32_t shift = 31;
    while (int64_t{1} << (shift - 31) < divisor) ++shift;
    return {divisor, static_cast<uint32_t>(ceil_div(int64_t{1} << shift, divisor)), shift};
  }

  // Of a number that is not negative.
  REEL_HD int32_t divide(int32_t number) const {
    return static_cast<int32_t>(uint64_t{multiplier} * static_cast<uint32_t>(number) >> shift);
  }
  REEL_HD int64_t divide(int64_t number) const {
    return number <= kMostSmall ? divide(static_cast<int32_t>(number)) : number / divisor;
  }
};

struct Walk {
  static constexpr int kThreads = 128;

  int64_t outer, length, inner, part_length;
  Divider strips, parts;        // of a row of columns, and of a slab
  int column_bits, depth_bits;  // a team has 2^these threads across columns and along the length

  constexpr int64_t threads() const {
    return outer * parts.divisor * strips.divisor << (column_bits + depth_bits);
  }
};

}  // namespace reel::detail
