// A block of the result stays in registers while a panel of b, a few vectors wide, passes by. Each
// element is summed in order of depth, a panel at a time, so its bits depend on neither the layout
// of the factors nor the way in which the result is shared out.
#include "kernels/linear/gemm/gemm.h"

#define HWY_TARGET_INCLUDE "kernels/linear/gemm/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/moves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

template <class T>
struct Matrix {
  T* data;
  int64_t row, column;

  Matrix from(int64_t i, int64_t j) const { return {data + i * row + j * column, row, column}; }
  Matrix transposed() const { return {data, column, row}; }
};

template <class T>
struct Product {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D()), kPanelDepth = 128;
  static constexpr bool kHasManyRegisters = REEL_HAS_MANY_REGISTERS;
  static constexpr int64_t kPanelWidth = (kHasManyRegisters ? 4 : 3) * kLanes;

  Matrix<const T> a, b;
  Matrix<T> c;
  int64_t rows, columns, depth;
  bool adds = false;

  void run() const {
    // Vectors should run along the long side of a thin result.
    if (4 * columns <= kLanes && rows > columns)
      return Product{b.transposed(), a.transposed(), c.transposed(), columns, rows, depth}.run();
    alignas(64) T packed[kPanelDepth * kPanelWidth];
    for (int64_t k = 0; k < depth; k += kPanelDepth) {
      for (int64_t j = 0; j < columns; j += kPanelWidth) {
        Product panel{a.from(0, k),
                      b.from(k, j),
                      c.from(0, j),
                      rows,
                      std::min(kPanelWidth, columns - j),
                      std::min(kPanelDepth, depth - k),
                      k > 0};
        if (!panel.can_read_in_place()) panel.b = panel.pack(packed);
        panel.run_panel();
      }
    }
  }

  // Rows of b that lie far apart would push each other out of the cache before they are used again.
  bool can_read_in_place() const {
    return b.column == 1 && columns % kLanes == 0 && (rows <= 16 || b.row <= 2 * kPanelWidth);
  }

  Matrix<const T> pack(T* packed) const {
    const int64_t width = round_up(columns, kLanes);
    for (int64_t k = 0; k < depth && b.column == 1; ++k) {
      for (int64_t j = 0; j < width; j += kLanes)
        hn::Store(load_first(D(), b.from(k, j).data, columns - j), D(), packed + k * width + j);
    }
    for (int64_t j = 0; j < width && b.column != 1; j += kLanes) {
      for (int64_t k = 0; k < depth; k += kLanes)
        pack_square(b.from(k, j), depth - k, columns - j, packed + k * width + j, width);
    }
    return {packed, width, 1};
  }

  HWY_INLINE static void pack_square(Matrix<const T> from, int64_t height, int64_t width, T* to,
                                     int64_t pitch) {
    V square[kLanes];
    REEL_SIMD_UNROLL
    for (int64_t j = 0; j < kLanes; ++j)
      square[j] = load_first(D(), from.from(0, std::min(j, width - 1)).data, height);
    transpose_square(D(), square);
    REEL_SIMD_UNROLL
    for (int64_t k = 0; k < kLanes; ++k) hn::Store(square[k], D(), to + k * pitch);
  }

  void run_panel() const {
    if (columns <= kLanes) return run_blocks<8, 1>(*this);
    if (columns <= 2 * kLanes) return run_blocks<kHasManyRegisters ? 8 : 4, 2>(*this);
    if (columns <= 3 * kLanes) return run_blocks<4, 3>(*this);
    if constexpr (kHasManyRegisters) run_blocks<4, 4>(*this);
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE static void run_blocks(Product panel) {
    for (; panel.rows >= kRows; panel.rows -= kRows) {
      V sums[kRows][kVectors];
      panel.sum_block(sums);
      panel.put_block(sums);
      panel.a = panel.a.from(kRows, 0);
      panel.c = panel.c.from(kRows, 0);
    }
    if constexpr (kRows > 1) {
      if (panel.rows > 0) run_blocks<(kRows > 4 ? 4 : 1), kVectors>(panel);
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void sum_block(V (&sums)[kRows][kVectors]) const {
    REEL_SIMD_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(D());
    const T *left = a.data, *right = b.data;
    for (int64_t k = 0; k < depth; ++k, left += a.column, right += b.row) {
      V row[kVectors];
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(D(), right + v * kLanes);
      REEL_SIMD_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const V factor = hn::Set(D(), left[i * a.row]);
        REEL_SIMD_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
      }
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void put_block(const V (&sums)[kRows][kVectors]) const {
    const bool is_whole = c.column == 1 && columns == kVectors * kLanes;
    T spare[kRows * kVectors * kLanes];
    T* first = is_whole ? c.data : spare;
    const int64_t pitch = is_whole ? c.row : kVectors * kLanes;
    REEL_SIMD_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* to = first + i / kVectors * pitch + i % kVectors * kLanes;
      const V sum = sums[i / kVectors][i % kVectors];
      hn::StoreU(is_whole && adds ? hn::LoadU(D(), to) + sum : sum, D(), to);
    }
    if (!is_whole) put_ragged(c, {spare, pitch, 1}, kRows, columns, adds);
  }

  HWY_NOINLINE static void put_ragged(Matrix<T> to, Matrix<const T> sums, int64_t height,
                                      int64_t width, bool accumulates) {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width && to.column == 1; j += kLanes) {
        T* place = to.from(i, j).data;
        const V sum = hn::LoadU(D(), sums.from(i, j).data);
        store_first(accumulates ? load_first(D(), place, width - j) + sum : sum, D(), place,
                    width - j);
      }
      for (int64_t j = 0; j < width && to.column != 1; ++j) {
        T* place = to.from(i, j).data;
        *place = accumulates ? *place + *sums.from(i, j).data : *sums.from(i, j).data;
      }
    }
  }
};

