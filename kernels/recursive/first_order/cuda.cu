// A thread runs one chunk of one lane, a tile of steps at a time. Between the two passes, a block
// for each lane carries the state through its chunks. Many adjacent lanes with a constant
// coefficient take a leaner kernel, whose few registers leave room for more loads in flight. An
// envelope cannot be cut, so a few lanes of one get a block each.
#include "kernels/recursive/first_order/first_order.h"
#include "kernels/support/gpu/lane_tile.cuh"

namespace reel::detail {
namespace {

constexpr int kScanThreads = 128, kScanSteps = 8;

template <class Wide>
using ScanTiles = cuda::LaneTiles<Wide, kScanSteps>;

template <class Wide>
__device__ Wide initial_state(const Sweep::Arrays& operands, int64_t lane) {
  return operands.initial != nullptr ? static_cast<const Wide*>(operands.initial)[lane] : Wide(0);
}

template <class Wide>
__device__ bool has_risen(Wide gap) {
  if constexpr (std::is_same_v<Wide, double>) return std::copysign(1.0, gap) < 0;
  return true;
}

// One thread's chunk of a lane.
template <class Wide>
struct Runner {
  const Sweep& kernel;
  const Sweep::Arrays& operands;
  int64_t firsts[2] = {};
  Wide constants[2] = {};
  Wide state = 0, gain = 1, slopes[2] = {Wide(0), Wide(0)};

  __device__ Wide coefficient(int which, int64_t step) const {
    const int64_t stride = kernel.coefficients[which].step;
    return stride == 0 ? constants[which]
                       : kernel.coefficient<Wide>(operands, which, firsts[which] + step * stride);
  }

  __device__ Wide weighted(Wide p, Wide x) const {
    return kernel.rule == FirstOrderRule::Sum ? x : (Wide(1) - p) * x;
  }

  __device__ void forward(int64_t step, Wide& value, Wide& gap) {
    // Adding zero clears the sign of a gap of -0.
    gap = kernel.rule == FirstOrderRule::Sum ? state : state - value + Wide(0);
    const Wide p = kernel.rule == FirstOrderRule::Envelope && !has_risen(gap)
                       ? coefficient(1, step)
                       : coefficient(0, step);
    value = state = p * state + weighted(p, value);
    gain = gain * p;
  }

