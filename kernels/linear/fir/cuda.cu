// Many results: a block stages taps and signal in shared memory, and each thread slides a register
// window over a few adjacent results, so one load feeds several products. Few results: a warp for
// each.
#include "core/cuda/launch.cuh"
#include "kernels/linear/fir/fir.h"

namespace reel::detail {
namespace {

// An odd count keeps the threads' windows in different banks.
constexpr int kFirThreads = 128, kResultsPerThread = 7, kResults = kFirThreads * kResultsPerThread,
              kTaps = 252;

struct StagedTaps {
  double taps[kTaps], window[kResults + kTaps];
};

__device__ void finish(const Fir& kernel, const Fir::Operands& operands, int64_t row_part,
                       int64_t i, double sum) {
  const int64_t row = row_part / kernel.parts;
  if (kernel.is_gradient != 0 && is_nan(sum))
    sum = kernel.chained_sum(operands, row, row_part % kernel.parts, i);
  store_as(operands.result, kernel.result_dtype, row_part * kernel.count + i,
           sum + kernel.addend_at(operands, row, i));
}

__global__ void __launch_bounds__(kFirThreads, 1)
    correlate_tiles(const __grid_constant__ Fir kernel,
                    const __grid_constant__ Fir::Operands operands) {
  StagedTaps& staged = *cuda::shared<StagedTaps>();
  const int thread = cuda::thread_in_block();
  const int64_t tiles = ceil_div(kernel.count, kResults), row_part = cuda::block_index() / tiles;
  const int64_t first = cuda::block_index() % tiles * kResults;
  const int64_t row = row_part / kernel.parts, part = row_part % kernel.parts;
  const int64_t first_tap = kernel.taps_of_row.offsets(row)[0];
  const int64_t end = std::min(kernel.tap_count, (part + 1) * kernel.part_length);

  double sums[kResultsPerThread] = {};
  for (int64_t begin = part * kernel.part_length; begin < end; begin += kTaps) {
    const int count = static_cast<int>(std::min<int64_t>(kTaps, end - begin));
    for (int j = thread; j < count; j += kFirThreads)
      staged.taps[j] = kernel.tap(operands, first_tap, begin + j);
    for (int at = thread; at < kResults + count - 1; at += kFirThreads) {
      staged.window[at] = kernel.sample(operands, row, first + begin + kernel.shift + at);
    }
    __syncthreads();
    const double* own = staged.window + thread * kResultsPerThread;
    double window[kResultsPerThread];
    REEL_UNROLL
    for (int i = 0; i + 1 < kResultsPerThread; ++i) window[i] = own[i];
    // Unrolled by the window's length, so that it rotates through its registers without moves.
    for (int turn = 0; turn < count; turn += kResultsPerThread) {
      REEL_UNROLL
      for (int j = 0; j < kResultsPerThread; ++j) {
        if (turn + j >= count) continue;
        window[(j + kResultsPerThread - 1) % kResultsPerThread] =
            own[turn + j + kResultsPerThread - 1];
        const double tap = staged.taps[turn + j];
        REEL_UNROLL
        for (int i = 0; i < kResultsPerThread; ++i)
          sums[i] += tap * window[(i + j) % kResultsPerThread];
      }
    }
    __syncthreads();
  }

  // Through shared memory again, so that the stores are coalesced.
  REEL_UNROLL
  for (int i = 0; i < kResultsPerThread; ++i)
    staged.window[thread * kResultsPerThread + i] = sums[i];
  __syncthreads();
  for (int i = thread; i < kResults && first + i < kernel.count; i += kFirThreads) {
    finish(kernel, operands, row_part, first + i, staged.window[i]);
  }
}

__global__ void __launch_bounds__(kFirThreads, 1)
    correlate_by_warps(const __grid_constant__ Fir kernel,
                       const __grid_constant__ Fir::Operands operands) {
  const int64_t result = cuda::thread_index() / cuda::kWarp, row_part = result / kernel.count;
  if (row_part >= kernel.rows * kernel.parts) return;
  const int lane = cuda::thread_in_block() % cuda::kWarp;
  const int64_t row = row_part / kernel.parts, part = row_part % kernel.parts,
                i = result % kernel.count;
  const int64_t first_tap = kernel.taps_of_row.offsets(row)[0];
  const int64_t end = std::min(kernel.tap_count, (part + 1) * kernel.part_length);
  double sum = 0;
  for (int64_t j = part * kernel.part_length + lane; j < end; j += cuda::kWarp) {
    sum += kernel.tap(operands, first_tap, j) * kernel.sample(operands, row, i + j + kernel.shift);
  }
  sum = cuda::reduce_warp(sum, [](double a, double b) { return a + b; });
  if (lane == 0) finish(kernel, operands, row_part, i, sum);
}

}  // namespace

void Fir::cuda(const Operands& operands, Stream stream) const {
  if (count * cuda::kWarp <= kResults || (count < kResults / 8 && part_length > 4 * cuda::kWarp)) {
    return cuda::start(correlate_by_warps,
                       cuda::grid_for(rows * parts * count * cuda::kWarp, kFirThreads), stream,
                       *this, operands);
  }
  cuda::start(correlate_tiles,
              {rows * parts * ceil_div(count, kResults), kFirThreads, sizeof(StagedTaps)}, stream,
              *this, operands);
}

}  // namespace reel::detail
