// Python's arrays as tensors, and back.
#pragma once

#include <nanobind/ndarray.h>
#include <reel/core/tensor.h>

#include <string_view>

namespace reel::python {

using Array = nanobind::ndarray<nanobind::ro>;

/// Valid while the array lives.
Tensor borrow_array(std::string_view op, const Array& array);

/// The same for a NumPy array of native floats or doubles, in a fraction of the time. It is
/// undefined for anything else.
Tensor borrow_plain(nanobind::handle array);

/// This and copied_into() take a tensor that fills its memory.
nanobind::object as_numpy(const Tensor& tensor);
/// `empty` makes a PyTorch tensor of a shape.
nanobind::object copied_into(nanobind::handle empty, const Tensor& tensor);

/// Of a PyTorch tensor.
void* data_of(nanobind::handle tensor);

}  // namespace reel::python
