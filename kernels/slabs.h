#pragma once

#include "core/number.h"

namespace reel::detail {

/// A contiguous array seen as [outer, length, inner], with time in the middle. A lane is one
/// sequence along time.
struct Slabs {
  int64_t outer, length, inner;

  REEL_HD int64_t lanes() const { return outer * inner; }
  REEL_HD int64_t count() const { return outer * length * inner; }
  REEL_HD int64_t first_of(int64_t lane) const {
    return lane / inner * length * inner + lane % inner;
  }
  REEL_HD Slabs with_length(int64_t other) const { return {outer, other, inner}; }
};

}  // namespace reel::detail
