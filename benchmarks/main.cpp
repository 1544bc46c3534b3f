// Google Benchmark over the workloads, with flags of its own:
//   --sweep          the sweep's workloads in place of the usual ones
//   --conv-methods   conv1d by each method
//   --budget-rows    first the work that has a budget on a GPU, beside a copy
//   --profile        prints where the time of each whole model goes
//   --export=FOLDER  for compare.py: saves the inputs and results, and counts the limits
#include <benchmark/benchmark.h>

#include <chrono>
#include <iostream>
#include <optional>
#include <sstream>

#include "gpu_rows.h"
#include "models.h"
#include "real_time.h"
#include "workloads.h"

namespace {

using reel::Tensor;
using reel::Tensors;

// The result, and with a dy the gradient of each floating input.
Tensors results_of(const Workload& workload, const Tensors& inputs, const Tensor& dy) {
  if (!dy.defined()) return {workload.run(inputs)};
  reel::Tape tape;
  Tensors watched = inputs, leaves;
  for (Tensor& input : watched) {
    if (!reel::is_integer(input.dtype())) leaves.push_back(input = tape.watch(input));
  }
  const Tensor y = workload.run(watched);
  Tensors results = tape.grad(y, leaves, dy);
  results.insert(results.begin(), y);
  return results;
}

benchmark::UserCounters export_run(const std::string& path, const Workload& workload,
                                   const Tensors& inputs, const Tensor& dy) {
  const Tensors results = results_of(workload, inputs, dy);
  reel::NamedTensors all;
  for (size_t i = 0; i < inputs.size(); ++i) all["input" + std::to_string(i)] = inputs[i];
  for (size_t i = 0; i < results.size(); ++i) all["result" + std::to_string(i)] = results[i];
  if (dy.defined()) all["dy"] = dy;
  for (const auto& [name, tensor] : all)
    reel::save_npy(std::filesystem::path(path) / (name + ".npy"), tensor);

  int64_t bytes = 0;
  for (const auto& [name, tensor] : all) bytes += tensor.numel() * reel::size_of(tensor.dtype());
  // Each gradient takes as many products as the result.
  const double products =
      workload.products *
      static_cast<double>(results[0].numel() * std::min<int64_t>(3, std::ssize(results)));
  return {{"axis", static_cast<double>(workload.axis)},
          {"size", static_cast<double>(workload.size)},
          {"memory_us", copy_microseconds(bytes)},
          {"arithmetic_us", arithmetic_microseconds(products, workload.is_wide)}};
}

// A GPU's queue is drained within the timed region, once for each batch of calls.
void add(const Workload& workload, const std::string& suffix, const std::string& export_path) {
  const auto measure =
      [=, counters = std::make_shared<benchmark::UserCounters>()](benchmark::State& state) {
        constexpr int kPastEarlyAudits = 66;
        reel::manual_seed(0);
        const Tensors inputs = workload.make_inputs();
        const Tensor dy = suffix == "/fwdbwd" ? reel::randn_like(workload.run(inputs)) : Tensor();
        const auto work = [&] {
          if (dy.defined()) return benchmark::DoNotOptimize(results_of(workload, inputs, dy));
          benchmark::DoNotOptimize(workload.run(inputs));
        };
        if (!export_path.empty() && counters->empty())
          *counters = export_run(export_path, workload, inputs, dy);
        state.counters = *counters;
        state.SetLabel(workload.op);
        const reel::Device device = inputs[0].device();
        const int batch = device.is_cuda() ? 20 : 1;
        const auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
        for (int i = 0; i < (workload.op == "step" ? kPastEarlyAudits : 2) &&
                        std::chrono::steady_clock::now() < warm;
             ++i)
          work();
        reel::synchronize(device);
        while (state.KeepRunningBatch(batch)) {
          for (int i = 0; i < batch; ++i) work();
          reel::synchronize(device);
        }
      };
  benchmark::RegisterBenchmark((workload.name + suffix).c_str(), measure)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

// The step is recorded once, and kept for the repetitions.
void add(const Model& model, bool profiles, const std::string& export_path) {
  struct Prepared {
    ModelStep step;
    double third_loss;
  };
  static std::optional<std::pair<std::string, Prepared>> last;
  const auto prepare = [=] {
    reel::manual_seed(0);
    const reel::NamedTensors tensors = model.make_tensors();
    for (const auto& [name, tensor] : export_path.empty() ? reel::NamedTensors() : tensors)
      reel::save_npy(std::filesystem::path(export_path) / (name + ".npy"), tensor);
    const ModelStep step = training_step(model, tensors, profiles);
    step();
    step();
    return Prepared{step, step().item<double>()};
  };
  const auto measure = [=](benchmark::State& state) {
    if (!last || last->first != model.name) last.emplace(model.name, prepare());
    const auto& [step, third_loss] = last->second;
    while (state.KeepRunning()) reel::synchronize(step().device());
    state.counters = {{"third_loss", third_loss},
                      {"commands", static_cast<double>(step.stats().commands)},
                      {"arena_MB", static_cast<double>(step.stats().arena_bytes) / 1e6}};
    state.SetLabel(profiles ? std::string("\n").append(step.time_table()) : "model");
  };
  benchmark::RegisterBenchmark(model.name.c_str(), measure)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

// A row for a backward pass is timed with its forward pass. `copied_bytes` is what a plain copy
// moves, read and written, for each sample in that time, to set beside the row's distinct bytes.
void add(const GpuRow& row) {
  const auto measure = [row](benchmark::State& state) {
    row.run(1, [&](int64_t samples, const GpuRow::Work& work) {
      constexpr int kBatch = 10;
      constexpr int64_t kCopiedBytes = 1 << 28;
      static const double copy_time = copy_microseconds(kCopiedBytes);
      const reel::Device device = reel::Device::best();
      work([] {});
      reel::synchronize(device);
      const auto start = std::chrono::steady_clock::now();
      while (state.KeepRunningBatch(kBatch)) {
        for (int i = 0; i < kBatch; ++i) work([] {});
        reel::synchronize(device);
      }
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      state.counters["copied_bytes"] = time.count() / copy_time * kCopiedBytes /
                                       static_cast<double>(state.iterations() * samples);
    });
  };
  benchmark::RegisterBenchmark(("budget/" + row.name).c_str(), measure)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  bool sweeps = false, profiles = false;
  std::string export_path;
  for (const std::string_view flag : std::span(argv + 1, argc - 1)) {
    if (flag == "--conv-methods") return compare_conv_methods(), 0;
    if (flag == "--generated") return compare_generated_with_interpreted() ? 0 : 1;
    if (flag == "--budget-rows") {
      for (const GpuRow& row : gpu_rows()) add(row);
    } else if (flag == "--sweep") {
      sweeps = true;
    } else if (flag == "--profile") {
      profiles = true;
    } else if (flag.starts_with("--export=")) {
      export_path = flag.substr(flag.find('=') + 1);
    } else {
      std::cerr << "unknown flag " << flag << '\n';
      return 1;
    }
  }
  std::ostringstream device;
  device << reel::Device::best();
  benchmark::AddCustomContext("device", device.str());
  for (const Model& model : sweeps ? std::vector<Model>() : all_models())
    add(model, profiles, export_path);
  for (const Workload& workload : sweeps ? sweep_workloads() : op_workloads()) {
    add(workload, "/fwd", export_path);
    if (!sweeps) add(workload, "/fwdbwd", export_path);
  }
  for (const Workload& workload : sweeps ? Workloads() : plain_workloads())
    add(workload, "", export_path);
  if (!sweeps) add_real_time_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
