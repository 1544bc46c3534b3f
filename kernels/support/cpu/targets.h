// Include before any Highway header: chooses the instruction sets that kernels are built for.
#pragma once

#include "core/platform/compiler.h"

// Others are too rare, or gain too little, to pay for their build time. Kernels keep arrays of
// vectors, which the sizeless types of SVE and RVV forbid.
#if REEL_ON_X86
#define REEL_TARGETS (HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_SCALAR)
#else
#define REEL_TARGETS ~(HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
// Every ARM64 processor has NEON, but Highway's choice at run time asks for its AES extension too.
#define HWY_COMPILE_ONLY_STATIC 1
#endif
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~REEL_TARGETS)
#endif

// Highway's emulated vectors turn an infinity into the largest float, so the last resort is scalar.
#define HWY_BROKEN_EMU128 1

// Whether the target that is being compiled has 32 vector registers, and not 16.
#define REEL_HAS_MANY_REGISTERS (HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64)
