// What a World asks of NCCL.
#pragma once

#include <reel/core/tensor.h>

#include "core/launch/kernel.h"
#include "distributed/roll_call.h"

namespace reel::detail {

/// One buffer's journey, in place. A sum takes complex numbers as pairs of real ones.
struct Transfer {
  Intent intent;
  int64_t count;  // of bytes for a broadcast, else of numbers
  DType dtype;
  int unused = 0;
};

class GpuLink {
 public:
  /// All ranks must call it. It is null if reel was built without NCCL.
  static std::unique_ptr<GpuLink> connect(MPI_Comm communicator, Device device);

  virtual ~GpuLink() = default;
  virtual void enqueue(const Transfer& transfer, void* data, Stream stream) = 0;
  /// After a fault, NCCL's clean-up could wait for the other ranks.
  virtual void abandon() = 0;
};

}  // namespace reel::detail
