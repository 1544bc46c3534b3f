#include "core/memory/allocator.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/fail.h"
#include "core/platform/sanitizer.h"
#include "core/platform/system.h"

namespace reel {
namespace detail {
namespace {

constexpr int64_t kSmallestBlock = 64;
constexpr int64_t kAlwaysCached = int64_t{256} << 20;

// Four sizes to each power of two, so that a block wastes under a quarter of what was asked for.
struct SizeClass {
  int index;
  int64_t bytes;

  explicit SizeClass(int64_t wanted) {
    const auto last = static_cast<uint64_t>(std::max(wanted, kSmallestBlock) - 1);
    const int shift = static_cast<int>(std::bit_width(last)) - 3;
    index = 4 * shift + static_cast<int>((last >> shift) & 3);
    bytes = static_cast<int64_t>(((last >> shift) + 1) << shift);
  }
};

// Without the cache every tensor has its own exact allocation, which memory checkers need.
bool caching_enabled() {
  static const bool enabled = [] {
    const char* setting = std::getenv("REEL_MEMORY_CACHE");
    return setting == nullptr || std::string_view(setting) != "0";
  }();
  return enabled;
}

void* allocate_on_host(int64_t bytes) {
  // Arrays that all began on a huge page would meet in the same cache sets, step for step.
  static std::atomic<int> serial = 0;
  const bool is_huge = bytes >= 2 * system::kHugePage;
  const int64_t skew = kSmallestBlock * (is_huge ? 1 + serial++ % 16 * 85 : 1);
  void* base = system::allocate(skew + bytes, is_huge ? system::kHugePage : kSmallestBlock);
  if (base == nullptr) return nullptr;
  char* data = static_cast<char*>(base) + skew;
  std::memcpy(data - sizeof(base), static_cast<void*>(&base), sizeof(base));
  forbid_access(base, skew);
  return data;
}

void free_on_host(void* data) {
  void* base = nullptr;
  allow_access(static_cast<char*>(data) - sizeof(base), sizeof(base));
  std::memcpy(static_cast<void*>(&base), static_cast<char*>(data) - sizeof(base), sizeof(base));
  system::release(base);
}

class Pool {
 public:
  void* take(int64_t wanted, Device device) {
    const SizeClass size = size_for(wanted);
    const std::scoped_lock lock(mutex_);
    void* data = nullptr;
    if (auto& blocks = free_[size.index]; !blocks.empty()) {
      data = blocks.back();
      blocks.pop_back();
      stats_.cached_bytes -= size.bytes;
    } else {
      // Sizes that keep changing must not grow the cache without bound.
      if (stats_.cached_bytes > std::max(kAlwaysCached, peak_live_bytes_)) release_cached(device);
      data = take_from_system(size.bytes, device);
      if (data == nullptr) {
        release_cached(device);
        data = take_from_system(size.bytes, device);
      }
      if (data == nullptr) {
        fail("out of memory", "cannot allocate ", wanted, " bytes on ", device, ", where ",
             stats_.live_bytes, " are in use");
      }
      ++stats_.system_allocations;
    }
    ++stats_.allocations;
    stats_.live_bytes += size.bytes;
    peak_live_bytes_ = std::max(peak_live_bytes_, stats_.live_bytes);
    if (!device.is_cuda()) {
      forbid_access(data, size.bytes);
      allow_access(data, wanted);
    }
    return data;
  }

  void give_back(void* data, int64_t wanted, Device device) {
    const SizeClass size = size_for(wanted);
    const std::scoped_lock lock(mutex_);
    stats_.live_bytes -= size.bytes;
    if (!caching_enabled()) return give_to_system(data, device);
    if (!device.is_cuda()) forbid_access(data, size.bytes);
    free_[size.index].push_back(data);
    stats_.cached_bytes += size.bytes;
  }

  void empty(Device device) {
    const std::scoped_lock lock(mutex_);
    release_cached(device);
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  static SizeClass size_for(int64_t wanted) {
    SizeClass size(wanted);
    if (!caching_enabled()) size.bytes = wanted;
    return size;
  }

  static void* take_from_system(int64_t bytes, Device device) {
    return device.is_cuda() ? cuda::allocate(device.index(), bytes) : allocate_on_host(bytes);
  }

  static void give_to_system(void* data, Device device) {
    if (!device.is_cuda()) return free_on_host(data);
    const auto release = [index = device.index()](void* block) { cuda::release(index, block); };
    if (!cuda::is_in_callers_capture(device.index())) return release(data);
    cuda::keep_for_capture(device.index(), std::shared_ptr<void>(data, release));
  }

  void release_cached(Device device) {
    for (auto& blocks : free_) {
      for (void* data : blocks) give_to_system(data, device);
      blocks.clear();
    }
    stats_.cached_bytes = 0;
  }

  std::mutex mutex_;
  std::array<std::vector<void*>, 256> free_;
  MemoryStats stats_{};
  int64_t peak_live_bytes_ = 0;
};

// Never destroyed: tensors with static lifetime give their blocks back after main returns.
Pool& pool_of(Device device) {
  if (!device.is_cuda()) {
    static auto* const host = new Pool();
    return *host;
  }
  static auto* const gpus = new std::array<Pool, cuda::kMaxDevices>();
  return (*gpus)[device.index()];
}

}  // namespace

Block::Block(int64_t bytes, Device device) : bytes_(bytes), device_(device) {
  if (bytes <= 0) return;
  if (const UseAllocator::Allocate* allocate = UseAllocator::current(device)) {
    callers_ = (*allocate)(bytes);
    if (callers_ == nullptr || reinterpret_cast<uintptr_t>(callers_.get()) % kSmallestBlock != 0)
      fail("UseAllocator", "the memory must not be null, and must be aligned to ", kSmallestBlock,
           " bytes");
  }
  data_ = static_cast<char*>(is_callers() ? callers_.get() : pool_of(device).take(bytes, device));
}

Block Block::cached(int64_t bytes, Device device) {
  Block block(0, device);
  block.data_ = static_cast<char*>(pool_of(device).take(bytes, device));
  block.bytes_ = bytes;
  return block;
}

Block::Block(Block&& other) noexcept { *this = std::move(other); }

Block& Block::operator=(Block&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(device_, other.device_);
  std::swap(callers_, other.callers_);
  return *this;
}

Block::~Block() {
  if (data_ != nullptr && !is_callers()) pool_of(device_).give_back(data_, bytes_, device_);
}

}  // namespace detail

MemoryStats memory_stats(Device device) { return detail::pool_of(device).stats(); }

void empty_cache(Device device) { detail::pool_of(device).empty(device); }

}  // namespace reel
