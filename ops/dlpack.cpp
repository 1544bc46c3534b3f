#include <dlpack/dlpack.h>
#include <reel/core/host_data.h>
#include <reel/ops/dlpack.h>

#include "core/cuda/runtime.h"
#include "core/recorder.h"
#include "ops/common.h"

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

struct Export {
  std::shared_ptr<Storage> storage;
  std::vector<int64_t> shape, strides;
  DLManagedTensor managed{};
};

struct Import {
  DLManagedTensor* managed = nullptr;

  Import() = default;
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }
};

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  refuse_while_recording("to_dlpack", "hand out memory",
                         "Return the tensor, and export it after the call");
  const View& view = view_of(tensor);
  const Device device = tensor.device();
  if (device.is_cuda() && !cuda::has_borrowed_stream(device.index())) synchronize(device);
  auto* exported = new Export{view.storage,
                              {view.shape.begin(), view.shape.end()},
                              {view.strides.begin(), view.strides.end()}};
  exported->managed = {
      {view.storage->data + view.byte_offset,
       {device.is_cuda() ? kDLCUDA : kDLCPU, device.index()},
       view.shape.size(),
       type_of(view.dtype),
       exported->shape.data(),
       exported->strides.data(),
       0},
      exported,
      [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &exported->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) fail("from_dlpack", "the pointer is null");
  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || given.ndim > kMaxRank)
    fail("from_dlpack", "a tensor has up to ", kMaxRank, " axes, got ", given.ndim);
  Shape shape, strides;
  for (int axis = 0; axis < given.ndim; ++axis) {
    shape.push_back(given.shape[axis]);
    if (given.strides != nullptr) strides.push_back(given.strides[axis]);
  }
  const auto owner = std::make_shared<Import>();
  Tensor tensor =
      borrow(given.data != nullptr ? static_cast<char*>(given.data) + given.byte_offset : nullptr,
             shape, given.strides != nullptr ? &strides : nullptr,
             {dtype_from(given.dtype), device_from(given.device)}, owner);
  owner->managed = managed;
  return tensor;
}

}  // namespace reel
