#include "core/launch/launch.h"

#include <optional>

#include "core/cuda/runtime.h"
#include "core/fail.h"
#include "core/program/recorder.h"

namespace reel::detail {
namespace {

Device common_device(const char* name, std::span<const Binding> operands) {
  std::optional<Device> common;
  for (const Binding& operand : operands) {
    if (!operand.has_tensor()) continue;
    const Device device = impl_of(*operand.tensor).storage->device;
    if (common && *common != device) {
      fail(name, "its tensors are on different devices, ", *common, " and ", device,
           "; move one with to()");
    }
    common = device;
  }
  return common.value_or(Device::cpu());
}

void run_now(const Launch& launch, Device device, void** addresses, int64_t* counts) {
  Block scratch(launch.scratch_bytes(device), device);
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    const Binding& operand = launch.operands[i];
    addresses[i] = operand.access == Access::Scratch ? scratch.data() : nullptr;
    counts[i] = 0;
    if (!operand.has_tensor()) continue;
    const TensorImpl& view = impl_of(*operand.tensor);
    if (view.storage->recording != 0)
      fail(launch.name, "this tensor belongs to a step that another thread is recording");
    addresses[i] = view.storage->values() + view.byte_offset;
    counts[i] = view.numel;
  }

  if (launch.type->communicates() && device.is_cuda())
    launch.type->announce(launch.parameters.data());
  KernelCall call{launch.parameters.data(),
                  {addresses, counts, std::ssize(launch.operands)},
                  nullptr,
                  device,
                  nullptr};
  if (!device.is_cuda()) return launch.type->run(call);
  if (cuda::is_in_callers_capture(device.index())) {
    if (launch.type->prepare != nullptr)
      cuda::keep_for_capture(device.index(), launch.type->prepare(call.parameters, device));
    if (!scratch.is_callers())
      cuda::keep_for_capture(device.index(), std::make_shared<Block>(std::move(scratch)));
    for (const Binding& operand : launch.operands) {
      if (operand.has_tensor() && !impl_of(*operand.tensor).storage->is_ordered_by_caller())
        cuda::keep_for_capture(device.index(), impl_of(*operand.tensor).storage);
    }
  }
  const cuda::DeviceScope scope(device.index());
  call.stream = cuda::stream_of(device.index());
  launch.type->run(call);
}

void note_writes(std::span<const Binding> operands) {
  uint64_t cut_tape = 0;
  for (const Binding& operand : operands) {
    if (operand.access != Access::Write && operand.has_tensor())
      cut_tape = std::max<uint64_t>(cut_tape, impl_of(*operand.tensor).storage->cut_tape);
  }
  for (const Binding& operand : operands) {
    if (operand.access == Access::Read || !operand.has_tensor()) continue;
    const TensorImpl& view = impl_of(*operand.tensor);
    Storage& storage = *view.storage;
    storage.note_write(extent_of(view));
    if (cut_tape > storage.cut_tape || view.numel * size_of(view.dtype) == storage.bytes)
      storage.cut_tape.store(cut_tape, std::memory_order_relaxed);
  }
}

}  // namespace

void launch_erased(const Launch& launch) {
  constexpr size_t kOnStack = 16;
  const Device device = common_device(launch.name, launch.operands);
  if (Recorder* recorder = Recorder::current()) {
    recorder->append(launch, device);
  } else if (launch.operands.size() <= kOnStack) {
    void* addresses[kOnStack];
    int64_t counts[kOnStack];
    run_now(launch, device, addresses, counts);
  } else {
    std::vector<void*> addresses(launch.operands.size());
    std::vector<int64_t> counts(launch.operands.size());
    run_now(launch, device, addresses.data(), counts.data());
  }
  note_writes(launch.operands);
}

}  // namespace reel::detail
