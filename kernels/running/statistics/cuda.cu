// For the windows that cuda_spans.cu does not take. Each level of gpu_levels.h has two launches:
// one summarises its tiles for the level above, and one puts each window together from a suffix of
// its first tile, the middle, and a prefix.
#include "kernels/running/statistics/gpu_summaries.cuh"

namespace reel::detail {
namespace {

using namespace on_gpu;

constexpr int kLevelThreads = 128;

// A level's arrays. At the lowest, steps and results are null, and the operands stand for them.
template <class Summary>
struct LevelArrays {
  RunningStatistic kernel;
  RunningStatistic::Operands operands;
  WindowLevel level;
  Summary *steps, *results;
};

// One thread's lane, and its place along time among `places`.
template <class Summary>
class LaneView {
 public:
  __device__ LaneView(const LevelArrays<Summary>& arrays, int64_t places)
      : arrays_(arrays), inner_(arrays.kernel.windows.slabs.inner) {
    const int64_t rest = cuda::thread_index() / inner_;
    column_ = cuda::thread_index() - rest * inner_;
    slab_ = rest / places;
    place_ = rest - slab_ * places;
  }

  __device__ bool is_active() const { return slab_ < arrays_.kernel.windows.slabs.outer; }
  __device__ int64_t place() const { return place_; }

  __device__ Summary step(int64_t t) const {
    if (arrays_.steps != nullptr) {
      const int64_t length = arrays_.level.length();
      return t < length ? arrays_.steps[index(t, length)] : Summary::none();
    }
    const RunningStatistic& kernel = arrays_.kernel;
    const Windows& windows = kernel.windows;
    t -= windows.before;
    if (t < 0 || t >= windows.slabs.length) return Summary::none();
    const N x = weighed(
        kernel, sample_at<N>(kernel, arrays_.operands.x, index(t, windows.slabs.length)), t);
    return Summary::of(kernel, x, static_cast<N>(t));
  }

  __device__ Summary steps(int64_t begin, int count) const {
    Summary total = Summary::none();
    for (int i = 0; i < count; ++i) total = Summary::merged(total, step(begin + i));
    return total;
  }

  __device__ void put(int64_t j, const Summary& summary) const {
    if (j >= arrays_.level.count) return;
    const int64_t at = index(j, arrays_.level.count);
    if (arrays_.results != nullptr) {
      arrays_.results[at] = summary;
      return;
    }
    const RunningStatistic& kernel = arrays_.kernel;
    const auto size = static_cast<N>(kernel.windows.end_of(j) - kernel.windows.begin_of(j));
    store_as(arrays_.operands.y, kernel.y_dtype, at, summary.value(kernel, size));
    if constexpr (sizeof(Summary) == 2 * sizeof(N)) {
      if (kernel.keeps_indices != 0)
        arrays_.operands.indices.template as<int32_t>()[at] =
            static_cast<int32_t>(summary.words[1]);
    }
  }

 private:
  using N = std::remove_extent_t<decltype(Summary::words)>;

  __device__ int64_t index(int64_t t, int64_t length) const {
    return (slab_ * length + t) * inner_ + column_;
  }

  const LevelArrays<Summary>& arrays_;
  int64_t inner_, slab_, column_, place_;
};

template <class Summary>
__global__ void __launch_bounds__(kLevelThreads, 1)
    summarise_tiles(const __grid_constant__ LevelArrays<Summary> arrays, Summary* summaries) {
  const LaneView<Summary> lane(arrays, arrays.level.above().length());
  if (lane.is_active())
    summaries[cuda::thread_index()] = lane.steps((lane.place() + 1) * kTile, kTile);
}

template <class Summary>
__global__ void __launch_bounds__(kLevelThreads, 1)
    join_windows(const __grid_constant__ LevelArrays<Summary> arrays, const Summary* middles) {
  const LaneView<Summary> lane(arrays, arrays.level.tiles());
  if (!lane.is_active()) return;
  const int64_t first = lane.place() * kTile, size = arrays.level.size;
  Summary suffixes[kTile], suffix = Summary::none();
  REEL_UNROLL
  for (int i = kTile - 1; i >= 0; --i)
    suffixes[i] = suffix = Summary::merged(lane.step(first + i), suffix);
  const int part = static_cast<int>(size % kTile);
  Summary rest = lane.steps(first + size - part, part);
  if (middles != nullptr) rest = Summary::merged(middles[cuda::thread_index()], rest);
  REEL_UNROLL
  for (int i = 0; i < kTile; ++i) {
    lane.put(first + i, Summary::merged(suffixes[i], rest));
    if (i + 1 < kTile) rest = Summary::merged(rest, lane.step(first + size + i));
  }
}

template <class Summary>
__global__ void __launch_bounds__(kLevelThreads, 1)
    summarise_short_windows(const __grid_constant__ LevelArrays<Summary> arrays) {
  const LaneView<Summary> lane(arrays, arrays.level.count);
  if (lane.is_active())
    lane.put(lane.place(), lane.steps(lane.place(), static_cast<int>(arrays.level.size)));
}

template <class Summary>
void run_level(const LevelArrays<Summary>& arrays, Summary* scratch, Stream stream) {
  const WindowLevel level = arrays.level;
  const int64_t lanes = arrays.kernel.windows.slabs.lanes();
  const auto grid = [&](int64_t places) { return cuda::grid_for(lanes * places, kLevelThreads); };
  if (level.size < kTile)
    return cuda::start(summarise_short_windows<Summary>, grid(level.count), stream, arrays);
  Summary* middles = nullptr;
  if (level.has_middles()) {
    const WindowLevel above = level.above();
    middles = scratch + lanes * above.length();
    cuda::start(summarise_tiles<Summary>, grid(above.length()), stream, arrays, scratch);
    run_level<Summary>({arrays.kernel, arrays.operands, above, scratch, middles},
                       middles + lanes * above.count, stream);
  }
  cuda::start(join_windows<Summary>, grid(level.tiles()), stream, arrays, middles);
}

}  // namespace

void RunningStatistic::cuda(const Operands& operands, Stream stream) const {
  if (windows.results().count() == 0) return;
  if (WindowSpans::suit(windows, windows.size))
    return WindowSpans(windows.count, windows.size).start(*this, operands, stream);
  with_summary<double, float>(*this, [&]<class Summary>() {
    run_level<Summary>({*this, operands, {windows.count, windows.size}, nullptr, nullptr},
                       operands.scratch.as<Summary>(), stream);
  });
}

}  // namespace reel::detail
