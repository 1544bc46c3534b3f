#pragma once

#include "core/cuda/launch.cuh"

namespace reel::detail::cuda {

template <class T, class Kernel, class Operands>
__global__ void __launch_bounds__(kThreads, 1)
    run_items(const __grid_constant__ Kernel kernel, const __grid_constant__ Operands operands,
              int64_t count) {
  if (thread_index() < count) kernel.template run<T>(operands, thread_index());
}

/// A thread for each call of kernel.run<T>(operands, index).
template <class T, class Kernel, class Operands>
void start_items(const Kernel& kernel, const Operands& operands, int64_t count, Stream stream,
                 int threads = kThreads) {
  start(run_items<T, Kernel, Operands>, grid_for(count, threads), stream, kernel, operands, count);
}

}  // namespace reel::detail::cuda
