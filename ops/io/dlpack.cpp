#include <dlpack/dlpack.h>
#include <reel/core/host_data.h>
#include <reel/ops/dlpack.h>

#include "core/cuda/runtime.h"
#include "core/program/recorder.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

constexpr uint8_t kBoolCode = 6;  // named only since DLPack 0.8

DLDataType type_of(DType dtype) {
  const uint8_t code = dtype == DType::Bool
                           ? kBoolCode
                           : static_cast<uint8_t>(is_integer(dtype)    ? kDLInt
                                                  : is_floating(dtype) ? kDLFloat
                                                                       : kDLComplex);
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (int index = 0; index <= static_cast<int>(DType::Complex128); ++index) {
    const DLDataType known = type_of(static_cast<DType>(index));
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1)
      return static_cast<DType>(index);
  }
  fail("from_dlpack", "reel has no dtype of code ", int{type.code}, " with ", int{type.bits},
       " bits and ", type.lanes, " lanes; convert it first");
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged)
    return Device::cuda(device.device_id);
  fail("from_dlpack", "reel has no device of type ", static_cast<int>(device.device_type));
}

template <class Managed>
struct Export {
  std::shared_ptr<Storage> storage;
  std::vector<int64_t> shape, strides;
  Managed managed{};
};

template <class Managed>
Managed* export_as(const Tensor& tensor) {
  refuse_while_recording("to_dlpack", "hand out memory",
                         "Return the tensor, and export it after the call");
  const TensorImpl& view = impl_of(tensor);
  const Device device = tensor.device();
  if (device.is_cuda() && !cuda::has_borrowed_stream(device.index())) synchronize(device);
  view.storage->publish();
  auto* exported = new Export<Managed>{view.storage,
                                       {view.shape.begin(), view.shape.end()},
                                       {view.strides.begin(), view.strides.end()}};
  Managed& managed = exported->managed;
  managed.dl_tensor = {view.numel > 0 ? view.storage->values() + view.byte_offset : nullptr,
                       {device.is_cuda() ? kDLCUDA : kDLCPU, device.index()},
                       view.shape.size(),
                       type_of(view.dtype),
                       exported->shape.data(),
                       exported->strides.data(),
                       0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };
  return &managed;
}

template <class Managed>
Tensor import_from(Managed* managed) {
  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || given.ndim > kMaxRank)
    fail("from_dlpack", "a tensor has up to ", kMaxRank, " axes, got ", given.ndim);
  Shape shape, strides;
  for (int axis = 0; axis < given.ndim; ++axis) {
    shape.push_back(given.shape[axis]);
    if (given.strides != nullptr) strides.push_back(given.strides[axis]);
  }
  Tensor tensor =
      borrow(given.data != nullptr ? static_cast<char*>(given.data) + given.byte_offset : nullptr,
             shape, given.strides != nullptr ? &strides : nullptr,
             {dtype_from(given.dtype), device_from(given.device)}, nullptr);
  if (managed->deleter != nullptr)
    impl_of(tensor).storage->owner = std::shared_ptr<Managed>(managed, managed->deleter);
  return tensor;
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  REEL_REQUIRE_DEFINED(tensor);
  if (impl_of(tensor).storage->is_read_only)
    fail("to_dlpack", "this tensor is read-only, which only to_dlpack_versioned() can say");
  return export_as<DLManagedTensor>(tensor);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) fail("from_dlpack", "the pointer is null");
  return import_from(managed);
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  REEL_REQUIRE_DEFINED(tensor);
  auto* managed = export_as<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = impl_of(tensor).storage->is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed) {
  if (managed == nullptr) fail("from_dlpack", "the pointer is null");
  if (managed->version.major != DLPACK_MAJOR_VERSION)
    fail("from_dlpack", "reel reads version ", DLPACK_MAJOR_VERSION, " of DLPack, got ",
         managed->version.major);
  Tensor tensor = import_from(managed);
  impl_of(tensor).storage->is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return tensor;
}

#else

constexpr const char* kHeaderTooOld = "reel was built with a dlpack.h from before DLPack 1.0";

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& /*tensor*/) {
  fail("to_dlpack_versioned", kHeaderTooOld);
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* /*managed*/) {
  fail("from_dlpack_versioned", kHeaderTooOld);
}

#endif

}  // namespace reel
