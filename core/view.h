// What a Tensor handle points to, and how tensors are made.
#pragma once

#include <reel/core/tensor.h>

#include <atomic>

#include "core/allocator.h"

namespace reel::detail {

struct Storage {
  char* data = nullptr;  ///< null for good if the storage was made in a recording
  int64_t bytes = 0;
  Device device = Device::cpu();
  std::atomic<uint64_t> version = 0;  ///< counts writes
  uint64_t recording = 0;             ///< the recording that made it, or 0
  int buffer = -1;                    ///< its number in that recording
  Block block;
  std::shared_ptr<void> owner;  ///< keeps borrowed memory alive

  void note_write() {
    version.store(version.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
};

/// Room for the autograd layer; nothing in core reads it.
struct GradientSlot {
  uint64_t log = 0;
  int64_t variable = -1;
  Tensor gathered;
};

struct View {
  std::shared_ptr<Storage> storage;
  int64_t byte_offset = 0;
  Shape shape, strides;
  int64_t numel = 0;
  DType dtype = DType::Float32;
  bool contiguous = true;
  bool escaped = false;    ///< outlived the recording that made it
  uint64_t recording = 0;  ///< the recording that made it, or 0
  GradientSlot slot;
};

struct Handle {
  static const std::shared_ptr<View>& of(const Tensor& tensor) { return tensor.view_; }
  static Tensor wrap(std::shared_ptr<View> view) {
    Tensor tensor;
    tensor.view_ = std::move(view);
    return tensor;
  }
};

[[noreturn]] void throw_unusable(const Tensor& tensor);

/// Throws for an undefined handle, and for one that escaped from a recording.
inline View& view_of(const Tensor& tensor) {
  View* view = Handle::of(tensor).get();
  if (view == nullptr || view->escaped) throw_unusable(tensor);
  return *view;
}

/// A contiguous tensor whose values are yet to be written.
Tensor allocate(const char* op, const Shape& shape, Options options);

/// A tensor over `storage`; the caller vouches that it stays inside.
Tensor make_tensor(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                   const Shape& strides, DType dtype);

/// Other elements of `base`'s storage, starting `byte_shift` past its first one.
Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides, int64_t byte_shift,
                 DType dtype);
Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides);

/// The same elements under a new handle, with an empty gradient slot.
Tensor alias(const Tensor& tensor);

/// The bytes that a tensor can touch, relative to its storage.
struct Extent {
  int64_t begin, end;
};
Extent extent_of(const Shape& shape, const Shape& strides, DType dtype, int64_t byte_offset);
Extent extent_of(const View& view);

/// Whether the extents of two tensors meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// Whether two of a tensor's elements may share an address, as after a broadcast.
bool may_overlap_itself(const Tensor& tensor);

/// Whether this is the only handle to a storage, and covers it contiguously.
bool is_sole_owner(const Tensor& tensor);

}  // namespace reel::detail
