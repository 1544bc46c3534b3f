// All that reel asks of a compiler beyond the standard.
#pragma once

#ifdef __CUDACC__
#define REEL_INLINE __forceinline__
/// For a function that kernels on the CPU and on a GPU share.
#define REEL_HD __host__ __device__ __forceinline__
/// The same for a long one that cannot be vectorised, so that one copy serves every SIMD target.
#define REEL_HD_OUT_OF_LINE REEL_HD
#else
#define REEL_INLINE [[gnu::always_inline]] inline
#define REEL_HD REEL_INLINE
#define REEL_HD_OUT_OF_LINE [[gnu::noinline]]
#endif
#define REEL_COLD [[gnu::cold, gnu::noinline]]
#define REEL_RESTRICT __restrict
#define REEL_UNREACHABLE() __builtin_unreachable()

#define REEL_PRAGMA(text) _Pragma(#text)
/// For loops on the CPU.
#define REEL_SIMD_UNROLL_BY(count) REEL_PRAGMA(GCC unroll count)
#define REEL_SIMD_UNROLL REEL_SIMD_UNROLL_BY(32)
/// For loops on a GPU. They mean nothing on the CPU.
#ifdef __CUDA_ARCH__
#define REEL_UNROLL REEL_PRAGMA(unroll)
#define REEL_UNROLL_BY(count) REEL_PRAGMA(unroll count)
#else
#define REEL_UNROLL
#define REEL_UNROLL_BY(count)
#endif

#if defined(__x86_64__) || defined(_M_X64)
#define REEL_ON_X86 1
#else
#define REEL_ON_X86 0
#endif

// GCC would otherwise fold the vector's load into each instruction that uses it.
#if REEL_ON_X86 && !defined(__clang__)
#define REEL_KEEP_IN_REGISTER(vector) asm("" : "+v"((vector).raw))
#else
#define REEL_KEEP_IN_REGISTER(vector) (void)(vector)
#endif
/// Hides a pointer's value from the optimiser.
#define REEL_KEEP_POINTER(pointer) asm("" : "+r"(pointer))

/// Into the second-level cache, and into the first to be written.
#define REEL_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define REEL_PREFETCH_TO_WRITE(address) __builtin_prefetch(address, 1)

namespace reel::detail {

/// A product that must be rounded before it is added. Where sums and differences of products
/// alternate, GCC's vectoriser fuses them despite -ffp-contract=off, but only in whole vectors.
template <class T>
REEL_HD T unfused(T product) {
#if __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC__)
  return __builtin_assoc_barrier(product);
#else
  return product;
#endif
}

}  // namespace reel::detail
