// A cell's step as values, before it is packed for the kernel.
#pragma once

#include "kernels/array/scan/scan.h"
#include "ops/scan/steps.h"

namespace reel::detail {

/// One element of one value.
struct CellElement {
  int value = CellValue::kNone, index = 0;

  auto operator<=>(const CellElement&) const = default;
};
using CellElements = std::vector<CellElement>;

struct CellGraph {
  std::vector<CellValue> values;
  std::vector<CellElements> picks;  ///< by value: what a move takes
  std::vector<CellPort> ports;
  Tensors tensors;  ///< by port; undefined for a total

  int add(const CellValue& value, CellElements picked = {}) {
    values.push_back(value);
    picks.push_back(std::move(picked));
    return static_cast<int>(values.size()) - 1;
  }
  int add_port(const CellPort& port, const Tensor& tensor) {
    ports.push_back(port);
    tensors.push_back(tensor);
    return static_cast<int>(ports.size()) - 1;
  }
};

/// Nothing unless all of it is maps, copies, sums and products of small, real arrays. Its totals
/// are those of the terms, in order.
std::optional<CellGraph> lower(const Steps& steps);

/// What the first of that many equal groups of rows does, without unused values. Nothing if the
/// groups would need each other, or would not all do the same.
std::optional<CellGraph> first_group_of(const CellGraph& whole, int64_t groups);

}  // namespace reel::detail
