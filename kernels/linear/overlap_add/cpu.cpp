// A thread owns a stretch of a row, and adds to it the part of each run of x that falls there.
#include "core/launch/parallel.h"
#include "kernels/linear/overlap_add/overlap_add.h"

namespace reel::detail {
namespace {

constexpr int64_t kStretch = 4096;

template <class T>
void add_stretch(const Overlaps kernel, T* REEL_RESTRICT y, const T* REEL_RESTRICT x, int64_t begin,
                 int64_t end) {
  const int64_t step = kernel.inner_step, reach = (kernel.inner_count - 1) * step;
  if (kernel.accumulates == 0) std::fill(y + begin, y + end, T(0));
  const int64_t last =
      std::min(kernel.outer_count, steps_to_reach(end - kernel.first, kernel.outer_step));
  for (int64_t i = steps_to_reach(begin - kernel.first - reach, kernel.outer_step); i < last; ++i) {
    const int64_t start = kernel.first + i * kernel.outer_step;
    const int64_t low = steps_to_reach(begin - start, step);
    const int64_t high = std::min(kernel.inner_count, steps_to_reach(end - start, step));
    const T* run = x + i * kernel.inner_count;
    if (step == 1) {
      for (int64_t j = low; j < high; ++j) y[start + j] += run[j];
    } else {
      for (int64_t j = low; j < high; ++j) y[start + j * step] += run[j];
    }
  }
}

}  // namespace

void Overlaps::add_on_cpu(void* y, const void* x) const {
  const int64_t stretches = ceil_div(length, kStretch), row_size = outer_count * inner_count;
  if (stretches == 0) return;
  with_floating_type(dtype, [&]<class T>() {
    parallel_for(rows * stretches, grain_for((length + row_size) / stretches), [&](Range range) {
      for (int64_t item = range.begin; item < range.end; ++item) {
        const int64_t row = item / stretches, begin = item % stretches * kStretch;
        add_stretch(*this, static_cast<T*>(y) + row * length,
                    static_cast<const T*>(x) + row * row_size, begin,
                    std::min(length, begin + kStretch));
      }
    });
  });
}

}  // namespace reel::detail
