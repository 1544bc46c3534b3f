// Where a whole slab shares its shift, it is two or three block moves. Otherwise cells move one by
// one, in the order of the result.
#include <cstring>

#include "core/parallel.h"
#include "kernels/shift/shift.h"

namespace reel::detail {
namespace {

void move_slabs(const Shift& kernel, const Shift::Operands& operands) {
  const int64_t cell = kernel.cell_bytes, from_bytes = kernel.slabs.length * cell;
  const int64_t to_bytes = kernel.result_length * cell;
  parallel_for(kernel.slabs.outer * to_bytes, 8 * kGrainElements, [&](Range range) {
    for (int64_t slab = range.begin / to_bytes; slab * to_bytes < range.end; ++slab) {
      char* to = static_cast<char*>(operands.y) + slab * to_bytes;
      const char* from = static_cast<const char*>(operands.x) + slab * from_bytes;
      const int64_t begin = std::max<int64_t>(0, range.begin - slab * to_bytes);
      const int64_t end = std::min(to_bytes, range.end - slab * to_bytes);
      const int64_t shift = kernel.shift_of(operands, slab) * cell;
      const int64_t low = std::clamp(shift, begin, end);
      const int64_t high = std::clamp(shift + from_bytes, begin, end);
      if (low > begin && kernel.wraps != 0) {
        std::memcpy(to + begin, from + (begin - shift + from_bytes), low - begin);
      } else if (low > begin) {
        std::memset(to + begin, 0, low - begin);
      }
      if (high > low) std::memcpy(to + low, from + (low - shift), high - low);
      if (end > high) std::memset(to + high, 0, end - high);
    }
  });
}

// kCell is the cell's size if that is known when compiling, else 0.
template <int64_t kCell>
void move_cells(const Shift& kernel, const Shift::Operands& operands) {
  constexpr int64_t kStrip = 64, kSteps = 256;
  const int64_t cell = kCell != 0 ? kCell : kernel.cell_bytes, inner = kernel.slabs.inner;
  const int64_t strips = ceil_div(inner, kStrip), spans = ceil_div(kernel.result_length, kSteps);
  const int64_t cost = std::min(inner, kStrip) * std::min(kernel.result_length, kSteps);
  parallel_for(kernel.slabs.outer * strips * spans, grain_for(2 * cost), [&](Range range) {
    const Shift local = kernel;  // a copy, which the stores cannot alias
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int64_t slab = item / spans / strips, first = item / spans % strips * kStrip;
      const int64_t width = std::min(kStrip, inner - first), begin = item % spans * kSteps;
      int64_t shifts[kStrip];
      for (int64_t i = 0; i < width; ++i)
        shifts[i] = local.shift_of(operands, slab * inner + first + i);
      const char* from =
          static_cast<const char*>(operands.x) + (slab * local.slabs.length * inner + first) * cell;
      for (int64_t t = begin; t < std::min(local.result_length, begin + kSteps); ++t) {
        char* to = static_cast<char*>(operands.y) +
                   ((slab * local.result_length + t) * inner + first) * cell;
        for (int64_t i = 0; i < width; ++i) {
          if (const int64_t source = local.source_of(t, shifts[i]); source >= 0) {
            std::memcpy(to + i * cell, from + (source * inner + i) * cell, cell);
          } else {
            std::memset(to + i * cell, 0, cell);
          }
        }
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
