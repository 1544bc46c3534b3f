// NVIDIA's shared libraries are opened at first use. So a program starts without them, and takes
// the copy that its host, such as PyTorch, has loaded by then.
#pragma once

namespace reel::detail::cuda {

struct Library {
  const char* name;
  int major_version;
};

/// Throws if the library cannot be opened, or lacks the function.
void* find_function(Library library, const char* name);

}  // namespace reel::detail::cuda

// The second step spells the name that the library's header has defined it to be.
#define REEL_CUDA_FUNCTION(library, function) REEL_CUDA_SYMBOL(library, function)
#define REEL_CUDA_SYMBOL(library, symbol) \
  reinterpret_cast<decltype(&(symbol))>(::reel::detail::cuda::find_function(library, #symbol))
