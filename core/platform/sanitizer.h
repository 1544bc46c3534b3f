// Tells AddressSanitizer which parts of cached host memory are in use. Without it these do nothing.
#pragma once

#include <cstdint>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace reel::detail {

inline void forbid_access([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef ASAN_POISON_MEMORY_REGION
  ASAN_POISON_MEMORY_REGION(data, bytes);
#endif
}

inline void allow_access([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef ASAN_UNPOISON_MEMORY_REGION
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
#endif
}

}  // namespace reel::detail
