// Include before any Highway header: chooses the instruction sets that kernels are built for.
#pragma once

#include "core/platform/compiler.h"

// SSSE3 alone is too rare to pay for its build time. Kernels keep arrays of vectors, which the
// sizeless types of SVE and RVV forbid; those CPUs use NEON or scalar code.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

// Highway's emulated vectors turn an infinity into the largest float, so the last resort is scalar.
#define HWY_BROKEN_EMU128 1

// Whether the target that is being compiled has 32 vector registers, and not 16.
#define REEL_HAS_MANY_REGISTERS (HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64)
