#pragma once

#include "core/cuda/launch.cuh"

namespace reel::detail::cuda {

template <class Kernel, class T>
__global__ void __launch_bounds__(kThreads, 1)
    recompute_elements(const __grid_constant__ Kernel kernel,
                       const __grid_constant__ typename Kernel::Operands operands, T* values) {
  for_each_item<kPerThread>(kernel.count(), [&](int64_t i) {
    if (is_nan(values[i])) values[i] = kernel.template sum_again<T>(operands, i);
  });
}

/// Replaces each NaN of a kernel's contiguous result by kernel.sum_again<T>(operands, index).
template <class Kernel>
void recompute_nans(const Kernel& kernel, const typename Kernel::Operands& operands, void* result,
                    Stream stream) {
  with_floating_type(kernel.dtype, [&]<class T>() {
    start(recompute_elements<Kernel, T>, grid_for(kernel.count(), kThreads, kPerThread), stream,
          kernel, operands, static_cast<T*>(result));
  });
}

}  // namespace reel::detail::cuda
