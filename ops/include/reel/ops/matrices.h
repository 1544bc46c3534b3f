#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// As in NumPy: [..., M, K] by [..., K, N], with the leading axes broadcast, and a vector taken as
/// a row on the left or a column on the right. A transposed view is not copied. Integers are exact
/// up to 2^53.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., In] times the transpose of weight [Out, In], plus bias [Out] if that is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace reel
