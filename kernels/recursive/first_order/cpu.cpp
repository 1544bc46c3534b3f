// Where lanes are adjacent in memory and the coefficients constant or dense, vectors stream
// straight through the tensors. Otherwise groups of lanes, or of chunks of lanes, pass through
// transposed tiles.
#include "core/launch/parallel.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/recursive/first_order/cpu_steps.h"
#include "kernels/recursive/first_order/cpu_sums.h"

namespace reel::detail {
namespace {

template <class Wide>
Wide initial_state(const Sweep::Arrays& operands, int64_t lane) {
  return operands.initial != nullptr ? static_cast<const Wide*>(operands.initial)[lane] : Wide(0);
}

template <class Wide>
void put_unless_null(void* array, int64_t index, Wide value) {
  if (array != nullptr) static_cast<Wide*>(array)[index] = value;
}

// A strip of adjacent lanes. Its arrays by lane are laid out as FirstOrderSteps says.
template <class Wide>
class StreamedSweep {
 public:
  static constexpr int64_t kWords = 1024, kWidestStrip = kWords / kWordsOf<Wide>;

  StreamedSweep(const Sweep& kernel, const Sweep::Arrays& operands, int64_t first_lane,
                int64_t width)
      : kernel_(kernel),
        operands_(operands),
        first_lane_(first_lane),
        width_(static_cast<int>(width)) {
    for (int i = 0; i < width_; ++i) set(state_, i, initial_state<Wide>(operands, first_lane + i));
    for (int k = 0; k < (kernel.rule == FirstOrderRule::Envelope ? 2 : 1) && !kernel.varies();
         ++k) {
      const Layout<1>& layout = kernel.coefficients[k].of_lane;
      int lane = 0;
      layout.for_each_run(first_lane, first_lane + width, [&](const auto& at, int64_t count) {
        for (int64_t i = 0; i < count; ++i, ++lane) {
          set(coefficients_[k], lane,
              kernel.coefficient<Wide>(operands, k, at[0] + i * layout.inner_stride(0)));
          set(slopes_[k], lane, 0);
        }
      });
    }
  }

  void run(RunFirstOrderSteps run_steps) {
    // Rows may be a power of two apart, and then more of them at once would evict each other.
    const int64_t at_once = kernel_.varies() && width_ >= 128 ? 1 : 4;
    const bool varies = kernel_.varies();
    const int64_t length = kernel_.slabs.length, inner = kernel_.slabs.inner;
    const int64_t first = kernel_.slabs.first_of(first_lane_), bytes = size_of(kernel_.dtype);
    const int64_t direction = kernel_.is_backward != 0 ? -1 : 1;
    for (int64_t done = 0; done < length; done += at_once) {
      const int64_t steps = std::min(at_once, length - done);
      const int64_t at = first + (direction < 0 ? length - done - steps : done) * inner;
      const auto moved = [&]<class T>(T* array) -> T* {
        return array != nullptr ? const_cast<char*>(static_cast<const char*>(array)) + at * bytes
                                : nullptr;
      };
      run_steps({width_,
                 steps,
                 inner,
                 direction * 4 * at_once * inner,
                 moved(operands_.input),
                 moved(operands_.output),
                 moved(operands_.gaps),
                 {varies ? moved(operands_.coefficients[0]) : coefficients_[0], coefficients_[1]},
                 {varies ? moved(operands_.slopes[0]) : slopes_[0], slopes_[1]},
                 state_,
                 nullptr});
    }
    for (int i = 0; i < width_; ++i) {
      put_unless_null(operands_.final, first_lane_ + i, get(state_, i));
      for (int k = 0; k < 2 && !varies; ++k) {
        if (operands_.slopes[k] != nullptr)
          static_cast<Wide*>(operands_.slopes[k])[first_lane_ + i] = get(slopes_[k], i);
      }
    }
  }

 private:
  static void set(double* words, int lane, Wide value) {
    LaneArray<Wide>{words}.set(lane / kGroupLanes, lane % kGroupLanes, value);
  }
  static Wide get(double* words, int lane) {
    return LaneArray<Wide>{words}.get(lane / kGroupLanes, lane % kGroupLanes);
  }

