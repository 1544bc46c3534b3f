// Vectors run along time. The taps of a stretch are found first. Where a vector's samples all have
// the same lag, and with feedback one as long as the vector, each tap is a plain load. Other
// samples take the same arithmetic in one lane.
#include "core/platform/flush_subnormals.h"
#include "kernels/recursive/delay_line/delay_line.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/delay_line/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

constexpr int64_t kStretch = 256;

// One lane, with the operations of a vector that this file needs.
struct Lane {
  using V = double;
  template <class T>
  HWY_INLINE static V load(const T* from) {
    return *from;
  }
  template <class T>
  HWY_INLINE static void store(V value, T* to) {
    *to = static_cast<T>(value);
  }
  HWY_INLINE static V zero() { return 0; }
  /// total + a b, or the total where a is zero.
  HWY_INLINE static V plus(V total, V a, V b) {
    return a == 0 ? total : HWY_NATIVE_FMA ? std::fma(a, b, total) : total + a * b;
  }
};

struct Lanes {
  using V = Vector;
  template <class T>
  HWY_INLINE static V load(const T* from) {
    return load_wide(from);
  }
  template <class T>
  HWY_INLINE static void store(V value, T* to) {
    store_narrow(value, to);
  }
  HWY_INLINE static V zero() { return hn::Zero(Doubles()); }
  HWY_INLINE static V plus(V total, V a, V b) {
    return hn::IfThenElse(hn::Eq(a, zero()), total, hn::MulAdd(a, b, total));
  }
};

template <int kTaps>
struct Segment {
  alignas(64) double lags[kStretch], gains[kStretch], weights[kTaps][kStretch],
      slopes[kTaps][kStretch];
  const DelayLine& line;
  int64_t begin = 0, count = 0;  // in the signal

  explicit Segment(const DelayLine& own) : line(own) {}

  // What does not change with time is found once, for the row's longest stretch.
  void move_to(int64_t row, int64_t number, bool is_new_row, const void* delays,
               const void* all_gains, bool wants_slopes) {
    begin = line.past + number * kStretch;
    count = std::min(kStretch, line.length - begin);
    if (all_gains != nullptr && (is_new_row || line.gain.step != 0))
      read(line.gain, all_gains, row, gains);
    if (!is_new_row && line.delay.step == 0) return;
    const int64_t found = read(line.delay, delays, row, lags);
    for (int64_t i = 0; i < found; i += kLanes) find_taps(i, wants_slopes);
  }

  int64_t read(const Control& control, const void* array, int64_t row,
               double* HWY_RESTRICT values) const {
    const int64_t first = control.of_row.offsets(row)[0];
    if (control.step == 0) {
      const int64_t longest = round_up(std::min(kStretch, line.length - line.past), kLanes);
      std::fill_n(values, longest, load_as<double>(array, control.dtype, first));
      return longest;
    }
    const int64_t at = first + begin - line.past;
    if (control.dtype == DType::Float32) {
      std::copy_n(static_cast<const float*>(array) + at, count, values);
    } else {
      std::copy_n(static_cast<const double*>(array) + at, count, values);
    }
    std::fill(values + count, values + round_up(count, kLanes), 0.0);
    return count;
  }

  // As DelayLine::taps_for.
  HWY_INLINE void find_taps(int64_t i, bool wants_slopes) {
    const Doubles d;
    const auto all = [&](double value) HWY_ATTR { return hn::Set(d, value); };
    const Vector wanted = hn::Load(d, lags + i), least = all(line.feeds_back),
                 most = all(static_cast<double>(line.max_delay)), one = all(1), none = all(0);
    const Vector held = hn::IfThenElse(hn::Lt(wanted, least), least,
                                       hn::IfThenElse(hn::Gt(wanted, most), most, wanted));
    const Vector known = hn::IfThenElse(hn::Eq(wanted, wanted), held, least);
    const auto put = [&](double(&to)[kTaps][kStretch], auto... values) HWY_ATTR {
      int tap = 0;
      (hn::Store(values, d, to[tap++] + i), ...);
    };
    const Vector whole = kTaps == 1 ? hn::Round(known)
                                    : hn::Min(hn::Floor(known), all(line.last_gap())),
                 s = held - whole;
    const Vector moves =
        hn::IfThenElseZero(hn::Eq(held, wanted), all(line.max_delay > line.feeds_back ? 1 : 0));
    hn::Store(whole, d, lags + i);
    if constexpr (kTaps == 1) {
      put(weights, hn::MulAdd(held, none, one));
      if (wants_slopes) put(slopes, none);
    } else if constexpr (kTaps == 2) {
      put(weights, one - s, s);
      if (wants_slopes) put(slopes, hn::Neg(moves), moves);
    } else {
      const auto is_cubic = hn::Gt(whole, least);
      const auto either = [&](Vector cubic, Vector linear)
                              HWY_ATTR { return hn::IfThenElse(is_cubic, cubic, linear); };
      const Vector inner = s * (s - one), outer = (s + one) * (s - all(2)), rise = s + s - one,
                   sixth = all(1.0 / 6), half = all(0.5);
      hn::Store(either(whole - one, whole), d, lags + i);
      put(weights, either(inner * (all(2) - s) * sixth, one - s),
          either(outer * (s - one) * half, s), either(hn::Neg(outer) * s * half, none),
          either(inner * (s + one) * sixth, none));
      if (!wants_slopes) return;
      put(slopes, moves * either((rise * (all(2) - s) - inner) * sixth, all(-1)),
          moves * either((rise * (s - one) + outer) * half, one),
          moves * either((rise * s + outer) * all(-0.5), none),
          moves * either((rise * (s + one) + inner) * sixth, none));
    }
  }

