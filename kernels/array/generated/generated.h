// A fused program as a kernel of its own: straight-line code that calls the very functions that the
// eager kernels call.
#pragma once

#include <string>
#include <vector>

#include "kernels/array/fused/fused.h"

namespace reel::detail {

/// Names of values, by instruction.
std::string value_name(int instruction);
const char* type_name(DType dtype);
/// The statement that defines the result of a map or a cast.
std::string statement_of(const Instruction& instruction, int number);

struct GeneratedLoop {
  using Operands = Fused::Operands;
  using Row = Fused::Row;

  Fused program;
  int64_t is_aligned = 0;  // each operand, to the size of its elements
  uintptr_t kernel = 0;

  /// Programs that differ only in their sizes, strides and constants have the same source.
  std::string source() const;

  static const char* name() { return Fused::name(); }
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

}  // namespace reel::detail
