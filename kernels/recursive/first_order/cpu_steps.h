// The arithmetic of a sweep on the CPU: a few steps of adjacent lanes, in vectors.
#pragma once

#include "kernels/recursive/first_order/first_order.h"
#include "kernels/support/cpu/tile.h"

namespace reel::detail {

/// Arrays of steps are tiles, or for a sweep that streams the tensors themselves. Those by lane are
/// LaneArrays with an entry for each kGroupLanes lanes.
struct FirstOrderSteps {
  int lanes;  ///< computed in whole vectors
  int64_t steps;
  int64_t stride;  ///< between steps, in a tile's words or a tensor's elements
  int64_t ahead;   ///< how far on to prefetch, likewise
  const void* input;
  void *output, *gaps;
  const void* coefficients[2];  ///< arrays of steps if they vary, else by lane
  void* slopes[2];              ///< likewise; those by lane are added to
  double* state;
  double* gain;  ///< if not null, is multiplied by each p, and nothing else is written but state
};

using RunFirstOrderSteps = void (*)(const FirstOrderSteps&);

RunFirstOrderSteps find_first_order_steps(const Sweep& kernel);

}  // namespace reel::detail
