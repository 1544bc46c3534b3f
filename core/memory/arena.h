// Gives buffers places in one block of memory, which they share when they are not alive together.
#pragma once

#include <cstdint>
#include <vector>

namespace reel::detail {

/// Where each of a program's buffers lies in one block of memory, for those that lie there.
struct ArenaPlan {
  static constexpr int64_t kElsewhere = -1;
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// A buffer that is in use from command `first` to command `last`, both included.
struct Lifetime {
  int64_t bytes, first, last;
};

inline constexpr int64_t kArenaAlignment = 256;

/// Offsets at which no two buffers that are live together overlap.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes);
int64_t peak_live_bytes(const std::vector<Lifetime>& lifetimes);

}  // namespace reel::detail
