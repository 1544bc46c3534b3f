#include <reel/core/custom_kernel.h>

#include "core/fail.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "core/tensor/outside_reads.h"

namespace reel::detail {
namespace {

// The parameter block starts with this, and goes on with the caller's kernel.
struct Header {
  CustomEntry entry;
  size_t reads, writes, updates;
  int64_t scratch_bytes;
};

void run_custom(const KernelCall& call) {
  const auto& header = *static_cast<const Header*>(call.parameters);
  const std::span<void* const> all(call.operands.addresses, call.operands.size);
  header.entry(&header + 1, {all.first(header.reads), all.subspan(header.reads, header.writes),
                             all.subspan(header.reads + header.writes, header.updates), all.back(),
                             call.stream});
}

constexpr KernelType kCustom{
    .run = run_custom,
    .scratch_bytes = [](const void* header,
                        Device) { return static_cast<const Header*>(header)->scratch_bytes; },
    .is_custom = true};

}  // namespace

void launch_custom(const char* name, CustomEntry cpu, CustomEntry cuda,
                   std::span<const std::byte> kernel, const KernelOperands& operands) {
  Tensors all;
  for (const Tensor& tensor : operands.reads) all.push_back(dense(tensor, tensor.dtype()));
  all.insert(all.end(), operands.writes.begin(), operands.writes.end());
  all.insert(all.end(), operands.updates.begin(), operands.updates.end());
  const size_t reads = operands.reads.size(), writes = operands.writes.size();
  if (all.size() == reads) fail(name, "a kernel must write or update at least one tensor");
  if (operands.scratch_bytes < 0)
    fail(name, "scratch_bytes must not be negative, got ", operands.scratch_bytes);

  std::vector<Binding> list;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].is_contiguous())
      fail(name, "a tensor that it writes, of shape ", all[i].shape(), ", is not contiguous");
    if (i >= reads) impl_of(all[i]).storage->require_writable(name);
    for (size_t other = 0; other < i && i >= reads; ++other) {
      if (may_overlap(all[i], all[other]))
        fail(name, "a tensor that it writes overlaps another operand");
    }
    list.push_back({&all[i],
                    i < reads            ? Access::Read
                    : i < reads + writes ? Access::Write
                                         : Access::Update,
                    false});
  }
  list.push_back({nullptr, Access::Scratch, true});

  const bool on_gpu = all[0].device().is_cuda();
  const Header header{on_gpu ? cuda : cpu, reads, writes, operands.updates.size(),
                      operands.scratch_bytes};
  if (header.entry == nullptr)
    fail(name, "this kernel has no ", on_gpu ? "cuda()" : "cpu()", " for tensors on ",
         all[0].device());
  std::vector<uint64_t> parameters(ceil_div(sizeof(Header) + kernel.size(), 8) + 1);
  std::memcpy(parameters.data(), &header, sizeof(Header));
  std::ranges::copy(kernel, reinterpret_cast<std::byte*>(parameters.data()) + sizeof(Header));
  ++outside_reads;
  launch_erased({&kCustom, name, std::as_bytes(std::span(parameters)), list});
  for (size_t i = reads; i < all.size(); ++i) note_users_write(all[i]);
}

}  // namespace reel::detail
