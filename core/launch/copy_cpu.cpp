// Copies run along the destination's innermost axis. Where the source is dense along another axis
// (a transpose), they go tile by tile, so that both sides use whole cache lines.
#include "core/launch/copy_kernel.h"
#include "core/launch/parallel.h"
#include "core/platform/copy_bytes.h"

namespace reel::detail {
namespace {

using CopyRun = void (*)(char* to, int64_t to_stride, const char* from, int64_t from_stride,
                         int64_t length);

template <class To, class From>
void copy_run(char* to_bytes, int64_t to_stride, const char* from_bytes, int64_t from_stride,
              int64_t length) {
  auto* to = reinterpret_cast<To*>(to_bytes);
  const auto* from = reinterpret_cast<const From*>(from_bytes);
  if (to_stride == 1 && from_stride == 1) {
    if constexpr (std::is_same_v<To, From>) {
      copy_elements(to, from, length);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i] = convert<To>(from[i]);
    }
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, convert<To>(*from));
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

constexpr int64_t kShortRow = 8;

// The axis to tile together with the innermost one, or -1 if plain runs do well.
int64_t tiling_axis(const Layout<2>& layout) {
  const bool is_strided = std::abs(layout.inner_stride(1)) > 1;
  for (int64_t axis = layout.rank - 2; axis >= 0 && is_strided; --axis) {
    if (std::abs(layout.strides[1][axis]) == 1) return axis;
  }
  return layout.inner_size() < kShortRow ? layout.rank - 2 : -1;
}

struct Mover {
  CopyRun run;
  char* to;
  const char* from;
  int64_t to_size, from_size;

  void operator()(Layout<2>::Offsets at, int64_t to_stride, int64_t from_stride,
                  int64_t length) const {
    run(to + at[0] * to_size, to_stride, from + at[1] * from_size, from_stride, length);
  }
};

void copy_by_tiles(const Layout<2>& layout, int64_t axis, const Mover& move) {
  constexpr int64_t kTileElements = 2048, kTileSide = 32;
  const int64_t last = layout.rank - 1;
  const int64_t rows = layout.sizes[axis], columns = layout.sizes[last];
  const int64_t tile_rows =
      columns < kTileSide ? kTileElements / columns : std::min(rows, kTileSide);
  const int64_t tile_columns = columns < kTileSide ? columns : kTileElements / tile_rows;
  const int64_t row_tiles = ceil_div(rows, tile_rows),
                column_tiles = ceil_div(columns, tile_columns);
  Layout<2> planes = layout;
  planes.sizes[axis] = planes.sizes[last] = 1;
  planes.count = layout.count / (rows * columns);

  const int64_t tiles = planes.count * row_tiles * column_tiles;
  parallel_for(tiles, grain_for(layout.count / tiles), [&](Range range) {
    for (int64_t tile = range.begin; tile < range.end; ++tile) {
      const int64_t column = tile % column_tiles * tile_columns;
      const int64_t row = tile / column_tiles % row_tiles * tile_rows;
      const int64_t height = std::min(tile_rows, rows - row);
      const int64_t width = std::min(tile_columns, columns - column);
      auto at = planes.offsets(tile / column_tiles / row_tiles);
      for (int k = 0; k < 2; ++k) {
        at[k] += row * layout.strides[k][axis] + column * layout.strides[k][last];
      }
      // Lines of the source that are a power of two apart would evict each other before their end.
      if (layout.strides[1][axis] == 1 && columns >= kTileSide && height >= kShortRow &&
          layout.strides[1][last] * move.from_size % 512 == 0) {
        alignas(16) char staged[kTileElements * 16];
        for (int64_t line = 0; line < width; ++line) {
          std::memcpy(staged + line * height * move.from_size,
                      move.from + (at[1] + line * layout.strides[1][last]) * move.from_size,
                      height * move.from_size);
        }
        const Mover from_stage{move.run, move.to, staged, move.to_size, move.from_size};
        for (int64_t line = 0; line < height; ++line)
          from_stage({at[0] + line * layout.strides[0][axis], line}, layout.strides[0][last],
                     height, width);
        continue;
      }
      // Short rows would spend their time in calls, so those tiles are walked by columns.
      const bool by_rows = columns >= kShortRow;
      const int64_t along = by_rows ? last : axis, across = by_rows ? axis : last;
      for (int64_t line = 0; line < (by_rows ? height : width); ++line) {
        move(at, layout.strides[0][along], layout.strides[1][along], by_rows ? width : height);
        for (int k = 0; k < 2; ++k) at[k] += layout.strides[k][across];
      }
    }
  });
}

}  // namespace

void Copy::cpu(const Operands& operands) const {
  if (layout.count == 0) return;
  const CopyRun run = with_type(to, [&]<class To>() {
    return with_type(from, []<class From>() -> CopyRun { return &copy_run<To, From>; });
  });
  const Mover move{run, operands.destination.as<char>(), operands.source.as<char>(), size_of(to),
                   size_of(from)};
  if (const int64_t axis = tiling_axis(layout); axis >= 0) {
    return copy_by_tiles(layout, axis, move);
  }
  parallel_for(layout.count, kGrainElements, [&](Range range) {
    layout.for_each_run(range.begin, range.end, [&](const auto& at, int64_t length) {
      move(at, layout.inner_stride(0), layout.inner_stride(1), length);
    });
  });
}

void Fill::cpu(const Operands& operands) const {
  with_size(element_bytes, [&]<class T>() {
    const T element = value.as<T>();
    const int64_t stride = layout.inner_stride(0);
    parallel_for(layout.count, 2 * kGrainElements, [&](Range range) {
      layout.for_each_run(range.begin, range.end, [&](const auto& at, int64_t length) {
        T* run = operands.destination.as<T>() + at[0];
        if (stride == 1) {
          std::fill_n(run, length, element);
        } else {
          for (int64_t i = 0; i < length; ++i) run[i * stride] = element;
        }
      });
    });
  });
}

void Literal::cpu(const Operands& operands) const {
  std::copy_n(bytes, size, operands.destination.as<unsigned char>());
}

}  // namespace reel::detail
