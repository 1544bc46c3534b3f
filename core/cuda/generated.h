// Kernels that are compiled while the program runs. A source may use all of kernel_preamble(), and
// defines one `extern "C"` function called `generated`, with one parameter.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/cuda/grid.h"
#include "core/launch/kernel.h"

namespace reel::detail::cuda {

struct GeneratedKernel {
  /// Lasts as long as the process. 0 if there is no such kernel.
  uintptr_t handle = 0;
  bool is_from_cache = false;
};

/// Compiles those that are neither in memory nor on disk, on all threads. It never throws: the
/// first failure prints a warning.
std::vector<GeneratedKernel> generate_kernels(int device, std::span<const std::string> sources);
/// Tests start afresh with this.
void forget_generated_kernels();

void start_generated(uintptr_t handle, Grid grid, Stream stream, const void* parameter);

/// The text of the headers that the build has embedded.
std::string_view kernel_preamble();

}  // namespace reel::detail::cuda
