#pragma once

#include "core/cuda/launch.cuh"

namespace reel::detail::cuda {

template <class Kernel, class T>
__global__ void __launch_bounds__(kThreads, 1)
    rechain_elements(const __grid_constant__ Kernel kernel,
                     const __grid_constant__ typename Kernel::Operands operands, T* values) {
  for_each_item<kPerThread>(kernel.count(), [&](int64_t i) {
    if (is_nan(values[i])) values[i] = kernel.template chained_sum<T>(operands, i);
  });
}

/// Replaces each NaN of a kernel's contiguous result by kernel.chained_sum<T>(operands, index).
template <class Kernel>
void rechain(const Kernel& kernel, const typename Kernel::Operands& operands, void* result,
             Stream stream) {
  with_floating_type(kernel.dtype, [&]<class T>() {
    start(rechain_elements<Kernel, T>, grid_for(kernel.count(), kThreads, kPerThread), stream,
          kernel, operands, static_cast<T*>(result));
  });
}

}  // namespace reel::detail::cuda
