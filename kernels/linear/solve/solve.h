// Batches of linear systems, by Gaussian elimination with row pivoting, in double. An item of work
// is one matrix with a strip of its right-hand sides, laid side by side in scratch.
#pragma once

#include "core/cuda/grid.h"
#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/cpu/tile.h"

namespace reel::detail {

struct Solve {
  struct Operands : Named {
    Out x;  // contiguous
    MaybeOut is_regular;
    In a, b;
    Scratch scratch;
  };
  struct Strides {
    int64_t row, column;
  };
  static constexpr int64_t kLargest = 256, kStrip = 256;

  int64_t size, columns;
  Strides a, b;
  Layout<2> batches;  // of a and b
  DType dtype;
  int is_backward;

  REEL_HD int64_t strips() const { return ceil_div(columns, kStrip); }
  REEL_HD int64_t items() const { return batches.count * strips(); }
  /// Of a row of an item, in whole vectors.
  REEL_HD int64_t pitch() const {
    return round_up(size, 8) + round_up(columns < kStrip ? columns : kStrip, 8);
  }
  REEL_HD int64_t item_bytes() const { return size * pitch() * (is_complex(dtype) ? 16 : 8); }

  /// A pivot that is no more than the rounding of the terms taken off it stands for zero. Unlike a
  /// threshold, this does not depend on how the rows and columns are scaled.
  REEL_HD static bool is_singular(double pivot, double taken) {
    return pivot <= 0x1p-50 * taken && is_finite(taken);
  }

  /// On the CPU, many small systems are solved side by side, one in each lane of a vector.
  static constexpr int64_t kLargestInLanes = 16;
  bool suits_lanes() const {
    return std::max(size, columns) <= kLargestInLanes && batches.count >= 4;
  }

  bool fits_shared_memory() const { return item_bytes() <= cuda::kMostSharedBytes / 2; }
  int64_t gpu_blocks() const {
    return fits_shared_memory() ? items() : std::min(items(), cuda::filling_blocks / 4 + 1);
  }
  int64_t cpu_room_bytes() const {
    return suits_lanes() ? size * (size + columns) * 2 * kGroupLanes * sizeof(double)
                         : item_bytes();
  }
  int64_t scratch_bytes(Device device) const {
    if (!device.is_cuda()) return worker_slots(items()) * cpu_room_bytes();
    return fits_shared_memory() ? 0 : gpu_blocks() * item_bytes();
  }

  const char* name() const { return is_backward != 0 ? "solve_backward" : "solve"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
