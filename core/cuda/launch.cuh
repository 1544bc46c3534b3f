// What every .cu file builds on. Kernels take their shared memory from shared<T>() and are started
// by start().
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/grid.h"
#include "core/cuda/status.h"
#include "core/cuda/threads.cuh"
#include "core/launch/fault.h"
#include "core/launch/kernel.h"

namespace reel::detail {

/// A block's threads and each one's items, unless a kernel has a reason for others.
inline constexpr int kThreads = 256, kPerThread = 4;

}  // namespace reel::detail

namespace reel::detail::cuda {

/// Leaves the fault for the host, unless an earlier one is still there. One thread at a time may
/// call it.
__device__ inline void report_fault(FaultReport* report, const Fault& fault) {
  if (report->is_pending != 0) return;
  report->fault = fault;
  __threadfence_system();  // Another thread of the host may be looking.
  report->is_pending = 1;
}

#ifdef __CUDACC__
/// The template of cudaLaunchKernel takes no function in CUDA 12.0 to 12.4, so the plain one is
/// used.
template <class Kernel>
const void* address_of(Kernel* kernel) {
  return reinterpret_cast<const void*>(kernel);
}
#else
using emulator::address_of;
#endif

/// Launches a kernel, unless the grid is empty.
template <class... Parameters>
void start(void (*kernel)(Parameters...), Grid grid, Stream stream,
           std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "older drivers take no more");
  if (grid.blocks == 0) return;
  if (grid.blocks > kMaxBlocks) fail("cuda", grid.blocks, " blocks are too many for one launch");
  void* pointers[] = {static_cast<void*>(&arguments)..., nullptr};
  check(cudaLaunchKernel(address_of(kernel), dim3(static_cast<unsigned>(grid.blocks)),
                         dim3(grid.threads), pointers, grid.shared_bytes, stream),
        "cudaLaunchKernel");
}

}  // namespace reel::detail::cuda
