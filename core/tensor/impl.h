// What a Tensor handle points to, and how tensors are made.
#pragma once

#include <reel/core/tensor.h>

#include "core/memory/storage.h"

namespace reel::detail {

struct MissedInput;

/// Room for the autograd layer; nothing in core reads it.
struct GradientSlot {
  uint64_t tape = 0;  ///< the number of the tape that made it
  int64_t variable = -1;
  std::weak_ptr<const void> live_tape;
  Tensor gathered;                         ///< a parameter's gradient
  std::atomic<bool> is_optimized = false;  ///< an optimizer has this parameter
  Tensor base;                             ///< the parameter or gradient that this is a view of
  Tensor under_abs;  ///< what this is the magnitude of, if higher derivatives may need that
  /// What it was computed from on a thread without a tape, while another thread had one.
  std::shared_ptr<const std::vector<MissedInput>> missed;
};

struct TensorImpl {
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
  static const std::shared_ptr<TensorImpl>& of(const Tensor& tensor) { return tensor.view_; }
  static Tensor wrap(std::shared_ptr<TensorImpl> view) {
    Tensor tensor;
    tensor.view_ = std::move(view);
    return tensor;
  }
};

[[noreturn]] void throw_unusable(const Tensor& tensor);

/// Throws for an undefined handle, and for one that escaped from a recording.
inline TensorImpl& impl_of(const Tensor& tensor) {
  TensorImpl* view = Handle::of(tensor).get();
  if (view == nullptr || view->escaped) throw_unusable(tensor);
  return *view;
}

/// A contiguous tensor whose values are yet to be written.
Tensor allocate(const char* op, const Shape& shape, Options options);

/// A tensor over `storage`; the caller vouches that it stays inside.
Tensor make_tensor(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                   const Shape& strides, DType dtype);

/// A tensor over memory that reel does not own, for a use that ends before the caller returns.
Tensor wrap_memory(void* data, const Shape& shape, const Shape& strides, Options options);

/// Other elements of `base`'s storage, starting `byte_shift` past its first one.
Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides, int64_t byte_shift,
                 DType dtype);
Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides);

/// The same elements under a new handle, with an empty gradient slot.
Tensor alias(const Tensor& tensor);

/// The bytes that a tensor can touch, relative to its storage.
Extent extent_of(const Shape& shape, const Shape& strides, DType dtype, int64_t byte_offset);
Extent extent_of(const TensorImpl& view);

/// Whether the extents of two tensors meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// Whether two of a tensor's elements may share an address, as after a broadcast.
bool may_overlap_itself(const Tensor& tensor);

/// Whether this is the only handle to a storage, and covers it contiguously.
bool is_sole_owner(const Tensor& tensor);

}  // namespace reel::detail
