// A fused program as a kernel of its own: straight-line code that calls the very functions that the
// eager kernels call.
#pragma once

#include <string>
#include <vector>

#include "core/fail.h"
#include "kernels/array/fused/fused.h"

namespace reel::detail {

// The parts of a source that loops and the cells of scans share.

std::string value_name(int number);
const char* type_name(DType dtype);
/// A map of those expressions.
std::string call_of(int function, DType dtype, const std::vector<std::string>& inputs);

/// What may differ between two launches of one kernel. A source and its words are written side by
/// side, so that the two cannot disagree.
class ParameterWords {
 public:
  /// Returns the expression that reads the value as that type.
  template <class T>
  std::string add(std::string_view type, const T& value) {
    const size_t first = words_.size();
    words_.resize(first + sizeof(T) / sizeof(uint64_t));
    std::memcpy(&words_[first], &value, sizeof(T));
    return join("p.get<", type, ">(", first, ')');
  }
  const std::vector<uint64_t>& all() const { return words_; }

 private:
  std::vector<uint64_t> words_;
};

std::string kernel_source(const std::string& bounds, const ParameterWords& words,
                          const std::string& body);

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
