// Sliding dot products of real rows, summed in double: an FIR filter, and both of its gradients.
//
//   result[row, part, i] = addend[row, i] + sum_j taps[row, j] signal[row, i + j + shift]
//
// j runs over the part's taps, and the signal is zero outside its row. Cutting the taps into parts
// makes a short result of a long sum parallel; the caller adds the parts up. A convolution between
// casts to double gives the same, but takes up to three times as long with few taps.
#pragma once

#include <algorithm>

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/chain.h"

namespace reel::detail {

struct Fir {
  struct Operands : Named {
    Out result;
    In taps, signal;
    MaybeIn addend;
  };
  int64_t rows, count, parts;
  int64_t tap_count, part_length;
  Layout<1> taps_of_row;  // where a row's first tap lies
  int64_t tap_step;       // -1 to convolve
  int64_t signal_length, shift;
  int64_t addend_length, addend_shift;  // the addend is zero past its length
  DType result_dtype, tap_dtype, signal_dtype;
  int is_gradient;

  REEL_HD double tap(const Operands& operands, int64_t first_tap, int64_t j) const {
    return load_as<double>(operands.taps, tap_dtype, first_tap + j * tap_step);
  }
  REEL_HD double sample(const Operands& operands, int64_t row, int64_t at) const {
    if (at < 0 || at >= signal_length) return 0;
    return load_as<double>(operands.signal, signal_dtype, row * signal_length + at);
  }
  REEL_HD double addend_at(const Operands& operands, int64_t row, int64_t i) const {
    if (operands.addend == nullptr || i + addend_shift >= addend_length) return 0;
    return operands.addend.as<double>()[row * addend_length + i + addend_shift];
  }

  /// One sum again, without the terms whose sample is zero. For a gradient that came out NaN.
  REEL_HD double chained_sum(const Operands& operands, int64_t row, int64_t part, int64_t i) const {
    const int64_t first_tap = taps_of_row.offsets(row)[0];
    const int64_t end = std::min(tap_count, (part + 1) * part_length);
    double total = 0;
    for (int64_t j = part * part_length; j < end && !is_nan(total); ++j)
      total += chain(sample(operands, row, i + j + shift), tap(operands, first_tap, j));
    return total;
  }

  const char* name() const { return is_gradient != 0 ? "lfilter_backward" : "lfilter"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

/// Either gradient. A zero in its signal gives zero, whatever the tap.
struct FirBackward : Fir {
  constexpr explicit FirBackward(const Fir& sums = {}) : Fir(sums) { is_gradient = 1; }
};

}  // namespace reel::detail
