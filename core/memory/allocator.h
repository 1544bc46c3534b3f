// The caching allocators, one for the host and one for each GPU.
#pragma once

#include <reel/core/allocator.h>

#include <cstdint>

namespace reel::detail {

/// Owns memory from a device's cache or the caller's allocator, aligned to 64 bytes or more. All of
/// a GPU's work is ordered on one stream, so a block may be given up while work that uses it is
/// still queued.
class Block {
 public:
  Block() = default;
  /// Throws if the memory is not to be had.
  Block(int64_t bytes, Device device);
  /// From the cache, whatever allocator the caller has set.
  static Block cached(int64_t bytes, Device device);
  Block(Block&& other) noexcept;
  Block& operator=(Block&& other) noexcept;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  char* data() const { return data_; }
  bool is_callers() const { return callers_ != nullptr; }

 private:
  char* data_ = nullptr;
  int64_t bytes_ = 0;
  Device device_ = Device::cpu();
  std::shared_ptr<void> callers_;
};

}  // namespace reel::detail
