// A row in several segments takes these launches. No block waits for another, so results repeat.
//
//   settle  Each segment's end state from rest, and in further blocks where each unit state goes.
//   scan    Only for many segments: their true start states.
//   run     The results.
//   mend    Only if faded tiles were skipped: runs again what comes after a NaN, which never fades.
//
// Segments take turns in the order they are run, which backward is from the last to the first.
#include "kernels/recursive/iir/gpu_check.cuh"
#include "kernels/recursive/iir/gpu_tiles.cuh"

namespace reel::detail {
namespace {

enum class Pass { Settle, Run, Mend };
constexpr int kBiquadThreads = GpuBiquads::kThreads, kTaps = GpuBiquads::kTaps;

// Entry `to` of sum + P state, or backward of sum + transposed(P) state.
__device__ double moved_on(double sum, const double* matrix, const double* state, int to,
                           int states, bool is_backward) {
  for (int from = 0; from < states; ++from)
    sum += state[from] * matrix[is_backward ? to * states + from : from * states + to];
  return sum;
}

// A team's piece of work: a segment of a row, or a unit state of a filter.
template <class T, class Operands>
class Segment {
  static constexpr bool kBackward = std::is_same_v<Operands, IirBackward::Operands>;

 public:
  __device__ Segment(const GpuBiquads& gpu, const Operands& operands, Pass pass, int64_t item)
      : gpu_(gpu), iir_(gpu.iir), operands_(operands), team_(gpu), pass_(pass) {
    const int64_t turns = pass == Pass::Settle ? gpu.segments - 1 : gpu.segments;
    const int64_t unit = item - iir_.rows() * turns;
    row_ = unit < 0 ? item / turns : iir_.filters.offsets(unit / gpu.states())[2];
    turn_ = unit < 0 ? static_cast<int>(item % turns) : 0;
    unit_ = unit < 0 ? -1 : static_cast<int>(unit % gpu.states());
  }

  __device__ void run() {
    prepare_sections();
    const int place = kBackward ? gpu_.segments - 1 - turn_ : turn_;
    int begin = place * gpu_.tiles_in_segment,
        end = std::min(gpu_.tiles, begin + gpu_.tiles_in_segment);
    if (team_.blows_up) {
      if (pass_ != Pass::Run) return;
      begin = 0;
      end = turn_ == 0 ? gpu_.tiles : 0;
    }
    const int64_t remembered = ceil_div(team_.memory, gpu_.tile_steps());
    const bool has_faded =
        pass_ == Pass::Settle && gpu_.skips_faded_tiles() && remembered < end - begin;
    if (has_faded) {
      const int kept = unit_ < 0 ? static_cast<int>(remembered) : 0;
      kBackward ? end = begin + kept : begin = end - kept;
    }
    if (!find_entering_state(has_faded)) return;
    walk(begin, end);
    team_.sync();
    hand_over(begin == 0 && end > 0);
  }

 private:
  __device__ int64_t filter() const { return iir_.filter_of_row.offsets(row_)[0]; }
  __device__ double* of_turn(double* array, int turn) const {
    return array + (row_ * gpu_.segments + turn) * gpu_.states();
  }
  __device__ double* transitions() const {
    return gpu_.transitions + filter() * gpu_.states() * gpu_.states();
  }
  __device__ double* carried() const { return &team_.carried(0).first; }

  __device__ void prepare_sections() {
    if (const int index = team_.thread; index < team_.count()) {
      double* kept = gpu_.taps + (row_ * iir_.sections + index) * iir_.tap_stride();
      const double* taps = kept;
      if constexpr (!kBackward) {
        double* own = team_.spare_words() + index * (kTaps + 1);
        iir_.normalise(operands_.b, operands_.a, filter(), index, own);
        for (int k = 0; k < iir_.tap_stride() && pass_ == Pass::Run && turn_ == 0; ++k)
          kept[k] = own[k];
        taps = own;
      }
      prepare_section(team_.section(index), taps, iir_.order, iir_.length);
    }
    team_.judge_sections();
  }