  // Calls step.operator()<Lanes>(i, nearest, taps) or the same for each Lane, for the vector at i.
  // `nearest` is the place of the first tap, and `taps` the number that lie in the line.
  template <bool kGoesBack, class Step>
  HWY_INLINE void for_vector(int64_t i, const Step& step) const {
    const auto lag = static_cast<int64_t>(lags[i]);
    const int64_t nearest = begin + i - lag;
    const bool is_even =
        kLanes > 1 && i + kLanes <= count &&
        hn::AllTrue(Doubles(), hn::Eq(hn::Load(Doubles(), lags + i), hn::Set(Doubles(), lags[i])));
    if (HWY_LIKELY(is_even && nearest + 1 >= kTaps && lag >= line.feeds_back * kLanes))
      return step.template operator()<Lanes>(i, nearest, kTaps);
    const int64_t lanes = std::min<int64_t>(kLanes, count - i);
    for (int64_t done = 0; done < lanes; ++done) {
      const int64_t at = i + (kGoesBack ? lanes - 1 - done : done),
                    own = begin + at - static_cast<int64_t>(lags[at]);
      step.template operator()<Lane>(at, own, own + 1);
    }
  }

  template <class L, class T>
  HWY_INLINE static auto weighed(const double (&by)[kTaps][kStretch], int64_t i, const T* samples,
                                 int64_t nearest, int64_t taps) {
    auto total = L::zero();
    REEL_SIMD_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      if (tap < taps)
        total = L::plus(total, L::load(by[tap] + i), L::load(samples + nearest - tap));
    }
    return total;
  }
};

int64_t stretches_of(const DelayLine& line) { return ceil_div(line.length - line.past, kStretch); }

// Stretches [first, last) of a row.
template <class T, int kTaps>
void run_forward(const DelayLine& line, const Delay::Operands& operands, int64_t row, int64_t first,
                 int64_t last) {
  const T* x = operands.x.as<T>() + row * line.length;
  T* y = operands.y.as<T>() + row * (line.length - line.left_out());
  double* fed = line.feeds_back == 0 ? nullptr
                                     : (operands.wide_y != nullptr ? operands.wide_y.as<double>()
                                                                   : operands.y.as<double>()) +
                                           row * line.length;
  if (fed != nullptr && y != x) std::copy_n(x, line.past, y);
  if (operands.wide_y != nullptr) std::copy_n(x, line.past, fed);
  Segment<kTaps> stretch(line);
  for (int64_t number = first; number < last; ++number) {
    stretch.move_to(row, number, number == first, operands.delays, operands.gains, false);
    const auto step = [&, begin = stretch.begin]<class L>(int64_t i, int64_t nearest,
                                                          int64_t taps) HWY_ATTR {
      if (fed == nullptr)
        return L::store(stretch.template weighed<L>(stretch.weights, i, x, nearest, taps),
                        y + (begin - line.past) + i);
      const auto value =
          L::plus(L::load(x + begin + i), L::load(stretch.gains + i),
                  stretch.template weighed<L>(stretch.weights, i, fed, nearest, taps));
      L::store(value, fed + begin + i);
      L::store(value, y + begin + i);
    };
    for (int64_t i = 0; i < stretch.count; i += kLanes) stretch.template for_vector<false>(i, step);
  }
}

