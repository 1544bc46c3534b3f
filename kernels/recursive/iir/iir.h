// A cascade of constant filters in transposed direct form II: lfilter is one section of any order,
// and sosfilt several of order two. Whatever the dtype, the recursion runs in double.
//
// To be parallel in time, a row is cut into chunks. Each chunk's end state is found from rest; the
// transition matrix P, which says where a state goes in one chunk without input, turns those into
// the true start states; and every chunk is then run from its own. The backward pass is the same in
// reverse, with P's conjugate transpose. It recomputes each section's signals from checkpoints.
#pragma once

#include "core/cuda/runtime.h"
#include "core/launch/kernel.h"
#include "core/launch/layout.h"

namespace reel::detail {

/// Whether a transition matrix keeps the accuracy of a serial loop. When poles cluster, a unit
/// state grows large before it decays, and carrying states through such a matrix relies on
/// cancellation. `peak` is the largest entry at any length so far and `recent` over the latter half
/// of the chunk, both within one section.
REEL_HD bool is_safe_transition(double peak, double recent) {
  return recent <= (peak <= 256 ? 16 : 0.125);
}

struct Iir {
  int64_t outer, length, inner;         // of the contiguous signal
  int64_t sections, order;              // each at least 1
  int64_t b_count, a_count;             // coefficients in a section
  int64_t b_stride, a_stride, a_shift;  // between sections, and to a[0]: 6, 6 and 3 in an sos array
  Layout<1> filter_of_row;
  Layout<3> filters;  // where a filter starts in b and in a, and the first row that uses it
  Layout<1> sharers;  // from that row to each that uses the same filter
  DType dtype, b_dtype, a_dtype;
  DType gradient_dtype;  // of the coefficients

  REEL_HD int64_t rows() const { return outer * inner; }
  REEL_HD int64_t states() const { return sections * order; }
  /// A section's taps are b[0..M] and -a[1..M], divided by a[0], which is kept after them.
  REEL_HD int64_t taps() const { return 2 * order + 1; }
  REEL_HD int64_t tap_stride() const { return taps() + 1; }

  /// Where entry 0 of a row's state lies in SciPy's layout, [sections, outer, order, inner].
  REEL_HD int64_t state_offset(int64_t row) const {
    return inner == 1 ? row * order : row / inner * order * inner + row % inner;
  }
  /// From there to entry k of a section, in an array of `count` rows.
  REEL_HD int64_t state_shift(int64_t count, int64_t section, int64_t k) const {
    return section * count * order + k * inner;
  }

  template <class Wide>
  REEL_HD void normalise(const void* b, const void* a, int64_t filter, int64_t section,
                         Wide* result) const {
    const auto at = filters.offsets(filter);
    const int64_t b_at = at[0] + section * b_stride, a_at = at[1] + section * a_stride + a_shift;
    const auto a0 = load_as<Wide>(a, a_dtype, a_at);
    REEL_UNROLL_BY(1)
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const bool is_b = tap <= order;
      const int64_t k = is_b ? tap : tap - order;
      Wide value = 0;
      if (is_b && k < b_count) value = load_as<Wide>(b, b_dtype, b_at + k);
      if (!is_b && k < a_count) value = -load_as<Wide>(a, a_dtype, a_at + k);
      result[tap] = a0 == Wide(1) ? value : value / a0;
    }
    result[taps()] = a0;
  }

  /// Chains the gradients of a section's taps through the division by a[0]. The results are dense
  /// over the filters; either may be null.
  template <class Wide>
  REEL_HD void write_gradients(const Wide* section_taps, const Wide* tap_gradients, int64_t filter,
                               int64_t section, void* b_gradient, void* a_gradient) const {
    const Wide a0 = conjugate(section_taps[taps()]);
    const int64_t b_at = (filter * sections + section) * b_stride;
    const int64_t a_at = (filter * sections + section) * a_stride + a_shift;
    Wide total = 0;
    REEL_UNROLL_BY(1)
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const bool is_b = tap <= order;
      const int64_t k = is_b ? tap : tap - order;
      if (k >= (is_b ? b_count : a_count)) continue;
      const Wide gradient = tap_gradients[tap] / a0;
      total += conjugate(section_taps[tap]) * gradient;
      if (is_b && b_gradient != nullptr) store_as(b_gradient, gradient_dtype, b_at + k, gradient);
      if (!is_b && a_gradient != nullptr) store_as(a_gradient, gradient_dtype, a_at + k, -gradient);
    }
    if (a_gradient != nullptr) store_as(a_gradient, gradient_dtype, a_at, -total);
  }
};

/// What the two passes need on a device, in bytes.
struct IirSizes {
  int64_t plan;         // taps, chunk lengths and transition matrices; the backward pass reads it
  int64_t checkpoints;  // states at tile boundaries
  int64_t scratch;
};

IirSizes iir_sizes_on_cpu(const Iir& iir, bool is_backward);
IirSizes iir_sizes_on_gpu(const Iir& iir, bool is_backward);
inline IirSizes iir_sizes(const Iir& iir, bool is_backward, Device device) {
  return (device.is_cuda() ? iir_sizes_on_gpu : iir_sizes_on_cpu)(iir, is_backward);
}

/// Looks for an a[0] of 0 among the first `count` denominators, which spares a small call a launch.
struct LeadingZeroCheck {
  int64_t count;
  Fault fault;

  REEL_HD bool refuses(const Iir& iir, const void* a, int64_t position) const {
    return position < count &&
           load_as<Complex<double>>(a, iir.a_dtype, position * iir.a_stride + iir.a_shift) ==
               Complex<double>(0);
  }
  REEL_HD Fault fault_at(int64_t position) const {
    return {fault.op, fault.message, 0, 0, position};
  }
};

struct IirForward {
  struct Operands : Named {
    Out y;
    MaybeOut final_state;
    MaybeOut plan;         // for the backward pass; if null it lies in the scratch
    MaybeOut checkpoints;  // null if no coefficient needs a gradient
    In b, a, x;
    MaybeIn initial_state;  // null for zeros
    Scratch scratch;
  };
  Iir iir;
  int64_t plan_in_scratch;  // its bytes there, which come first
  LeadingZeroCheck check;

  static constexpr bool kChecksValues = true;
  static FaultReport* prepare(Device device) {
    return device.is_cuda() ? cuda::fault_report(device.index()) : nullptr;
  }

  int64_t scratch_bytes(Device device) const {
    return plan_in_scratch + iir_sizes(iir, false, device).scratch;
  }
  void* plan_of(const Operands& operands) const {
    return plan_in_scratch > 0 ? operands.scratch.as<void>() : operands.plan;
  }
  void* scratch_of(const Operands& operands) const {
    return operands.scratch.as<char>() + plan_in_scratch;
  }

  const char* name() const { return iir.a_shift == 0 ? "lfilter" : "sosfilt"; }
  void cpu(const Operands& operands, FaultReport* report) const;
  void cuda(const Operands& operands, FaultReport* report, Stream stream) const;
};

struct IirBackward {
  struct Operands : Named {
    MaybeOut x_gradient, initial_state_gradient, b_gradient, a_gradient;
    In y_gradient;
    MaybeIn final_state_gradient, x;
    In plan;
    MaybeIn checkpoints;
    Scratch scratch;
  };
  Iir iir;

  int64_t scratch_bytes(Device device) const { return iir_sizes(iir, true, device).scratch; }
  const char* name() const { return iir.a_shift == 0 ? "lfilter_backward" : "sosfilt_backward"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
