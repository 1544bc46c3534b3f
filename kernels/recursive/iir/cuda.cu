// The phases of any cascade that cuda_biquads.cu does not take: plan, settle (each chunk's end
// state from rest), carry, and run. Where a row fits in a block they are one launch with barriers
// between; otherwise one launch each. The signal is read twice and written once.
#include "kernels/recursive/iir/gpu_biquads.h"
#include "kernels/recursive/iir/gpu_carry.cuh"
#include "kernels/recursive/iir/gpu_check.cuh"
#include "kernels/support/gpu/lane_tile.cuh"

namespace reel::detail {
namespace {

enum class Phase { Plan, Settle, Carry, Run, All };

template <class Wide>
using Tiles = cuda::LaneTiles<Wide, GpuIir<Wide>::kTileSteps>;

template <class Wide>
__device__ Tiles<Wide> tiles_of(const Iir& iir, const Lane& lane, bool is_wanted) {
  const int64_t slab = lane.row / iir.inner, column = lane.row % iir.inner;
  return {(slab * iir.length + lane.begin) * iir.inner + column, iir.inner,
          is_wanted ? lane.steps : 0};
}

// Gives a lane its start state, in `states`: the row's own if it runs first, else rest while
// settling and its neighbour's scanned end state after.
template <class Wide, bool kBackward>
__device__ void start_lane(const GpuIir<Wide>& gpu, const Lane& lane, bool is_final,
                           const void* row_states, Wide* states) {
  const Iir& iir = gpu.iir;
  const bool runs_first = lane.chunk == (kBackward ? lane.chunks - 1 : 0);
  const int64_t neighbour = lane.index + (kBackward ? iir.inner : -iir.inner);
  for (int64_t entry = 0; entry < iir.states(); ++entry) {
    Wide value = 0;
    if (runs_first && row_states != nullptr) {
      value = static_cast<const Wide*>(
          row_states)[iir.state_offset(lane.row) +
                      iir.state_shift(iir.rows(), entry / iir.order, entry % iir.order)];
    } else if (!runs_first && is_final) {
      value = gpu.scanned[gpu.levels % 2][entry * gpu.lanes + neighbour];
    }
    states[entry * gpu.lanes] = value;
  }
}

template <class Wide, bool kBackward>
__device__ void finish_lane(const GpuIir<Wide>& gpu, const Lane& lane, const Wide* states,
                            void* row_states) {
  const Iir& iir = gpu.iir;
  if (row_states == nullptr || lane.chunk != (kBackward ? 0 : lane.chunks - 1)) return;
  for (int64_t entry = 0; entry < iir.states(); ++entry) {
    static_cast<Wide*>(
        row_states)[iir.state_offset(lane.row) +
                    iir.state_shift(iir.rows(), entry / iir.order, entry % iir.order)] =
        states[entry * gpu.lanes];
  }
}

template <class Wide>
__device__ int64_t checkpoint_of(const GpuIir<Wide>& gpu, const Lane& lane, int64_t tile,
                                 int64_t section) {
  const int64_t row_tile = lane.row * gpu.tiles() + lane.begin / GpuIir<Wide>::kTileSteps + tile;
  return (row_tile * gpu.iir.sections + section) * gpu.iir.order;
}

template <class Wide, int kHeld>
__device__ void sweep(const GpuIir<Wide>& gpu, const IirForward::Operands& operands,
                      const Lane& lane, bool is_final) {
  const Iir& iir = gpu.iir;
  const int order = static_cast<int>(iir.order);
  const bool keeps_section = iir.sections == 1;
  Wide* states = (is_final ? gpu.working : gpu.scanned[0]) + lane.index;
  auto* checkpoints = is_final ? operands.checkpoints.as<Wide>() : nullptr;
  const auto tiles = tiles_of<Wide>(iir, lane, is_final || lane.chunk + 1 < lane.chunks);
  if (lane.is_active) start_lane<Wide, false>(gpu, lane, is_final, operands.initial_state, states);

  Taps<Wide, kHeld> taps;
  LaneValues<Wide, kHeld> state;
  for (int64_t tile = 0; tile < tiles.count(); ++tile) {
    Wide signal[GpuIir<Wide>::kTileSteps];
    tiles.load(operands.x, iir.dtype, tile, signal);
    const int steps = tiles.steps_in(tile);
    for (int64_t section = 0; section < iir.sections && steps > 0; ++section) {
      if (!keeps_section || tile == 0) {
        taps.open(taps_of(gpu, lane.plan, section), 1, order);
        state.open(states + section * order * gpu.lanes, gpu.lanes, order);
      }
      if (checkpoints != nullptr) {
        Wide* kept = checkpoints + checkpoint_of(gpu, lane, tile, section);
        for_each_entry<kHeld>(order, [&](int k) { kept[k] = state[k]; });
      }
      run_section(taps, state, order, steps, signal);
      if (!keeps_section || tiles.steps_in(tile + 1) == 0) state.write_back(order);
    }
    if (is_final) tiles.store(operands.y, iir.dtype, tile, signal);
  }
  if (is_final && lane.is_active) finish_lane<Wide, false>(gpu, lane, states, operands.final_state);
}

// Runs one section over a tile again, from its checkpoint.
template <class Wide, int kHeld, int kSteps>
__device__ void replay(const GpuIir<Wide>& gpu, const Lane& lane, Taps<Wide, kHeld>& taps,
                       const Wide* checkpoint, int steps, Wide (&signal)[kSteps]) {
  const int order = static_cast<int>(gpu.iir.order);
  LaneValues<Wide, kHeld> state;
  state.open(gpu.replayed + lane.index, gpu.lanes, 0);
  for_each_entry<kHeld>(order, [&](int k) { state[k] = checkpoint[k]; });
  run_section(taps, state, order, steps, signal);
}

// Leaves in lane 0 of each warp the sum of the warp's tap gradients.
template <class Wide>
__device__ void sum_over_warp(const GpuIir<Wide>& gpu, const Lane& lane) {
  if (!gpu.warps_share_a_row || lane.index >= gpu.lanes) return;
  for (int64_t tap = 0; tap < gpu.iir.sections * gpu.iir.taps(); ++tap) {
    Wide& own = gpu.lane_gradients[tap * gpu.lanes + lane.index];
    own = cuda::reduce_warp(own, [](Wide a, Wide b) { return a + b; });
  }
}

template <class Wide, int kHeld>
__device__ void sweep(const GpuIir<Wide>& gpu, const IirBackward::Operands& operands,
                      const Lane& lane, bool is_final) {
  constexpr int kSteps = GpuIir<Wide>::kTileSteps;
  const Iir& iir = gpu.iir;
  const int order = static_cast<int>(iir.order);
  const int64_t last = iir.sections - 1;
  const bool finds_taps =
      is_final && (operands.b_gradient != nullptr || operands.a_gradient != nullptr);
  const auto* checkpoints = operands.checkpoints.as<Wide>();
  Wide* states = (is_final ? gpu.working : gpu.scanned[0]) + lane.index;
  const auto tiles = tiles_of<Wide>(iir, lane, is_final || lane.chunk > 0);
  if (lane.is_active)
    start_lane<Wide, true>(gpu, lane, is_final, operands.final_state_gradient, states);
  if (finds_taps && gpu.lanes > lane.index) {
    for (int64_t tap = 0; tap < iir.sections * iir.taps(); ++tap) {
      gpu.lane_gradients[tap * gpu.lanes + lane.index] = 0;
    }
  }

  for (int64_t tile = tiles.count() - 1; tile >= 0; --tile) {
    const int steps = tiles.steps_in(tile);
    Taps<Wide, kHeld> taps;
    Wide x[kSteps] = {}, gradient[kSteps];
    if (finds_taps) tiles.load(operands.x, iir.dtype, tile, x);
    for (int64_t section = 0; finds_taps && steps > 0 && section < last; ++section) {
      REEL_UNROLL
      for (int t = 0; t < kSteps; ++t)
        gpu.signals[(section * kSteps + t) * gpu.lanes + lane.index] = x[t];
      taps.open(taps_of(gpu, lane.plan, section), 1, order);
      replay(gpu, lane, taps, checkpoints + checkpoint_of(gpu, lane, tile, section), steps, x);
    }
    tiles.load(operands.y_gradient, iir.dtype, tile, gradient);

    for (int64_t section = last; section >= 0 && steps > 0; --section) {
      taps.open(taps_of(gpu, lane.plan, section), 1, order);
      Wide y[kSteps] = {};
      Taps<Wide, kHeld> sums{};
      if (finds_taps) {
        REEL_UNROLL
        for (int t = 0; t < kSteps; ++t) {
          if (section < last) x[t] = gpu.signals[(section * kSteps + t) * gpu.lanes + lane.index];
          y[t] = x[t];
        }
        replay(gpu, lane, taps, checkpoints + checkpoint_of(gpu, lane, tile, section), steps, y);
        sums.open(gpu.lane_gradients + section * iir.taps() * gpu.lanes + lane.index, gpu.lanes,
                  order);
      }
      LaneValues<Wide, kHeld> future;
      future.open(states + section * order * gpu.lanes, gpu.lanes, order);
      REEL_UNROLL
      for (int t = kSteps - 1; t >= 0; --t) {
        if (t >= steps) continue;
        gradient[t] = step_back(taps, future, order, gradient[t], [&](int k, Wide u) {
          // A zero gradient must give zero even where the signal is not finite.
          if (!finds_taps || u == Wide(0)) return;
          if (k < 0) {
            sums.first[0] += u * conjugate(x[t]);
          } else {
            sums.b[k] += u * conjugate(x[t]);
            sums.a[k] += u * conjugate(y[t]);
          }
        });
      }
      future.write_back(order);
      if (finds_taps) sums.write_back(order);
    }
    if (is_final && operands.x_gradient != nullptr)
      tiles.store(operands.x_gradient, iir.dtype, tile, gradient);
  }
  if (is_final && lane.is_active)
    finish_lane<Wide, true>(gpu, lane, states, operands.initial_state_gradient);
  if (finds_taps) sum_over_warp(gpu, lane);
}

template <class Wide, int kHeld, class Operands>
__global__ void __launch_bounds__(kIirThreads, 1)
    iir_phases(const __grid_constant__ GpuIir<Wide> gpu, const __grid_constant__ Operands operands,
               Phase phase, int level, const __grid_constant__ GpuCheck check) {
  constexpr bool kBackward = std::is_same_v<Operands, IirBackward::Operands>;
  if constexpr (!kBackward) {
    if (phase == Phase::Plan || phase == Phase::All) {
      check.run(gpu.iir, operands.a);
      make_plan<Wide, kHeld>(gpu, cuda::block_index(), operands.b, operands.a);
      if (phase == Phase::Plan) return;
      __syncthreads();
    }
  }
  const Lane lane(gpu);
  if (phase == Phase::Carry) return carry<Wide, kBackward>(gpu, lane, level);
  REEL_UNROLL_BY(1)
  for (int pass = phase == Phase::Run ? 1 : 0; pass < (phase == Phase::Settle ? 1 : 2); ++pass) {
    sweep<Wide, kHeld>(gpu, operands, lane, pass == 1);
    if (phase != Phase::All || pass == 1) continue;
    __syncthreads();
    for (level = 0; level < gpu.levels; ++level) {
      carry<Wide, kBackward>(gpu, lane, level);
      __syncthreads();
    }
  }
}

// A block adds up one section's tap gradients over the lanes that share its filter.
template <class Wide>
__global__ void __launch_bounds__(kIirThreads)
    sum_tap_gradients(const __grid_constant__ GpuIir<Wide> gpu, void* b_gradient,
                      void* a_gradient) {
  const Iir& iir = gpu.iir;
  const int64_t filter = cuda::block_index() / iir.sections,
                section = cuda::block_index() % iir.sections;
  const int64_t first_row = iir.filters.offsets(filter)[2], inner = iir.inner;
  const int64_t hop = gpu.warps_share_a_row ? cuda::kWarp : 1, sums_per_row = gpu.chunks / hop;
  Wide* totals = gpu.filter_gradients + cuda::block_index() * iir.taps();
  for (int64_t tap = 0; tap < iir.taps(); ++tap) {
    const Wide* by_lane = gpu.lane_gradients + (section * iir.taps() + tap) * gpu.lanes;
    Wide total = 0;
    for (int64_t i = cuda::thread_in_block(); i < iir.sharers.count * sums_per_row;
         i += cuda::threads_in_block()) {
      const int64_t row = first_row + iir.sharers.offsets(i / sums_per_row)[0];
      total += by_lane[(row / inner * gpu.chunks + i % sums_per_row * hop) * inner + row % inner];
    }
    total = cuda::reduce_block(total, [](Wide a, Wide b) { return a + b; }, cuda::shared<Wide>());
    if (cuda::thread_in_block() == 0) totals[tap] = total;
  }
  if (cuda::thread_in_block() != 0) return;
  iir.write_gradients(taps_of(gpu, gpu.is_fused ? first_row : filter, section), totals, filter,
                      section, b_gradient, a_gradient);
}

template <class Wide, class Operands>
auto kernel_for(int64_t order) {
  if (order <= 2) return &iir_phases<Wide, 2, Operands>;
  if constexpr (!kIsComplex<Wide>) {
    if (order <= 8) return &iir_phases<Wide, 8, Operands>;
  }
  return &iir_phases<Wide, 0, Operands>;
}

template <class Wide, class Operands>
void start_phases(const GpuIir<Wide>& gpu, const Operands& operands, const GpuCheck& check,
                  Stream stream) {
  const auto start = [&](Phase phase, cuda::Grid grid, int level) {
    grid.shared_bytes = Tiles<Wide>::shared_bytes(grid.threads);
    cuda::start(kernel_for<Wide, Operands>(gpu.iir.order), grid, stream, gpu, operands, phase,
                level, check);
  };
  if (gpu.is_fused) return start(Phase::All, {gpu.plans, static_cast<int>(gpu.chunks)}, 0);
  if (std::is_same_v<Operands, IirForward::Operands>) {
    start(Phase::Plan, {gpu.plans, gpu.chunks > 1 ? kIirThreads : cuda::kWarp}, 0);
  }
  const cuda::Grid lanes = cuda::grid_for(gpu.lanes, kIirThreads);
  if (gpu.chunks > 1) start(Phase::Settle, lanes, 0);
  for (int level = 0; level < gpu.levels; ++level) start(Phase::Carry, lanes, level);
  start(Phase::Run, lanes, 0);
}

}  // namespace

void IirForward::cuda(const Operands& operands, FaultReport* report, Stream stream) const {
  if (GpuBiquads::suits(iir))
    return GpuBiquads(iir, false, plan_of(operands), scratch_of(operands))
        .start(operands, {check, report}, stream);
  with_wide_type(iir.dtype, [&]<class Wide>() {
    start_phases(GpuIir<Wide>(iir, false, plan_of(operands), scratch_of(operands)), operands,
                 {check, report}, stream);
  });
}

void IirBackward::cuda(const Operands& operands, Stream stream) const {
  void* plan = const_cast<void*>(operands.plan.as<void>());
  if (GpuBiquads::suits(iir))
    return GpuBiquads(iir, true, plan, operands.scratch).start(operands, stream);
  with_wide_type(iir.dtype, [&]<class Wide>() {
    const GpuIir<Wide> gpu(iir, true, plan, operands.scratch);
    start_phases(gpu, operands, {}, stream);
    if (operands.b_gradient == nullptr && operands.a_gradient == nullptr) return;
    const int threads = iir.sharers.count * gpu.chunks > 1024 ? kIirThreads : cuda::kWarp;
    cuda::start(
        sum_tap_gradients<Wide>,
        {iir.filters.count * iir.sections, threads, sizeof(Wide) * kIirThreads / cuda::kWarp},
        stream, gpu, operands.b_gradient, operands.a_gradient);
  });
}

}  // namespace reel::detail
