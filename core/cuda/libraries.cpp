#include "core/cuda/libraries.h"

#include "core/fail.h"
#include "core/platform/system.h"

namespace reel::detail::cuda {

void* find_function(Library library, const char* name) {
  const std::string file = join("lib", library.name, ".so.", library.major_version);
  void* handle = system::open_library(file);
  // A static reel cannot add its toolkit's folder to the program's search path.
  if (handle == nullptr) handle = system::open_library(join(REEL_CUDA_LIBRARY_DIR, '/', file));
  if (handle == nullptr)
    fail("cuda", "cannot open ", file, "; install it, or add its folder to LD_LIBRARY_PATH");
  void* function = system::find_symbol(handle, name);
  if (function == nullptr) fail("cuda", file, " lacks ", name, "; install a newer one");
  return function;
}

}  // namespace reel::detail::cuda
