#include "python/binding/arrays.h"
#include "core/platform/copy_bytes.h"
#include "core/tensor/impl.h"

#include <dlpack/dlpack.h>
#include <reel/core/host_data.h>

#include <reel/ops/dlpack.h>

#include "core/fail.h"

namespace reel::python {
namespace {

namespace nb = nanobind;

void require_known(std::string_view op, nb::dlpack::dtype dtype) {
  constexpr uint8_t kBool = 6;
  const int bits = dtype.code == kDLComplex ? dtype.bits / 2 : dtype.bits;
  if (dtype.code == kBool || (bits >= 32 && dtype.code != kDLUInt)) return;
  constexpr const char* kKinds[] = {"int", "uint", "float", "", "bfloat", "complex"};
  detail::fail(std::string(op).c_str(), "does not take ",
               dtype.code < std::size(kKinds) ? kKinds[dtype.code] : "float", int{dtype.bits},
               "; convert it to float32 or int64");
}

}  // namespace

Tensor borrow_array(std::string_view op, const Array& array) {
  const nb::dlpack::dtype dtype = array.dtype();
  require_known(op, dtype);
  DLManagedTensor managed{};
  managed.dl_tensor = {const_cast<void*>(array.data()),
                       {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
                       static_cast<int>(array.ndim()),
                       {dtype.code, dtype.bits, dtype.lanes},
                       const_cast<int64_t*>(array.shape_ptr()),
                       const_cast<int64_t*>(array.stride_ptr()),
                       0};
  return from_dlpack(&managed);
}

Tensor borrow_plain(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) != 0) return PyErr_Clear(), Tensor();
  // NumPy writes "=d" for doubles that are not aligned.
  const std::string_view format = view.format;
  const bool is_plain = (format == "f" || format == "d") && view.ndim <= kMaxRank;
  const DType dtype = format == "f" ? DType::Float32 : DType::Float64;
  Shape shape, strides;
  for (int axis = 0; is_plain && axis < view.ndim; ++axis) {
    shape.push_back(view.shape[axis]);
    strides.push_back(view.strides[axis] / view.itemsize);
  }
  void* data = view.buf;
  PyBuffer_Release(&view);
  return is_plain ? detail::borrow(data, shape, &strides, {dtype, Device::cpu()}, nullptr)
                  : Tensor();
}

nb::object as_numpy(const Tensor& tensor) {
  const detail::TensorImpl& view = detail::impl_of(tensor);
  auto* held = new Tensor(tensor);
  const nb::capsule owner(held, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
  std::array<size_t, kMaxRank> shape{};
  std::ranges::copy(view.shape, shape.begin());
  const uint8_t code = is_complex(view.dtype)    ? kDLComplex
                       : is_floating(view.dtype) ? kDLFloat
                                                 : kDLInt;
  // NumPy takes no null pointer, even for an empty array.
  return nb::ndarray<nb::numpy>(view.numel > 0 ? static_cast<void*>(view.storage->data) : held,
                                view.shape.size(), shape.data(), owner, nullptr,
                                {code, static_cast<uint8_t>(8 * size_of(view.dtype)), 1})
      .cast();
}

nb::object copied_into(nb::handle empty, const Tensor& tensor) {
  nb::list shape;
  for (const int64_t size : tensor.shape()) shape.append(size);
  nb::object copy = empty(shape);
  const detail::Storage& storage = *detail::impl_of(tensor).storage;
  detail::copy_bytes(data_of(copy), storage.data, storage.bytes);
  return copy;
}

void* data_of(nb::handle tensor) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(nb::cast<uintptr_t>(tensor.attr("data_ptr")()));
}

}  // namespace reel::python
