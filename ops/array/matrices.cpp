#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/matrices.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <numeric>
#include <utility>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/program/recorder.h"

#include "core/tensor/copy.h"
#include "kernels/linear/gemm/gemm.h"
#include "ops/arguments.h"
#include "ops/array/matrices.h"

namespace reel {

using namespace detail;

namespace {

// A tensor whose matrices the libraries can read where they lie.
struct Matrices {
  Tensor tensor;
  MatrixStrides strides{};

  explicit Matrices(const Tensor& x) : tensor(x) {
    const int64_t rows = x.shape()[-2], columns = x.shape()[-1];
    const int64_t row = x.strides()[-2], column = x.strides()[-1];
    const bool is_reversed = std::ranges::min(x.strides()) < 0;
    if (!is_reversed && (column == 1 || columns == 1) && (row >= columns || rows == 1)) {
      strides = {std::max(row, columns), 1};
    } else if (!is_reversed && (row == 1 || rows == 1) && column >= rows) {
      strides = {1, column};
    } else {
      tensor = copy_of(x);
      strides = {columns, 1};
    }
  }

  Shape strides_over(const Shape& batch) const {
    return broadcast_strides(batch_of(tensor.shape()), batch_of(tensor.strides()), batch);
  }
};

GemmShape describe(const Tensor& c, const Matrices& a, const Matrices& b) {
  const Shape batch = batch_of(c.shape());
  return {c.shape()[-2],
          c.shape()[-1],
          a.tensor.shape()[-1],
          a.strides,
          b.strides,
          std::max(c.strides()[-2], c.shape()[-1]),
          {batch, {a.strides_over(batch), b.strides_over(batch), batch_of(c.strides())}}};
}

void launch_product(Tensor& c, const Tensor& a, const Tensor& b, GradientFactor gradient) {
  if (a.shape()[-1] == 0 || c.numel() == 0) return fill("matmul", c, 0);
  const Matrices left(a), right(b);
  launch(Gemm{describe(c, left, right), c.dtype(), gradient},
         {.c = c, .a = left.tensor, .b = right.tensor});
}

// A small result of a deep product is summed from parts, which the CPU's threads can share out.
// They are equal if they can be, so that a graph can take each with the rows that it is made of.
int64_t parts_of_depth(const Tensor& c, int64_t depth) {
  constexpr int64_t kShortestPart = 256, kMostParts = 256, kMostResults = 1 << 16;
  const int64_t rows = c.shape()[-2], columns = c.shape()[-1];
  if (c.device().is_cuda() || depth < 4 * kShortestPart || c.numel() == 0 ||
      c.numel() != rows * columns || c.numel() > kMostResults)
    return 1;
  const auto most = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(
      {depth / kShortestPart, kMostParts, depth * (rows + columns) / (8 * c.numel()) + 1})));
  return std::gcd(most, depth) >= 8 ? std::gcd(most, depth) : most;
}

Tensor product_of(const Tensor& a, const Tensor& b, GradientFactor gradient) {
  Shape shape = broadcast_shapes("matmul", batch_of(a.shape()), batch_of(b.shape()));
  const int64_t rows = a.shape()[-2], depth = a.shape()[-1], columns = b.shape()[-1];
  shape.push_back(rows);
  shape.push_back(columns);
  // An outer product is a broadcast one, which the CPU fuses. A scan must see the product, since it
  // gathers those of all its steps into one.
  const Recorder* recorder = Recorder::current();
  if (depth == 1 && !a.device().is_cuda() && (recorder == nullptr || !recorder->is_of_cell())) {
    if (gradient == GradientFactor::Neither) return map<fn::Multiply>(a.dtype(), {a, b});
    return gradient == GradientFactor::A ? chain(a, b) : chain(b, a);
  }
  Tensor c = allocate("matmul", shape, a.options());
  const int64_t parts = parts_of_depth(c, depth), each = depth / parts;
  if (parts == 1) {
    launch_product(c, a, b, gradient);
    return c;
  }
  const NoGrad untaped;
  const Tensor left = reshape(a, {rows, depth}), right = reshape(b, {depth, columns});
  const int64_t done = parts * each;
  c = allocate("matmul", {parts, rows, columns}, a.options());
  launch_product(c, transpose(reshape(slice(left, 1, 0, done), {rows, parts, each}), 0, 1),
                 reshape(slice(right, 0, 0, done), {parts, each, columns}), gradient);
  c = sum(c, 0);
  if (done == depth) return reshape(c, shape);
  Tensor rest = allocate("matmul", shape, a.options());
  launch_product(rest, slice(left, 1, done, depth), slice(right, 0, done, depth), gradient);
  return rest + c;
}

