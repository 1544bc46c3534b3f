// The indices have been checked. A shared one moves whole cells, and is read once for each.
#include <algorithm>

#include "core/launch/parallel.h"
#include "kernels/array/gather/gather.h"

namespace reel::detail {
namespace {

// Steps [begin, end) of one slab.
template <class T>
void pick_steps(const Gather kernel, const T* REEL_RESTRICT x, const int64_t* index,
                T* REEL_RESTRICT y, int64_t begin, int64_t end) {
  const int64_t inner = kernel.slabs.inner;
  if (inner == 1) {
    for (int64_t j = begin; j < end; ++j) y[j] = x[index[j]];
  } else if (kernel.is_shared != 0) {
    for (int64_t j = begin; j < end; ++j) std::copy_n(x + index[j] * inner, inner, y + j * inner);
  } else {
    for (int64_t at = begin * inner; at < end * inner; at += inner) {
      for (int64_t i = 0; i < inner; ++i) y[at + i] = x[index[at + i] * inner + i];
    }
  }
}

// A few neighbouring lanes of one slab.
template <class T>
void scatter_lanes(const Gather kernel, const T* REEL_RESTRICT dy, const int64_t* index,
                   T* REEL_RESTRICT dx, int64_t lanes) {
  const int64_t inner = kernel.slabs.inner;
  // Another library may have written to the index since it was checked.
  const auto step_at = [&](int64_t at) {
    return std::min<uint64_t>(index[at], kernel.slabs.length - 1);
  };
  if (inner == 1) {
    std::fill_n(dx, kernel.slabs.length, T(0));
    for (int64_t j = 0; j < kernel.count; ++j) dx[step_at(j)] += dy[j];
    return;
  }
  for (int64_t step = 0; step < kernel.slabs.length; ++step)
    std::fill_n(dx + step * inner, lanes, T(0));
  for (int64_t j = 0; j < kernel.count; ++j, dy += inner) {
    if (kernel.is_shared != 0) {
      for (int64_t i = 0; i < lanes; ++i) dx[step_at(j) * inner + i] += dy[i];
    } else {
      for (int64_t i = 0; i < lanes; ++i) dx[step_at(j * inner + i) * inner + i] += dy[i];
    }
  }
}

}  // namespace

void Gather::cpu(const Operands& operands) const {
  with_type(dtype, [&]<class T>() {
    parallel_for(
        slabs.inner > 0 ? slabs.outer * count : 0, grain_for(2 * slabs.inner), [&](Range range) {
          for (int64_t slab = range.begin / count; slab * count < range.end; ++slab) {
            const int64_t first = results().index_of({slab, 0, 0});
            pick_steps(*this, operands.x.as<T>() + slabs.index_of({slab, 0, 0}),
                       operands.index.as<int64_t>() + (is_shared != 0 ? 0 : first),
                       operands.y.as<T>() + first, std::max<int64_t>(0, range.begin - slab * count),
                       std::min(count, range.end - slab * count));
          }
        });
  });
}

void GatherBackward::cpu(const Operands& operands) const {
  constexpr int64_t kStrip = 64;
  const Slabs& slabs = forward.slabs;
  const int64_t strips = ceil_div(slabs.inner, kStrip),
                cost = std::min(kStrip, slabs.inner) * (slabs.length + forward.count);
  with_inexact_type(forward.dtype, [&]<class T>() {
    parallel_for(slabs.outer * strips, grain_for(cost), [&](Range range) {
      for (int64_t item = range.begin; item < range.end; ++item) {
        const Place start{item / strips, 0, item % strips * kStrip};
        const int64_t first = forward.results().index_of(start);
        const T* dy = operands.dy.as<T>() + first;
        const int64_t* index = operands.index.as<int64_t>() + (forward.is_shared != 0 ? 0 : first);
        T* dx = operands.dx.as<T>() + slabs.index_of(start);
        scatter_lanes(forward, dy, index, dx, std::min(kStrip, slabs.inner - start.column));
      }
    });
  });
}

}  // namespace reel::detail
