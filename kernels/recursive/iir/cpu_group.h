// A group of lanes running a cascade on one CPU thread.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/recursive/iir/cpu_sections.h"
#include "kernels/recursive/iir/iir.h"
#include "kernels/support/cpu/quotient.h"

namespace reel::detail {

/// Part of every row: `chunks` stretches of `steps` each, `spacing` apart. Its lanes are numbered
/// as [outer, chunks, inner], so their states have SciPy's layout too.
struct Stage {
  int64_t begin, steps, spacing, chunks;
};

template <class Wide>
class IirGroup {
 public:
  static constexpr int64_t kTileSteps = kTileWords / kWordsOf<Wide>;

  /// Takes its working memory from `carver`.
  IirGroup(const Iir& iir, Carver& carver, bool is_backward)
      : iir_(iir),
        taps_(take(carver, iir.sections * iir.taps())),
        state_(take(carver, iir.states())),
        tile_(carver.take<double>(kTileSize)),
        replayed_state_(take(carver, is_backward ? iir.states() : 0)),
        tap_gradients_(take(carver, is_backward ? iir.sections * iir.taps() : 0)),
        signals_(carver.take<double>(is_backward ? (iir.sections + 1) * kTileSize : 0)),
        loops_(find_section_loops(iir.order, kIsComplex<Wide>, iir.filters.count == 1)),
        mover_(find_tile_mover(iir.dtype)) {}

