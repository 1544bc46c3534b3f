// Fits a lowered cell to the device, and launches it.
#include <reel/ops/views.h>

#include <numeric>

#include "autograd/tape/arithmetic.h"
#include "core/launch/launch.h"
#include "core/program/passes.h"
#include "ops/array/matrices.h"
#include "ops/scan/graph.h"

namespace reel::detail {
namespace {

// As few strided blocks as a greedy walk finds.
void add_blocks(const CellElements& picks, std::vector<MoveBlock>& blocks) {
  constexpr int64_t kMostOpen = 16;
  const int64_t first = std::ssize(blocks);
  const auto size = static_cast<int>(picks.size());
  for (int to = 0, width = 1; to < size; to += width) {
    const auto [source, from] = picks[to];
    const int step =
        to + 1 < size && picks[to + 1].value == source ? picks[to + 1].index - from : 1;
    for (width = 1;
         to + width < size && picks[to + width] == CellElement{source, from + width * step};)
      ++width;
    const MoveBlock run{source, to, width, from, 0, step, 1, width};
    const auto open = std::span(blocks).subspan(std::max(first, std::ssize(blocks) - kMostOpen));
    const auto block = std::ranges::find_if(open, [&](const MoveBlock& each) {
      return each.source == run.source && each.width == run.width &&
             each.from_step == run.from_step &&
             (each.rows == 1 || (run.to == each.to + each.rows * each.to_row &&
                                 run.from == each.from + each.rows * each.from_row));
    });
    if (block == open.end()) {
      blocks.push_back(run);
    } else if (block->rows++ == 1) {
      block->to_row = to - block->to;
      block->from_row = from - block->from;
    }
  }
}

// The number of groups depends on the shapes alone, since it decides the order of sums.
bool is_worth_trying(const CellGraph& graph, int64_t groups, Device device) {
  int64_t widest = 0, fewest_rows = INT64_MAX;
  for (const CellValue& value : graph.values) {
    if (value.kind >= CellValue::Kind::State && value.is_transposed == 0)
      widest = std::max(widest, value.count / groups);
    if (value.kind == CellValue::Kind::Product && value.is_transposed == 0)
      fewest_rows = std::min(fewest_rows, value.outer * value.rows / groups);
  }
  // A block should have a whole warp, unless its threads must wait for each other anyway.
  if (device.is_cuda()) return widest >= 32 || fewest_rows != INT64_MAX;
  // Each instruction should have a few vectors to hide their latency, and each weight a few rows.
  return fewest_rows >= 4 && widest >= (groups <= 8 ? 64 : 1024);
}

// The first is the best.
std::vector<int64_t> group_counts(const CellGraph& graph, Device device) {
  int64_t rows = 0;
  for (const CellPort& port : graph.ports) {
    if (port.role == CellPort::Role::Output || port.role == CellPort::Role::FinalState)
      rows = std::gcd(rows, port.layout.sizes[0]);
  }
  std::vector<int64_t> counts;
  for (int64_t groups = rows; groups > 1; --groups) {
    if (rows % groups == 0 && is_worth_trying(graph, groups, device)) counts.push_back(groups);
  }
  counts.push_back(1);
  // A prime number of rows may be too many for one block.
  if (device.is_cuda() && rows > 1) counts.push_back(rows);
  return counts;
}

// A block has no room to add up a large weight's gradient, so its factors are stored for one
// product after the loop.
struct StoredFactors {
  Tensor first, second;
  bool first_is_gradient;

  Tensor product() const {
    const Tensor a = reshape(first, {-1, first.shape()[2]}),
                 b = reshape(second, {-1, second.shape()[2]});
    return reshape(
        first_is_gradient ? weight_gradient(a, b) : transpose(weight_gradient(b, a), 0, 1), {-1});
  }
};

// By total.
std::vector<std::optional<StoredFactors>> store_large_factors(CellGraph& graph,
                                                              const Steps& steps) {
  constexpr int64_t kMostSummedInBlock = 1024;
  std::vector<std::optional<StoredFactors>> all;
  for (size_t port = 0, ports = graph.ports.size(); port < ports; ++port) {
    if (graph.ports[port].role != CellPort::Role::Total) continue;
    const CellValue value = graph.values[graph.ports[port].value];
    all.emplace_back();
    if (!steps.program.device.is_cuda() || value.is_summed == 0 ||
        value.count <= kMostSummedInBlock)
      continue;
    const auto store = [&](int factor, int64_t width) {
      const int64_t count = value.length * width;
      Tensor stored = allocate("scan", {steps.tensors.length, value.length, width},
                               {value.dtype, steps.program.device});
      graph.add_port({CellPort::Role::Output, factor, Layout<1>::dense(count), count}, stored);
      return stored;
    };
    all.back() = {store(value.inputs[0], value.rows), store(value.inputs[1], value.inner),
                  value.gradient != CellValue::Gradient::Second};
    graph.ports[port].role = CellPort::Role::Input;  // which nothing reads
  }
  return all;
}

CellCode code_of(const CellGraph& graph, int64_t steps, int64_t groups) {
  CellCode code{steps, groups, compiler_settings().cache_bytes, graph.values, {}, graph.ports};
  for (size_t i = 0; i < code.values.size(); ++i) {
    code.values[i].first_block = static_cast<int>(code.blocks.size());
    add_blocks(graph.picks[i], code.blocks);
    code.values[i].blocks = static_cast<int>(code.blocks.size()) - code.values[i].first_block;
  }
  return code;
}

// Returns the totals.
Tensors launch_cell(CellGraph& graph, int64_t groups, std::span<const uint64_t> parameters,
                    Device device) {
  std::vector<Binding> bindings;
  for (size_t i = 0; i < graph.ports.size(); ++i) {
    const CellPort& port = graph.ports[i];
    if (port.role == CellPort::Role::Total)
      graph.tensors[i] = allocate("scan", {groups, port.layout.count}, {DType::Float64, device});
    bindings.push_back({&graph.tensors[i],
                        port.role == CellPort::Role::Input ? Access::Read : Access::Write, false});
  }
  bindings.push_back({nullptr, Access::Scratch, true});
  launch_erased({&scan_kernel, "scan", std::as_bytes(parameters), bindings});
  Tensors totals;
  for (size_t i = 0; i < graph.ports.size(); ++i) {
    if (graph.ports[i].role != CellPort::Role::Total) continue;
    const CellValue& value = graph.values[graph.ports[i].value];
    totals.push_back(value.is_summed != 0 ? sum_of_parts(graph.tensors[i], value.dtype)
                                          : reshape(graph.tensors[i], {-1}));
  }
  return totals;
}

}  // namespace

std::optional<Tensors> run_as_one_kernel(const Steps& steps) {
  const Device device = steps.program.device;
  if (device.is_cuda() && compiler_settings().generation == Generation::Never) return {};
  std::optional<CellGraph> whole = lower(steps);
  if (!whole || whole->ports.empty()) return {};
  const std::vector<std::optional<StoredFactors>> factors = store_large_factors(*whole, steps);
  for (const int64_t groups : group_counts(*whole, device)) {
    std::optional<CellGraph> group = first_group_of(*whole, groups);
    const auto parameters =
        group ? scan_parameters(code_of(*group, steps.tensors.length, groups), device)
              : std::nullopt;
    if (!parameters) continue;
    Tensors totals = launch_cell(*group, groups, *parameters, device);
    for (int64_t i = 0; i < std::ssize(factors); ++i) {
      if (factors[i]) totals.insert(totals.begin() + i, factors[i]->product());
    }
    return totals;
  }
  return {};
}

}  // namespace reel::detail
