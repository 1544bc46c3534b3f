// Ranges of bytes, and whether any of many overlap, in near-linear time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace reel::detail {

/// Offsets into a storage, or addresses.
struct Extent {
  int64_t begin, end;

  bool meets(Extent other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

class ExtentSet {
 public:
  explicit ExtentSet(std::vector<Extent> extents = {}) {
    std::ranges::sort(extents, {}, &Extent::begin);
    for (const Extent next : extents) {
      if (next.begin == next.end) continue;
      if (joined_.empty() || joined_.back().end < next.begin) joined_.push_back(next);
      joined_.back().end = std::max(joined_.back().end, next.end);
    }
  }

  bool meets(Extent extent) const {
    const auto first = std::ranges::upper_bound(joined_, extent.begin, {}, &Extent::end);
    return first != joined_.end() && first->meets(extent);
  }

 private:
  std::vector<Extent> joined_;  // in order, and apart
};

struct ExtentUse {
  Extent extent;
  bool is_written;
  int64_t owner = 0;
};

/// Sorts the uses, none of which may be empty, and returns one that is written and overlaps
/// another.
inline const ExtentUse* find_written_overlap(std::vector<ExtentUse>& uses) {
  std::ranges::sort(uses, {}, [](const ExtentUse& use) { return use.extent.begin; });
  int64_t end_of_any = INT64_MIN;
  const ExtentUse* last_written = nullptr;
  for (const ExtentUse& use : uses) {
    if (use.is_written && use.extent.begin < end_of_any) return &use;
    if (last_written != nullptr && use.extent.begin < last_written->extent.end) return last_written;
    end_of_any = std::max(end_of_any, use.extent.end);
    if (use.is_written) last_written = &use;
  }
  return nullptr;
}

}  // namespace reel::detail
