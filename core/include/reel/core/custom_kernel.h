// Your own CPU or CUDA kernel, as a command like reel's: it runs at once, or is recorded and
// replayed.
//
//   struct Scale {
//     int64_t count;
//     double factor;
//     static const char* name() { return "scale"; }
//     void cpu(const reel::KernelData& data) const;    // either of the two may be left out
//     void cuda(const reel::KernelData& data) const;   // launches on data.stream
//   };
//   reel::launch_kernel(Scale{x.numel(), 2}, {.reads = {x}, .writes = {y}});
//
// A kernel must touch no memory but its operands, call nothing of reel's, and on a GPU neither
// allocate nor synchronise. Nothing is taped; see custom_gradient.
#pragma once

#include <reel/core/cuda_stream.h>
#include <reel/core/tensor.h>

#include <bit>
#include <span>

namespace reel {

/// All on one device. Those that are written or updated must be contiguous, and overlap no other.
struct KernelOperands {
  Tensors reads = {}, writes = {}, updates = {};
  int64_t scratch_bytes = 0;
};

/// The operands' addresses. Each is contiguous; T must be its dtype.
struct KernelData {
  std::span<void* const> reads, writes, updates;
  void* scratch;
  CudaStream stream;

  template <class T>
  const T* read(size_t index = 0) const {
    return static_cast<const T*>(reads[index]);
  }
  template <class T>
  T* write(size_t index = 0) const {
    return static_cast<T*>(writes[index]);
  }
  template <class T>
  T* update(size_t index = 0) const {
    return static_cast<T*>(updates[index]);
  }
};

namespace detail {

// Neither a padding byte nor a pointer can be read in a constant expression, so a kernel with
// either fails to compile here.
template <class Kernel>
constexpr bool has_no_padding() {
  unsigned sum = 0;
  if constexpr (!std::is_empty_v<Kernel>) {
    for (const auto byte : std::bit_cast<std::array<unsigned char, sizeof(Kernel)>>(Kernel{}))
      sum += byte;
  }
  return sum != ~0U;
}

using CustomEntry = void (*)(const void* kernel, const KernelData& data);
void launch_custom(const char* name, CustomEntry cpu, CustomEntry cuda,
                   std::span<const std::byte> kernel, const KernelOperands& operands);

}  // namespace detail

/// Kernel is a plain struct of numbers, without pointers or padding, so that a graph can copy it
/// and an audit compare it. name() must return a string that lasts. Throws if the operands' device
/// has no function.
template <class Kernel>
void launch_kernel(const Kernel& kernel, const KernelOperands& operands) {
  static_assert(std::is_trivially_copyable_v<Kernel> && alignof(Kernel) <= alignof(uint64_t));
  static_assert(detail::has_no_padding<Kernel>(), "give the kernel no pointers and no padding");
  detail::CustomEntry cpu = nullptr, cuda = nullptr;
  if constexpr (requires { &Kernel::cpu; })
    cpu = [](const void* self, const KernelData& data) {
      static_cast<const Kernel*>(self)->cpu(data);
    };
  if constexpr (requires { &Kernel::cuda; })
    cuda = [](const void* self, const KernelData& data) {
      static_cast<const Kernel*>(self)->cuda(data);
    };
  detail::launch_custom(kernel.name(), cpu, cuda,
                        std::as_bytes(std::span(&kernel, std::is_empty_v<Kernel> ? 0 : 1)),
                        operands);
}

}  // namespace reel