  alignas(64) double state_[kWords], coefficients_[2][kWords], slopes_[2][kWords];
  const Sweep& kernel_;
  const Sweep::Arrays& operands_;
  int64_t first_lane_;
  int width_;
};

template <class Wide>
void stream_through(const Sweep& kernel, const Sweep::Arrays& operands, Share share) {
  // The hardware prefetches wide strips best, but each thread needs some.
  int64_t strip = StreamedSweep<Wide>::kWidestStrip;
  while (share.is_whole() && strip > 64 && kernel.slabs.lanes() < strip * max_workers()) strip /= 2;
  const int64_t inner = kernel.slabs.inner, strips = ceil_div(inner, strip);
  const RunFirstOrderSteps run_steps = find_first_order_steps(kernel);
  parallel_for(share, kernel.slabs.outer * strips,
               grain_for(kernel.slabs.length * std::min(inner, strip)), [&](Range range) {
                 const FlushSubnormals flush;
                 for (int64_t item = range.begin; item < range.end; ++item) {
                   const int64_t column = item % strips * strip;
                   StreamedSweep<Wide>(kernel, operands, item / strips * inner + column,
                                       std::min(strip, inner - column))
                       .run(run_steps);
                 }
               });
}

// A segment is one chunk of one lane, numbered chunk * lanes + lane.
template <class Wide>
class TiledSweep {
 public:
  TiledSweep(const Sweep& kernel, const Sweep::Arrays& operands)
      : kernel_(kernel),
        operands_(operands),
        lanes_(kernel.slabs.lanes()),
        starts_(static_cast<Wide*>(operands.scratch)),
        gains_(starts_ != nullptr ? starts_ + kernel.chunks() * lanes_ : nullptr),
        run_steps_(find_first_order_steps(kernel)),
        mover_(find_tile_mover(kernel.dtype)) {}

  void run() const {
    const int64_t last = kernel_.chunks() - 1;
    if (last > 0) {
      run_chunks(0, last, true);
      for (int64_t lane = 0; lane < lanes_; ++lane) carry(lane);
      run_chunks(0, last, false);
    }
    run_chunks(last, last + 1, false);
  }

 private:
  static constexpr int64_t kSteps = kTileWords / kWordsOf<Wide>;
  using Tile = double[kTileSize];

  struct Group {
    Lanes signal, of_coefficient[2];
    alignas(64) Tile signal_tile, gaps, coefficients[2], slopes[2];
    alignas(64) double state[2 * kGroupLanes], gain[2 * kGroupLanes];
  };

  int coefficient_count() const { return kernel_.rule == FirstOrderRule::Envelope ? 2 : 1; }

  void carry(int64_t lane) const {
    const FlushSubnormals flush;
    Wide state = initial_state<Wide>(operands_, lane);
    int64_t at = lane;
    for (int64_t chunk = 0; chunk + 1 < kernel_.chunks(); ++chunk, at += lanes_) {
      const Wide end = starts_[at];
      starts_[at] = state;
      state = state_after(state, gains_[at], end);
    }
    starts_[at] = state;
  }

  void run_chunks(int64_t begin, int64_t end, bool from_rest) const {
    const Grouping groups((end - begin) * lanes_, kernel_.steps_in(begin));
    parallel_for(groups.count, groups.grain(), [&](Range range) {
      const FlushSubnormals flush;
      Group group;
      for (int64_t index = range.begin; index < range.end; ++index) {
        const int64_t first = begin * lanes_ + index * groups.size;
        set_up(group, first, groups.lanes_in(index), from_rest);
        walk(group, kernel_.steps_in(begin), from_rest);
        hand_over(group, first, from_rest);
      }
    });
  }

