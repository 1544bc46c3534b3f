// Vectors run along the rows, whose real and imaginary parts lie apart. The columns are eliminated
// a vector's width at a time within a block of them. The rest of each row then takes all the
// block's steps in registers, in the same order, so the blocks change no bit.
#include "kernels/linear/solve/solve.h"

#define HWY_TARGET_INCLUDE "kernels/linear/solve/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/linear/solve/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

template <class Wide>
class System {
 public:
  System(const Solve& kernel, double* room, int64_t columns)
      : size_(kernel.size),
        pitch_(kernel.pitch()),
        start_(round_up(size_, kLanes)),
        width_(start_ + columns) {
    for (int64_t i = 0; i < size_; ++i) rows_[i] = room + i * pitch_ * kWordsOf<Wide>;
  }

  template <class T>
  void load(const T* a, Solve::Strides of_a, const T* b, Solve::Strides of_b) {
    for (int64_t i = 0; i < size_; ++i) {
      for (const int64_t end : {start_, round_up(width_, kLanes)})
        store(i, end - kLanes, Pack<Wide>::zero());
      for (int64_t j = 0; j < size_; ++j)
        set(i, j, convert<Wide>(a[i * of_a.row + j * of_a.column]));
      for (int64_t j = start_; j < width_; ++j)
        set(i, j, convert<Wide>(b[i * of_b.row + (j - start_) * of_b.column]));
    }
  }

  // Leaves the upper triangle in place, and minus the multipliers below it.
  void eliminate() {
    for (int64_t block = 0; block < size_; block += kBlock) {
      const int64_t end = std::min(size_, block + kBlock), rest = round_up(end, kLanes);
      for (int64_t first = block; first < end; first += kLanes) {
        const int64_t last = std::min(end, first + kLanes);
        for (int64_t k = first; k < last; ++k) eliminate_in_panel(first, k);
        take_steps(first, last, first + kLanes, rest);
      }
      take_steps(block, end, rest, width_);
    }
  }

  bool is_regular() const {
    for (int64_t k = 0; k < size_; ++k) {
      double taken = 0;
      for (int64_t j = 0; j < k; ++j) taken += size_at(k, j) * size_at(j, k);
      if (Solve::is_singular(size_at(k, k), taken)) return false;
    }
    return true;
  }

  // A solved row is kept negated, so that add_rows() takes it off.
  template <class T>
  void substitute(T* x, int64_t stride) {
    for (int64_t i = size_ - 1; i >= 0; --i) {
      const Wide factor = Wide(-1) / at(i, i);
      add_rows(i, i + 1, size_, start_, width_);
      for (int64_t j = start_; j < width_; j += kLanes)
        store(i, j, vector_at(i, j).times(all(factor)));
      for (int64_t j = start_; j < width_; ++j) x[i * stride + j - start_] = convert<T>(-at(i, j));
    }
  }

 private:
  static constexpr int64_t kBlock = 16;
  static constexpr int kRowsTogether = kIsComplex<Wide> ? 1 : 3;  // as many as fill the registers

  HWY_INLINE Wide at(int64_t i, int64_t j) const {
    if constexpr (kIsComplex<Wide>) {
      return {rows_[i][j], rows_[i][pitch_ + j]};
    } else {
      return rows_[i][j];
    }
  }
  HWY_INLINE double size_at(int64_t i, int64_t j) const {
    return std::fabs(rows_[i][j]) + (kIsComplex<Wide> ? std::fabs(rows_[i][pitch_ + j]) : 0);
  }
  HWY_INLINE void set(int64_t i, int64_t j, Wide value) {
    rows_[i][j] = convert<double>(value);
    if constexpr (kIsComplex<Wide>) rows_[i][pitch_ + j] = value.im;
  }
  HWY_INLINE static Pack<Wide> all(Wide value) {
    if constexpr (kIsComplex<Wide>) {
      return {hn::Set(Doubles(), value.re), hn::Set(Doubles(), value.im)};
    } else {
      return {hn::Set(Doubles(), value)};
    }
  }
  HWY_INLINE Pack<Wide> vector_at(int64_t i, int64_t j) const {
    Pack<Wide> pack = Pack<Wide>::zero();
    pack.re = hn::Load(Doubles(), rows_[i] + j);
    if constexpr (kIsComplex<Wide>) pack.im = hn::Load(Doubles(), rows_[i] + pitch_ + j);
    return pack;
  }
  HWY_INLINE void store(int64_t i, int64_t j, Pack<Wide> pack) {
    hn::Store(pack.re, Doubles(), rows_[i] + j);
    if constexpr (kIsComplex<Wide>) hn::Store(pack.im, Doubles(), rows_[i] + pitch_ + j);
  }

