// Framed filters, with a row in each lane. The two frames round a step are kept in lanes too, so a
// coefficient costs a subtraction and a multiply-add. Backward, a lane counts as idle until it
// meets a gradient that is not zero, and no NaN can reach it before then.
#include "kernels/recursive/time_varying/cpu_frames.h"

#include <utility>

#include "core/platform/flush_subnormals.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/time_varying/cpu_frames.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/moves-inl.h"
#include "kernels/support/cpu/vectors-inl.h"

#ifndef REEL_FRAMED_STRETCH_DECLARED
#define REEL_FRAMED_STRETCH_DECLARED
namespace reel::detail {
constexpr int64_t kStretch = 128;
}  // namespace reel::detail
#endif

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

using Mask = hn::Mask<Doubles>;

// An array of vectors in scratch.
struct Vectors {
  double* words;

  HWY_INLINE Vector operator[](int64_t i) const { return hn::Load(Doubles(), words + i * kLanes); }
  HWY_INLINE void set(int64_t i, Vector value) const {
    hn::Store(value, Doubles(), words + i * kLanes);
  }
  HWY_INLINE Vectors from(int64_t i) const { return {words + i * kLanes}; }
  void clear(int64_t count) const { std::fill_n(words, count * kLanes, 0.0); }
};

// The coefficients of one step.
struct Blend {
  Vectors left, right;
  Vector share;

  HWY_INLINE Vector operator[](int64_t k) const {
    return hn::MulAdd(right[k] - left[k], share, left[k]);
  }
};

class Group {
 public:
  Group(const VaryingShape& shape, const void* coefficients, int64_t first_row, double* room)
      : order(shape.order),
        shape_(shape),
        coefficients_(coefficients),
        first_row_(first_row),
        rows_(std::min<int64_t>(kLanes, shape.rows - first_row)),
        free_{room} {
    for (int lane = 0; lane < kLanes; ++lane)
      starts_[lane] = shape.coefficients_of_row.offsets(row_of(lane))[0];
    for (Vectors& frame : frames_) frame = take(order);
  }

  Vectors take(int64_t count) { return std::exchange(free_, free_.from(round_up(count, kLanes))); }

  HWY_INLINE Blend at(FrameGrid::Place place) {
    const Vectors left = frame(place.frame);
    return {left, place.share != 0 ? frame(place.frame + 1) : left,
            hn::Set(Doubles(), place.share)};
  }
  HWY_INLINE Blend at(int64_t t) { return at(shape_.frames.place_of(t)); }

  // Between `count` entries of each row, from `first` on, and lanes.
  void load(const double* array, int64_t first, int64_t count, Vectors to) const {
    turn_in(count, to, [&](int lane) { return array + row_of(lane) * shape_.length + first; });
  }
  template <class T>
  void store(Vectors from, int64_t count, T* array, int64_t pitch, int64_t first) const {
    const hn::Rebind<T, Doubles> narrow;
    for (int64_t i = 0; i < count; i += kLanes) {
      Vector square[kLanes];
      for (int j = 0; j < kLanes; ++j) square[j] = from[i + j];
      transpose_square(Doubles(), square);
      for (int lane = 0; lane < rows_; ++lane)
        store_first(narrow_to<T>(square[lane]), narrow, array + row_of(lane) * pitch + first + i,
                    count - i);
    }
  }

  const int64_t order;

 private:
  int64_t row_of(int lane) const { return first_row_ + std::min<int64_t>(lane, rows_ - 1); }

  template <class Start>
  HWY_INLINE static void turn_in(int64_t count, Vectors to, Start start_of) {
    const hn::Rebind<std::remove_cvref_t<decltype(*start_of(0))>, Doubles> stored;
    for (int64_t i = 0; i < count; i += kLanes) {
      Vector square[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        square[lane] = i + kLanes <= count
                           ? load_wide(start_of(lane) + i)
                           : widen(load_first(stored, start_of(lane) + i, count - i));
      }
      transpose_square(Doubles(), square);
      for (int j = 0; j < kLanes; ++j) to.set(i + j, square[j]);
    }
  }

  HWY_INLINE Vectors frame(int64_t number) {
    if (HWY_UNLIKELY(held_[number & 1] != number)) fetch(number);
    return frames_[number & 1];
  }
  HWY_NOINLINE void fetch(int64_t number) {
    held_[number & 1] = number;
    if (shape_.coefficient_dtype == DType::Float32) return fetch_as<float>(number);
    fetch_as<double>(number);
  }
  template <class T>
  HWY_INLINE void fetch_as(int64_t number) {
    turn_in(order, frames_[number & 1], [&](int lane) {
      return static_cast<const T*>(coefficients_) + starts_[lane] + number * order;
    });
  }

  const VaryingShape& shape_;
  const void* coefficients_;
  int64_t first_row_, rows_, starts_[kLanes], held_[2] = {-1, -1};
  Vectors free_, frames_[2];
};

// One step of each recursion. `state` has a spare entry at its end, which backward is zero.

