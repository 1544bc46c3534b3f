#include "core/tensor/impl.h"

#include "core/fail.h"
#include "core/program/recorder.h"
#include "core/tensor/geometry.h"

namespace reel::detail {
namespace {

bool lies_contiguously(const Shape& shape, const Shape& strides) {
  int64_t expected = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

}  // namespace

void throw_unusable(const Tensor& tensor) {
  if (!tensor.defined()) fail("Tensor", "this tensor is undefined");
  fail("Tensor",
       "this tensor was made inside a graphed step or a scan's cell while it was being recorded, "
       "so it has no "
       "values. Return it from the step, or assign() it to a tensor made outside");
}

Tensor make_tensor(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                   const Shape& strides, DType dtype) {
  auto view = std::make_shared<TensorImpl>();
  view->storage = std::move(storage);
  view->shape = shape;
  view->strides = strides;
  view->numel = product(shape, 0, shape.size());
  view->byte_offset = view->numel == 0 ? 0 : byte_offset;
  view->dtype = dtype;
  view->contiguous = view->numel == 0 || lies_contiguously(shape, strides);
  if (Recorder* recorder = Recorder::current()) recorder->adopt(view);
  return Handle::wrap(std::move(view));
}

Tensor allocate(const char* op, const Shape& shape, Options options) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = element_count(op, shape) * size_of(options.dtype);
  storage->device = options.device;
  if (Recorder* recorder = Recorder::current()) {
    recorder->adopt(*storage);
  } else {
    storage->block = Block(storage->bytes, options.device);
    storage->data = storage->block.data();
  }
  return make_tensor(std::move(storage), 0, shape, contiguous_strides(shape), options.dtype);
}

Tensor wrap_memory(void* data, const Shape& shape, const Shape& strides, Options options) {
  const Extent extent = extent_of(shape, strides, options.dtype, 0);
  auto storage = std::make_shared<Storage>();
  storage->data = static_cast<char*>(data) + extent.begin;
  storage->bytes = extent.end - extent.begin;
  storage->device = options.device;
  return make_tensor(std::move(storage), -extent.begin, shape, strides, options.dtype);
}

Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides, int64_t byte_shift,
                 DType dtype) {
  const TensorImpl& view = impl_of(base);
  if (Recorder* recorder = Recorder::current()) recorder->note_use(base);
  return make_tensor(view.storage, view.byte_offset + byte_shift, shape, strides, dtype);
}

Tensor view_into(const Tensor& base, const Shape& shape, const Shape& strides) {
  return view_into(base, shape, strides, 0, base.dtype());
}

Tensor alias(const Tensor& tensor) { return view_into(tensor, tensor.shape(), tensor.strides()); }

Extent extent_of(const Shape& shape, const Shape& strides, DType dtype, int64_t byte_offset) {
  Extent extent{byte_offset, byte_offset + size_of(dtype)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {byte_offset, byte_offset};
    const int64_t reach = (shape[axis] - 1) * strides[axis] * size_of(dtype);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

Extent extent_of(const TensorImpl& view) {
  if (view.contiguous)
    return {view.byte_offset, view.byte_offset + view.numel * size_of(view.dtype)};
  return extent_of(view.shape, view.strides, view.dtype, view.byte_offset);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const TensorImpl& first = impl_of(a);
  const TensorImpl& second = impl_of(b);
  // Two borrowed storages can cover the same memory, so addresses decide where there are any.
  const bool have_addresses = first.storage->data != nullptr && second.storage->data != nullptr;
  if (!have_addresses && first.storage != second.storage) return false;
  return first.storage->addresses_of(extent_of(first))
      .meets(second.storage->addresses_of(extent_of(second)));
}

bool may_overlap_itself(const Tensor& tensor) {
  const TensorImpl& view = impl_of(tensor);
  if (view.contiguous) return false;
  // It cannot if each stride steps past everything that the smaller strides reach.
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) continue;
    const int64_t stride = std::abs(view.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < view.shape.size(); ++other) {
      const int64_t other_stride = std::abs(view.strides[other]);
      if (other != axis && other_stride <= stride) reach += (view.shape[other] - 1) * other_stride;
    }
    if (stride <= reach) return true;
  }
  return false;
}

bool is_sole_owner(const Tensor& tensor) {
  const TensorImpl& view = impl_of(tensor);
  return Handle::of(tensor).use_count() == 1 && view.storage.use_count() == 1 && view.contiguous &&
         view.numel * size_of(view.dtype) == view.storage->bytes &&
         view.storage->data == view.storage->block.data();
}

}  // namespace reel::detail
