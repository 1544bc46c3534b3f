// The memory that tensors share, and the book-keeping of writes to it.
#pragma once

#include <reel/core/tensor.h>

#include <atomic>
#include <thread>

#include "core/memory/allocator.h"
#include "core/memory/extents.h"

namespace reel::detail {

/// Holds a storage's current values in another form, until someone asks for them.
class Keeper {
 public:
  virtual ~Keeper() = default;
  virtual void give_back() const = 0;
};

class Mailbox;

struct Storage {
  char* data = nullptr;  ///< null for good if the storage was made in a recording
  int64_t bytes = 0;
  Device device = Device::cpu();
  std::atomic<uint64_t> version = 0;  ///< counts writes
  uint64_t recording = 0;             ///< the recording that made it, or 0
  int buffer = -1;                    ///< its number in that recording
  bool is_borrowed = false, is_read_only = false;
  std::atomic<bool> is_published = false, has_aliases = false;
  Block block;
  std::shared_ptr<void> owner;  ///< keeps borrowed memory alive

  /// Of a parameter's gradient: one Bool, true if it has been given a value since zero_grad().
  Tensor has_gradient;
  /// The newest tape that lost a gradient in an assign() which these values were computed from.
  std::atomic<uint64_t> cut_tape = 0;

  std::atomic<const Keeper*> keeper = nullptr;
  /// Of a copy of a Control's values: where newer ones come from. Nothing in core reads it.
  std::shared_ptr<Mailbox> source;

  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  /// Borrowed memory on a GPU goes back to its owner only once the queued work is done.
  ~Storage();

  /// `data`, with the current values there. Whatever reads or writes them must go through this.
  char* values() {
    if (keeper.load(std::memory_order_relaxed) != nullptr) {
      if (const Keeper* last = keeper.exchange(nullptr)) last->give_back();
    }
    return data;
  }

  /// Whether the caller's allocator keeps this memory safe for the work that is queued on it.
  bool is_ordered_by_caller() const {
    return block.is_callers() || (is_borrowed && UseAllocator::current(device) != nullptr);
  }

  Extent addresses_of(Extent part) const {
    const auto base = reinterpret_cast<intptr_t>(data);
    return {base + part.begin, base + part.end};
  }

  /// Call when the address is known outside reel, where a second storage may be made over the same
  /// memory. A write through either then counts for both.
  void publish();
  void note_write(Extent written);
  /// Throws for read-only memory.
  void require_writable(const char* op) const;
};

/// Collects the addresses that other threads write through reel while it lives.
class WriteWatch {
 public:
  WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;
  ~WriteWatch();

  std::vector<Extent> written() const;

 private:
  friend struct Storage;

  std::thread::id thread_ = std::this_thread::get_id();
  std::vector<Extent> written_;
};

}  // namespace reel::detail
