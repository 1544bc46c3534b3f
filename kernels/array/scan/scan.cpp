// A cell's code as a parameter block, and back.
#include "kernels/array/scan/scan.h"

#include "core/cuda/generated.h"
#include "kernels/array/scan/cpu_plan.h"
#include "kernels/array/scan/gpu_source.h"

namespace reel::detail {
namespace {

struct ScanHeader {
  int64_t steps, groups, cache_bytes, values, blocks, ports;
  int64_t scratch_bytes;
  uintptr_t kernel;
};

const ScanHeader& header_of(const void* parameters) {
  return *static_cast<const ScanHeader*>(parameters);
}

template <class T>
void pack(std::vector<uint64_t>& words, std::span<const T> items) {
  static_assert(std::has_unique_object_representations_v<T> && sizeof(T) % sizeof(uint64_t) == 0);
  const size_t known = words.size();
  words.resize(known + items.size_bytes() / sizeof(uint64_t));
  if (!items.empty()) std::memcpy(&words[known], items.data(), items.size_bytes());
}

CellCode unpacked(const void* parameters) {
  const ScanHeader& header = header_of(parameters);
  const auto* values = reinterpret_cast<const CellValue*>(&header + 1);
  const auto* blocks = reinterpret_cast<const MoveBlock*>(values + header.values);
  const auto* ports = reinterpret_cast<const CellPort*>(blocks + header.blocks);
  return {header.steps,
          header.groups,
          header.cache_bytes,
          {values, values + header.values},
          {blocks, blocks + header.blocks},
          {ports, ports + header.ports}};
}

void run_scan(const KernelCall& call) {
  const std::span<void* const> addresses(call.operands.addresses, call.operands.size);
  if (call.device.is_cuda())
    return start_cell(unpacked(call.parameters), header_of(call.parameters).kernel, addresses,
                      call.stream);
  if (call.plan != nullptr) return run_cell(*static_cast<const CellPlan*>(call.plan), addresses);
  run_cell(CellPlan(unpacked(call.parameters)), addresses);
}

}  // namespace

const KernelType scan_kernel{
    .run = run_scan,
    .scratch_bytes = [](const void* parameters,
                        Device) { return header_of(parameters).scratch_bytes; },
    .prepare = [](const void* parameters, Device device) -> Resource {
      return device.is_cuda() ? nullptr : std::make_shared<CellPlan>(unpacked(parameters));
    }};

std::vector<int> CellCode::sources_of(const CellValue& value) const {
  std::vector<int> sources;
  for (const int input : value.inputs) {
    if (input != CellValue::kNone && value.kind != CellValue::Kind::State) sources.push_back(input);
  }
  for (const MoveBlock& block : blocks_of(value)) {
    if (std::ranges::count(sources, block.source) == 0) sources.push_back(block.source);
  }
  return sources;
}

std::optional<std::vector<uint64_t>> scan_parameters(const CellCode& code, Device device) {
  ScanHeader header{code.steps,
                    code.groups,
                    code.cache_bytes,
                    std::ssize(code.values),
                    std::ssize(code.blocks),
                    std::ssize(code.ports),
                    0,
                    0};
  if (device.is_cuda()) {
    const std::optional<std::string> source = source_of_cell(code);
    if (source) header.kernel = cuda::generate_kernels(device.index(), {&*source, 1})[0].handle;
    if (header.kernel == 0) return {};
  } else {
    header.scratch_bytes = CellPlan(code).bytes * worker_slots(code.groups);
  }
  std::vector<uint64_t> words;
  pack<ScanHeader>(words, {&header, 1});
  pack<CellValue>(words, code.values);
  pack<MoveBlock>(words, code.blocks);
  pack<CellPort>(words, code.ports);
  return words;
}

}  // namespace reel::detail
