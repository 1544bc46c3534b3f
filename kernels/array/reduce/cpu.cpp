// One loop serves every layout: it folds rows into an array of running states, which the compiler
// vectorises. With a short inner axis, several steps of the reduced axis form one such row. Short
// rows without one, and the search for a place along a row, have quicker loops.
#include "core/launch/parallel.h"
#include "kernels/array/reduce/reduce.h"

#define HWY_TARGET_INCLUDE "kernels/array/reduce/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#ifndef REEL_REDUCE_FOLD_DECLARED
#define REEL_REDUCE_FOLD_DECLARED
namespace reel::detail {

/// states[i] takes in element at + row * stride + i, for each row and each i below width. That
/// element's position along the reduced axis is position + row * steps + i / inner.
struct RowFold {
  void* states;
  const void* x;
  int64_t at, rows, stride, width, position, steps, inner;
};
using FoldLoop = void (*)(const RowFold&);

/// Writes the results of some whole rows, which are short and have no inner axis.
using RowsLoop = void (*)(void* results, const void* x, int64_t rows, int64_t length);
/// The place of the extreme in a run of at least kShortestSearch elements.
using SearchLoop = int64_t (*)(const void* x, int64_t count);
struct ReduceLoops {
  FoldLoop fold;
  RowsLoop short_rows;
  SearchLoop search;
};

constexpr int64_t kNarrowRow = 64, kShortRow = 128, kShortRowsBlock = 2048, kShortestSearch = 16;

}  // namespace reel::detail
#endif

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

template <class Reducer, class Width>
HWY_INLINE void fold_into(typename Reducer::State* HWY_RESTRICT states, const RowFold& fold,
                          Width width) {
  const auto* HWY_RESTRICT x = static_cast<const typename Reducer::Element*>(fold.x);
  for (int64_t row = 0; row < fold.rows; ++row) {
    const int64_t at = fold.at + row * fold.stride, position = fold.position + row * fold.steps;
    for (int64_t i = 0; i < width; ++i) {
      const int64_t step = fold.steps == 1 ? 0 : fold.inner == 1 ? i : i / fold.inner;
      states[i] = Reducer::combine(states[i], Reducer::load(x[at + i], position + step));
    }
  }
}

template <class Reducer>
void fold_rows(const RowFold& fold) {
  using State = typename Reducer::State;
  auto* states = static_cast<State*>(fold.states);
  if constexpr (std::is_floating_point_v<State>) {
    if (fold.width == kNarrowRow) {  // A known width keeps the states in registers.
      State local[kNarrowRow];
      std::copy_n(states, kNarrowRow, local);
      fold_into<Reducer>(local, fold, std::integral_constant<int64_t, kNarrowRow>());
      std::copy_n(local, kNarrowRow, states);
      return;
    }
  }
  fold_into<Reducer>(states, fold, fold.width);
}

// Rows of even length are halved all at once, by combining neighbours. Then the rows are what runs
// side by side.
template <class Reducer>
void reduce_short_rows(void* results, const void* given, int64_t rows, int64_t length) {
  using T = typename Reducer::Element;
  const auto* x = static_cast<const T*>(given);
  T halves[2][kShortRowsBlock / 2];
  for (int turn = 0; length % 2 == 0; ++turn, length /= 2) {
    const T* HWY_RESTRICT from = x;
    T* HWY_RESTRICT to = halves[turn % 2];
    for (int64_t i = 0; i < rows * length / 2; ++i)
      to[i] = Reducer::combine(from[2 * i], from[2 * i + 1]);
    x = halves[turn % 2];
  }
  T* HWY_RESTRICT extremes = static_cast<T*>(results);
  for (int64_t row = 0; row < rows; ++row) extremes[row] = x[row * length];
  for (int64_t step = 1; step < length; ++step) {
    for (int64_t row = 0; row < rows; ++row)
      extremes[row] = Reducer::combine(extremes[row], x[row * length + step]);
  }
}

// Each row's extreme is found first, and then its first place.
template <class Reducer>
void search_short_rows(void* results, const void* given, int64_t rows, int64_t length) {
  using T = typename Reducer::Element;
  T extremes[kShortRowsBlock / 2];
  int32_t places[kShortRowsBlock / 2];
  reduce_short_rows<typename Reducer::Extreme>(extremes, given, rows, length);
  std::fill_n(places, rows, length - 1);
  for (auto step = static_cast<int32_t>(length - 2); step >= 0; --step) {
    for (int64_t row = 0; row < rows; ++row) {
      const T x = static_cast<const T*>(given)[row * length + step];
      const bool is_equal = x == extremes[row], wins = is_equal | is_nan(x);
      places[row] = wins ? step : places[row];
    }
  }
  std::copy_n(places, rows, static_cast<int64_t*>(results));
}

// Likewise for one long run. The last vector overlaps the one before.
template <class T, bool kLargest>
int64_t search(const void* given, int64_t count) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<T, kShortestSearch> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const T* x = static_cast<const T*>(given);
  auto best = hn::LoadU(d, x + count - kLanes);
  auto nans = hn::IsNaN(best);
  for (int64_t i = 0; i + kLanes < count; i += kLanes) {
    const auto next = hn::LoadU(d, x + i);
    best = kLargest ? hn::Max(best, next) : hn::Min(best, next);
    nans = hn::Or(nans, hn::IsNaN(next));
  }
  if (!hn::AllFalse(d, nans)) return std::find_if(x, x + count, is_nan<T>) - x;
  T lanes[kLanes];
  hn::StoreU(best, d, lanes);
  T extreme = lanes[0];
  for (const T lane : lanes) extreme = kLargest ? std::max(extreme, lane) : std::min(extreme, lane);
  for (int64_t done = 0;; done += kLanes) {
    const int64_t i = std::min(done, count - kLanes);
    const intptr_t lane = hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, x + i), hn::Set(d, extreme)));
    if (lane >= 0 || i == count - kLanes) return i + std::max<intptr_t>(lane, 0);
  }
}

}  // namespace

