#include <map>

#include "autograd/compiler/compiler.h"
#include "autograd/compiler/loop.h"
#include "core/cuda/generated.h"
#include "core/memory/storage.h"
#include "core/program/passes.h"
#include "kernels/array/generated/generated.h"

namespace reel::detail {
namespace {

// The interpreter spends about 50 instructions on each of a program's own. Below these sizes that
// is still less than a launch costs.
bool repays_compiling(const Command& command, const Loop& loop) {
  constexpr int64_t kManyElements = 1 << 15, kManySteps = 10;
  if (compiler_settings().generation == Generation::Always) return true;
  // These have quick kernels already.
  const Sum* sum = command.as<Sum>();
  if (sum != nullptr && sum->is_plain()) return false;
  const bool is_simple = std::ranges::all_of(loop.nodes(), [&](const Loop::Node& node) {
    return node.view == Loop::kNone || loop.view_of(node).layout.rank == 1;
  });
  if (is_simple && sum == nullptr && command.as<Fused>() == nullptr) return false;
  return loop.count() >= kManyElements || std::ssize(loop.nodes()) >= kManySteps;
}

// A complex number need only be aligned as its parts are.
bool is_aligned(const Program& program, const Command& command) {
  return std::ranges::all_of(command.accesses, [&](const BufferAccess& use) {
    if (use.buffer == kNoBuffer) return true;
    const auto& captured = program.buffers[use.buffer].captured;
    return (reinterpret_cast<intptr_t>(captured ? captured->data : nullptr) + use.byte_offset) %
               size_of(use.dtype) ==
           0;
  });
}

}  // namespace

Program generate_loops(Program program) {
  if (compiler_settings().generation == Generation::Never) return program;
  struct Candidate {
    Command* place;
    Command fused;
    size_t source;
  };
  std::vector<Candidate> candidates;
  std::map<std::string, size_t> numbers;
  std::vector<std::string> sources;
  for (Command& command : program.commands) {
    const std::optional<Loop> loop = Loop::of(command, program.device);
    if (!loop || !repays_compiling(command, *loop)) continue;
    Command fused = command.as<Fused>() != nullptr ? command : loop->command(program.device);
    fused.set(GeneratedLoop{*fused.as<Fused>(), is_aligned(program, fused)});
    const auto [known, is_new] =
        numbers.try_emplace(fused.as<GeneratedLoop>()->source(), sources.size());
    if (is_new) sources.push_back(known->first);
    candidates.push_back({&command, std::move(fused), known->second});
  }

  const auto kernels = cuda::generate_kernels(program.device.index(), sources);
  for (const auto& [handle, is_from_cache] : kernels) {
    program.generated_kernels += handle != 0 ? 1 : 0;
    program.cached_kernels += handle != 0 && is_from_cache ? 1 : 0;
  }
  for (auto& [place, fused, source] : candidates) {
    if (kernels[source].handle == 0) continue;
    reinterpret_cast<GeneratedLoop*>(fused.parameters.data())->kernel = kernels[source].handle;
    *place = std::move(fused);
  }
  return program;
}

}  // namespace reel::detail
