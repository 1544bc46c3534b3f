#pragma once

#include <cuda_runtime_api.h>

namespace reel::detail::cuda {

/// Throws Error unless `status` is success, and clears the runtime's last-error slot.
void check(cudaError_t status, const char* call);

/// Whether the current GPU has code for this build's kernels.
cudaError_t probe_kernel_image();

}  // namespace reel::detail::cuda
