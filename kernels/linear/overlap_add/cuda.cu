// A thread for each result gathers its terms, so no atomics are needed.
#include "core/cuda/launch.cuh"
#include "kernels/linear/overlap_add/overlap_add.h"

namespace reel::detail {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_terms(const __grid_constant__ Overlaps kernel, T* y, const T* x) {
  const int64_t index = cuda::thread_index(), row = index / kernel.length;
  if (row >= kernel.rows) return;
  const int64_t place = index - row * kernel.length - kernel.first, step = kernel.inner_step;
  const int64_t last = std::min(kernel.outer_count, steps_to_reach(place + 1, kernel.outer_step));
  T total = kernel.accumulates != 0 ? y[index] : T(0);
  for (int64_t i = steps_to_reach(place - (kernel.inner_count - 1) * step, kernel.outer_step);
       i < last; ++i) {
    const int64_t rest = place - i * kernel.outer_step, j = step == 1 ? rest : rest / step;
    if (j * step == rest) total += x[(row * kernel.outer_count + i) * kernel.inner_count + j];
  }
  y[index] = total;
}

}  // namespace

void Overlaps::add_on_gpu(void* y, const void* x, Stream stream) const {
  with_floating_type(dtype, [&]<class T>() {
    cuda::start(gather_terms<T>, cuda::grid_for(rows * length, kThreads), stream, *this,
                static_cast<T*>(y), static_cast<const T*>(x));
  });
}

}  // namespace reel::detail
