// Each block finds the first refused value of a stretch. If there are several stretches, a second
// launch finds the first of those.
#include "core/cuda/launch.cuh"
#include "kernels/array/check/check.h"

namespace reel::detail {
namespace {

constexpr int64_t kNone = INT64_MAX;

template <class T>
__global__ void __launch_bounds__(kThreads)
    find_first(const __grid_constant__ CheckValues kernel, const T* x, int64_t* by_stretch,
               int64_t stretches_done, FaultReport* report) {
  int64_t first = kNone;
  if (stretches_done > 0) {
    for (int64_t i = cuda::thread_in_block(); i < stretches_done; i += kThreads)
      first = std::min(first, by_stretch[i]);
  } else {
    const int64_t begin = cuda::block_index() * CheckValues::kGpuStretch;
    const int64_t end = std::min(kernel.count, begin + CheckValues::kGpuStretch);
    for (int64_t i = begin + cuda::thread_in_block(); i < end; i += kThreads) {
      if (kernel.refuses(x, i)) first = std::min(first, i);
    }
  }
  first = cuda::reduce_block(
      first, [](int64_t a, int64_t b) { return std::min(a, b); }, cuda::shared<int64_t>());
  if (cuda::thread_in_block() != 0) return;
  if (gridDim.x > 1) {
    by_stretch[cuda::block_index()] = first;
  } else if (first != kNone) {
    cuda::report_fault(report, kernel.fault_at(x, first));
  }
}

}  // namespace

void CheckValues::cuda(const Operands& operands, FaultReport* report, Stream stream) const {
  with_type(dtype, [&]<class T>() {
    const auto start = [&](int64_t blocks, int64_t stretches_done) {
      cuda::start(find_first<T>, {blocks, kThreads, kThreads / cuda::kWarp * sizeof(int64_t)},
                  stream, *this, operands.x.as<T>(), operands.scratch.as<int64_t>(), stretches_done,
                  report);
    };
    start(stretches(), 0);
    if (stretches() > 1) start(1, stretches());
  });
}

}  // namespace reel::detail
