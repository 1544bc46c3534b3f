// The walk of an LSTM or a GRU through time. All operands are contiguous and of one dtype, with the
// batch first, and there is at least one step.
//
// A unit has four sums at each step. An LSTM's are those of its gates. A GRU's are those of r and
// z, and then the input's and the state's parts of n. The forward pass saves slopes, so that the
// backward pass only multiplies and adds:
//   LSTM: of c by the sums of i, f and g; of h by the sum of o; of h by c; of c by the last c.
//   GRU: of h by the four sums; of h by the last h.
#pragma once

#include "core/launch/kernel.h"

namespace reel::detail {

enum class GatedCell { Lstm, Gru };

inline constexpr int kGateSums = 4;
REEL_HD constexpr int gates_of(GatedCell cell) { return cell == GatedCell::Lstm ? 4 : 3; }
REEL_HD constexpr int slopes_of(GatedCell cell) { return cell == GatedCell::Lstm ? 6 : 5; }
/// The sum that a gate's row of the hidden weight adds to.
REEL_HD constexpr int hidden_sum_of(GatedCell cell, int gate) {
  return cell == GatedCell::Gru && gate == 2 ? 3 : gate;
}

struct GatedShape {
  int64_t batch, length, units;
  GatedCell cell;
  DType dtype;

  int gates() const { return gates_of(cell); }
  int slopes() const { return slopes_of(cell); }
  int64_t steps() const { return batch * length; }
  const char* op() const { return cell == GatedCell::Lstm ? "lstm" : "gru"; }

  /// The hidden weight must fit in the registers of one block.
  static constexpr int most_units_on_gpu(GatedCell cell, int64_t element_bytes) {
    return element_bytes == 8 ? 64 : cell == GatedCell::Lstm ? 96 : 128;
  }
  int most_units_on_gpu() const { return most_units_on_gpu(cell, size_of(dtype)); }
  int64_t cpu_scratch_bytes() const;
};

struct Gated {
  struct Operands : Named {
    Out y, final;
    MaybeOut slopes, previous;  // both or neither; the second is each step's last h
    In drive, weight;
    MaybeIn input_bias, hidden_bias;
    In initial;
    Scratch scratch;
  };
  GatedShape shape;

  int64_t scratch_bytes(Device device) const {
    return device.is_cuda() ? 0 : shape.cpu_scratch_bytes();
  }
  const char* name() const { return shape.op(); }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

/// From the gradients of y and the final state to those of the sums and the initial state. A weight
/// that is not finite counts as zero: it has made the slopes NaN, so a gradient still meets a NaN,
/// and a zero stays zero.
struct GatedBackward {
  struct Operands : Named {
    Out sums;
    MaybeOut initial;
    In dy;
    MaybeIn final;
    In slopes, weight;
    Scratch scratch;
  };
  GatedShape shape;

  int64_t scratch_bytes(Device device) const { return Gated{shape}.scratch_bytes(device); }
  const char* name() const {
    return shape.cell == GatedCell::Lstm ? "lstm_backward" : "gru_backward";
  }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