  // Each warp finds it for itself, a lane to an entry. False if there is nothing to mend.
  __device__ bool find_entering_state(bool has_faded) {
    const int states = gpu_.states(), entry = team_.lane;
    double value = 0;
    if (unit_ >= 0) {
      value = entry == unit_ && !has_faded ? 1 : 0;
    } else if (turn_ > 0 && pass_ != Pass::Settle && !team_.blows_up) {
      value = scanned_entry();
    } else if constexpr (!kBackward) {
      if (turn_ == 0 && !has_faded && entry < states) {
        const StatePair given = RowStates(iir_, operands_.initial_state, row_).get(entry / 2);
        const StatePair held = team_.template converted<false>(team_.section(entry / 2), given, 1);
        value = entry % 2 == 0 ? held.first : held.second;
      }
    }
    if (entry < states) carried()[entry] = value;
    if constexpr (kBackward) {
      for (int i = entry; i < team_.count() * kTaps; i += cuda::kWarp)
        team_.tap_sums(team_.warp, 0)[i] = 0;
    }
    team_.sync();
    return pass_ != Pass::Mend || take_earlier_faults();
  }

  __device__ double scanned_entry() const {
    const int states = gpu_.states(), entry = std::min(team_.lane, states - 1);
    if (gpu_.scan_levels() > 0) return of_turn(gpu_.ends[gpu_.scan_levels() % 2], turn_ - 1)[entry];
    double* ends = cuda::shared<double>();
    for (int i = team_.thread; i < turn_ * states; i += kBiquadThreads)
      ends[i] = of_turn(gpu_.ends[0], 0)[i];
    __syncthreads();
    const double* matrix = transitions();
    for (int turn = 1; turn < turn_ && team_.warp == 0; ++turn) {
      double* own = ends + turn * states;
      if (team_.lane < states)
        own[entry] = moved_on(own[entry], matrix, own - states, entry, states, kBackward);
      __syncwarp();
    }
    __syncthreads();
    return ends[(turn_ - 1) * states + entry];
  }

  __device__ bool take_earlier_faults() const {
    const int states = gpu_.states();
    bool has_fault = false;
    for (int i = team_.thread; i < turn_ * states; i += kBiquadThreads) {
      if (is_finite(of_turn(gpu_.true_ends, 0)[i])) continue;
      has_fault = true;
      for (int warp = 0; warp < GpuBiquads::kWarps; ++warp)
        (carried() + (warp - team_.warp) * states)[i % states] = NAN;
    }
    return __syncthreads_or(has_fault ? 1 : 0) != 0;
  }

  __device__ auto tiles() const {
    const bool is_final = pass_ != Pass::Settle;
    const auto row_of = [&]<class Element>(Element* signal, bool is_wanted) {
      return is_wanted && signal != nullptr ? signal + row_ * iir_.length : nullptr;
    };
    auto* checkpoints = operands_.checkpoints.template as<StatePair>();
    checkpoints = is_final && checkpoints != nullptr
                      ? checkpoints + row_ * gpu_.tiles * iir_.sections
                      : nullptr;
    if constexpr (kBackward) {
      const bool finds_taps = operands_.b_gradient != nullptr || operands_.a_gradient != nullptr;
      return BackwardTiles<T>{row_of(operands_.y_gradient.template as<T>(), true),
                              row_of(operands_.x.template as<T>(), true),
                              row_of(operands_.x_gradient.template as<T>(), is_final),
                              finds_taps ? checkpoints : nullptr,
                              {iir_, operands_.final_state_gradient, row_}};
    } else {
      return ForwardTiles<T>{row_of(operands_.x.template as<T>(), unit_ < 0),
                             row_of(operands_.y.template as<T>(), is_final),
                             checkpoints,
                             {iir_, operands_.final_state, row_}};
    }
  }

