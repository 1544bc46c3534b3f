// Hands a Control's values to any number of readers, which never wait. A writer fills the slot that
// is not current, once its last readers have left, and then makes it current. A number bypasses the
// slots.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include <reel/core/tensor.h>

namespace reel::detail {

class Mailbox {
 public:
  /// What a reader has got so far.
  struct Seen {
    uint64_t number = kNoNumber, turn = 0;
  };

  Mailbox(const Shape& sizes, DType type) : shape(sizes), dtype(type) {}

  void post(double value) noexcept;
  /// Fresh from allocate(), in this shape and dtype.
  void post(const Tensor& values);
  /// Writes the newest values, unless they have been seen. False if a writer came between.
  bool fetch(Seen& seen, char* values) noexcept;

  /// Whether this thread is recording for a Processor.
  static inline thread_local bool is_followed = false;

  const Shape shape;
  const DType dtype;

 private:
  static constexpr uint64_t kNoNumber = ~uint64_t{0};  // a NaN that post() never stores

  std::atomic<uint64_t> number_ = kNoNumber, turn_ = 0;
  std::array<std::atomic<int>, 2> readers_ = {};
  std::array<std::vector<char>, 2> slots_;
  std::mutex writing_;
};

}  // namespace reel::detail
