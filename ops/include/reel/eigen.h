// Views between tensors and Eigen, without copies. Not part of <reel/reel.h>: it uses your Eigen,
// version 3.4 or later, under your compiler flags.
#pragma once

#include <reel/core/host_data.h>

#include <Eigen/Core>

namespace reel {

template <class T>
using EigenView = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>, Eigen::Unaligned,
                             Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A CPU tensor with two axes, or with one as a column. T must be its dtype, and the tensor must
/// outlive the map.
template <Element T>
EigenView<T> to_eigen(const Tensor& tensor) {
  const Shape &shape = tensor.shape(), &strides = tensor.strides();
  if (tensor.device().is_cuda() || shape.empty() || shape.size() > 2)
    throw Error("to_eigen: needs a tensor on the CPU with one or two axes");
  const bool is_matrix = shape.size() == 2;
  return {tensor.data<T>(),
          shape[0],
          is_matrix ? shape[1] : 1,
          {is_matrix ? strides[1] : shape[0], strides[0]}};
}

/// A writable matrix, array, map or block; a vector type gives one axis. Its memory must outlive
/// the tensor and the graphs that use it, or be held by `owner`.
template <class Dense>
  requires(std::is_lvalue_reference_v<Dense> ||
           !std::is_base_of_v<Eigen::PlainObjectBase<std::remove_cvref_t<Dense>>,
                              std::remove_cvref_t<Dense>>)
Tensor from_eigen(Dense&& dense, std::shared_ptr<void> owner = {}) {
  if constexpr (std::remove_cvref_t<Dense>::IsVectorAtCompileTime) {
    return from_blob(dense.data(), {dense.size()}, {dense.innerStride()}, Device::cpu(),
                     std::move(owner));
  } else {
    return from_blob(dense.data(), {dense.rows(), dense.cols()},
                     {dense.rowStride(), dense.colStride()}, Device::cpu(), std::move(owner));
  }
}

}  // namespace reel