// The state is the past outputs, newest first. The newest comes last, since it is the one to wait
// for.
HWY_INLINE Vector direct_step(int64_t order, Blend a, Vectors state, Vector x) {
  for (int64_t k = order - 1; k > 0; --k) {
    x = hn::NegMulAdd(a[k], state[k], x);
    state.set(k, state[k - 1]);
  }
  x = hn::NegMulAdd(a[0], state[0], x);
  state.set(0, x);
  return x;
}

HWY_INLINE Vector direct_step_back(int64_t order, Blend a, Vectors state, Vector g, Mask is_idle) {
  g = g + state[0];
  for (int64_t k = 0; k < order; ++k)
    state.set(k, hn::NegMulAdd(hn::IfThenZeroElse(is_idle, a[k]), g, state[k + 1]));
  return g;
}

HWY_INLINE Vector lattice_step(int64_t order, Blend k, Vectors state, Vector f) {
  for (int64_t m = order - 1; m >= 0; --m) {
    const Vector reflection = k[m], held = state[m];
    f = hn::NegMulAdd(reflection, held, f);
    state.set(m + 1, hn::MulAdd(reflection, f, held));
  }
  state.set(0, f);
  return f;
}

HWY_INLINE Vector lattice_step_back(int64_t order, Blend k, Vectors state, Vector g, Mask is_idle) {
  g = g + state[0];
  for (int64_t m = 0; m < order; ++m) {
    const Vector reflection = hn::IfThenZeroElse(is_idle, k[m]), later = state[m + 1];
    g = hn::MulAdd(reflection, later, g);
    state.set(m, hn::NegMulAdd(reflection, g, later));
  }
  return g;
}

// Shares each step's terms between the two frames round it, for steps from the last to the first.
class FrameSums {
 public:
  FrameSums(const VaryingShape& shape, Group& group, void* result)
      : shape_(shape),
        group_(group),
        result_(result),
        sums_{group.take(shape.order), group.take(shape.order)},
        next_(shape.frames.count - 1) {
    for (const Vectors sums : sums_) sums.clear(round_up(shape.order, kLanes));
  }

  struct Adder {
    Vectors left, right;
    Vector share;
    Mask is_idle;
    bool has_right;

    HWY_INLINE void subtract(int64_t k, Vector term) const {
      term = hn::IfThenZeroElse(is_idle, term);
      left.set(k, hn::NegMulAdd(term, hn::Set(Doubles(), 1) - share, left[k]));
      if (has_right) right.set(k, hn::NegMulAdd(term, share, right[k]));
    }
  };

  HWY_INLINE Adder at(FrameGrid::Place place, Mask is_idle) {
    if (HWY_UNLIKELY(next_ > place.frame + 1)) finish_above(place.frame + 1);
    return {sums_[place.frame & 1], sums_[~place.frame & 1], hn::Set(Doubles(), place.share),
            is_idle, place.share != 0};
  }

  HWY_NOINLINE void finish_above(int64_t frame) {
    const int64_t order = shape_.order, pitch = shape_.frames.count * order;
    for (; next_ > frame; --next_) {
      const Vectors sums = sums_[next_ & 1];
      if (shape_.output_dtype == DType::Float32) {
        group_.store(sums, order, static_cast<float*>(result_), pitch, next_ * order);
      } else {
        group_.store(sums, order, static_cast<double*>(result_), pitch, next_ * order);
      }
      sums.clear(order);
    }
  }

 private:
  const VaryingShape& shape_;
  Group& group_;
  void* result_;
  Vectors sums_[2];
  int64_t next_;  // the last frame that is not yet written
};

// The inverse lattice, from y, over steps [begin, end). It leaves each step's state in `states`
// and its x in place of y. The states are right once it has run for `order` steps, or from step 0.
void invert_lattice(Group& group, int64_t begin, int64_t end, Vectors signal, Vectors states) {
  const int64_t order = group.order;
  states.clear(order);
  for (int64_t t = begin; t < end; ++t, states = states.from(order)) {
    const Blend k = group.at(t);
    Vector f = signal[t - begin], next = f;
    for (int64_t m = 0; m < order; ++m) {
      const Vector reflection = k[m], held = states[m];
      states.set(order + m, next);
      next = hn::MulAdd(reflection, f, held);
      f = hn::MulAdd(reflection, held, f);
    }
    signal.set(t - begin, f);
  }
}

}  // namespace

int64_t framed_lanes() { return kLanes; }

