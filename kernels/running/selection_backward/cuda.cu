// The winners of extremes never go back in time. So a warp owns a stretch of samples, finds the
// results that they won, and adds up each unbroken run. A median may win again later: with a short
// window each sample's thread looks at all the results that cover it, and with a long one they are
// scattered.
#include "core/cuda/launch.cuh"
#include "kernels/running/selection_backward/selection_backward.h"
#include "kernels/support/gpu/exact_scatter.cuh"

namespace reel::detail {
namespace {

using cuda::kWarp;

constexpr int kStretch = 1024, kWarpsInBlock = 4;

// The index of step t in the lane of `place`.
__device__ int64_t along(const Slabs& slabs, Place place, int64_t t) {
  return slabs.index_of({place.slab, t, place.column});
}

// Results that take in the first one whose winner is not before `step`. A result without a winner
// counts as won by the start of its window, which keeps them in order.
struct Bracket {
  int64_t low, high;

  __device__ Bracket(const Windows& windows, const int32_t* winners, int64_t step) {
    constexpr int64_t kCheaperToRead = 256;
    high = std::min(windows.count, step + windows.before + 1);
    low = std::min(high, windows.mirrored().begin_of(step));
    while (high - low > kCheaperToRead) {
      const int64_t middle = (low + high) / 2, winner = winners[middle * windows.slabs.inner];
      ((winner != kNoIndex ? winner : windows.begin_of(middle)) < step ? low : high) = middle;
    }
  }
};

template <class T>
__global__ void __launch_bounds__(kWarpsInBlock* kWarp)
    sum_runs(Windows windows, SelectionBackward::Operands operands, int stretch) {
  const int64_t inner = windows.slabs.inner;
  const Slabs stretches = windows.slabs.with_length(ceil_div(windows.slabs.length, stretch));
  if (cuda::thread_index() / kWarp >= stretches.count()) return;
  const Place place = stretches.place_of(cuda::thread_index() / kWarp);
  const int64_t begin = place.step * stretch, first = along(windows.results(), place, 0);
  const int count = static_cast<int>(std::min<int64_t>(stretch, windows.slabs.length - begin));
  const int lane = cuda::thread_in_block() % kWarp;
  const int32_t* winners = operands.indices.as<int32_t>() + first;
  double* sums = cuda::shared<double>() + cuda::thread_in_block() / kWarp * stretch;
  for (int i = lane; i < count; i += kWarp) sums[i] = 0;

  const int64_t end = Bracket(windows, winners, begin + count).high;
  for (int64_t j = Bracket(windows, winners, begin).low / kWarp * kWarp + lane; j - lane < end;
       j += kWarp) {
    const int32_t winner = j < end ? winners[j * inner] : kNoIndex;
    double total = j < end ? operands.g.as<T>()[first + j * inner] : 0;
    const bool ends_run = cuda::shuffle_down(winner, 1) != winner || lane == kWarp - 1;
    const unsigned earlier_ends = __ballot_sync(cuda::kAllLanes, ends_run) & ((1U << lane) - 1);
    REEL_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const double earlier = cuda::shuffle_up(total, distance);
      if (lane >= distance && earlier_ends >> (lane - distance) == 0) total += earlier;
    }
    __syncwarp();
    if (ends_run && winner >= begin && winner < begin + count) sums[winner - begin] += total;
  }
  __syncwarp();
  for (int i = lane; i < count; i += kWarp)
    operands.dx.as<T>()[along(windows.slabs, place, begin + i)] = static_cast<T>(sums[i]);
}

template <class T>
struct MedianTerms {
  Windows windows;
  SelectionBackward::Operands operands;

  template <class Add>
  __device__ void for_each(int64_t index, Add add) const {
    const Place place = windows.results().place_of(index);
    const int32_t low = operands.indices.as<int32_t>()[index],
                  high = operands.second_indices.as<int32_t>()[index];
    if (low == kNoIndex) return;
    const double term = (low == high ? 1 : 0.5) * operands.g.as<T>()[index];
    add(along(windows.slabs, place, low), term);
    if (high != low) add(along(windows.slabs, place, high), term);
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_wins(Windows windows, SelectionBackward::Operands operands) {
  if (cuda::thread_index() >= windows.slabs.count()) return;
  const Place place = windows.slabs.place_of(cuda::thread_index());
  const Windows mirrored = windows.mirrored();
  double total = 0;
  for (int64_t j = mirrored.begin_of(place.step); j < mirrored.end_of(place.step); ++j) {
    const int64_t at = along(mirrored.slabs, place, j);
    const double share = (operands.indices.as<int32_t>()[at] == place.step ? 0.5 : 0) +
                         (operands.second_indices.as<int32_t>()[at] == place.step ? 0.5 : 0);
    if (share > 0) total += share * operands.g.as<T>()[at];
  }
  operands.dx.as<T>()[cuda::thread_index()] = static_cast<T>(total);
}

}  // namespace

void SelectionBackward::cuda(const Operands& operands, Stream stream) const {
  const Slabs& slabs = windows.slabs;
  with_floating_type(dtype, [&]<class T>() {
    if (has_second_indices == 0) {
      const auto stretch = static_cast<int>(std::clamp<int64_t>(slabs.length, 1, kStretch));
      const int64_t warps = slabs.lanes() * ceil_div(slabs.length, stretch);
      cuda::start(sum_runs<T>,
                  {ceil_div(warps, kWarpsInBlock), kWarpsInBlock * kWarp,
                   int64_t{kWarpsInBlock} * stretch * 8},
                  stream, windows, operands, stretch);
    } else if (windows.size <= kLargestSearched) {
      cuda::start(gather_wins<T>, cuda::grid_for(slabs.count(), kThreads), stream, windows,
                  operands);
    } else {
      cuda::scatter_exactly(MedianTerms<T>{windows, operands}, windows.results().count(),
                            windows.size, operands.dx.as<T>(), slabs.count(), operands.scratch,
                            stream);
    }
  });
}

}  // namespace reel::detail
