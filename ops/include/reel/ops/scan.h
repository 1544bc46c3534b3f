// A loop over time whose body is your own.
#pragma once

#include <reel/core/tensor.h>

#include <functional>

namespace reel {

struct Scanned {
  Tensors y, state;
};

/// From each input without its time axis, and the state, to outputs and the next state, which has
/// the same shapes and dtypes.
using Cell = std::function<Scanned(const Tensors& x, const Tensors& state)>;

struct ScanOptions {
  Axis axis = -1;        ///< of time, in each input and output
  bool reverse = false;  ///< from the last step to the first
};

/// Runs the cell along the inputs. Its outputs gain the time axis, as in stack(), and the last
/// state comes with them. Tensors that the cell captures are live and get gradients.
///
/// The cell's C++ runs once, whatever the length, so it must depend only on tensors, as a graphed
/// step must. It may not read a value, or write to a tensor that it did not make.
Scanned scan(const Cell& cell, const Tensors& inputs, const Tensors& state,
             ScanOptions options = {});

}  // namespace reel
