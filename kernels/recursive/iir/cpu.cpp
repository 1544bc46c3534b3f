// Runs a cascade's stages over groups of lanes, and carries states between the chunks of a row.
#include "core/launch/parallel.h"
#include "core/launch/solo.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/recursive/iir/cpu_plan.h"

namespace reel::detail {
namespace {

template <class Wide>
class CpuIir {
 public:
  /// With null buffers it only measures them.
  CpuIir(const Iir& iir, bool is_backward, void* plan, void* scratch)
      : iir_(iir), is_backward_(is_backward) {
    const int64_t rows = iir.rows(), states = iir.states(), chunks = most_chunks(iir);
    const int64_t matrix_entries = chunks > 1 ? iir.filters.count * states * states : 0;
    const int64_t lane_states = chunks > 1 ? rows * chunks * states : 0;
    const int64_t section_taps = iir.sections * iir.taps();

    Carver kept(plan);
    split_ = kept.take<Split>(1);
    taps_ = kept.take<Wide>(iir.filters.count * iir.sections * iir.tap_stride());
    transitions_ = kept.take<Wide>(matrix_entries);

    Carver spare(scratch);
    peaks_ = spare.take<double>(is_backward ? 0 : matrix_entries);
    starts_ = spare.take<Wide>(lane_states);
    ends_ = spare.take<Wide>(lane_states);
    between_stages_ = spare.take<Wide>(chunks > 1 ? rows * states : 0);
    carried_ = spare.take<Wide>(chunks > 1 ? 2 * states : 0);
    lane_gradients_ =
        spare.take<Wide>(is_backward ? rows * (chunks + (chunks > 1)) * section_taps : 0);
    filter_gradients_ = spare.take<Wide>(is_backward ? iir.filters.count * section_taps : 0);
    Carver one_group;
    const IirGroup<Wide> measured(iir, one_group, is_backward);
    group_bytes_ = one_group.bytes();
    const bool may_use_threads = chunks > 1 || grouping({0, iir.length, 0, 1}).is_parallel;
    groups_ = spare.take<char>(group_bytes_ * (may_use_threads ? max_workers() : 1));

    // Each chunk, and the tail, may end in a partial tile.
    const int64_t padded_length = iir.length + (chunks > 1 ? (chunks + 1) * kTileWords : 0);
    const int64_t checkpoint_words = rows * IirGroup<Wide>::checkpoint_words(iir, padded_length);
    sizes_ = {kept.bytes(), checkpoint_words * int64_t{sizeof(double)}, spare.bytes()};
  }

  IirSizes sizes() const { return sizes_; }

  void forward(const IirForward::Operands& operands) {
    plan(operands.b, operands.a);
    const auto run = [&](const Stage& stage, const Wide* from, Wide* to, bool is_final) {
      auto* checkpoints = is_final ? operands.checkpoints.as<double>() : nullptr;
      for_each_group(stage, from, to, [&](IirGroup<Wide>& group, int64_t first_lane, int) {
        group.forward(stage.steps, operands.x, is_final ? operands.y.as<void>() : nullptr,
                      checkpoints_of(checkpoints, stage, first_lane));
      });
    };
    const auto* initial = operands.initial_state.as<Wide>();
    auto* final = operands.final_state.as<Wide>();
    if (split_->chunks == 1) return run(split_->body(), initial, final, true);
    run_chunks(run, initial, between_stages_);
    run(split_->tail(iir_.length), between_stages_, final, true);
  }

  void backward(const IirBackward::Operands& operands) {
    const bool finds_taps = operands.b_gradient != nullptr || operands.a_gradient != nullptr;
    // Without steps there are no checkpoints, and any address will do.
    const auto* kept = operands.checkpoints != nullptr ? operands.checkpoints.as<double>()
                                                       : operands.plan.as<double>();
    const auto run = [&](const Stage& stage, const Wide* from, Wide* to, bool is_final) {
      const double* checkpoints = is_final && finds_taps ? kept : nullptr;
      for_each_group(stage, from, to, [&](IirGroup<Wide>& group, int64_t first_lane, int count) {
        group.backward(stage.steps, operands.y_gradient,
                       is_final ? operands.x_gradient.as<void>() : nullptr, operands.x,
                       checkpoints_of(checkpoints, stage, first_lane));
        if (is_final && finds_taps) keep_tap_gradients(group, stage, first_lane, count);
      });
    };
    const auto* final = operands.final_state_gradient.as<Wide>();
    auto* initial = operands.initial_state_gradient.as<Wide>();
    if (split_->chunks == 1) {
      run(split_->body(), final, initial, true);
    } else {
      run(split_->tail(iir_.length), final, between_stages_, true);
      run_chunks(run, between_stages_, initial);
    }
    if (finds_taps) sum_tap_gradients(operands.b_gradient, operands.a_gradient);
  }

