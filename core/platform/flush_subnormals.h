#pragma once

#include <cstdint>

#include "core/platform/compiler.h"

#if REEL_ON_X86
#include <xmmintrin.h>
#endif

namespace reel::detail {

/// Treats subnormal numbers as zero on this thread, and then restores the caller's mode. A decaying
/// recursion would otherwise settle among them, where an operation can cost a hundred cycles.
class FlushSubnormals {
 public:
  FlushSubnormals() : saved_(mode()) { set_mode(saved_ | kFlushBits); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { set_mode(saved_); }

 private:
#if REEL_ON_X86
  static constexpr uint64_t kFlushBits = 0x8040;  // flush to zero, denormals are zero
  static uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = uint64_t{1} << 24;
  static uint64_t mode() {
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else  // Other processors keep their subnormals.
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t mode() { return 0; }
  static void set_mode(uint64_t /*bits*/) {}
#endif

  uint64_t saved_;
};

}  // namespace reel::detail
