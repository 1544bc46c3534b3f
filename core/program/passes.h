// Pure functions from a recorded program to what is needed to run or to audit it.
#pragma once

#include <optional>
#include <string>

#include "core/program/replay.h"

namespace reel::detail {

enum class Generation { Never, WhereItPays, Always };

/// For tests, which change these while nothing is being compiled.
struct CompilerSettings {
  /// What one command may touch so that the next still finds it in the second-level cache. Work
  /// that is larger gets sliced, or computed again instead of stored.
  int64_t cache_bytes = 256 << 10;
  bool verifies = false;
  /// Of a GPU's kernels. REEL_CUDA_JIT=0 makes it Never.
  Generation generation = Generation::WhereItPays;
};
CompilerSettings& compiler_settings();

/// Throws unless every access lies within its buffer, and every read follows a write.
void verify(const Program& program, const char* after_pass);
/// Throws if buffers that are live together overlap, in the arena or in a worker's slices.
void verify(const Program& program, const ArenaPlan& plan);

/// Drops the commands whose writes affect no result, argument or captured tensor, and numbers the
/// buffers that remain in order of use.
Program drop_dead_commands(Program program);

/// Marks the stretches that are to run a slice at a time on the CPU. It must be the last pass.
Program slice_stretches(Program program, int threads);

/// What tells two programs apart, for an error message; nothing if they do the same.
std::optional<std::string> first_difference(const Program& recorded, const Program& again);

/// By buffer; `first` is past `last` for one that needs no place in the arena.
std::vector<Lifetime> lifetimes_of(const Program& program);

}  // namespace reel::detail
