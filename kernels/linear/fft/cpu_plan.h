// Complex transforms of one size on the CPU.
#pragma once

#include "kernels/linear/fft/fft.h"

namespace reel::detail {

class CpuFftPlan {
 public:
  static constexpr int64_t kLargestBatch = 16;

  int64_t batch = 1;  ///< the most transforms that one run takes
  int64_t work_bytes = 0;

  virtual ~CpuFftPlan() = default;
  /// The arrays are all separate, and `work` is aligned to 64 bytes. Many threads may call it at
  /// once.
  virtual void run(const void* const* inputs, void* const* outputs, int64_t count,
                   void* work) const = 0;
};

using MakeCpuFftPlan = std::shared_ptr<CpuFftPlan> (*)(int64_t size, bool is_inverse, DType dtype);
/// For the best instruction set.
MakeCpuFftPlan find_cpu_fft_maker();

}  // namespace reel::detail
