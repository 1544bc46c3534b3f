#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// As in NumPy: [..., M, K] by [..., K, N], with the leading axes broadcast, and a vector taken as
/// a row on the left or a column on the right. A transposed view is not copied. Integers are exact
/// up to 2^53.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., In] times the transpose of weight [Out, In], plus bias [Out] if that is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Matrices [..., N, N] with x [..., N] on their diagonals.
Tensor diag_embed(const Tensor& x);

/// The x for which a x = b, for a [..., N, N] and b [..., N, K] or [N], with the leading axes
/// broadcast. N may be 256. It is found in double, with row pivoting. A pivot of exactly 0 throws,
/// on a GPU at the next wait. As in NumPy, rounding lets some singular matrices through, with a
/// huge x.
Tensor solve(const Tensor& a, const Tensor& b);

/// The exponential of a [..., N, N], found in double. It throws if the magnitudes in a row add up
/// to more than 2^21.
Tensor matrix_exp(const Tensor& a);

}  // namespace reel
