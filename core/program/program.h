// A recorded step, as plain data.
#pragma once

#include <reel/core/tensor.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/label.h"
#include "core/launch/kernel_type.h"

namespace reel::detail {

struct Storage;

inline constexpr int kNoBuffer = -1;

/// An operand, as a view into one of the program's buffers.
struct BufferAccess {
  int buffer = kNoBuffer;
  Access access = Access::Read;
  DType dtype = DType::Bool;
  int64_t byte_offset = 0;
  Shape shape = {}, strides = {};

  bool writes() const { return access == Access::Write || access == Access::Update; }
  bool operator==(const BufferAccess&) const = default;
};

struct Command {
  const KernelType* type;
  const char* name;
  std::vector<uint64_t> parameters;
  std::vector<BufferAccess> accesses;  ///< in the order of the kernel's Operands
  std::string fused_names = {};        ///< of the ops that it does, if it does several
  LabelPath label = {};

  /// Whether it is there for more than its writes.
  bool must_run() const {
    return type->checks_values || type->communicates() ||
           std::ranges::none_of(accesses, &BufferAccess::writes);
  }

  /// The parameter block, or null if this is another kernel.
  template <class Kernel>
  const Kernel* as() const {
    return type == &kTypeOf<Kernel> ? reinterpret_cast<const Kernel*>(parameters.data()) : nullptr;
  }
  /// Makes it that kernel, over the same operands.
  template <class Kernel>
  void set(const Kernel kernel) {
    type = &kTypeOf<Kernel>;
    parameters.assign(ceil_div(sizeof(Kernel), sizeof(uint64_t)), 0);
    std::memcpy(parameters.data(), &kernel, sizeof(Kernel));
  }
};

struct Buffer {
  enum class Role {
    Temporary,  ///< made and dropped within the step
    Captured,   ///< existed before the step
    Argument,   ///< a different tensor at each call
    Result,     ///< handed to the caller
    Slice,      ///< used within one stretch only, so each worker holds just its slice of it
  };
  Role role;
  int64_t bytes;
  std::shared_ptr<Storage> captured = nullptr;

  bool operator==(const Buffer&) const = default;
};

/// Commands [first, last), whose work falls into the same independent parts. A worker takes a slice
/// of a few parts through all of them, while its data are in cache.
struct Stretch {
  int first, last;
  int64_t parts, parts_in_slice;
  int buffer;  ///< holds the workers' slices
  int64_t bytes_for_worker;
  std::vector<std::pair<int, int64_t>> offsets;  ///< of each Slice buffer, in a worker's share

  int64_t slices() const { return ceil_div(parts, parts_in_slice); }
};

struct Program {
  Device device = Device::cpu();
  std::vector<Buffer> buffers;
  std::vector<Command> commands;
  std::vector<Stretch> stretches;  ///< in order
  /// One entry for each tensor in or out. Each covers its buffer contiguously, or has none.
  std::vector<BufferAccess> arguments, results;
  /// The step writes in place after contiguous() or reshape() of an argument, so what it does
  /// depends on whether those copied.
  bool needs_contiguous_arguments = false;
  int64_t generated_kernels = 0, cached_kernels = 0;
};

}  // namespace reel::detail