// `sums` gathers the gradient of the line's samples. With feedback that is y's whole gradient,
// which is complete by the time that the walk from the end reaches it.
template <class T, int kTaps>
void run_backward(const DelayLine& line, const DelayBackward::Operands& operands, int64_t row,
                  double* sums) {
  const T* dy = operands.dy.as<T>() + row * line.length;
  const bool feeds_back = line.feeds_back != 0,
             has_controls = operands.by_delay != nullptr || operands.by_gain != nullptr;
  const int64_t passed = feeds_back ? line.length : line.past;
  std::fill(std::copy_n(dy, passed, sums), sums + line.length, 0.0);
  Segment<kTaps> stretch(line);
  alignas(64) double by_delay[kStretch], by_gain[kStretch];
  for (int64_t number = stretches_of(line) - 1; number >= 0; --number) {
    stretch.move_to(row, number, number + 1 == stretches_of(line), operands.delays, operands.gains,
                    operands.by_delay != nullptr);
    const auto step = [&, begin = stretch.begin]<class L>(int64_t i, int64_t nearest,
                                                          int64_t taps) HWY_ATTR {
      const auto g = feeds_back ? L::load(sums + begin + i) : L::load(dy + begin + i);
      const auto read = feeds_back ? L::plus(L::zero(), g, L::load(stretch.gains + i)) : g;
      REEL_SIMD_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        if (tap < taps)
          L::store(L::plus(L::load(sums + nearest - tap), read, L::load(stretch.weights[tap] + i)),
                   sums + nearest - tap);
      }
      if (!has_controls) return;
      const auto weighed = [&](const auto& by) HWY_ATTR {
        return feeds_back
                   ? stretch.template weighed<L>(
                         by, i, operands.samples.as<double>() + row * line.length, nearest, taps)
                   : stretch.template weighed<L>(
                         by, i, operands.samples.as<T>() + row * line.length, nearest, taps);
      };
      if (operands.by_delay != nullptr)
        L::store(L::plus(L::zero(), read, weighed(stretch.slopes)), by_delay + i);
      if (operands.by_gain != nullptr)
        L::store(L::plus(L::zero(), g, weighed(stretch.weights)), by_gain + i);
    };
    for (int64_t i = (stretch.count - 1) / kLanes * kLanes; i >= 0; i -= kLanes)
      stretch.template for_vector<true>(i, step);
    const auto put = [&](const double* values, void* array, DType dtype) HWY_ATTR {
      const int64_t at = row * (line.length - line.past) + number * kStretch;
      if (array != nullptr && dtype == DType::Float32)
        std::copy_n(values, stretch.count, static_cast<float*>(array) + at);
      if (array != nullptr && dtype == DType::Float64)
        std::copy_n(values, stretch.count, static_cast<double*>(array) + at);
    };
    put(by_delay, operands.by_delay, line.delay.dtype);
    put(by_gain, operands.by_gain, line.gain.dtype);
  }
  if (operands.dx != nullptr)
    std::copy_n(sums, line.length, operands.dx.as<T>() + row * line.length);
}

template <class Visit>
void with_line_types(const DelayLine& line, Visit visit) {
  with_floating_type(line.dtype, [&]<class T>() {
    if (line.taps == 1) return visit.template operator()<T, 1>();
    line.taps == 2 ? visit.template operator()<T, 2>() : visit.template operator()<T, 4>();
  });
}

}  // namespace

// Without feedback, a row is shared out too.
void delay_forward(const DelayLine& line, const Delay::Operands& operands) {
  const int64_t stretches = stretches_of(line),
                each = line.feeds_back != 0 ? std::max<int64_t>(stretches, 1) : 32;
  const int64_t parts = std::max<int64_t>(ceil_div(stretches, each), 1);
  parallel_for(line.rows * parts, grain_for(4 * line.length / parts), [&](Range range) {
    const FlushSubnormals flush;
    with_line_types(line, [&]<class T, int kTaps>() {
      for (int64_t item = range.begin; item < range.end; ++item)
        run_forward<T, kTaps>(line, operands, item / parts, item % parts * each,
                              std::min(stretches, (item % parts + 1) * each));
    });
  });
}

void delay_backward(const DelayLine& line, const DelayBackward::Operands& operands) {
  parallel_for(line.rows, grain_for(8 * line.length), [&](Range range) {
    const FlushSubnormals flush;
    double* sums =
        operands.scratch.as<double>() + slot_of(range, line.rows) * round_up(line.length, 8);
    with_line_types(line, [&]<class T, int kTaps>() {
      for (int64_t row = range.begin; row < range.end; ++row)
        run_backward<T, kTaps>(line, operands, row, sums);
    });
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(delay_forward);
HWY_EXPORT(delay_backward);

void Delay::cpu(const Operands& operands) const {
  HWY_DYNAMIC_DISPATCH(delay_forward)(line, operands);
}
void DelayBackward::cpu(const Operands& operands) const {
  HWY_DYNAMIC_DISPATCH(delay_backward)(line, operands);
}

}  // namespace reel::detail
#endif
