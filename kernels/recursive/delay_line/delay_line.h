// A line that is read at a fractional delay: it holds x, or with feedback y. Signals are real and
// contiguous [rows, length]. Their first `past` samples are the state, and the controls and their
// gradients start after those. With feedback they pass through to y, which may be x; without, the
// forward pass leaves them out of y. Sums are in double, and a tap with no weight is not read.
#pragma once

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/exact_sum.h"

namespace reel::detail {

/// A delay or a gain.
struct Control {
  Layout<1> of_row;
  int step;  // 1 if it changes with time, else 0
  DType dtype;
};

/// Tap k is the sample lag + k steps back. `slopes` are those of the weights by the delay.
struct DelayTaps {
  int64_t lag;
  double weights[4], slopes[4];
};

struct DelayLine {
  static constexpr int64_t kLongestDelay = 1 << 28;

  int64_t rows, length, past, max_delay;
  Control delay, gain;
  int taps;
  int feeds_back;  // 1 or 0, which is the shortest delay too
  DType dtype;
  int unused = 0;

  const char* op() const { return feeds_back != 0 ? "comb" : "delay"; }
  REEL_HD int64_t count() const { return rows * length; }
  REEL_HD int64_t left_out() const { return feeds_back != 0 ? 0 : past; }
  /// Of the samples in the line.
  REEL_HD DType line_dtype() const { return feeds_back != 0 ? DType::Float64 : dtype; }
  /// The longest delay is the far end of the last gap, so that it has a slope.
  REEL_HD double last_gap() const {
    return static_cast<double>(max_delay > feeds_back ? max_delay - 1 : max_delay);
  }

  /// Unused taps have no weight. A NaN gives NaN weights.
  REEL_HD DelayTaps taps_for(double d) const {
    const double held = d < feeds_back                       ? feeds_back
                        : d > static_cast<double>(max_delay) ? static_cast<double>(max_delay)
                                                             : d;
    const double known = is_nan(d) ? feeds_back : held;
    // NOLINTNEXTLINE(misc-redundant-expression): it passes on a NaN
    if (taps == 1) return {static_cast<int64_t>(std::rint(known)), {1 + (held - held)}, {}};
    const double whole = std::fmin(std::floor(known), last_gap()), s = held - whole;
    const double moves = held == d && max_delay > feeds_back ? 1 : 0;
    if (taps == 2 || whole == feeds_back)
      return {static_cast<int64_t>(whole), {1 - s, s}, {-moves, moves}};
    const double inner = s * (s - 1), outer = (s + 1) * (s - 2), rise = 2 * s - 1;
    return {static_cast<int64_t>(whole) - 1,
            {inner * (2 - s) / 6, outer * (s - 1) / 2, outer * s / -2, inner * (s + 1) / 6},
            {moves * (rise * (2 - s) - inner) / 6, moves * (rise * (s - 1) + outer) / 2,
             moves * (rise * s + outer) / -2, moves * (rise * (s + 1) + inner) / 6}};
  }
};

struct Delay {
  struct Operands : Named {
    Out y;
    MaybeOut wide_y;  // the line, if there is feedback and y is narrower
    In x, delays;
    MaybeIn gains;
  };
  DelayLine line;

  const char* name() const { return line.op(); }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

struct DelayBackward {
  struct Operands : Named {
    MaybeOut dx, by_delay, by_gain;  // the last two have a value for each sample
    In dy;
    MaybeIn samples;  // of the line, for those two
    In delays;
    MaybeIn gains;
    Scratch scratch;
  };
  DelayLine line;

  /// The gradient of the line's samples.
  int64_t scratch_bytes(Device device) const {
    if (!device.is_cuda()) return worker_slots(line.rows) * round_up(line.length, 8) * 8;
    return line.feeds_back != 0 ? line.count() * 8 : bytes_of_exact_sums(line.count(), line.dtype);
  }
  const char* name() const { return line.feeds_back != 0 ? "comb_backward" : "delay_backward"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
