// Batches of real matrix products, c = a b, which on a GPU are cuBLAS's.
#pragma once

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/chain.h"

namespace reel::detail {

/// The strides of a matrix. One of them is 1.
struct MatrixStrides {
  int64_t row, column;

  REEL_HD bool is_row_major() const { return column == 1; }
  int64_t leading() const { return is_row_major() ? row : column; }
};

struct GemmShape {
  int64_t rows, columns, depth;
  MatrixStrides a, b;
  int64_t c_row;      // c is row-major
  Layout<3> batches;  // of a, b and c

  static constexpr int64_t kMostInLanes = 64;  // elements
  /// Whether each matrix is one short run of memory, and the results follow each other.
  bool has_small_dense_matrices() const {
    const auto is_small = [](MatrixStrides strides, int64_t height, int64_t width) {
      return height * width <= kMostInLanes &&
             (height - 1) * strides.row + (width - 1) * strides.column < height * width;
    };
    return batches.rank == 1 && is_small(a, rows, depth) && is_small(b, depth, columns) &&
           is_small({c_row, 1}, rows, columns) && batches.strides[2][0] == rows * columns;
  }
};

/// A rectangle of one of the results.
struct GemmTile {
  int64_t matrix, row, column, rows, columns;
};

/// A GPU's cuBLAS handle.
struct Blas;

/// If one factor is a gradient, each NaN of the product is summed again without the terms in which
/// that is zero. Then c is contiguous.
enum class GradientFactor { Neither, A, B };

struct Gemm {
  struct Operands : Named {
    Out c;
    In a, b;
    Scratch scratch;
  };
  GemmShape shape;  // the depth is at least 1
  DType dtype;
  GradientFactor gradient;

  /// cuBLAS's workspace, without which a captured call would add memory nodes. It holds the partial
  /// results of a product that is split along its depth; NVIDIA advises no more than 32 MiB.
  int64_t workspace_bytes() const {
    const int64_t results = shape.rows * shape.columns * shape.batches.count;
    const int64_t bytes = std::min<int64_t>(shape.depth, 128) * results * size_of(dtype);
    return round_up(std::clamp<int64_t>(bytes, 64 << 10, 32 << 20), 256);
  }
  int64_t scratch_bytes(Device device) const {
    return device.is_cuda() ? workspace_bytes() + kWorkAreaAlignment : 0;
  }
  static Blas* prepare(Device device) {
    return device.is_cuda() ? prepare_on_gpu(device.index()) : nullptr;
  }
  static Blas* prepare_on_gpu(int device);

  /// By matrices, or for a single one by rows.
  Slicing slicing() const;

  REEL_HD int64_t count() const { return shape.batches.count * shape.rows * shape.columns; }

  template <class T>
  REEL_HD T chained_sum(const Operands& operands, int64_t index) const {
    const auto at = shape.batches.offsets(index / shape.columns / shape.rows);
    const T* a = operands.a.as<T>() + at[0] + index / shape.columns % shape.rows * shape.a.row;
    const T* b = operands.b.as<T>() + at[1] + index % shape.columns * shape.b.column;
    double total = 0;
    for (int64_t k = 0; k < shape.depth && !is_nan(total); ++k) {
      const double left = a[k * shape.a.column], right = b[k * shape.b.row];
      total += gradient == GradientFactor::A ? chain(left, right) : chain(right, left);
    }
    return static_cast<T>(total);
  }

  const char* name() const {
    return gradient == GradientFactor::Neither ? "matmul" : "matmul_backward";
  }
  void cpu(const Operands& operands, Blas* blas, Share share) const;
  void cuda(const Operands& operands, Blas* blas, Stream stream) const;
};

}  // namespace reel::detail