 private:
  Grouping grouping(const Stage& stage) const {
    return {iir_.rows() * stage.chunks, stage.steps * (2 + iir_.states()) / 4};
  }

  IirGroup<Wide> group_of(int worker) const {
    Carver carver(groups_ + worker * group_bytes_);
    return {iir_, carver, is_backward_};
  }

  void plan(const void* b, const void* a) {
    const int64_t sections = iir_.sections;
    parallel_for(iir_.filters.count, grain_for(8 * sections * iir_.taps()), [&](Range range) {
      for (int64_t filter = range.begin; filter < range.end; ++filter) {
        for (int64_t section = 0; section < sections; ++section) {
          iir_.normalise(b, a, filter, section,
                         taps_ + (filter * sections + section) * iir_.tap_stride());
        }
      }
    });
    if (most_chunks(iir_) == 1) {
      *split_ = {1, iir_.length, iir_.length, false};
      return;
    }
    const FlushSubnormals flush;
    IirGroup<Wide> group = group_of(0);
    *split_ = plan_split(iir_, taps_, transitions_, peaks_, group);
  }

  template <class Work>
  void for_each_group(const Stage& stage, const Wide* from, Wide* to, const Work& work) const {
    const Grouping groups = grouping(stage);
    parallel_for(groups.count, groups.grain(), [&](Range range) {
      const FlushSubnormals flush;
      IirGroup<Wide> group = group_of(range.worker);
      for (int64_t index = range.begin; index < range.end; ++index) {
        group.reset(stage, index * groups.size, groups.lanes_in(index), taps_);
        group.load_state(from);
        work(group, index * groups.size, groups.lanes_in(index));
        group.store_state(to);
      }
    });
  }

  // The tail's lanes come after the body's.
  int64_t lanes_before(const Stage& stage) const {
    return stage.begin > 0 ? iir_.rows() * split_->chunks : 0;
  }

  template <class Word>
  Word* checkpoints_of(Word* all, const Stage& stage, int64_t first_lane) const {
    if (all == nullptr) return nullptr;
    return all +
           lanes_before(stage) * IirGroup<Wide>::checkpoint_words(iir_, split_->chunk_length) +
           first_lane * IirGroup<Wide>::checkpoint_words(iir_, stage.steps);
  }

  // One row's state in an array of `chunks` lanes a row; `turn` counts chunks in the order they
  // run.
  struct StateOf {
    Wide* first;
    const Iir& iir;
    int64_t lanes;
    Wide& operator[](int64_t entry) const {
      return first[iir.state_shift(lanes, entry / iir.order, entry % iir.order)];
    }
  };
  StateOf state_of(const Wide* states, int64_t chunks, int64_t row, int64_t turn) const {
    const int64_t inner = iir_.inner, chunk = is_backward_ ? chunks - 1 - turn : turn;
    const int64_t lane = (row / inner * chunks + chunk) * inner + row % inner;
    return {const_cast<Wide*>(states) + iir_.state_offset(lane), iir_, iir_.rows() * chunks};
  }

  template <class Run>
  void run_chunks(const Run& run, const Wide* from, Wide* to) {
    const int64_t chunks = split_->chunks, memory = split_->memory;
    const int64_t unheard = is_backward_ ? 0 : split_->chunk_length - memory;
    run(Stage{unheard, memory, split_->chunk_length, chunks}, nullptr, ends_, false);
    for (int64_t row = 0; row < iir_.rows(); ++row) carry(row, from);
    run(split_->body(), starts_, ends_, true);
    if (pass_on_faults()) run(split_->body(), starts_, ends_, true);
    for (int64_t row = 0; row < iir_.rows() && to != nullptr; ++row) {
      const StateOf last = state_of(ends_, chunks, row, chunks - 1),
                    result = state_of(to, 1, row, 0);
      for (int64_t entry = 0; entry < iir_.states(); ++entry) result[entry] = last[entry];
    }
  }

  // Turns a row's end states from rest into its true start states.
  void carry(int64_t row, const Wide* initial) {
    const int64_t states = iir_.states(), chunks = split_->chunks;
    const Wide* matrix = transitions_ + iir_.filter_of_row.offsets(row)[0] * states * states;
    Wide *current = carried_, *next = carried_ + states;
    for (int64_t entry = 0; entry < states; ++entry) {
      current[entry] = initial != nullptr ? state_of(initial, 1, row, 0)[entry] : Wide(0);
    }
    for (int64_t turn = 0; turn < chunks; ++turn) {
      const StateOf start = state_of(starts_, chunks, row, turn),
                    end = state_of(ends_, chunks, row, turn);
      for (int64_t to = 0; to < states; ++to) {
        start[to] = current[to];
        Wide carried = 0;
        for (int64_t from = 0; from < states && !split_->fades; ++from) {
          carried += current[from] * (is_backward_ ? conjugate(matrix[to * states + from])
                                                   : matrix[from * states + to]);
        }
        next[to] = carried + end[to];
      }
      std::copy_n(next, states, current);
    }
  }

