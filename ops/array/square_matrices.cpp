#include <reel/autograd/tape.h>
#include <reel/ops/matrices.h>
#include <reel/ops/reductions.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/linear/solve/solve.h"
#include "ops/array/conform.h"
#include "ops/array/matrices.h"

namespace reel {

using namespace detail;

namespace {

int64_t checked_size(const char* op, const Tensor& a) {
  const Shape& shape = a.shape();
  if (shape.size() < 2 || shape[-1] != shape[-2])
    fail(op, "a must have shape [..., N, N], got ", shape);
  return shape[-1];
}

// Both have one dtype. Their leading axes broadcast.
Tensor solved(const Tensor& a, const Tensor& b, bool is_backward) {
  const Shape batch = broadcast_shapes("solve", batch_of(a.shape()), batch_of(b.shape()));
  const int64_t size = b.shape()[-2], columns = b.shape()[-1];
  const auto over_batch = [&](const Tensor& x) {
    return broadcast_strides(batch_of(x.shape()), batch_of(x.strides()), batch);
  };
  const Solve kernel{size,
                     columns,
                     {a.strides()[-2], a.strides()[-1]},
                     {b.strides()[-2], b.strides()[-1]},
                     {batch, {over_batch(a), over_batch(b)}},
                     a.dtype(),
                     is_backward ? 1 : 0};
  Tensor x = allocate("solve", with_axis(with_axis(batch, -1, size), -1, columns), a.options());
  if (x.numel() == 0) return x;
  Tensor is_regular = is_backward ? Tensor() : allocate("solve", batch, {DType::Bool, a.device()});
  launch(kernel, {.x = x, .is_regular = is_regular, .a = a, .b = b});
  if (!is_backward) refuse_zero("solve", is_regular, 0, 1, "matrix {position} is singular");
  return x;
}

Tensor adjoint(const Tensor& x) { return conj(transpose(x, -1, -2)); }

Tensor taped_solution(const Tensor& a, const Tensor& b) {
  Tensor x = solved(a, b, false);
  if (!is_taped(a, b)) return x;
  tape(
      "solve", {a, b}, {x},
      [matrix = Saved(a), solution = Saved(x)](const Tensors& g, const Needs& needs) -> Tensors {
        if (g[0].numel() == 0) return {zeros_like(*matrix), g[0]};
        // A column without a gradient gives none, even where the system holds a NaN.
        const Tensor is_used = max(g[0] != 0, -2, true);
        const Tensor db =
            where(is_used, conj(solved(transpose(*matrix, -1, -2), conj(g[0]), true)), 0);
        return {needs[0] ? matmul(-db, adjoint(where(is_used, *solution, 0))) : Tensor(), db};
      },
      [](const Motion& m) {
        const Tensor of_matrix = m.moves(0) ? -matmul(m.dx(0), m.y()) : Tensor();
        return Tensors{taped_solution(m.x(0), added(m.tangents[1], of_matrix))};
      });
  return x;
}

// The Taylor series up to order 23, in powers of a^4. For a norm up to 2, the rest is below 1e-16.
Tensor exp_series(const Tensor& a) {
  constexpr int kStride = 4, kTerms = 24;
  Tensors powers{eye(a.shape()[-1], a.options()), a};
  while (powers.size() <= kStride) powers.push_back(matmul(powers.back(), a));
  Tensor total;
  for (int order = kTerms - 1; order >= 0; --order) {
    const Tensor term = powers[order % kStride] * (1 / std::tgamma(order + 1));
    total = total.defined() ? total + term : term;
    if (order % kStride == 0 && order > 0) total = matmul(total, powers[kStride]);
  }
  return total;
}

}  // namespace

Tensor diag_embed(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  const int64_t size = x.shape()[resolve_axis("diag_embed", -1, x.shape())];
  return where(eye(size, {DType::Bool, x.device()}), unsqueeze(x, -1), false);
}

Tensor solve(const Tensor& a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(a, b);
  const int64_t size = checked_size("solve", a);
  const bool is_vector = b.shape().size() == 1;
  if (b.shape().empty() || b.shape()[is_vector ? -1 : -2] != size)
    fail("solve", "b must have shape [..., ", size, ", K] for a ", a.shape(), ", got ", b.shape());
  if (size > Solve::kLargest)
    fail("solve", "N may be ", Solve::kLargest, " at most, got a ", a.shape());
  require_same_device("solve", a, b);
  if (is_vector) return squeeze(solve(a, unsqueeze(b, 1)), -1);
  const DType dtype = inexact_dtype(promote(a.dtype(), b.dtype()));
  if (a.numel() != size * size || a.shape().size() > b.shape().size() ||
      b.numel() == size * b.shape()[-1] || b.numel() == 0)
    return taped_solution(cast(a, dtype), cast(b, dtype));
  // One matrix for many right-hand sides is factored once.
  const Tensor sides = transpose(b, -1, -2);
  const Tensor x = solve(reshape(a, {size, size}), transpose(reshape(sides, {-1, size}), 0, 1));
  return contiguous(transpose(reshape(transpose(x, 0, 1), sides.shape()), -1, -2));
}

// A graph cannot count the squarings that a matrix needs, so all are done and the spare ones
// dropped.
Tensor matrix_exp(const Tensor& a) {
  REEL_REQUIRE_DEFINED(a);
  constexpr int kMostSquarings = 20;
  const DType dtype = inexact_dtype(a.dtype());
  if (checked_size("matrix_exp", a) == 0) return clone(cast(a, dtype));
  const Tensor wide = widened(a), norm = max(sum(abs(detach(wide)), -1, true), -2, true);
  refuse_outside("matrix_exp", norm, {0, 2 << kMostSquarings, 0},
                 "the magnitudes in a row may add up to 2^21, got {value}");
  const Tensor squarings = relu(ceil(log2(maximum(norm, 1))) - 1);
  Tensor result = exp_series(wide / pow(2, squarings));
  for (int done = 0; done < kMostSquarings; ++done) {
    const Tensor goes_on = squarings > done, factor = where(goes_on, result, 0);
    result = where(goes_on, matmul(factor, factor), result);
  }
  return cast(result, dtype);
}

}  // namespace reel
