// A whole loop over time as one kernel. Its cell is a list of values, each a short dense array that
// is made from earlier ones. The rows of a batch fall into groups, which run side by side and know
// nothing of each other; counts and layouts here are those of one group.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/launch/kernel_type.h"
#include "kernels/array/map/map.h"

namespace reel::detail {

struct CellValue {
  static constexpr int kNone = -1;
  enum class Kind { Number, Input, State, Map, Cast, Move, Sum, Product };
  enum class Gradient { Neither, First, Second };

  Kind kind;
  DType dtype;
  int64_t count;
  /// A state's is its next value, which comes later.
  int inputs[kMaxMapInputs] = {kNone, kNone, kNone, kNone};
  int function = 0;
  DType own_type = DType::Bool;  ///< what a map computes in
  int port = kNone;              ///< of an input, or of a state's first value
  int first_block = 0, blocks = 0;
  /// A sum is over the middle of [outer, length, inner]. A product is of [outer, rows, length], or
  /// of its transpose, with [outer, length, inner].
  int is_transposed = 0;
  int64_t outer = 1, rows = 1, length = 1, inner = 1;
  Gradient gradient = Gradient::Neither;  ///< the factor to be chained
  /// Only the total of this product is wanted, over all steps and groups.
  int16_t is_summed = 0;
  /// This input is dense, and a GPU reads it where it lies.
  int16_t stays_in_memory = 0;
  Constant number = {};  ///< or a sum's divisor
};

/// Part of a move: `rows` runs of `width` elements, from one other value.
struct MoveBlock {
  int source;
  int to, to_row, from, from_row, from_step, rows, width;
};

/// The kernel's operand of the same number.
struct CellPort {
  enum class Role { Input, Output, FinalState, Total };

  Role role;
  int value;
  Layout<1> layout;
  int64_t step =
      0;  ///< from one time to the next, in elements; 0 for what is the same at all times
  int64_t group_step = 0;
};

struct CellCode {
  int64_t steps = 0, groups = 1;
  int64_t cache_bytes = 0;  // of a CPU core
  std::vector<CellValue> values;
  std::vector<MoveBlock> blocks;
  std::vector<CellPort> ports;

  std::span<const MoveBlock> blocks_of(const CellValue& move) const {
    return std::span(blocks).subspan(move.first_block, move.blocks);
  }
  /// The values that it reads within a step.
  std::vector<int> sources_of(const CellValue& value) const;
  bool is_invariant(const CellValue& value) const {
    return value.kind == CellValue::Kind::Number ||
           (value.kind == CellValue::Kind::Input && ports[value.port].step == 0);
  }
};

/// Its operands are the ports and then scratch. Totals are Float64.
extern const KernelType scan_kernel;
/// Its parameter block, or nothing if the device cannot run that cell.
std::optional<std::vector<uint64_t>> scan_parameters(const CellCode& code, Device device);

}  // namespace reel::detail
