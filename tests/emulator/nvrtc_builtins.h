// Included ahead of each generated kernel: what NVRTC has built in, for the host compiler. Like
// NVRTC, that gets no standard library.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#pragma once

#define __CUDACC_RTC__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ __attribute__((visibility("default")))
#define __align__(bytes) __attribute__((aligned(bytes)))

#pragma GCC visibility push(default)
struct Index3 {
  unsigned x, y, z;
};
extern Index3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
bool block_barrier(bool predicate, int line);
unsigned long warp_exchange(unsigned mask, unsigned long value, int source, int line);
}  // namespace emulator
#pragma GCC visibility pop

#define memcpy __builtin_memcpy

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(false, line); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
  unsigned long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = emulator::warp_exchange(mask, bits, source, line);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta, int line = __builtin_LINE()) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  return __shfl_sync(mask, value, lane + delta < 32 ? lane + delta : lane, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int delta, int line = __builtin_LINE()) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  return __shfl_sync(mask, value, lane >= delta ? lane - delta : lane, line);
}

// clang-format off
#define UNARY(name) \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name) \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(atan) UNARY(ceil) UNARY(cos) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(expm1) UNARY(fabs)
UNARY(floor) UNARY(log) UNARY(log1p) UNARY(rint) UNARY(sin) UNARY(sqrt) UNARY(tan) UNARY(tanh)
BINARY(atan2) BINARY(copysign) BINARY(fmod) BINARY(hypot) BINARY(pow)
inline float frexp(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline bool isinf(double x) { return __builtin_isinf(x); }
// clang-format on

template <class Parameter>
Parameter parameter_of(void (*)(Parameter));
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
