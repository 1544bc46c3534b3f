// A block of the result stays in registers while a panel of b, a few vectors wide, passes by. Each
// element is summed in order of depth, a panel at a time, so its bits depend on neither the layout
// of the factors nor the way in which the result is shared out.
#include "kernels/linear/gemm/gemm.h"
#include "kernels/support/cpu/tile.h"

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
  static constexpr int64_t kStripPitch = 5 * 64 / sizeof(T);  // an odd number of cache lines

  Matrix<const T> a, b;
  Matrix<T> c;
  int64_t rows, columns, depth;
  bool adds = false;

  void run() const {
    // Vectors should run along the long side of a thin result.
    if (4 * columns <= kLanes && rows > columns)
      return Product{b.transposed(), a.transposed(), c.transposed(), columns, rows, depth}.run();
    for (int64_t k = 0; k < depth; k += kPanelDepth) {
      const Product layer{
          a.from(0, k), b.from(k, 0), c, rows, columns, std::min(kPanelDepth, depth - k), k > 0};
      if (a.row == 1 && a.column > 2 * kStripPitch && columns > kPanelWidth) {
        layer.run_strips();
      } else {
        layer.run_panels();
      }
    }
  }

  // Columns of a that lie far apart would push each other out of the cache, so they are copied.
  HWY_NOINLINE void run_strips() const {
    alignas(64) T packed[kPanelDepth * kStripPitch];
    const int64_t height = round_up(ceil_div(rows, ceil_div(rows, kStripPitch)), kLanes);
    for (int64_t i = 0; i < rows; i += height) {
      const int64_t count = std::min(height, rows - i);
      copy_rows(a.from(i, 0).transposed(), count, packed, kStripPitch);
      Product{{packed, 1, kStripPitch}, b, c.from(i, 0), count, columns, depth, adds}.run_panels();
    }
  }

  HWY_INLINE void run_panels() const {
    alignas(64) T packed[kPanelDepth * kPanelWidth];
    for (int64_t j = 0; j < columns;) {
      // Two panels of two vectors are quicker than one of three and one of one.
      const bool halves = !kHasManyRegisters && ceil_div(columns - j, kLanes) == 4;
      const int64_t width = std::min(halves ? 2 * kLanes : kPanelWidth, columns - j);
      Product panel{a, b.from(0, j), c.from(0, j), rows, width, depth, adds};
      if (!panel.can_read_in_place()) panel.b = panel.pack(packed);
      panel.run_panel();
      j += width;
    }
  }

  // Rows of b that lie far apart would push each other out of the cache before they are used again.
  bool can_read_in_place() const {
    return b.column == 1 && columns % kLanes == 0 && (rows <= 16 || b.row <= 2 * kPanelWidth);
  }

  // `depth` rows, filled up to whole vectors.
  HWY_INLINE void copy_rows(Matrix<const T> from, int64_t width, T* to, int64_t pitch) const {
    for (int64_t k = 0; k < depth; ++k, to += pitch) {
      const T* row = from.from(k, 0).data;
      for (int64_t j = 0; j < width; j += 64 / sizeof(T)) prefetch(row, 8 * from.row + j);
      int64_t j = 0;
      for (; j + kLanes <= width; j += kLanes) hn::Store(hn::LoadU(D(), row + j), D(), to + j);
      if (j < width) hn::Store(load_first(D(), row + j, width - j), D(), to + j);
    }
  }

  HWY_NOINLINE Matrix<const T> pack(T* packed) const {
    const int64_t width = round_up(columns, kLanes);
    if (b.column == 1) copy_rows(b, columns, packed, width);
    for (int64_t j = 0; j < width && b.column != 1; j += kLanes) {
      for (int64_t k = 0; k < depth; k += kLanes)
        pack_square(b.from(k, j), depth - k, columns - j, packed + k * width + j, width);
    }
    return {packed, width, 1};
  }

  HWY_INLINE static void pack_square(Matrix<const T> from, int64_t height, int64_t width, T* to,
                                     int64_t pitch) {
    V square[kLanes];
    if (height >= kLanes && width >= kLanes) {
      REEL_SIMD_UNROLL
      for (int64_t j = 0; j < kLanes; ++j) square[j] = hn::LoadU(D(), from.from(0, j).data);
    } else {
      REEL_SIMD_UNROLL
      for (int64_t j = 0; j < kLanes; ++j)
        square[j] = load_first(D(), from.from(0, std::min(j, width - 1)).data, height);
    }
    transpose_square(D(), square);
    REEL_SIMD_UNROLL
    for (int64_t k = 0; k < kLanes; ++k) hn::Store(square[k], D(), to + k * pitch);
  }

  void run_panel() const {
    if (columns <= kLanes) return run_blocks<8, 1>(*this);
    if (columns <= 2 * kLanes) return run_blocks<kHasManyRegisters ? 8 : 6, 2>(*this);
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
      if (panel.rows > 0) run_blocks<(kRows > 4 ? 4 : kRows / 2), kVectors>(panel);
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
      for (int v = 0; v < kVectors; ++v) {
        row[v] = hn::LoadU(D(), right + v * kLanes);
        REEL_KEEP_IN_REGISTER(row[v]);
      }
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

// Small matrices go side by side, one in each lane.
template <class T>
class ProductsInLanes {
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(D()), kRoom = GemmShape::kMostInLanes + kLanes;

 public:
  static void multiply(const Gemm& kernel, const Gemm::Operands& operands, Range matrices) {
    const GemmShape& shape = kernel.shape;
    const int64_t count = shape.rows * shape.columns;
    const auto pitch = [&](int operand) { return shape.batches.strides[operand][0]; };
    alignas(64) T a[kRoom * kLanes], b[kRoom * kLanes], c[kRoom * kLanes] = {};
    for (int64_t first = matrices.begin; first < matrices.end; first += kLanes) {
      const int64_t lanes = std::min(kLanes, matrices.end - first);
      load(operands.a.as<T>() + first * pitch(0), pitch(0), lanes, shape.rows * shape.depth, a);
      load(operands.b.as<T>() + first * pitch(1), pitch(1), lanes, shape.depth * shape.columns, b);
      for (int64_t i = 0; i < shape.rows; ++i) {
        for (int64_t j = 0; j < shape.columns; ++j) {
          auto sum = hn::Zero(D());
          for (int64_t k = 0; k < shape.depth; ++k) {
            sum =
                hn::MulAdd(hn::Load(D(), a + (i * shape.a.row + k * shape.a.column) * kLanes),
                           hn::Load(D(), b + (k * shape.b.row + j * shape.b.column) * kLanes), sum);
          }
          hn::Store(sum, D(), c + (i * shape.columns + j) * kLanes);
        }
      }
      store(c, lanes, count, operands.c.as<T>() + first * count);
    }
    if (kernel.gradient == GradientFactor::Neither) return;
    rechain(operands.c.as<T>(), matrices.begin * count, matrices.end * count,
            [&](int64_t index) { return kernel.chained_sum<T>(operands, index); });
  }

 private:
  HWY_INLINE static void load(const T* matrices, int64_t pitch, int64_t lanes, int64_t count,
                              T* to) {
    for (int64_t at = 0; at < count; at += kLanes)
      Product<T>::pack_square({matrices + at, 1, pitch}, count - at, lanes, to + at * kLanes,
                              kLanes);
  }

  HWY_INLINE static void store(const T* from, int64_t lanes, int64_t count, T* matrices) {
    alignas(64) T rows[kLanes * kRoom], dense[kLanes * kRoom];
    for (int64_t at = 0; at < count; at += kLanes)
      Product<T>::pack_square({from + at * kLanes, 1, kLanes}, kLanes, kLanes, rows + at, kRoom);
    // A row's last vector runs over into the next row.
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t at = 0; at < count; at += kLanes)
        hn::StoreU(hn::LoadU(D(), rows + lane * kRoom + at), D(), dense + lane * count + at);
    }
    std::copy_n(dense, lanes * count, matrices);
  }
};

}  // namespace

void multiply_tile(const Gemm& kernel, const Gemm::Operands& operands, GemmTile tile) {
  (kernel.dtype == DType::Float32 ? multiply_as<float> : multiply_as<double>)(kernel, operands,
                                                                              tile);
}

// False if they do as well one by one.
bool multiply_in_lanes(const Gemm& kernel, const Gemm::Operands& operands, Share share) {
  return with_floating_type(kernel.dtype, [&]<class T>() {
    const GemmShape& shape = kernel.shape;
    if (shape.columns % Product<T>::kLanes == 0 || !shape.has_small_dense_matrices()) return false;
    parallel_for(share, shape.batches.count, grain_for(shape.rows * shape.columns * 4),
                 [&](Range range) { ProductsInLanes<T>::multiply(kernel, operands, range); });
    return true;
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(multiply_tile);
HWY_EXPORT(multiply_in_lanes);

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
  if (shape.batches.count > 4 && HWY_DYNAMIC_DISPATCH(multiply_in_lanes)(*this, operands, share))
    return;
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
