// One section over one tile, on the CPU. All arrays are tiles or LaneArrays.
#pragma once

#include "kernels/support/cpu/tile.h"

namespace reel::detail {

struct SectionRun {
  int64_t order, steps;
  int lanes;
  const double* taps;
  double* state;
  const double* input;
  double* output;  // may be the input
};

/// In reverse: `state` is the state's gradient, and input and output those of y and x.
struct SectionGradientRun : SectionRun {
  const double *x, *y;  // null if the taps need no gradient
  double* tap_gradients;
};

struct SectionLoops {
  void (*forward)(const SectionRun&);
  void (*backward)(const SectionGradientRun&);
  /// Slower, but a zero gradient gives zero where x or y is not finite.
  void (*chained_backward)(const SectionGradientRun&);
  /// This section and the next, for up to `lanes_of_pair` lanes, which alone would wait on latency.
  void (*forward_pair)(const SectionRun&) = nullptr;
  int lanes_of_pair = 0;
};

/// Lanes that all share their taps leave more registers for the state.
SectionLoops find_section_loops(int64_t order, bool is_complex, bool shares_taps);

}  // namespace reel::detail