template <class T>
void multiply_as(const Gemm& kernel, const Gemm::Operands& operands, GemmTile tile) {
  const GemmShape& shape = kernel.shape;
  const auto at = shape.batches.offsets(tile.matrix);
  const Matrix<const T> a{operands.a.as<T>() + at[0], shape.a.row, shape.a.column},
      b{operands.b.as<T>() + at[1], shape.b.row, shape.b.column};
  const Matrix<T> c{operands.c.as<T>() + at[2], shape.c_row, 1};
  Product<T>{a.from(tile.row, 0), b.from(0, tile.column), c.from(tile.row, tile.column),
             tile.rows,           tile.columns,           shape.depth}
      .run();
  if (kernel.gradient == GradientFactor::Neither) return;
  const int64_t run = tile.columns == shape.columns ? tile.rows : 1;
  for (int64_t row = tile.row; row < tile.row + tile.rows; row += run) {
    const int64_t first = at[2] + row * shape.c_row + tile.column;
    rechain(operands.c.as<T>(), first, first + run * tile.columns,
            [&](int64_t index) { return kernel.chained_sum<T>(operands, index); });
  }
}

}  // namespace

void multiply_tile(const Gemm& kernel, const Gemm::Operands& operands, GemmTile tile) {
  (kernel.dtype == DType::Float32 ? multiply_as<float> : multiply_as<double>)(kernel, operands,
                                                                              tile);
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(multiply_tile);

// Tiles of `height` rows of each result, small enough for the second-level cache.
struct GemmTiles {
  int64_t rows, columns, down, across;

  GemmTiles(const GemmShape& shape, int64_t height, bool wants_two)
      : down(ceil_div(height, 256)), across(ceil_div(shape.columns, 384)) {
    if (wants_two && down * across == 1) ++(height >= shape.columns ? down : across);
    rows = round_up(ceil_div(height, down), 16);
    columns = round_up(ceil_div(shape.columns, across), 64);
  }
};

}  // namespace

Slicing Gemm::slicing() const {
  const Layout<3>& batches = shape.batches;
  if (batches.count == 1) return {shape.rows, 0b011};
  const auto is_split = [&](int factor) -> uint64_t {
    return std::count(batches.strides[factor], batches.strides[factor] + batches.rank, 0) == 0;
  };
  return {batches.count, 1 | is_split(0) << 1 | is_split(1) << 2};
}

void Gemm::cpu(const Operands& operands, Blas* /*blas*/, Share share) const {
  constexpr int64_t kProductsForTwoThreads = 1 << 20;
  const bool is_single = shape.batches.count == 1;
  Range rows{0, shape.rows, 0};
  if (is_single && !share.is_whole()) rows = share.of(shape.rows);
  const GemmTiles tiles(
      shape, rows.end - rows.begin,
      is_single && share.is_whole() && count() * shape.depth >= kProductsForTwoThreads);
  const auto multiply = [&](Range range) {
    for (int64_t tile = range.begin; tile < range.end; ++tile) {
      const int64_t row = rows.begin + tile / tiles.across % tiles.down * tiles.rows;
      const int64_t column = tile % tiles.across * tiles.columns;
      if (row >= rows.end || column >= shape.columns) continue;
      HWY_DYNAMIC_DISPATCH(multiply_tile)(
          *this, operands,
          {tile / tiles.across / tiles.down, row, column, std::min(tiles.rows, rows.end - row),
           std::min(tiles.columns, shape.columns - column)});
    }
  };
  const int64_t items = shape.batches.count * tiles.down * tiles.across;
  if (is_single && !share.is_whole()) return multiply({0, items, share.worker});
  const int64_t elements =
      std::min(tiles.rows, shape.rows) * std::min(tiles.columns, shape.columns);
  parallel_for(share, items, grain_for(std::max<int64_t>(elements, 64) * (shape.depth + 8) / 32),
               multiply);
}

}  // namespace reel::detail
#endif
