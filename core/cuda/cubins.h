// From a kernel's source to its machine code, by NVRTC or from the cache on disk. None of this
// needs a GPU.
#pragma once

#include <string>

namespace reel::detail::cuda {

struct Cubin {
  std::string bytes;
  bool is_from_cache;
};

/// For a compute capability such as 90. Throws if NVRTC is missing, is not that of the toolkit that
/// built reel, or refuses the source. A fault of the cache costs only time and one warning.
Cubin cubin_of(const std::string& source, int capability);

}  // namespace reel::detail::cuda