  // A NaN or an infinity never fades, so one that a chunk ends with must start all later chunks.
  bool pass_on_faults() {
    const int64_t states = iir_.states(), chunks = split_->chunks;
    const auto is_good = [](Wide value) { return is_finite(value); };
    if (std::all_of(ends_, ends_ + iir_.rows() * chunks * states, is_good)) return false;
    for (int64_t row = 0; row < iir_.rows(); ++row) {
      for (int64_t turn = 0; turn + 1 < chunks; ++turn) {
        const StateOf end = state_of(ends_, chunks, row, turn);
        for (int64_t entry = 0; entry < states; ++entry) {
          if (is_finite(end[entry])) continue;
          state_of(starts_, chunks, row, turn + 1)[entry] = end[entry];
          state_of(ends_, chunks, row, turn + 1)[entry] = end[entry];
        }
      }
    }
    return true;
  }

  void keep_tap_gradients(const IirGroup<Wide>& group, const Stage& stage, int64_t first_lane,
                          int count) const {
    const int64_t section_taps = iir_.sections * iir_.taps();
    Wide* kept = lane_gradients_ + (lanes_before(stage) + first_lane) * section_taps;
    for (int lane = 0; lane < count; ++lane) {
      for (int64_t tap = 0; tap < section_taps; ++tap)
        *kept++ = group.tap_gradients().get(tap, lane);
    }
  }

  void sum_tap_gradients(void* b_gradient, void* a_gradient) const {
    const int64_t sections = iir_.sections, section_taps = sections * iir_.taps();
    const int64_t chunks = split_->chunks, inner = iir_.inner;
    const int64_t cost = 8 * section_taps * iir_.sharers.count * chunks;
    parallel_for(iir_.filters.count, grain_for(cost), [&](Range range) {
      for (int64_t filter = range.begin; filter < range.end; ++filter) {
        Wide* total = filter_gradients_ + filter * section_taps;
        std::fill_n(total, section_taps, Wide(0));
        const auto add_lane = [&](int64_t lane) {
          for (int64_t tap = 0; tap < section_taps; ++tap)
            total[tap] += lane_gradients_[lane * section_taps + tap];
        };
        const int64_t first_row = iir_.filters.offsets(filter)[2];
        for (int64_t sharer = 0; sharer < iir_.sharers.count; ++sharer) {
          const int64_t row = first_row + iir_.sharers.offsets(sharer)[0];
          for (int64_t chunk = 0; chunk < chunks && chunks > 1; ++chunk) {
            add_lane((row / inner * chunks + chunk) * inner + row % inner);
          }
          add_lane(chunks > 1 ? iir_.rows() * chunks + row : row);
        }
        for (int64_t section = 0; section < sections; ++section) {
          iir_.write_gradients(taps_ + (filter * sections + section) * iir_.tap_stride(),
                               total + section * iir_.taps(), filter, section, b_gradient,
                               a_gradient);
        }
      }
    });
  }

  const Iir& iir_;
  bool is_backward_;
  Split* split_;
  Wide *taps_, *transitions_;
  double* peaks_;
  Wide *starts_, *ends_, *between_stages_, *carried_, *lane_gradients_, *filter_gradients_;
  char* groups_;
  int64_t group_bytes_;
  IirSizes sizes_;
};

}  // namespace

IirSizes iir_sizes_on_cpu(const Iir& iir, bool is_backward) {
  return with_wide_type(iir.dtype, [&]<class Wide>() {
    return CpuIir<Wide>(iir, is_backward, nullptr, nullptr).sizes();
  });
}

void IirForward::cpu(const Operands& operands, FaultReport* /*report*/) const {
  for (int64_t position = 0; position < check.count; ++position) {
    if (check.refuses(iir, operands.a, position)) return report(check.fault_at(position));
  }
  with_wide_type(iir.dtype, [&]<class Wide>() {
    CpuIir<Wide>(iir, false, plan_of(operands), scratch_of(operands)).forward(operands);
  });
}

void IirBackward::cpu(const Operands& operands) const {
  with_wide_type(iir.dtype, [&]<class Wide>() {
    CpuIir<Wide>(iir, true, const_cast<void*>(operands.plan.as<void>()), operands.scratch)
        .backward(operands);
  });
}

}  // namespace reel::detail