  void eliminate_in_panel(int64_t first, int64_t k) {
    int64_t best = k;
    double largest = size_at(k, k);
    for (int64_t i = k + 1; i < size_; ++i) {
      best = size_at(i, k) > largest ? i : best;
      largest = std::max(largest, size_at(i, k));
    }
    std::swap(rows_[k], rows_[best]);
    const Wide inverse = Wide(-1) / at(k, k);
    const Pack<Wide> pivot_row = vector_at(k, first);
    const auto is_done = hn::FirstN(Doubles(), k - first),
               is_own = hn::AndNot(is_done, hn::FirstN(Doubles(), k - first + 1));
    const auto merged = [&](Vector old, Vector factor, Vector updated) HWY_ATTR {
      return hn::IfThenElse(is_done, old, hn::IfThenElse(is_own, factor, updated));
    };
    for (int64_t i = k + 1; i < size_; ++i) {
      const Pack<Wide> factor = all(at(i, k) * inverse), old = vector_at(i, first);
      Pack<Wide> row = old.plus(factor, pivot_row);
      row.re = merged(old.re, factor.re, row.re);
      if constexpr (kIsComplex<Wide>) row.im = merged(old.im, factor.im, row.im);
      store(i, first, row);
    }
  }

  // Gives columns [j, stop) the steps of the pivots [begin, end).
  void take_steps(int64_t begin, int64_t end, int64_t j, int64_t stop) {
    for (int64_t i = begin + 1; i < size_ && j < stop;) {
      if (i < end || i + kRowsTogether > size_) {
        add_rows(i, begin, std::min(i, end), j, stop);
        ++i;
      } else {
        add_rows<kRowsTogether>(i, begin, end, j, stop);
        i += kRowsTogether;
      }
    }
  }

  // In columns [j, stop), adds row k times entry k of row i to that row, for each k in [begin,
  // end). It does the same for the rows after i, up to kRows.
  template <int kRows = 1, int kVectors = 4>
  HWY_INLINE void add_rows(int64_t i, int64_t begin, int64_t end, int64_t j, int64_t stop) {
    for (; j + (kVectors - 1) * kLanes < stop; j += kVectors * kLanes)
      add_vectors<kRows, kVectors>(i, begin, end, j);
    if constexpr (kVectors > 1) add_rows<kRows, 1>(i, begin, end, j, stop);
  }

  template <int kRows, int kVectors>
  HWY_INLINE void add_vectors(int64_t i, int64_t begin, int64_t end, int64_t j) {
    Pack<Wide> sums[kRows * kVectors];
    REEL_SIMD_UNROLL
    for (int n = 0; n < kRows * kVectors; ++n)
      sums[n] = vector_at(i + n % kRows, j + n / kRows * kLanes);
    for (int64_t k = begin; k < end; ++k) {
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Pack<Wide> pivot_row = vector_at(k, j + v * kLanes);
        if constexpr (kRows > 1) REEL_KEEP_IN_REGISTER(pivot_row.re);
        REEL_SIMD_UNROLL
        for (int row = 0; row < kRows; ++row)
          sums[v * kRows + row] = sums[v * kRows + row].plus(all(at(i + row, k)), pivot_row);
      }
    }
    REEL_SIMD_UNROLL
    for (int n = 0; n < kRows * kVectors; ++n)
      store(i + n % kRows, j + n / kRows * kLanes, sums[n]);
  }

  int64_t size_, pitch_;
  int64_t start_, width_;  // where the right-hand sides start and end
  double* rows_[Solve::kLargest];
};

}  // namespace

void solve_item(const Solve& kernel, const Solve::Operands& operands, int64_t item, double* room) {
  const int64_t matrix = item / kernel.strips(), column = item % kernel.strips() * Solve::kStrip;
  const auto at = kernel.batches.offsets(matrix);
  with_inexact_type(kernel.dtype, [&]<class T>() {
    System<WideOf<T>> system(kernel, room,
                             std::min(int64_t{Solve::kStrip}, kernel.columns - column));
    system.load(operands.a.as<T>() + at[0], kernel.a,
                operands.b.as<T>() + at[1] + column * kernel.b.column, kernel.b);
    system.eliminate();
    if (operands.is_regular != nullptr && column == 0)
      operands.is_regular.as<bool>()[matrix] = system.is_regular();
    system.substitute(operands.x.as<T>() + matrix * kernel.size * kernel.columns + column,
                      kernel.columns);
  });
}

void solve_part(const Solve& kernel, const Solve::Operands& operands, int64_t part, double* room) {
  if (!kernel.suits_lanes()) return solve_item(kernel, operands, part, room);
  with_wide_type(kernel.dtype, [&]<class Wide>() {
    SystemsInLanes<Wide>(kernel, room).solve(operands, part * kGroupLanes);
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(solve_part);

void Solve::cpu(const Operands& operands) const {
  const bool in_lanes = suits_lanes();
  const int64_t count = in_lanes ? ceil_div(batches.count, kGroupLanes) : items();
  parallel_for(
      count, grain_for(size * pitch() * (size + 16) / (in_lanes ? 2 : 4)), [&](Range range) {
        double* room = operands.scratch.as<double>() + slot_of(range, count) * cpu_room_bytes() / 8;
        for (int64_t item = range.begin; item < range.end; ++item)
          HWY_DYNAMIC_DISPATCH(solve_part)(*this, operands, item, room);
      });
}

}  // namespace reel::detail
#endif
