// What a kernel is: a trivially copyable struct without padding or pointers, which serves as its
// own parameter block.
//
//   struct Scale {
//     struct Operands : Named { Out y; In x; Scratch scratch; };
//     int64_t count;
//     double factor;
//     static const char* name() { return "scale"; }
//     int64_t scratch_bytes(Device) const;   // if and only if it has a Scratch
//     Plan prepare(Device) const;            // optional; cpu() and cuda() then take the Plan
//     void cpu(const Operands&) const;
//     void cuda(const Operands&, Stream) const;
//   };
//
// A graph calls prepare() once, before it is captured, and keeps the result. A kernel over a list
// of tensors also has a struct Row of operands, and takes Rows<Row> second. No kernel allocates,
// synchronises or reads back, and no result depends on the number of threads. A kernel whose work
// falls into independent units may say so with `Slicing slicing() const`, and its cpu() then takes
// a Share last.
#pragma once

#include <reel/core/cuda_stream.h>

#include <memory>

#include "core/launch/operands.h"
#include "core/launch/parallel.h"

namespace reel::detail {

using Stream = CudaStream;
using Resource = std::shared_ptr<const void>;

/// Unit u of a kernel's work touches just the u-th of `units` equal runs of each split operand's
/// elements, in row-major order, and only reads the other operands. Such a kernel never throws.
struct Slicing {
  static constexpr int kMostOperands = 64;

  int64_t units;
  uint64_t split_operands;  ///< a bit for each, in the order of Operands
};

/// cuBLAS and cuFFT want their work areas aligned to this, which a caller's allocator need not be.
inline constexpr int64_t kWorkAreaAlignment = 256;
/// The work area in scratch that is kWorkAreaAlignment bytes larger.
inline void* work_area_in(void* scratch) {
  const auto address = reinterpret_cast<intptr_t>(scratch);
  return static_cast<char*>(scratch) + (round_up(address, kWorkAreaAlignment) - address);
}

/// Hands out aligned parts of one buffer. With a null base it only measures, so the same code
/// gives a kernel's scratch size and its scratch pointers.
class Carver {
 public:
  explicit Carver(void* base = nullptr) : base_(static_cast<char*>(base)) {}

  template <class T>
  T* take(int64_t count) {
    T* part = base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + bytes_);
    bytes_ += round_up(count * static_cast<int64_t>(sizeof(T)), 64);
    return part;
  }
  int64_t bytes() const { return bytes_; }

 private:
  char* base_;
  int64_t bytes_ = 0;
};

}  // namespace reel::detail