void filter_group(const VaryingShape& shape, const AllPole::Operands& operands, int64_t row,
                  double* room) {
  Group group(shape, operands.coefficients, row, room);
  const int64_t order = shape.order, stretches = ceil_div(shape.length, kStretch);
  const Vectors state = group.take(order + 1), signal = group.take(kStretch);
  const bool is_lattice = shape.form == Form::Lattice;
  state.clear(order + 1);
  Mask is_idle = hn::FirstN(Doubles(), kLanes);
  for (int64_t done = 0; done < stretches; ++done) {
    const int64_t begin = (shape.is_backward != 0 ? stretches - 1 - done : done) * kStretch,
                  count = std::min(kStretch, shape.length - begin);
    group.load(operands.input.as<double>(), begin, count, signal);
    for (int64_t i = 0; i < count && shape.is_backward == 0; ++i) {
      const Blend now = group.at(begin + i);
      signal.set(i, is_lattice ? lattice_step(order, now, state, signal[i])
                               : direct_step(order, now, state, signal[i]));
    }
    for (int64_t i = count - 1; i >= 0 && shape.is_backward != 0; --i) {
      const Blend now = group.at(begin + i);
      is_idle = hn::And(is_idle, hn::Eq(signal[i], hn::Zero(Doubles())));
      signal.set(i, is_lattice ? lattice_step_back(order, now, state, signal[i], is_idle)
                               : direct_step_back(order, now, state, signal[i], is_idle));
    }
    group.store(signal, count, operands.output.as<double>(), shape.length, begin);
  }
}

void sum_group(const VaryingShape& shape, const FrameGradient::Operands& operands, int64_t row,
               double* room) {
  Group group(shape, operands.coefficients, row, room);
  FrameSums sums(shape, group, operands.result);
  const int64_t order = shape.order;
  const Vectors later = group.take(order + 1), gradient = group.take(kStretch),
                signal = group.take(order + kStretch), states = group.take(0);
  later.clear(order + 1);
  Mask is_idle = hn::FirstN(Doubles(), kLanes);
  for (int64_t begin = (shape.length - 1) / kStretch * kStretch; begin >= 0; begin -= kStretch) {
    const int64_t count = std::min(kStretch, shape.length - begin), lead = std::min(order, begin);
    group.load(operands.gradient.as<double>(), begin, count, gradient);
    group.load(operands.signal.as<double>(), begin - lead, lead + count, signal);
    if (shape.form == Form::Lattice)
      invert_lattice(group, begin - lead, begin + count, signal, states);
    for (int64_t i = count - 1; i >= 0; --i) {
      const FrameGrid::Place place = shape.frames.place_of(begin + i);
      Vector g = gradient[i];
      is_idle = hn::And(is_idle, hn::Eq(g, hn::Zero(Doubles())));
      const FrameSums::Adder adder = sums.at(place, is_idle);
      if (shape.form == Form::Direct) {
        for (int64_t k = 0; k < std::min(order, lead + i); ++k)
          adder.subtract(k, g * signal[lead + i - 1 - k]);
        continue;
      }
      // This undoes lattice_step_back(), from its result down.
      const Blend k = group.at(place);
      const Vectors state = states.from((lead + i) * order);
      Vector f = signal[lead + i], above = hn::Zero(Doubles());
      for (int64_t m = order - 1; m >= 0; --m) {
        const Vector reflection = hn::IfThenZeroElse(is_idle, k[m]), own = later[m];
        f = hn::NegMulAdd(reflection, state[m], f);
        adder.subtract(m, hn::NegMulAdd(above, f, g * state[m]));
        later.set(m, hn::NegMulAdd(reflection, g, above));
        g = hn::NegMulAdd(reflection, above, g);
        above = own;
      }
    }
  }
  sums.finish_above(-1);
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(framed_lanes);
HWY_EXPORT(filter_group);
HWY_EXPORT(sum_group);

int64_t room_words(const VaryingShape& shape) {
  const int64_t order = round_up(shape.order + 1, kWidestVector),
                states = shape.form == Form::Lattice ? order * (order + kStretch) : 0;
  return (6 * order + 2 * kStretch + states) * kWidestVector;
}

template <class Operands, class Work>
void for_each_group(const VaryingShape& shape, const Operands& operands, Work work) {
  const int64_t lanes = HWY_DYNAMIC_DISPATCH(framed_lanes)(), groups = ceil_div(shape.rows, lanes);
  parallel_for(groups, grain_for(4 * shape.length * (4 + shape.order)), [&](Range range) {
    const FlushSubnormals flush;
    double* room =
        operands.scratch.template as<double>() + slot_of(range, groups) * room_words(shape);
    for (int64_t group = range.begin; group < range.end; ++group)
      work(shape, operands, group * lanes, room);
  });
}

}  // namespace

int64_t framed_scratch_bytes(const VaryingShape& shape) {
  return worker_slots(shape.rows) * room_words(shape) * 8;
}

void run_framed(const VaryingShape& shape, const AllPole::Operands& operands) {
  for_each_group(shape, operands, HWY_DYNAMIC_DISPATCH(filter_group));
}

int64_t FrameGradient::scratch_bytes(Device device) const {
  return device.is_cuda() ? 0 : framed_scratch_bytes(shape);
}

void FrameGradient::cpu(const Operands& operands) const {
  for_each_group(shape, operands, HWY_DYNAMIC_DISPATCH(sum_group));
}

}  // namespace reel::detail
#endif
