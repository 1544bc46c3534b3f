// First-order recursions along any axis, in double, forward and backward:
//
//   forward    y[t] = p[t] y[t-1] + q[t] x[t]       gap[t] = dy[t]/dp[t]
//   backward   u = g[t] + v;  v = conj(p[t]) u      dx[t] = conj(q[t]) u;  dp[t] = conj(gap[t]) u
//
// With few lanes, time is cut into chunks. Each chunk is run from rest, which also gives its gain;
// the true states follow from those; and each chunk is run again.
#pragma once

#include <algorithm>

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/slabs.h"

namespace reel::detail {

enum class FirstOrderRule {
  Sum,       ///< q = 1
  Average,   ///< q = 1 - p
  Envelope,  ///< as Average; p is the first coefficient while x rises, else the second
};

struct FirstOrderCoefficient {
  Layout<1> of_lane;
  int64_t step;     ///< 0 if it is the same at all times
  double constant;  ///< stands in for a null operand
  DType dtype;
  int unused;
};

/// What the two passes share: a sweep along time, in either direction.
struct Sweep {
  struct Arrays {
    void* output;       // y or dx; may be null
    const void* input;  // x or g
    const void* coefficients[2];
    void *gaps, *slopes[2];
    const void* initial;
    void *final, *scratch;
  };
  Slabs slabs;
  FirstOrderCoefficient coefficients[2];
  int64_t chunk_length;
  FirstOrderRule rule;
  DType dtype;  // Int64 too, for a forward cumsum
  int is_backward;
  int is_cumsum;  // real, with p = 1 and no state

  REEL_HD bool varies() const { return coefficients[0].step != 0 || coefficients[1].step != 0; }
  REEL_HD int64_t chunks() const {
    return std::max<int64_t>(1, ceil_div(slabs.length, chunk_length));
  }
  /// Chunks are numbered in the order they are run, so backward the short one comes first in time.
  REEL_HD int64_t steps_in(int64_t chunk) const {
    return std::min(chunk_length, slabs.length - chunk * chunk_length);
  }
  REEL_HD int64_t start_of(int64_t chunk) const {
    const int64_t done = chunk * chunk_length;
    return is_backward != 0 ? slabs.length - done - steps_in(chunk) : done;
  }

  template <class Wide>
  REEL_HD Wide coefficient(const Arrays& operands, int which, int64_t at) const {
    if constexpr (Inexact<Wide>) {
      if (operands.coefficients[which] != nullptr)
        return load_as<Wide>(operands.coefficients[which], coefficients[which].dtype, at);
    }
    return convert<Wide>(coefficients[which].constant);
  }

  /// On the CPU. One long row does better in chunks, and adjacent lanes in vectors.
  bool sums_serially() const {
    const bool suits = slabs.inner < 8 && (slabs.lanes() > 1 || slabs.length < 32768);
    return is_cumsum != 0 && (suits || dtype == DType::Int64);
  }

  /// On the CPU: whether vectors of adjacent lanes can go straight through the tensors.
  bool streams() const {
    return slabs.inner % 8 == 0 && !sums_serially() && (!varies() || has_dense_coefficient());
  }
  /// Whether there is one coefficient, laid out as the signal is.
  bool has_dense_coefficient() const {
    const Layout<1> lanes({slabs.outer, slabs.inner}, {Shape{slabs.length * slabs.inner, 1}});
    const FirstOrderCoefficient& p = coefficients[0];
    return rule != FirstOrderRule::Envelope && p.dtype == dtype && p.step == slabs.inner &&
           p.of_lane.of(0) == lanes.of(0);
  }
  /// For operands of which the third and fourth are the coefficients.
  Slicing slicing() const {
    return {streams() ? slabs.outer : 1, ~uint64_t{varies() ? 0U : 0b1100U}};
  }

  /// Sets chunk_length.
  void cut_into_chunks(bool on_gpu) {
    const int64_t lanes = std::max<int64_t>(1, slabs.lanes());
    chunk_length = std::max<int64_t>(1, slabs.length);
    // Which way an envelope goes depends on its state, so forward it is serial.
    if (rule == FirstOrderRule::Envelope && is_backward == 0) return;
    if (on_gpu) {
      if (lanes < 32768 && slabs.length >= 256)
        chunk_length = std::max<int64_t>(64, round_up(slabs.length * lanes / 131072, 32));
    } else if (lanes < 8 && slabs.length >= 1024 && !sums_serially()) {
      // An odd number of cache lines keeps the chunks in different sets.
      chunk_length = std::clamp<int64_t>(slabs.length * lanes / 64, 64, 4096) / 32 * 32 + 16;
    }
  }

  /// Two wide arrays [chunks, lanes]: ends, which become starts, and gains.
  int64_t scratch_bytes(Device /*device*/) const {
    return chunks() > 1 ? 2 * chunks() * slabs.lanes() * 16 : 0;
  }

  const char* name() const {
    constexpr const char* kNames[][2] = {{"recurrence", "recurrence_backward"},
                                         {"ema", "ema_backward"},
                                         {"envelope", "envelope_backward"}};
    return kNames[static_cast<int>(rule)][is_backward];
  }
  void sweep_on_cpu(const Arrays& operands, Share share) const;
  void sweep_on_gpu(const Arrays& operands, Stream stream) const;
};

struct FirstOrder : Sweep {
  struct Operands : Named {
    Out y;
    In x;
    MaybeIn coefficients[2];
    MaybeOut gaps;
    MaybeIn initial;  // wide [lanes]; null for zeros
    MaybeOut final;   // likewise
    Scratch scratch;

    Arrays arrays() const {
      return {y, x, {coefficients[0], coefficients[1]}, gaps, {}, initial, final, scratch};
    }
  };
  void cpu(const Operands& operands, Share share) const { sweep_on_cpu(operands.arrays(), share); }
  void cuda(const Operands& operands, Stream stream) const {
    sweep_on_gpu(operands.arrays(), stream);
  }
};

struct FirstOrderBackward : Sweep {
  struct Operands : Named {
    MaybeOut dx;
    In g;
    MaybeIn coefficients[2], gaps;
    MaybeOut slopes[2];  // dp: like g if varies(), else wide sums [chunks, lanes]
    MaybeIn final_gradient;
    MaybeOut initial_gradient;
    Scratch scratch;

    Arrays arrays() const {
      return {dx,
              g,
              {coefficients[0], coefficients[1]},
              const_cast<void*>(gaps.as<void>()),
              {slopes[0], slopes[1]},
              final_gradient,
              initial_gradient,
              scratch};
    }
  };

  constexpr FirstOrderBackward() : Sweep{} {}
  FirstOrderBackward(const FirstOrder& forward, Device device) : Sweep(forward) {
    is_backward = 1;
    cut_into_chunks(device.is_cuda());
  }
  void cpu(const Operands& operands, Share share) const { sweep_on_cpu(operands.arrays(), share); }
  void cuda(const Operands& operands, Stream stream) const {
    sweep_on_gpu(operands.arrays(), stream);
  }
};

/// The state after a chunk. A gain that overflowed must not spoil a state at rest.
template <class Wide>
REEL_HD Wide state_after(Wide state, Wide gain, Wide end) {
  return state == Wide(0) ? end : gain * state + end;
}

}  // namespace reel::detail