  void set_up(Group& group, int64_t first, int count, bool from_rest) const {
    group.signal.count = count;
    group.signal.stride = kernel_.slabs.inner;
    for (int i = 0; i < group.signal.padded_count(); ++i) {
      const int64_t segment = first + std::min(i, count - 1), lane = segment % lanes_;
      const int64_t start = kernel_.start_of(segment / lanes_);
      group.signal.first[i] = kernel_.slabs.first_of(lane) + start * kernel_.slabs.inner;
      const Wide state = from_rest            ? Wide(0)
                         : starts_ != nullptr ? starts_[segment]
                                              : initial_state<Wide>(operands_, lane);
      LaneArray<Wide>{group.state}.set(0, i, state);
      LaneArray<Wide>{group.gain}.set(0, i, 1);
      for (int k = 0; k < coefficient_count(); ++k) {
        const FirstOrderCoefficient& coefficient = kernel_.coefficients[k];
        Lanes& lanes = group.of_coefficient[k];
        lanes.count = count;
        lanes.stride = coefficient.step;
        lanes.first[i] = coefficient.of_lane.offsets(lane)[0] + start * coefficient.step;
        LaneArray<Wide>{group.slopes[k]}.set(0, i, 0);
        if (coefficient.step != 0) continue;
        const auto value = kernel_.coefficient<Wide>(operands_, k, lanes.first[i]);
        for (int64_t step = 0; step < (kernel_.varies() ? kSteps : 1); ++step)
          LaneArray<Wide>{group.coefficients[k]}.set(step, i, value);
      }
    }
  }

  void walk(Group& group, int64_t length, bool from_rest) const {
    const bool is_backward = kernel_.is_backward != 0;
    const bool uses_gaps = operands_.gaps != nullptr && (is_backward || !from_rest);
    const int64_t ahead = (is_backward ? -2 : 2) * kSteps;
    for (int64_t done = 0; done < length; done += kSteps) {
      const int64_t steps = std::min(kSteps, length - done);
      const int64_t at = is_backward ? length - done - steps : done;
      mover_.load(operands_.input, group.signal, at, steps, ahead, group.signal_tile);
      if (uses_gaps && is_backward)
        mover_.load(operands_.gaps, group.signal, at, steps, ahead, group.gaps);
      for (int k = 0; k < coefficient_count(); ++k) {
        if (kernel_.coefficients[k].step == 0) continue;
        find_tile_mover(kernel_.coefficients[k].dtype)
            .load(operands_.coefficients[k], group.of_coefficient[k], at, steps, ahead,
                  group.coefficients[k]);
      }
      run_steps_({group.signal.count,
                  steps,
                  LaneArray<Wide>::kStride,
                  0,
                  group.signal_tile,
                  group.signal_tile,
                  uses_gaps ? group.gaps : nullptr,
                  {group.coefficients[0], group.coefficients[1]},
                  {group.slopes[0], group.slopes[1]},
                  group.state,
                  from_rest ? group.gain : nullptr});
      if (from_rest) continue;
      const auto store = [&](void* array, const double* tile) {
        if (array != nullptr) mover_.store(array, group.signal, at, steps, ahead, tile);
      };
      store(operands_.output, group.signal_tile);
      if (!is_backward) store(operands_.gaps, group.gaps);
      for (int k = 0; k < 2 && kernel_.varies(); ++k) store(operands_.slopes[k], group.slopes[k]);
    }
  }

  void hand_over(Group& group, int64_t first, bool from_rest) const {
    const int64_t first_of_last = (kernel_.chunks() - 1) * lanes_;
    for (int i = 0; i < group.signal.count; ++i) {
      const Wide state = LaneArray<Wide>{group.state}.get(0, i);
      if (from_rest) {
        starts_[first + i] = state;
        gains_[first + i] = LaneArray<Wide>{group.gain}.get(0, i);
        continue;
      }
      if (first >= first_of_last)
        put_unless_null(operands_.final, first + i - first_of_last, state);
      for (int k = 0; k < coefficient_count() && !kernel_.varies(); ++k)
        put_unless_null(operands_.slopes[k], first + i, LaneArray<Wide>{group.slopes[k]}.get(0, i));
    }
  }

  const Sweep& kernel_;
  const Sweep::Arrays& operands_;
  int64_t lanes_;
  Wide *starts_, *gains_;
  RunFirstOrderSteps run_steps_;
  TileMover mover_;
};

}  // namespace

void Sweep::sweep_on_cpu(const Arrays& operands, Share share) const {
  if (slabs.lanes() == 0) return;
  if (sums_serially()) return sum_serially(*this, operands);
  with_wide_type(dtype, [&]<class Wide>() {
    if (streams()) return stream_through<Wide>(*this, operands, share);
    TiledSweep<Wide>(*this, operands).run();
  });
}

}  // namespace reel::detail