  // A row's last tile is never plain, since the row's state is taken or given in it.
  __device__ void walk(int begin, int end) {
    const auto row = tiles();
    const int plain_end =
        team_.blows_up || unit_ >= 0 ? begin : std::max(begin, std::min(end, gpu_.tiles - 1));
    if constexpr (kBackward) {
      for (int tile = end - 1; tile >= plain_end; --tile) row.template run<false>(team_, tile);
      for (int tile = plain_end - 1; tile >= begin; --tile) row.template run<true>(team_, tile);
    } else {
      for (int tile = begin; tile < plain_end; ++tile) row.template run<true>(team_, tile);
      for (int tile = plain_end; tile < end; ++tile) row.template run<false>(team_, tile);
    }
  }

  __device__ void hand_over([[maybe_unused]] bool holds_first_tile) const {
    const int states = gpu_.states(), index = team_.thread;
    if (index < states && gpu_.segments > 1 && pass_ != Pass::Mend) {
      (unit_ >= 0 ? transitions() + unit_ * states
                  : of_turn(pass_ == Pass::Settle ? gpu_.ends[0] : gpu_.true_ends, turn_))[index] =
          carried()[index];
    }
    if constexpr (kBackward) {
      if (pass_ == Pass::Settle) return;
      if (holds_first_tile && index < team_.count()) {
        RowStates(iir_, operands_.initial_state_gradient, row_)
            .set(index,
                 team_.template converted<true>(team_.section(index), team_.carried(index), -1));
      }
      for (int i = index; i < team_.count() * kTaps; i += gpu_.team_threads) {
        double total = 0;
        for (int warp = 0; warp < team_.warps(); ++warp) total += team_.tap_sums(warp, 0)[i];
        gpu_.tap_sums[(row_ * gpu_.segments + turn_) * team_.count() * kTaps + i] = total;
      }
    }
  }

