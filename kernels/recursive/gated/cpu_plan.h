// How the CPU deals out sequences, and where it keeps their states.
#pragma once

#include "kernels/recursive/gated/gated.h"

namespace reel::detail {

struct GatedPlan {
  /// Planes of a sequence's room: its h of this step and the next, its c, the gradients of its
  /// sums, and the weights' products for each gate.
  static constexpr int kPlanes = 3 + 2 * kGateSums;

  int64_t pitch;  ///< the units, in whole vectors of any width
  /// The sequences that a thread takes through time together. Weights that do not stay in the
  /// cache should serve many at each reading.
  int64_t team;
  int64_t weight_count, room_count;
  int64_t bytes;

  explicit GatedPlan(const GatedShape& shape)
      : pitch(round_up(shape.units, 16)),
        weight_count(pitch * (shape.gates() * shape.units + kGateSums)) {
    team = weight_count * size_of(shape.dtype) > 32 << 10 ? 32 : 4;
    room_count = team * kPlanes * pitch;
    bytes = (weight_count + worker_slots(shape.batch) * room_count) * size_of(shape.dtype);
  }
};

}  // namespace reel::detail
