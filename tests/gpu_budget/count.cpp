// Runs the row that the argument names on the emulator, and prints a line of JSON for it: the
// launches at full size, and the launches and their bytes at the row's smaller size.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "benchmarks/gpu_rows.h"
#include "core/cuda/grid.h"
#include "core/program/passes.h"
#include "tests/emulator/emulator.h"
#include "tests/support/every_function.h"

// A kernel is given by its distance from this, which the symbol table turns into its name.
extern "C" void reel_count_origin() {}

namespace {

using reel::Tensor;
using reel::detail::Generation;

std::map<std::string, size_t> sources;  // of the generated kernels, with their numbers

nlohmann::json traced(const GpuRow& row, int64_t shrink, emulator::Tracing mode) {
  const reel::Device device = reel::Device::best();
  const bool only_lists = mode == emulator::Tracing::Launches;
  const int64_t filling_blocks = reel::detail::cuda::filling_blocks;
  reel::detail::cuda::filling_blocks /= shrink;
  // At full size, the work that prepares the row is skipped too.
  emulator::run_edge_blocks_only(only_lists);
  emulator::start_trace(only_lists ? mode : emulator::Tracing::Off);
  nlohmann::json found;
  row.run(shrink, [&](int64_t samples, const GpuRow::Work& work) {
    const emulator::Counters before = emulator::counters();
    work([&] {
      reel::synchronize(device);
      emulator::finish_trace();
      emulator::start_trace(mode);
    });
    reel::synchronize(device);
    const emulator::Counters after = emulator::counters();
    found = {{"samples", samples},
             {"nodes", after.graph_launches > before.graph_launches ? after.graph_nodes : 0}};
    for (const emulator::Launch& launch : emulator::finish_trace()) {
      const auto place = reinterpret_cast<intptr_t>(launch.kernel) -
                         reinterpret_cast<intptr_t>(&reel_count_origin);
      nlohmann::json& entry = found["launches"].emplace_back(nlohmann::json{
          {"kernel", launch.kernel != nullptr && launch.source == nullptr ? place : 0},
          {"distinct", launch.distinct_bytes},
          {"requested", launch.requested_bytes},
          {"longest_thread", launch.longest_thread}});
      // The interpreter's first argument starts with its count, and a generated kernel's with a
      // Walk.
      const std::vector<uintptr_t>& words = launch.arguments;
      if (!words.empty()) entry["first_word"] = words[0];
      if (launch.source == nullptr) continue;
      entry["elements"] = words[0] * words[1] * words[2];
      entry["source"] = sources.try_emplace(launch.source, sources.size()).first->second;
    }
  });
  reel::empty_cache(device);
  reel::detail::cuda::filling_blocks = filling_blocks;
  return found;
}

GpuRow planted(const char* name, Tensor (*fault)(const Tensor&)) {
  return {name, 1, [=](int64_t /*shrink*/, const GpuRow::Measure& measure) {
            const Tensor x = reel::randn({256, 256}, {.device = reel::Device::best()});
            measure(x.numel(), GpuRow::all_of([&] { fault(x); }));
          }};
}

GpuRow planted_graph(const char* name, Generation generation, Tensor (*fault)(const Tensor&)) {
  return {name, 1, [=](int64_t /*shrink*/, const GpuRow::Measure& measure) {
            reel::detail::compiler_settings().generation = generation;
            const Tensor x = reel::randn({256, 256}, {.device = reel::Device::best()}),
                         y = reel::zeros_like(x);
            const auto step = reel::graphed([&] { reel::assign(y, fault(x)); });
            step();
            measure(x.numel(), GpuRow::all_of(step));
          }};
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<GpuRow> rows = gpu_rows();
  rows.push_back(planted("planted strided access",
                         [](const Tensor& x) { return reel::transpose(x, 0, 1) + 1; }));
  rows.push_back(planted("planted extra pass", [](const Tensor& x) { return x * 2 + 1; }));
  rows.push_back(planted("planted serial work", [](const Tensor& x) {
    return reel::envelope(reel::reshape(x, {-1}), 0.5, 0.9);
  }));
  rows.push_back(planted_graph("planted long loop", Generation::WhereItPays,
                               [](const Tensor& x) { return reel::pow(x * x, x) + 1; }));
  rows.push_back(planted_graph("planted interpreter", Generation::Never,
                               [](const Tensor& x) { return x * 2 + 1; }));
  rows.push_back({"every function", 1, [](int64_t /*shrink*/, const GpuRow::Measure& measure) {
                    reel::detail::compiler_settings().generation = Generation::Always;
                    const reel::Tensors inputs = reel::unbind(
                        reel::randn({4, 32}, {reel::DType::Float64, reel::Device::best()}));
                    const auto step =
                        reel::graphed([&] { return reel::test::every_function_of(inputs); });
                    measure(32, GpuRow::all_of(step));
                  }});
  for (const GpuRow& row : rows) {
    if (argc != 2 || row.name != argv[1]) continue;
    nlohmann::json line{{"name", row.name},
                        {"full", traced(row, 1, emulator::Tracing::Launches)},
                        {"small", traced(row, row.shrink, emulator::Tracing::Accesses)}};
    for (const auto& [source, number] : sources) line["sources"][number] = source;
    std::cout << line << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
