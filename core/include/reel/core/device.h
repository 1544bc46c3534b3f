#pragma once

#include <cstdint>
#include <iosfwd>

namespace reel {

class Device {
 public:
  static constexpr Device cpu() { return Device(kCpu); }
  /// Throws, with the reason, where that GPU is missing or cannot run this build.
  static Device cuda(int index = 0);
  /// The first usable GPU, else the CPU. REEL_DEVICE=cpu, cuda or cuda:N overrides the choice.
  static Device best();

  constexpr bool is_cuda() const { return ordinal_ != kCpu; }
  /// The GPU's number; 0 for the CPU.
  constexpr int index() const { return is_cuda() ? ordinal_ : 0; }
  bool operator==(const Device&) const = default;

 private:
  static constexpr int kCpu = -1;
  constexpr explicit Device(int ordinal) : ordinal_(ordinal) {}
  int ordinal_;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// Waits for all work sent to the device. Reading a value waits by itself; this is for timing.
void synchronize(Device device);

/// Sets how many CPU threads an op may use, up to the number of cores. Results do not depend on it.
void set_num_threads(int count);
int num_threads();

/// Freed tensor memory goes to a cache, from which later tensors are served.
struct MemoryStats {
  int64_t live_bytes;          ///< held by tensors and graphs
  int64_t cached_bytes;        ///< free, and kept for reuse
  int64_t allocations;         ///< requests so far
  int64_t system_allocations;  ///< those of them that the cache could not serve
};
MemoryStats memory_stats(Device device);

/// Returns the device's cached memory to the system.
void empty_cache(Device device);

}  // namespace reel
