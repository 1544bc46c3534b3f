// Whole steps on a GPU, with generated kernels and with the interpreter: their bits and their
// times.
#include <chrono>
#include <cstdio>

#include "core/program/passes.h"
#include "models.h"

namespace {

using reel::detail::Generation;

struct Trial {
  std::vector<double> losses;
  double first_call_seconds, step_milliseconds;
  reel::GraphStats stats;
};

Trial try_out(const Model& model, Generation generation) {
  constexpr int kSteps = 20;
  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  };
  reel::detail::compiler_settings().generation = generation;
  reel::manual_seed(0);
  const ModelStep step = training_step(model, model.make_tensors(), false);
  const double start = now();
  reel::Tensors losses{step()};
  reel::synchronize(losses[0].device());
  const double ready = now();
  for (int i = 0; i < kSteps; ++i) losses.push_back(step());
  reel::synchronize(losses[0].device());
  const double end = now();
  return {reel::stack(losses, 0).to_vector<double>(), ready - start, 1e3 * (end - ready) / kSteps,
          step.stats()};
}

}  // namespace

bool compare_generated_with_interpreted() {
  std::puts(
      "| Model | Interpreted | Generated | First call | Kernels | From the cache | Losses "
      "|\n|---|--:|--:|--:|--:|--:|---|");
  bool all_agree = true;
  int64_t kernels = 0;
  for (const Model& model : all_models()) {
    const Trial slow = try_out(model, Generation::Never),
                fast = try_out(model, Generation::WhereItPays);
    all_agree &= slow.losses == fast.losses;
    kernels += fast.stats.generated_kernels;
    std::printf("| %s | %.3f ms | %.3f ms | %.2f s | %d | %d | %s |\n", model.name.c_str(),
                slow.step_milliseconds, fast.step_milliseconds, fast.first_call_seconds,
                static_cast<int>(fast.stats.generated_kernels),
                static_cast<int>(fast.stats.cached_kernels),
                slow.losses == fast.losses ? "the same bits" : "DIFFERENT");
    std::fflush(stdout);
  }
  if (kernels == 0) std::puts("No kernel was generated, so nothing was compared.");
  return all_agree && kernels > 0;
}
