#include "python/binding/buffers.h"
#include "core/platform/system.h"
#include "python/binding/arrays.h"

#include "core/tensor/impl.h"
#include "python/binding/interpreter.h"

namespace reel::python {

std::shared_ptr<void> Buffers::operator()(int64_t bytes) {
  if (!sizes_.empty() && !sizes_.contains(bytes)) {
    const auto block = std::make_shared<detail::Block>(detail::Block::cached(bytes, Device::cpu()));

    return {block, block->data()};
  }
  const InInterpreter locked;
  nanobind::object buffer = allocate_(bytes);
  void* data = data_of(buffer);
  if (!sizes_.empty()) detail::system::prefer_huge_pages(data, bytes);
  const nanobind::handle held = latest_[data] = buffer.release();
  return {data, [held](void* /*data*/) {
            const InInterpreter relocked;
            held.dec_ref();
          }};
}

nanobind::handle Buffers::under(const Tensor& result) const {
  return latest_.at(detail::impl_of(result).storage->data);
}

}  // namespace reel::python
