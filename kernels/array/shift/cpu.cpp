// Where a whole slab shares its shift, it is two or three block moves. Otherwise the same stretches
// move cell by cell, in tiles that stay in the cache.
#include <cstring>

#include "core/launch/parallel.h"
#include "core/platform/copy_bytes.h"
#include "kernels/array/shift/shift.h"

namespace reel::detail {
namespace {

void move_slabs(const Shift& kernel, const Shift::Operands& operands) {
  const int64_t cell = kernel.cell_bytes, from_bytes = kernel.slabs.length * cell;
  const int64_t to_bytes = kernel.result_length * cell;
  parallel_for(kernel.slabs.outer * to_bytes, 8 * kGrainElements, [&](Range range) {
    for (int64_t slab = range.begin / to_bytes; slab * to_bytes < range.end; ++slab) {
      char* to = operands.y.as<char>() + slab * to_bytes;
      const char* from = operands.x.as<char>() + kernel.start_of_lane.offsets(slab)[0] * cell;
      const int64_t begin = std::max<int64_t>(0, range.begin - slab * to_bytes);
      const int64_t end = std::min(to_bytes, range.end - slab * to_bytes);
      const int64_t shift = kernel.shift_of(operands, slab) * cell;
      const int64_t low = std::clamp(shift, begin, end);
      const int64_t high = std::clamp(shift + from_bytes, begin, end);
      if (low > begin && kernel.wraps != 0) {
        copy_bytes(to + begin, from + (begin - shift + from_bytes), low - begin);
      } else if (low > begin) {
        std::memset(to + begin, 0, low - begin);
      }
      if (high > low) copy_bytes(to + low, from + (low - shift), high - low);
      if (end > high) std::memset(to + high, 0, end - high);
    }
  });
}

// kCell is the cell's size if that is known when compiling, else 0.
template <int64_t kCell>
void move_cells(const Shift& kernel, const Shift::Operands& operands) {
  constexpr int64_t kStrip = 16, kSteps = 256;
  const int64_t cell = kCell != 0 ? kCell : kernel.cell_bytes, inner = kernel.slabs.inner;
  const int64_t strips = ceil_div(inner, kStrip), spans = ceil_div(kernel.result_length, kSteps);
  const int64_t cost = std::min(inner, kStrip) * std::min(kernel.result_length, kSteps);
  parallel_for(kernel.slabs.outer * strips * spans, grain_for(2 * cost), [&](Range range) {
    const Shift local = kernel;  // a copy, which the stores cannot alias
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int64_t slab = item / spans / strips, first = item / spans % strips * kStrip;
      const int64_t width = std::min(kStrip, inner - first), begin = item % spans * kSteps;
      const int64_t end = std::min(local.result_length, begin + kSteps),
                    length = local.slabs.length;
      for (int64_t column = first; column < first + width; ++column) {
        const char* from =
            operands.x.as<char>() + local.start_of_lane.offsets(slab * inner + column)[0] * cell;
        char* to = operands.y.as<char>() + (slab * local.result_length * inner + column) * cell;
        const auto move = [&](int64_t low, int64_t high, int64_t by) {
          for (int64_t t = low; t < high; ++t)
            std::memcpy(to + t * inner * cell, from + (t - by) * local.source_step * cell, cell);
        };
        const auto clear = [&](int64_t low, int64_t high) {
          for (int64_t t = low; t < high; ++t) std::memset(to + t * inner * cell, 0, cell);
        };
        const int64_t shift = local.shift_of(operands, slab * inner + column);
        const int64_t low = std::clamp(shift, begin, end),
                      high = std::clamp(shift + length, begin, end);
        local.wraps != 0 ? move(begin, low, shift - length) : clear(begin, low);
        move(low, high, shift);
        clear(high, end);
      }
    }
  });
}

}  // namespace

void Shift::cpu(const Operands& operands) const {
  if (slabs.lanes() * result_length * cell_bytes == 0) return;
  if (slabs.inner == 1) return move_slabs(*this, operands);
  if (cell_bytes == 4) return move_cells<4>(*this, operands);
  (cell_bytes == 8 ? move_cells<8> : move_cells<0>)(*this, operands);
}

}  // namespace reel::detail
