#pragma once

#include "core/cuda/warp.h"
#include "core/fail.h"
#include "core/number.h"

namespace reel::detail::cuda {

inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;

/// About how many blocks keep a large GPU busy. Tests lower it, so that small tensors take the
/// launch plans of large ones.
inline int64_t filling_blocks = 1024;
inline constexpr int64_t kMostSharedBytes = 48 << 10;

/// The size of a launch. Only the x dimension is used, since y and z stop at 65,535.
struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
};

/// Enough blocks for `count` items, when each thread takes `per_thread` of them.
inline Grid grid_for(int64_t count, int threads, int per_thread = 1) {
  const int64_t blocks = ceil_div(count, int64_t{threads} * per_thread);
  if (blocks > kMaxBlocks) fail("cuda", count, " items are too many for one launch");
  return {blocks, threads};
}

}  // namespace reel::detail::cuda
