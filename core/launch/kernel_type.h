// A kernel's code without its C++ type. The address of kTypeOf<Kernel> says what a command is.
#pragma once

#include "core/fail.h"
#include "core/launch/kernel.h"

namespace reel::detail {

struct KernelCall {
  const void* parameters;
  OperandList operands;
  const void* plan;  ///< what prepare() returned, or null if that is still to be called
  Device device;
  Stream stream;
  Share share = {};
};

/// All functions but the first may be null.
struct KernelType {
  void (*run)(const KernelCall& call);
  int64_t (*scratch_bytes)(const void* parameters, Device device) = nullptr;
  Resource (*prepare)(const void* parameters, Device device) = nullptr;
  Slicing (*slicing)(const void* parameters) = nullptr;
  /// Tells the other processes that take part in the work that it is about to be done. On the CPU
  /// the kernel calls this itself. A GPU's stream cannot, so the thread that queues the work does.
  void (*announce)(const void* parameters) = nullptr;
  bool is_custom = false;
  bool checks_values = false;

  bool communicates() const { return announce != nullptr; }
};

template <class Kernel>
void run_kernel(const KernelCall& call) {
  const auto& kernel = *static_cast<const Kernel*>(call.parameters);
  const auto run = [&](const auto&... second) {
    const auto operands = call.operands.get<typename Kernel::Operands>(0);
    if (call.device.is_cuda()) return kernel.cuda(operands, second..., call.stream);
    if constexpr (requires { kernel.slicing(); }) {
      kernel.cpu(operands, second..., call.share);
    } else if constexpr (requires { &Kernel::cpu; }) {
      kernel.cpu(operands, second...);
    } else {
      fail(kernel.name(), "has a kernel for GPUs only");
    }
  };
  if constexpr (requires { kernel.prepare(call.device); }) {
    if (call.plan == nullptr) return run(kernel.prepare(call.device));
    run(*static_cast<const decltype(kernel.prepare(call.device))*>(call.plan));
  } else if constexpr (requires { typename Kernel::Row; }) {
    constexpr int64_t kFixed = kOperandCount<typename Kernel::Operands>;
    const auto [addresses, counts, size] = call.operands;
    run(Rows<typename Kernel::Row>{{addresses + kFixed, counts + kFixed, size - kFixed}});
  } else {
    run();
  }
}

template <class Kernel>
inline constexpr KernelType kTypeOf = [] {
  KernelType type{&run_kernel<Kernel>};
  if constexpr (requires { &Kernel::scratch_bytes; }) {
    type.scratch_bytes = [](const void* kernel, Device device) {
      return static_cast<const Kernel*>(kernel)->scratch_bytes(device);
    };
  }
  if constexpr (requires { &Kernel::prepare; }) {
    type.prepare = [](const void* kernel, Device device) -> Resource {
      auto plan = static_cast<const Kernel*>(kernel)->prepare(device);
      return std::make_shared<decltype(plan)>(std::move(plan));
    };
  }
  if constexpr (requires { &Kernel::slicing; })
    type.slicing = [](const void* kernel) { return static_cast<const Kernel*>(kernel)->slicing(); };
  type.checks_values = requires { Kernel::kChecksValues; };
  if constexpr (requires { &Kernel::announce; })
    type.announce = [](const void* kernel) { static_cast<const Kernel*>(kernel)->announce(); };
  return type;
}();

}  // namespace reel::detail
