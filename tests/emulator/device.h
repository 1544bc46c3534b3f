// Included ahead of each .cu file: CUDA's built-ins, for the host compiler.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

// Only extern shared memory is modelled: a __shared__ local fails to compile.
#undef __shared__
#define __shared__ __attribute__((weak))
#undef __grid_constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __CUDA_ARCH_LIST__ 900

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

/// Returns whether any thread's predicate was true. `line` tells barriers apart.
bool block_barrier(bool predicate, int line);
/// Waits for the lanes in `mask`, and returns the value given by lane `source`.
uint64_t warp_exchange(unsigned mask, uint64_t value, int source, int line);

/// The lanes in `mask` whose predicate is true.
unsigned warp_vote(unsigned mask, bool predicate, int line);

/// `words` are the bytes of the arguments, which say what memory the kernel may touch.
cudaError_t launch(const void* function, std::function<void()> kernel, std::vector<uintptr_t> words,
                   dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                   const char* source = nullptr);

template <class T>
T shuffle(unsigned mask, T value, int source, int line) {
  uint64_t bits = 0;
  static_assert(sizeof(T) <= sizeof(bits));
  std::memcpy(&bits, &value, sizeof(T));
  bits = warp_exchange(mask, bits, source, line);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class Kernel>
Kernel* address_of(Kernel* kernel) {
  return kernel;
}

inline int lane() { return static_cast<int>(threadIdx.x % 32); }

}  // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(false, line); }

inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return emulator::block_barrier(predicate != 0, line) ? 1 : 0;
}

inline void __syncwarp(unsigned mask = 0xffffffffU, int line = __builtin_LINE()) {
  emulator::warp_exchange(mask, 0, emulator::lane(), line);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta, int line = __builtin_LINE()) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, lane + delta < 32 ? lane + delta : lane, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int delta, int line = __builtin_LINE()) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, lane >= delta ? lane - delta : lane, line);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
  return emulator::shuffle(mask, value, source, line);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  return emulator::warp_vote(mask, predicate != 0, line);
}

inline int __popc(unsigned bits) { return std::popcount(bits); }

inline void __threadfence_system() {}

// Fibers switch only at barriers and shuffles, so a plain update is atomic.
template <class T>
T atomicAdd(T* address, T value) {
  static_assert(std::is_integral_v<T>, "floating-point atomics are not repeatable");
  const T old = *address;
  *address = old + value;
  return old;
}

inline unsigned atomicMax(unsigned* address, unsigned value) {
  return std::exchange(*address, std::max(*address, value));
}

inline unsigned atomicOr(unsigned* address, unsigned value) {
  return std::exchange(*address, *address | value);
}

/// An overload for what address_of() gives, which knows the arguments' types. They are copied at
/// once, as CUDA does.
template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  std::vector<uintptr_t> words;
  [[maybe_unused]] const auto take = [&]<class T>(std::type_identity<T> /*type*/) {
    const size_t known = words.size(), count = sizeof(std::tuple<T>) / sizeof(uintptr_t);
    words.resize(known + count);
    if (count > 0) std::memcpy(words.data() + known, *arguments, count * sizeof(uintptr_t));
    return *static_cast<T*>(*arguments++);
  };
  const std::tuple<Parameters...> copies{take(std::type_identity<Parameters>())...};
  return emulator::launch(
      reinterpret_cast<const void*>(kernel), [kernel, copies] { std::apply(kernel, copies); },
      std::move(words), grid, block, shared_bytes, stream);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
