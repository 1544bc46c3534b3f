#include <cstdlib>
#include <string_view>

#include "core/program/passes.h"

namespace reel::detail {

CompilerSettings& compiler_settings() {
  static CompilerSettings settings = [] {
    const char* jit = std::getenv("REEL_CUDA_JIT");
    const bool is_off = jit != nullptr && std::string_view(jit) == "0";
    return CompilerSettings{.generation = is_off ? Generation::Never : Generation::WhereItPays};
  }();
  return settings;
}

}  // namespace reel::detail