// The gradient transposed(left) right, for a factor that was broadcast from `batch`. Unless a
// product for each item is small beside the item, the broadcast axes become part of the depth.
Tensor summed_product(Tensor left, Tensor right, const Shape& batch, GradientFactor gradient) {
  const int64_t depth = left.shape()[-2], rows = left.shape()[-1], columns = right.shape()[-1];
  if (depth < 64 || depth * (rows + columns) < 4 * rows * columns) {
    for (Tensor* factor : {&left, &right}) {
      const Shape own = factor->shape();
      Shape folded = own, sizes, strides;
      const auto is_summed = [&](int axis) {
        const int back = own.size() - 2 - axis;
        return back > batch.size() || batch[-back] == 1;
      };
      for (const bool takes_summed : {false, true}) {
        for (int axis = 0; axis < own.size(); ++axis) {
          if ((axis >= own.size() - 2 || is_summed(axis)) != takes_summed) continue;
          sizes.push_back(own[axis]);
          strides.push_back(factor->strides()[axis]);
          if (takes_summed && axis < own.size() - 2)
            folded[own.size() - 2] *= std::exchange(folded[axis], 1);
        }
      }
      *factor = reshape(view_into(*factor, sizes, strides), folded);
    }
  }
  return product_of(transpose(left, -1, -2), right, gradient);
}

Tensor as_rows(const Tensor& x) {
  return reshape(x, {product(x.shape(), 0, x.shape().size() - 1), x.shape()[-1]});
}

Tensor real_product(const Tensor& a, const Tensor& b) {
  // Many short matrices times the same one are faster as one tall matrix.
  constexpr int64_t kFewRows = 32;
  if (b.shape().size() == 2 && a.shape().size() > 2 && a.shape()[-2] < kFewRows)
    return reshape(real_product(as_rows(a), b), resized(a.shape(), -1, b.shape()[-1]));
  const Tensor first = Matrices(a).tensor, second = Matrices(b).tensor;
  Tensor c = multiplied(first, second);
  if (!is_taped(a, b)) return c;
  tape(
      "matmul", {a, b}, {c},
      [left = Saved(first), right = Saved(second), left_batch = batch_of(a.shape()),
       right_batch = batch_of(b.shape())](const Tensors& g, const Needs& needs) {
        Tensors found(2);
        if (needs[0]) {
          found[0] = summed_product(transpose(g[0], -1, -2), transpose(*right, -1, -2), left_batch,
                                    GradientFactor::A);
        }
        if (needs[1]) found[1] = summed_product(*left, g[0], right_batch, GradientFactor::B);
        return found;
      },
      bilinear_tangent(real_product));
  return c;
}

Tensor any_product(const Tensor& a, const Tensor& b, DType dtype) {
  if (is_floating(dtype)) return real_product(cast(a, dtype), cast(b, dtype));
  if (!is_complex(dtype)) return cast(any_product(a, b, DType::Float64), dtype);
  const auto part = [&](const Tensor& left, const Tensor& right) {
    return any_product(left, right, real_dtype(dtype));
  };
  if (!is_complex(a.dtype())) return complex(part(a, real(b)), part(a, imag(b)));
  if (!is_complex(b.dtype())) return complex(part(real(a), b), part(imag(a), b));
  const Tensor a_re = clone(real(a)), a_im = clone(imag(a)), b_re = clone(real(b)),
               b_im = clone(imag(b));
  return complex(part(a_re, b_re) - part(a_im, b_im), part(a_re, b_im) + part(a_im, b_re));
}

}  // namespace

void detail::multiply_into(Tensor c, const Tensor& a, const Tensor& b) {
  launch_product(c, a, b, GradientFactor::Neither);
}

Tensor detail::multiplied(const Tensor& a, const Tensor& b) {
  return product_of(a, b, GradientFactor::Neither);
}

Tensor detail::weight_gradient(const Tensor& g, const Tensor& x) {
  return product_of(transpose(g, 0, 1), x, GradientFactor::A);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(a, b);
  const int left_rank = a.shape().size(), right_rank = b.shape().size();
  if (left_rank == 0 || right_rank == 0 || a.shape()[-1] != b.shape()[right_rank == 1 ? -1 : -2])
    fail("matmul", "shapes ", a.shape(), " and ", b.shape(),
         " do not fit [..., M, K] and [..., K, N]");
  require_same_device("matmul", a, b);
  Tensor c = any_product(left_rank == 1 ? unsqueeze(a, 0) : a,
                         right_rank == 1 ? unsqueeze(b, 1) : b, promote(a.dtype(), b.dtype()));
  if (left_rank == 1) c = squeeze(c, -2);
  return right_rank == 1 ? squeeze(c, -1) : c;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  REEL_REQUIRE_DEFINED(x, weight);
  if (x.shape().empty() || weight.shape().size() != 2 || weight.shape()[1] != x.shape()[-1])
    fail("linear", "weight must have shape [Out, In] for x [..., In], got ", weight.shape(),
         " for x ", x.shape());
  if (bias.defined() && bias.shape() != Shape{weight.shape()[0]})
    fail("linear", "bias must have shape [", weight.shape()[0], "], got ", bias.shape());
  const Tensor y = reshape(matmul(as_rows(x), transpose(weight, 0, 1)),
                           resized(x.shape(), -1, weight.shape()[0]));
  return bias.defined() ? y + bias : y;
}

}  // namespace reel
