// Runs a short program of elementwise steps for each index of a range, so that its intermediate
// values never reach memory. It may end in any number of stores and sums. Eager maps and sums are
// such programs too, which is why fusing them changes no bit of a result.
#pragma once

#include <span>

#include "kernels/array/fused/gpu_walk.h"
#include "kernels/array/map/map.h"

namespace reel::detail {

/// The indices as [outer, length, inner], of which the middle is summed in double. It is cut into
/// parts, each with a sum of its own, so the sums are [outer, parts, inner].
struct SumShape {
  int64_t outer, length, inner, part_length;

  REEL_HD int64_t parts() const { return ceil_div(length, part_length); }
  int64_t sums() const { return outer * parts() * inner; }
  /// The same sums in the same order, with equal parts counted as outer.
  SumShape simplest() const {
    if (length < part_length) return {outer, length, inner, length};
    if (length % part_length != 0) return *this;
    return {outer * parts(), part_length, inner, part_length};
  }
  Walk walk_on_gpu() const;
  bool operator==(const SumShape&) const = default;
};

enum class Opcode : uint8_t { Load, Constant, Map, Cast, Store, Sum, SumOfSquares };

/// An instruction's inputs are the results of earlier ones, by number.
struct Instruction {
  static constexpr uint8_t kNone = 255;

  Opcode opcode;
  uint8_t result_type, own_type;  // DTypes; the second is what a map computes in, or what is taken
  uint8_t function;               // of a map; else the number of its constant, or a sum's divisor
  uint8_t inputs[kMaxMapInputs];
  uint8_t operand, first_axis, rank;
  uint8_t slot;  // where its result is kept; for a sum, which sum it is
  /// A load must be copied at once if the program later writes over it.
  uint8_t is_overwritten;
  /// On the CPU, for a map: the input whose own map runs within this one's loop, or kNone. That
  /// map has no slot.
  uint8_t joined;

  Instruction() = default;
  Instruction(Opcode code, DType result, DType own, int number = 0)
      : opcode(code),
        result_type(static_cast<uint8_t>(result)),
        own_type(static_cast<uint8_t>(own)),
        function(static_cast<uint8_t>(number)),
        inputs{kNone, kNone, kNone, kNone},
        operand(0),
        first_axis(0),
        rank(0),
        slot(0),
        is_overwritten(0),
        joined(kNone) {}

  REEL_HD DType result() const { return static_cast<DType>(result_type); }
  REEL_HD DType dtype() const { return static_cast<DType>(own_type); }
  REEL_HD bool is_sum() const { return opcode >= Opcode::Sum; }
  REEL_HD bool is_output() const { return opcode >= Opcode::Store; }
  bool runs_within_another() const { return opcode == Opcode::Map && slot == kNone; }
};

struct Fused {
  // These keep the parameter block within the 4,096 bytes of a CUDA launch.
  static constexpr int kMostInstructions = 112, kMostOperands = 32, kMostAxes = 88,
                       kMostConstants = 24, kMostSums = 8, kMostSlots = 32;

  struct Operands : Named {};
  /// An instruction's operand counts through these as 2 * row for an input, and 1 more for an
  /// output.
  struct Row : Named {
    MaybeIn input;
    MaybeOut output;
  };
  struct Axis {
    int64_t size, stride;
  };

  int64_t count;
  SumShape sum_shape;  // all sums share it
  int size, axis_count, constant_count, sums, slots;
  int slot_bytes;  // for each element
  Instruction instructions[kMostInstructions];
  Axis axes[kMostAxes];  // of the loads and stores, each outermost first
  Constant constants[kMostConstants];

  // A program is built with these, within the limits above. They return an instruction's number.
  void start(int64_t indices);
  uint8_t add(const Instruction& instruction);
  uint8_t add_load(DType dtype, int operand, const Layout<1>& layout);
  uint8_t add_constant(DType dtype, const Constant& value);
  void add_store(uint8_t value, int operand, const Layout<1>& layout);
  void add_sum(Opcode opcode, uint8_t value, int operand, DType result, double divisor);
  /// Gives each value a slot. False if the device has no room for them.
  bool finish(bool is_for_gpu);

  /// With a joined map's inputs in place of its result.
  std::array<uint8_t, kMaxMapInputs> inputs_of_loop(const Instruction& instruction) const;
  Layout<1> layout_of(const Instruction& instruction) const;
  /// Without sums, each thread takes that many indices.
  Walk walk_on_gpu(int64_t steps) const;
  Slicing slicing() const { return {sums > 0 ? sum_shape.outer : count, ~uint64_t{0}}; }

  static const char* name() { return "fused"; }
  void cpu(const Operands& /*operands*/, Rows<Row> rows, Share share) const {
    run_on_cpu(rows.list.addresses, share);
  }
  void cuda(const Operands& /*operands*/, Rows<Row> rows, Stream stream) const {
    run_on_gpu({rows.list.addresses, static_cast<size_t>(rows.list.size)}, stream);
  }
  void run_on_cpu(const void* const* addresses, Share share) const;
  void run_on_gpu(std::span<const void* const> addresses, Stream stream) const;
};

/// What is summed: x, or a map of x and perhaps another array, or the squares of either.
struct Summand {
  static constexpr int kNoFunction = -1;
  int function = kNoFunction, squares = 0;
};

/// One level of a floating sum. A long sum takes several, of which all but the last give Float64.
struct Sum {
  struct Operands : Named {
    Out result;
    In x;
    MaybeIn other;
  };
  SumShape shape;
  double divisor;
  DType to, from;
  Summand summand;

  const char* name() const {
    return summand.squares != 0 ? "mean_square" : divisor != 1 ? "mean" : "sum";
  }
  bool is_plain() const { return summand.function == Summand::kNoFunction && summand.squares == 0; }
  /// Writes the same work as a program over these operands.
  void write_program(Fused& program, bool is_for_gpu) const;
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

/// Sums of which none needs another, in one launch on a GPU.
struct PlainSums {
  static constexpr int kMost = 39;  // that fit in its parameters

  struct Operands : Named {};
  struct Row : Named {
    Out result;
    In x;
  };
  Sum sums[kMost];

  static const char* name() { return "sum"; }
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

}  // namespace reel::detail