  // The gap becomes the slope of the first coefficient, and `second` that of the other.
  __device__ void backward(int64_t step, Wide& value, Wide& gap, Wide& second) {
    const bool is_first = kernel.rule != FirstOrderRule::Envelope || has_risen(gap);
    const Wide u = value + state;
    const Wide p = conjugate(is_first ? coefficient(0, step) : coefficient(1, step));
    const bool is_idle = u == Wide(0);
    const Wide slope = is_idle ? u : conjugate(gap) * u;
    state = is_idle ? u : p * u;
    value = is_idle ? u : weighted(p, u);
    gain = gain * p;
    slopes[0] += gap = is_first ? slope : Wide(0);
    slopes[1] += second = is_first ? Wide(0) : slope;
  }
};

template <class Wide, bool kBackward>
__global__ void __launch_bounds__(kScanThreads, 1)
    run_chunks(const __grid_constant__ Sweep kernel, const __grid_constant__ Sweep::Arrays operands,
               bool from_rest) {
  const int64_t lanes = kernel.slabs.lanes(), chunks = kernel.chunks();
  const bool is_active = cuda::thread_index() < lanes * (chunks - (from_rest ? 1 : 0));
  const int64_t segment = is_active ? cuda::thread_index() : 0;
  const int64_t lane = segment % lanes, chunk = segment / lanes, start = kernel.start_of(chunk);
  const ScanTiles<Wide> tiles(kernel.slabs.first_of(lane) + start * kernel.slabs.inner,
                              kernel.slabs.inner, is_active ? kernel.steps_in(chunk) : 0);
  auto* starts = static_cast<Wide*>(operands.scratch);
  Runner<Wide> runner{kernel, operands};
  REEL_UNROLL
  for (int k = 0; k < 2; ++k) {
    const FirstOrderCoefficient& coefficient = kernel.coefficients[k];
    runner.firsts[k] = coefficient.of_lane.offsets(lane)[0] + start * coefficient.step;
    if (coefficient.step == 0)
      runner.constants[k] = kernel.coefficient<Wide>(operands, k, runner.firsts[k]);
  }
  if (!from_rest) runner.state = chunks > 1 ? starts[segment] : initial_state<Wide>(operands, lane);

  for (int64_t turn = 0; turn < tiles.count(); ++turn) {
    const int64_t tile = kBackward ? tiles.count() - 1 - turn : turn;
    const int steps = tiles.steps_in(tile);
    Wide values[kScanSteps], gaps[kScanSteps] = {}, seconds[kScanSteps] = {};
    tiles.load(operands.input, kernel.dtype, tile, values);
    if (kBackward && operands.gaps != nullptr) tiles.load(operands.gaps, kernel.dtype, tile, gaps);
    REEL_UNROLL
    for (int s = 0; s < kScanSteps; ++s) {
      const int i = kBackward ? kScanSteps - 1 - s : s;
      if (i >= steps) continue;
      if constexpr (kBackward) {
        runner.backward(tile * kScanSteps + i, values[i], gaps[i], seconds[i]);
      } else {
        runner.forward(tile * kScanSteps + i, values[i], gaps[i]);
      }
    }
    if (from_rest) continue;
    if (operands.output != nullptr) tiles.store(operands.output, kernel.dtype, tile, values);
    void* for_gaps = !kBackward ? operands.gaps : kernel.varies() ? operands.slopes[0] : nullptr;
    if (for_gaps != nullptr) tiles.store(for_gaps, kernel.dtype, tile, gaps);
    if (kBackward && kernel.varies() && operands.slopes[1] != nullptr)
      tiles.store(operands.slopes[1], kernel.dtype, tile, seconds);
  }

  if (!is_active) return;
  if (from_rest) {
    starts[segment] = runner.state;
    starts[chunks * lanes + segment] = runner.gain;
    return;
  }
  if (chunk + 1 == chunks && operands.final != nullptr)
    static_cast<Wide*>(operands.final)[lane] = runner.state;
  REEL_UNROLL
  for (int k = 0; k < 2; ++k) {
    if (kBackward && !kernel.varies() && operands.slopes[k] != nullptr)
      static_cast<Wide*>(operands.slopes[k])[segment] = runner.slopes[k];
  }
}

template <class T>
__global__ void __launch_bounds__(kScanThreads)
    stream_lanes(const __grid_constant__ Sweep kernel,
                 const __grid_constant__ Sweep::Arrays operands) {
  const int64_t lane = cuda::thread_index(), length = kernel.slabs.length;
  if (lane >= kernel.slabs.lanes()) return;
  const bool is_backward = kernel.is_backward != 0;
  const int64_t stride = is_backward ? -kernel.slabs.inner : kernel.slabs.inner;
  const int64_t first = kernel.slabs.first_of(lane) - (is_backward ? (length - 1) * stride : 0);
  const T* __restrict__ input = static_cast<const T*>(operands.input) + first;
  T* __restrict__ output = static_cast<T*>(operands.output) + first;
  const auto p =
      kernel.coefficient<double>(operands, 0, kernel.coefficients[0].of_lane.offsets(lane)[0]);
  const double q = kernel.rule == FirstOrderRule::Sum ? 1 : 1 - p;
  auto state = initial_state<double>(operands, lane);
  const auto step = [&](double value) {
    if (!is_backward) return static_cast<T>(state = p * state + q * value);
    const double u = value + state;
    state = u == 0 ? 0 : p * u;
    return static_cast<T>(u == 0 ? 0 : q * u);
  };
  int64_t t = 0;
  for (; t + kScanSteps <= length; t += kScanSteps) {
    T values[kScanSteps];
    REEL_UNROLL
    for (int i = 0; i < kScanSteps; ++i) values[i] = input[(t + i) * stride];
    REEL_UNROLL
    for (int i = 0; i < kScanSteps; ++i) output[(t + i) * stride] = step(values[i]);
  }
  REEL_UNROLL_BY(1)
  for (; t < length; ++t) output[t * stride] = step(input[t * stride]);
  if (operands.final != nullptr) static_cast<double*>(operands.final)[lane] = state;
}

constexpr int kFollowedSteps = 384;

// What each coefficient keeps of the level, and adds to it. The level then takes x's place, and the
// gap that of kept[0].
struct FollowedTile {
  double x[kFollowedSteps], kept[2][kFollowedSteps], added[2][kFollowedSteps];
};

// One thread walks a tile in shared memory while the other warps store the last and stage the next,
// so it never waits for global memory.
__global__ void __launch_bounds__(kScanThreads)
    follow_envelope(const __grid_constant__ Sweep kernel,
                    const __grid_constant__ Sweep::Arrays operands) {
  const int64_t lane = cuda::block_index(), length = kernel.slabs.length,
                tiles = ceil_div(length, kFollowedSteps);
  const int64_t firsts[] = {kernel.coefficients[0].of_lane.offsets(lane)[0],
                            kernel.coefficients[1].of_lane.offsets(lane)[0]};
  const auto place_of = [&](int64_t step) {
    return kernel.slabs.first_of(lane) + step * kernel.slabs.inner;
  };
  const int helper = cuda::thread_in_block() - cuda::kWarp;
  auto level = initial_state<double>(operands, lane);
  for (int64_t turn = 0; turn < tiles + 2; ++turn) {
    FollowedTile& moved = cuda::shared<FollowedTile>()[turn % 2];
    REEL_UNROLL
    for (int i = helper; i < kFollowedSteps && helper >= 0; i += kScanThreads - cuda::kWarp) {
      if (const int64_t step = (turn - 2) * kFollowedSteps + i; step >= 0 && step < length) {
        store_as(operands.output, kernel.dtype, place_of(step), moved.x[i]);
        if (operands.gaps != nullptr)
          store_as(operands.gaps, kernel.dtype, place_of(step), moved.kept[0][i]);
      }
      if (const int64_t step = turn * kFollowedSteps + i; step < length) {
        const double x = moved.x[i] = load_as<double>(operands.input, kernel.dtype, place_of(step));
        REEL_UNROLL
        for (int k = 0; k < 2; ++k) {
          const auto p = kernel.coefficient<double>(operands, k,
                                                    firsts[k] + step * kernel.coefficients[k].step);
          moved.kept[k][i] = p;
          moved.added[k][i] = (1 - p) * x;
        }
      }
    }
    if (cuda::thread_in_block() == 0 && turn > 0) {
      FollowedTile& walked = cuda::shared<FollowedTile>()[1 - turn % 2];
      const int steps =
          static_cast<int>(std::min<int64_t>(kFollowedSteps, length - (turn - 1) * kFollowedSteps));
      REEL_UNROLL_BY(8)
      for (int i = 0; i < steps; ++i) {
        const double gap = level - walked.x[i] + 0.0;
        const double risen = walked.kept[0][i] * level + walked.added[0][i],
                     fallen = walked.kept[1][i] * level + walked.added[1][i];
        walked.x[i] = level = level < walked.x[i] ? risen : fallen;
        walked.kept[0][i] = gap;
      }
    }
    __syncthreads();
  }
  if (cuda::thread_in_block() == 0 && operands.final != nullptr)
    static_cast<double*>(operands.final)[lane] = level;
}

// Each thread composes a share of the chunks, one carries the state through the shares, and each
// then carries it through its own.
template <class Wide>
__global__ void __launch_bounds__(1024, 1)
    carry_states(const __grid_constant__ Sweep kernel,
                 const __grid_constant__ Sweep::Arrays operands) {
  const int64_t lanes = kernel.slabs.lanes(), lane = cuda::block_index();
  const int64_t finished = kernel.chunks() - 1;
  const int thread = cuda::thread_in_block(), threads = cuda::threads_in_block();
  Wide* starts = static_cast<Wide*>(operands.scratch) + lane;
  const Wide* gains = starts + kernel.chunks() * lanes;
  Wide *share_ends = cuda::shared<Wide>(), *share_gains = share_ends + threads;
  const int64_t share = ceil_div(finished, threads), begin = thread * share;
  const int64_t end = std::min(finished, begin + share);

  Wide state = 0, gain = 1;
  for (int64_t chunk = begin; chunk < end; ++chunk) {
    state = state_after(state, gains[chunk * lanes], starts[chunk * lanes]);
    gain = gain * gains[chunk * lanes];
  }
  share_ends[thread] = state;
  share_gains[thread] = gain;
  __syncthreads();
  if (thread == 0) {
    state = initial_state<Wide>(operands, lane);
    for (int other = 0; other < threads; ++other) {
      const Wide next = state_after(state, share_gains[other], share_ends[other]);
      share_ends[other] = state;
      state = next;
    }
    starts[finished * lanes] = state;
  }
  __syncthreads();
  state = share_ends[thread];
  for (int64_t chunk = begin; chunk < end; ++chunk) {
    const Wide next = state_after(state, gains[chunk * lanes], starts[chunk * lanes]);
    starts[chunk * lanes] = state;
    state = next;
  }
}

template <class Wide, bool kBackward>
void scan(const Sweep& kernel, const Sweep::Arrays& operands, Stream stream) {
  const int64_t lanes = kernel.slabs.lanes(), chunks = kernel.chunks();
  const auto start_chunks = [&](int64_t count, bool from_rest) {
    cuda::Grid grid = cuda::grid_for(count * lanes, kScanThreads);
    grid.shared_bytes = ScanTiles<Wide>::shared_bytes(kScanThreads);
    cuda::start(run_chunks<Wide, kBackward>, grid, stream, kernel, operands, from_rest);
  };
  if (chunks > 1) {
    start_chunks(chunks - 1, true);
    const int threads = chunks > 16384 ? 1024 : chunks > 256 ? 128 : cuda::kWarp;
    cuda::start(carry_states<Wide>, {lanes, threads, 2 * threads * int64_t{sizeof(Wide)}}, stream,
                kernel, operands);
  }
  start_chunks(chunks, false);
}

}  // namespace

void Sweep::sweep_on_gpu(const Arrays& operands, Stream stream) const {
  if (dtype == DType::Int64) return scan<int64_t, false>(*this, operands, stream);
  if (rule == FirstOrderRule::Envelope && is_backward == 0 && slabs.lanes() <= cuda::filling_blocks)
    return cuda::start(follow_envelope, {slabs.lanes(), kScanThreads, 2 * sizeof(FollowedTile)},
                       stream, *this, operands);
  if (is_floating(dtype) && slabs.inner >= 8 && chunks() == 1 && !varies() &&
      rule != FirstOrderRule::Envelope && operands.gaps == nullptr && operands.output != nullptr) {
    return cuda::start(dtype == DType::Float32 ? stream_lanes<float> : stream_lanes<double>,
                       cuda::grid_for(slabs.lanes(), kScanThreads), stream, *this, operands);
  }
  with_wide_type(dtype, [&]<class Wide>() {
    (is_backward != 0 ? scan<Wide, true> : scan<Wide, false>)(*this, operands, stream);
  });
}

}  // namespace reel::detail
