#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace reel::detail {

/// memcpy for any alignment. For long copies glibc uses an instruction that some AMD CPUs run ten
/// times slower when the two ends are aligned differently, so those go in short pieces.
inline void copy_bytes(void* to, const void* from, int64_t bytes) {
  const bool are_alike =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 32 == 0;
  const int64_t piece = are_alike ? bytes : 2048;
  for (int64_t done = 0; done < bytes; done += piece)
    std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done,
                std::min(piece, bytes - done));
}

template <class T>
void copy_elements(T* to, const T* from, int64_t count) {
  copy_bytes(to, from, count * static_cast<int64_t>(sizeof(T)));
}

}  // namespace reel::detail