  const GpuBiquads& gpu_;
  const Iir& iir_;
  const Operands& operands_;
  BiquadTeam<T> team_;
  Pass pass_;
  int64_t row_;
  int turn_, unit_;
};

// A block adds up one section's tap gradients over the segments that share its filter.
__device__ void add_up_taps(const GpuBiquads& gpu, const IirBackward::Operands& operands,
                            int64_t index) {
  const Iir& iir = gpu.iir;
  const int64_t filter = index / iir.sections, section = index % iir.sections,
                first_row = iir.filters.offsets(filter)[2];
  double sums[kTaps] = {};
  for (int64_t i = cuda::thread_in_block(); i < iir.sharers.count * gpu.segments;
       i += kBiquadThreads) {
    const int64_t item =
        (first_row + iir.sharers.offsets(i / gpu.segments)[0]) * gpu.segments + i % gpu.segments;
    REEL_UNROLL
    for (int tap = 0; tap < kTaps; ++tap)
      sums[tap] += gpu.tap_sums[(item * iir.sections + section) * kTaps + tap];
  }
  double* totals = cuda::shared<double>() + GpuBiquads::kWarps;
  REEL_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) {
    const double total = cuda::reduce_block(
        sums[tap], [](double a, double b) { return a + b; }, cuda::shared<double>());
    if (cuda::thread_in_block() == 0) totals[iir.order == 1 && tap == 3 ? 2 : tap] = total;
  }
  if (cuda::thread_in_block() != 0) return;
  iir.write_gradients(gpu.taps + (first_row * iir.sections + section) * iir.tap_stride(), totals,
                      filter, section, operands.b_gradient, operands.a_gradient);
}

template <class T, class Operands>
__global__ void __launch_bounds__(kBiquadThreads,
                                  std::is_same_v<Operands, IirForward::Operands> ? 4 : 1)
    walk_segments(const __grid_constant__ GpuBiquads gpu, const __grid_constant__ Operands operands,
                  Pass pass, int64_t items, int sections_to_add_up,
                  const __grid_constant__ GpuCheck check) {
  if constexpr (std::is_same_v<Operands, IirForward::Operands>) check.run(gpu.iir, operands.a);
  const int64_t item = cuda::thread_index() / gpu.team_threads;
  if (item < items) Segment<T, Operands>(gpu, operands, pass, item).run();
  if constexpr (std::is_same_v<Operands, IirBackward::Operands>) {
    for (int index = 0; index < sections_to_add_up; ++index) {
      __syncthreads();
      add_up_taps(gpu, operands, index);
    }
  }
}

__global__ void __launch_bounds__(kBiquadThreads)
    add_up_tap_gradients(const __grid_constant__ GpuBiquads gpu,
                         const __grid_constant__ IirBackward::Operands operands) {
  add_up_taps(gpu, operands, cuda::block_index());
}

// A block for each row. Each level doubles the segments that an end state takes in.
__global__ void __launch_bounds__(1024, 1)
    scan_ends(const __grid_constant__ GpuBiquads gpu, bool is_backward) {
  const int states = gpu.states(), entries = states * states, thread = cuda::thread_in_block();
  const int64_t row = cuda::block_index(), first = row * gpu.segments * states;
  double* matrix = cuda::shared<double>();
  if (thread < entries)
    matrix[thread] = gpu.transitions[gpu.iir.filter_of_row.offsets(row)[0] * entries + thread];
  for (int level = 0; level < gpu.scan_levels(); ++level) {
    __syncthreads();
    const double* from = gpu.ends[level % 2] + first;
    for (int i = thread; i < (gpu.segments - 1) * states; i += cuda::threads_in_block()) {
      const int earlier = i / states - (1 << level);
      gpu.ends[1 - level % 2][first + i] =
          earlier < 0
              ? from[i]
              : moved_on(from[i], matrix, from + earlier * states, i % states, states, is_backward);
    }
    const double squared = thread < entries ? moved_on(0, matrix, matrix + thread / states * states,
                                                       thread % states, states, false)
                                            : 0;
    __syncthreads();
    if (thread < entries) matrix[thread] = squared;
  }
}

template <class Operands>
void start_biquad_phases(const GpuBiquads& gpu, const Operands& operands, int sections_to_add_up,
                         const GpuCheck& check, Stream stream) {
  constexpr bool kBackward = std::is_same_v<Operands, IirBackward::Operands>;
  const auto start = [&](Pass pass, int64_t items) {
    cuda::start(gpu.iir.dtype == DType::Float32 ? walk_segments<float, Operands>
                                                : walk_segments<double, Operands>,
                {ceil_div(items, gpu.teams_in_block()), kBiquadThreads, gpu.shared.end}, stream,
                gpu, operands, pass, items, sections_to_add_up,
                pass == Pass::Run ? check : GpuCheck{});
  };
  const int64_t rows = gpu.iir.rows(), states = gpu.states();
  if (gpu.segments > 1)
    start(Pass::Settle, gpu.items() - rows + (kBackward ? 0 : gpu.iir.filters.count * states));
  if (gpu.scan_levels() > 0) {
    const int64_t threads = std::min<int64_t>(
        1024, round_up(std::max<int64_t>(gpu.segments, states) * states, cuda::kWarp));
    cuda::start(scan_ends, {rows, static_cast<int>(threads), states * states * 8}, stream, gpu,
                kBackward);
  }
  start(Pass::Run, gpu.items());
  if (gpu.skips_faded_tiles()) start(Pass::Mend, gpu.items());
}

}  // namespace

void GpuBiquads::start(const IirForward::Operands& operands, const GpuCheck& check,
                       Stream stream) const {
  start_biquad_phases(*this, operands, 0, check, stream);
}

// A small step is bound by its launches, so a lone block adds up its own gradients.
void GpuBiquads::start(const IirBackward::Operands& operands, Stream stream) const {
  const int64_t sections = operands.b_gradient != nullptr || operands.a_gradient != nullptr
                               ? iir.filters.count * iir.sections
                               : 0;
  const bool is_lone = items() <= teams_in_block() && sections <= 4;
  start_biquad_phases(*this, operands, is_lone ? static_cast<int>(sections) : 0, {}, stream);
  cuda::start(add_up_tap_gradients,
              {is_lone ? 0 : sections, kBiquadThreads, (kWarps + kTaps) * sizeof(double)}, stream,
              *this, operands);
}

}  // namespace reel::detail