  /// Becomes `count` lanes at rest, each with the taps of filter_of(lane).
  template <class FilterOf>
  void reset(int count, const Wide* all_taps, FilterOf filter_of) {
    lanes_.count = count;
    const int64_t sections = iir_.sections, taps = iir_.taps();
    const int padded = lanes_.padded_count();
    const bool is_shared = iir_.filters.count == 1;
    for (int lane = 0; lane < (is_shared ? 1 : padded); ++lane) {
      const Wide* own = all_taps + filter_of(std::min(lane, count - 1)) * sections * (taps + 1);
      for (int64_t section = 0; section < sections; ++section) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          taps_.set(section * taps + tap, lane, own[section * (taps + 1) + tap]);
        }
      }
    }
    for (double* word = taps_.words; is_shared && word < taps_.at(sections * taps);
         word += kGroupLanes) {
      std::fill_n(word, padded, *word);
    }
    std::fill(state_.words, state_.at(iir_.states()), 0.0);
  }

  /// Becomes lanes [first, first + count) of a stage.
  void reset(const Stage& stage, int64_t first, int count, const Wide* all_taps) {
    const int64_t inner = iir_.inner;
    const int64_t piece = quotient(first, inner);
    int64_t column = first - piece * inner, slab = quotient(piece, stage.chunks),
            chunk = piece - slab * stage.chunks;
    int64_t rows[kGroupLanes];
    for (int lane = 0; lane < count; ++lane) {
      rows[lane] = slab * inner + column;
      lanes_.first[lane] =
          (slab * iir_.length + stage.begin + chunk * stage.spacing) * inner + column;
      state_offsets_[lane] = (slab * stage.chunks + chunk) * iir_.order * inner + column;
      if (++column < inner) continue;
      column = 0;
      if (++chunk < stage.chunks) continue;
      chunk = 0;
      ++slab;
    }
    reset(count, all_taps, [&](int lane) { return iir_.filter_of_row.offsets(rows[lane])[0]; });
    lanes_.stride = inner;
    lanes_.pad();
    stage_lanes_ = iir_.rows() * stage.chunks;
  }

  const LaneArray<Wide>& state() const { return state_; }
  const LaneArray<Wide>& tap_gradients() const { return tap_gradients_; }

  void load_state(const Wide* states) {
    if (states == nullptr) return;
    for_each_state(
        [&](int64_t entry, int lane, int64_t at) { state_.set(entry, lane, states[at]); });
  }
  void store_state(Wide* states) const {
    if (states == nullptr) return;
    for_each_state(
        [&](int64_t entry, int lane, int64_t at) { states[at] = state_.get(entry, lane); });
  }

  /// Runs up to a tile of steps without input.
  void coast(int64_t steps) {
    std::fill_n(tile_, steps * LaneArray<Wide>::kStride, 0.0);
    run_sections(steps);
  }

  /// `y` and `checkpoints` may be null.
  void forward(int64_t steps, const void* x, void* y, double* checkpoints) {
    for (int64_t step = 0; step < steps; step += kTileSteps) {
      const int64_t count = std::min(kTileSteps, steps - step);
      const int64_t ahead = step + kAhead < steps ? kAhead : 0;
      if (checkpoints != nullptr) {
        copy_words(state_.words, kGroupLanes, checkpoint_at(checkpoints, step), lanes_.count);
      }
      mover_.load(x, lanes_, step, count, ahead, tile_);
      run_sections(count);
      if (y != nullptr) mover_.store(y, lanes_, step, count, ahead, tile_);
    }
  }

  /// With checkpoints it also finds tap_gradients(). `x_gradient` may be null.
  void backward(int64_t steps, const void* y_gradient, void* x_gradient, const void* x,
                const double* checkpoints) {
    const int64_t order = iir_.order, taps = iir_.taps();
    if (checkpoints != nullptr) {
      std::fill(tap_gradients_.words, tap_gradients_.at(iir_.sections * taps), 0.0);
      std::fill(replayed_state_.words, replayed_state_.at(iir_.states()), 0.0);
    }
    for (int64_t step = round_up(steps, kTileSteps) - kTileSteps; step >= 0; step -= kTileSteps) {
      const int64_t count = std::min(kTileSteps, steps - step);
      const int64_t ahead = step >= kAhead ? -kAhead : 0;
      const int64_t kept = checkpoint_words(iir_, kTileSteps) * lanes_.count;
      for (int64_t word = 0; word < kept && checkpoints != nullptr; word += 8)
        prefetch(checkpoint_at(checkpoints, step), word - 3 * kept);
      const bool is_clean = checkpoints == nullptr || recompute(x, checkpoints, step, count, ahead);
      mover_.load(y_gradient, lanes_, step, count, ahead, tile_);
      for (int64_t section = iir_.sections - 1; section >= 0; --section) {
        SectionGradientRun run{{order, count, lanes_.count, taps_.at(section * taps),
                                state_.at(section * order), tile_, tile_},
                               nullptr,
                               nullptr,
                               nullptr};
        if (checkpoints != nullptr) {
          run.x = signal(section);
          run.y = signal(section + 1);
          run.tap_gradients = tap_gradients_.at(section * taps);
        }
        (is_clean ? loops_.backward : loops_.chained_backward)(run);
      }
      if (x_gradient != nullptr) mover_.store(x_gradient, lanes_, step, count, ahead, tile_);
    }
  }

  /// The doubles that one lane's checkpoints take.
  static int64_t checkpoint_words(const Iir& iir, int64_t steps) {
    return ceil_div(steps, kTileSteps) * iir.states() * kWordsOf<Wide>;
  }

 private:
  static constexpr int64_t kAhead = 2 * kTileSteps;

  static LaneArray<Wide> take(Carver& carver, int64_t entries) {
    return {carver.take<double>(entries * LaneArray<Wide>::kStride)};
  }

  double* signal(int64_t section) const { return signals_ + section * kTileSize; }

  template <class Word>
  Word* checkpoint_at(Word* checkpoints, int64_t step) const {
    return checkpoints + checkpoint_words(iir_, step) * lanes_.count;
  }

  void copy_words(const double* from, int64_t from_stride, double* to, int64_t to_stride) const {
    for (int64_t word = 0; word < iir_.states() * kWordsOf<Wide>; ++word) {
      const double* source = from + word * from_stride;
      if (lanes_.count == kGroupLanes) {  // a known size needs no call
        std::memcpy(to + word * to_stride, source, kGroupLanes * sizeof(double));
      } else {
        std::copy_n(source, lanes_.count, to + word * to_stride);
      }
    }
  }

  template <class Visit>
  void for_each_state(Visit visit) const {
    for (int64_t section = 0; section < iir_.sections; ++section) {
      for (int64_t k = 0; k < iir_.order; ++k) {
        const int64_t shift = iir_.state_shift(stage_lanes_, section, k);
        for (int lane = 0; lane < lanes_.count; ++lane) {
          visit(section * iir_.order + k, lane, state_offsets_[lane] + shift);
        }
      }
    }
  }

  SectionRun run_of(int64_t section, int64_t steps, const LaneArray<Wide>& state,
                    const double* input, double* output) const {
    return {iir_.order,
            steps,
            lanes_.count,
            taps_.at(section * iir_.taps()),
            state.at(section * iir_.order),
            input,
            output};
  }

  void run_sections(int64_t steps) {
    int64_t section = 0;
    for (; lanes_.count <= loops_.lanes_of_pair && section + 1 < iir_.sections; section += 2)
      loops_.forward_pair(run_of(section, steps, state_, tile_, tile_));
    for (; section < iir_.sections; ++section)
      loops_.forward(run_of(section, steps, state_, tile_, tile_));
  }

  // Fills in every section's signals for one tile, and tells whether they are finite. Once a value
  // is not, no later output is, so the last one tells.
  bool recompute(const void* x, const double* checkpoints, int64_t step, int64_t steps,
                 int64_t ahead) {
    copy_words(checkpoint_at(checkpoints, step), lanes_.count, replayed_state_.words, kGroupLanes);
    mover_.load(x, lanes_, step, steps, ahead, signal(0));
    for (int64_t section = 0; section < iir_.sections; ++section) {
      loops_.forward(run_of(section, steps, replayed_state_, signal(section), signal(section + 1)));
    }
    const double* last = LaneArray<Wide>{signal(iir_.sections)}.at(steps - 1);
    uint64_t faults = 0;
    for (int lane = 0; lane < lanes_.count; ++lane)
      faults |= std::bit_cast<uint64_t>(last[lane] * 0.0) << 1;
    return faults == 0;
  }

  const Iir& iir_;
  LaneArray<Wide> taps_, state_;
  double* tile_;
  LaneArray<Wide> replayed_state_, tap_gradients_;
  double* signals_;
  SectionLoops loops_;
  TileMover mover_;
  Lanes lanes_;
  int64_t stage_lanes_ = 0;
  int64_t state_offsets_[kGroupLanes];
};

}  // namespace reel::detail