ReduceLoops find_reduce_loops(const Reduce& kernel) {
  ReduceLoops loops{};
  with_reducer(kernel, [&]<class Reducer>() {
    loops.fold = &fold_rows<Reducer>;
    using T = typename Reducer::Element;
    if (kernel.inner != 1 || kernel.length < 2) return;
    if constexpr (std::is_floating_point_v<typename Reducer::State>) {
      if (kernel.length <= kShortRow) loops.short_rows = &reduce_short_rows<Reducer>;
    } else if constexpr (std::is_floating_point_v<T>) {
      if (kernel.length < kShortestSearch) loops.short_rows = &search_short_rows<Reducer>;
      loops.search = kernel.reduction == Reduction::ArgMax ? &search<T, true> : &search<T, false>;
    }
  });
  return loops;
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(find_reduce_loops);

constexpr int64_t kWideRow = 512;

// Leaves in states[0, width) the reductions of steps [begin, end) of `width` adjacent columns.
template <class Reducer>
void reduce_part(FoldLoop loop, RowFold fold, int64_t begin, int64_t end) {
  auto* states = static_cast<typename Reducer::State*>(fold.states);
  const int64_t width = fold.width;
  const bool is_narrow = fold.inner <= kNarrowRow / 2 && (end - begin) * width >= 2 * kNarrowRow;
  fold.steps = is_narrow ? kNarrowRow / width : 1;
  fold.width = fold.steps * width;
  fold.stride = fold.steps * fold.inner;
  fold.rows = (end - begin) / fold.steps;
  fold.position = begin;
  fold.at += begin * fold.inner;
  std::fill_n(states, fold.width, Reducer::identity());
  loop(fold);
  if (!is_narrow) return;

  fold.at += fold.rows * fold.stride;
  fold.position += fold.rows * fold.steps;
  fold.rows = 1;
  fold.width = (end - fold.position) * width;
  loop(fold);
  for (int64_t steps = fold.steps; steps > 1; steps = ceil_div(steps, 2)) {
    const int64_t upper = ceil_div(steps, 2) * width;
    for (int64_t i = 0; upper + i < steps * width; ++i) {
      states[i] = Reducer::combine(states[i], states[upper + i]);
    }
  }
}

template <class Reducer>
void reduce_all(const Reduce& kernel, const Reduce::Operands& operands, const ReduceLoops& loops) {
  using State = typename Reducer::State;
  const int64_t inner = kernel.inner, parts = kernel.parts(), part_length = kernel.part_length();
  const int64_t strips = ceil_div(inner, kWideRow);
  auto* result = operands.result.as<typename Reducer::Result>();
  auto* partials = operands.partials.as<State>();

  const int64_t cost = std::min(kernel.length, part_length) * std::min(inner, kWideRow);
  parallel_for(kernel.outer * parts * strips, grain_for(cost), [&](Range range) {
    State states[kWideRow];
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int64_t slab_part = strips == 1 ? item : item / strips;
      const int64_t column = (item - slab_part * strips) * kWideRow;
      const int64_t slab = parts == 1 ? slab_part : slab_part / parts;
      const int64_t begin = (slab_part - slab * parts) * part_length;
      const int64_t width = std::min(kWideRow, inner - column);
      const RowFold fold{states, operands.x, slab * kernel.length * inner + column, 0, 0, width, 0,
                         0,      inner};
      const int64_t end = std::min(kernel.length, begin + part_length);
      if (loops.search != nullptr && end - begin >= kShortestSearch) {
        const auto* row = operands.x.as<typename Reducer::Element>() + fold.at;
        const int64_t place = begin + loops.search(row + begin, end - begin);
        states[0] = Reducer::load(row[place], place);
      } else {
        reduce_part<Reducer>(loops.fold, fold, begin, end);
      }
      for (int64_t i = 0; i < width; ++i) {
        const int64_t at = slab_part * inner + column + i;
        if (parts == 1) {
          result[at] = Reducer::finish(states[i]);
        } else {
          partials[at] = states[i];
        }
      }
    }
  });
  if (parts == 1) return;

  parallel_for(kernel.outer * inner, grain_for(parts), [&](Range range) {
    for (int64_t output = range.begin; output < range.end; ++output) {
      const State* first = partials + output / inner * parts * inner + output % inner;
      State total = first[0];
      for (int64_t part = 1; part < parts; ++part)
        total = Reducer::combine(total, first[part * inner]);
      result[output] = Reducer::finish(total);
    }
  });
}

}  // namespace

void Reduce::cpu(const Operands& operands) const {
  const ReduceLoops loops = HWY_DYNAMIC_DISPATCH(find_reduce_loops)(*this);
  with_reducer(*this, [&]<class Reducer>() {
    if (loops.short_rows == nullptr) return reduce_all<Reducer>(*this, operands, loops);
    parallel_for(outer, grain_for(length), [&](Range range) {
      for (int64_t row = range.begin, rows = kShortRowsBlock / length; row < range.end;
           row += rows) {
        loops.short_rows(operands.result.as<typename Reducer::Result>() + row,
                         operands.x.as<typename Reducer::Element>() + row * length,
                         std::min(rows, range.end - row), length);
      }
    });
  });
}

}  // namespace reel::detail
#endif
