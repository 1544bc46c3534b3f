// The samples that each result meets are copied into a column (im2col), a bounded piece at a time.
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "core/launch/launch.h"
#include "kernels/linear/overlap_add/overlap_add.h"
#include "ops/array/matrices.h"
#include "ops/conv/methods.h"

namespace reel::detail {
namespace {

// Some rows of the batch and some of their results.
struct Piece {
  const ConvShape& shape;
  int64_t first_row, rows, first, count;

  // [rows, groups, outputs, count]
  Tensor of_y(const Tensor& y) const {
    return slice(slice(reshape(y, {shape.batch, shape.groups, shape.outputs, shape.count}), 0,
                       first_row, first_row + rows),
                 3, first, first + count);
  }

  // [rows, groups, channels * taps, count]
  Tensor columns(const Tensor& padded) const {
    const int64_t pitch = padded.shape()[2], channels = shape.groups * shape.channels;
    const Tensor view =
        view_into(padded, {rows, channels, shape.taps, count},
                  {channels * pitch, pitch, shape.dilation, shape.stride},
                  (first_row * channels * pitch + first * shape.stride) * size_of(padded.dtype()),
                  padded.dtype());
    return reshape(view, {rows, shape.groups, shape.channels * shape.taps, count});
  }
};

template <class Visit>
void for_each_piece(const ConvShape& shape, Options options, Visit visit) {
  constexpr int64_t kFewestColumns = 48;
  const int64_t bytes = options.device.is_cuda() ? 128 << 20 : 8 << 20;
  const int64_t column = shape.groups * shape.channels * shape.taps;
  const int64_t fitting = std::max(kFewestColumns, bytes / size_of(options.dtype) / column);
  if (shape.is_pointwise() && shape.count >= shape.outputs)
    return visit(Piece{shape, 0, shape.batch, 0, shape.count});
  const int64_t count = ceil_div(shape.count, ceil_div(shape.count, fitting));
  // Each row of a piece has its own product for the weights' gradient, which must fit too.
  const int64_t rows = std::max<int64_t>(1, fitting / std::max(shape.count, shape.outputs));
  for (int64_t row = 0; row < shape.batch; row += rows) {
    for (int64_t first = 0; first < shape.count; first += count)
      visit(Piece{shape, row, std::min(rows, shape.batch - row), first,
                  std::min(count, shape.count - first)});
  }
}

// x from where the first result starts, to at least where the last ends.
Tensor padded_x(const ConvShape& shape, const Tensor& x) {
  const int64_t right = (shape.count - 1) * shape.stride + shape.span() - shape.left - shape.length;
  if (shape.left == 0 && right <= 0) return x;
  return pad(slice(x, 2, std::max<int64_t>(0, -shape.left), shape.length),
             std::max<int64_t>(0, shape.left), std::max<int64_t>(0, right));
}

Tensor as_matrices(const ConvShape& shape, const Tensor& w) {
  return reshape(w, {shape.groups, shape.outputs, shape.channels * shape.taps});
}

Tensor y_by_gemm(const ConvShape& shape, ConvTensors& given, const Tensor& bias) {
  const Tensor y = allocate("conv1d", y_shape(shape), given.x.options()),
               x = padded_x(shape, given.x);
  for_each_piece(shape, y.options(), [&](const Piece& piece) {
    multiply_into(piece.of_y(y), as_matrices(shape, given.w), piece.columns(x));
  });
  return plus_bias(y, bias);
}

Tensor x_by_gemm(const ConvShape& shape, ConvTensors& given, const Tensor& bias) {
  if (shape.is_pointwise()) {
    const Tensor y = Piece{shape, 0, shape.batch, 0, shape.count}.of_y(given.y);
    return plus_bias(
        reshape(multiplied(transpose(as_matrices(shape, given.w), 1, 2), y), x_shape(shape)), bias);
  }
  const Tensor x = zeros(x_shape(shape), given.y.options());
  for_each_piece(shape, x.options(), [&](const Piece& piece) {
    const Overlaps overlaps{piece.rows * shape.groups * shape.channels,
                            shape.length,
                            piece.first * shape.stride - shape.left,
                            shape.taps,
                            shape.dilation,
                            piece.count,
                            shape.stride};
    Tensor rows = slice(x, 0, piece.first_row, piece.first_row + piece.rows);
    launch(OverlapAdd<InOut>(overlaps, x.dtype()),
           {.y = rows,
            .x = multiplied(transpose(as_matrices(shape, given.w), 1, 2), piece.of_y(given.y))});
  });
  return plus_bias(x, bias);
}

Tensor w_by_gemm(const ConvShape& shape, ConvTensors& given) {
  const Tensor x = padded_x(shape, given.x);
  Tensor total;
  for_each_piece(shape, x.options(), [&](const Piece& piece) {
    Tensor part = multiplied(piece.of_y(given.y), transpose(piece.columns(x), 2, 3));
    if (piece.rows > 1) part = sum(part, 0, true);
    total = total.defined() ? total + part : part;
  });
  return reshape(total, w_shape(shape));
}

}  // namespace

ConvMethod gemm_method() { return {y_by_gemm, x_by_gemm, w_by_gemm}; }

}  // namespace reel::detail
