// Small systems side by side, one in each lane. A lane takes its own pivot by exchanging rows under
// a mask. Included once for each target.
#if defined(REEL_SOLVE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SOLVE_LANES_INL_H
#undef REEL_SOLVE_LANES_INL_H
#else
#define REEL_SOLVE_LANES_INL_H
#endif

#include "kernels/linear/solve/solve.h"
#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

template <class Wide>
class SystemsInLanes {
  using P = Pack<Wide>;

 public:
  /// The room holds [a b], row by row, as a tile's steps.
  SystemsInLanes(const Solve& kernel, double* room)
      : kernel_(kernel), size_(kernel.size), width_(kernel.size + kernel.columns), room_(room) {}

  /// The group of systems from that one on.
  void solve(const Solve::Operands& operands, int64_t first) {
    const int count =
        static_cast<int>(std::min<int64_t>(kGroupLanes, kernel_.batches.count - first));
    const int64_t columns = kernel_.columns;
    // A transposed matrix is read along its columns.
    const bool is_transposed = kernel_.a.row == 1;
    Lanes a{count, is_transposed ? 1 : kernel_.a.column, {}}, b{count, kernel_.b.column, {}},
        x{count, 1, {}};
    for (int lane = 0; lane < count; ++lane) {
      const auto at = kernel_.batches.offsets(first + lane);
      a.first[lane] = at[0];
      b.first[lane] = at[1];
      x.first[lane] = (first + lane) * size_ * columns;
    }
    for (Lanes* each : {&a, &b, &x}) each->pad();
    const TileMover mover = find_tile_mover(kernel_.dtype);
    const int64_t bytes = size_of(kernel_.dtype);
    double* const room = room_;
    for (int64_t i = 0; i < size_; ++i) {
      mover.load(
          operands.a.as<char>() + i * (is_transposed ? kernel_.a.column : kernel_.a.row) * bytes, a,
          0, size_, 0, at(i, 0));
      mover.load(operands.b.as<char>() + i * kernel_.b.row * bytes, b, 0, columns, 0, at(i, size_));
    }
    for (int lane = 0; lane < count; lane += kLanes, room_ += kLanes) {
      for (int64_t i = 0; i < size_ && is_transposed; ++i) {
        for (int64_t j = 0; j < i; ++j) {
          const P lower = get(i, j);
          get(j, i).store(at(i, j));
          lower.store(at(j, i));
        }
      }
      for (int64_t k = 0; k < size_; ++k) eliminate(k);
      if (operands.is_regular != nullptr)
        judge(operands.is_regular.as<bool>() + first + lane, std::min(kLanes, count - lane));
      substitute();
    }
    room_ = room;
    for (int64_t i = 0; i < size_; ++i) {
      for (int64_t j = 0; j < columns; j += kTileWords / 2) {
        mover.store(operands.x, x, i * columns + j, std::min<int64_t>(kTileWords / 2, columns - j),
                    0, at(i, size_ + j));
      }
    }
  }

 private:
  HWY_INLINE double* at(int64_t i, int64_t j) const {
    return room_ + (i * width_ + j) * LaneArray<Wide>::kStride;
  }
  HWY_INLINE P get(int64_t i, int64_t j) const { return P::load(at(i, j)); }
  HWY_INLINE Vector size_at(int64_t i, int64_t j) const {
    const P value = get(i, j);
    if constexpr (kIsComplex<Wide>) return hn::Abs(value.re) + hn::Abs(value.im);
    return hn::Abs(value.re);
  }

  HWY_INLINE static P minus_inverse(P value) {
    if constexpr (kIsComplex<Wide>) {
      // Scaled, so that the squares stay in range.
      const Vector scale = hn::Max(hn::Abs(value.re), hn::Abs(value.im));
      const Vector re = value.re / scale, im = value.im / scale;
      const Vector divisor = hn::MulAdd(re, re, im * im) * scale;
      return {hn::Neg(re) / divisor, im / divisor};
    } else {
      return {hn::Set(Doubles(), -1) / value.re};
    }
  }

  HWY_INLINE void take_pivot(int64_t k) const {
    Vector largest = size_at(k, k), best = hn::Zero(Doubles());
    for (int64_t i = k + 1; i < size_; ++i) {
      const auto is_larger = hn::Gt(size_at(i, k), largest);
      best = hn::IfThenElse(is_larger, hn::Set(Doubles(), static_cast<double>(i)), best);
      largest = hn::IfThenElse(is_larger, size_at(i, k), largest);
    }
    double rows[kLanes];
    hn::StoreU(best, Doubles(), rows);
    uint32_t chosen = 0;
    for (const double row : rows) chosen |= 1U << static_cast<int>(row);
    for (chosen &= ~1U; chosen != 0; chosen &= chosen - 1) {
      const int i = std::countr_zero(chosen);
      const auto swaps = hn::Eq(best, hn::Set(Doubles(), i));
      double *upper = at(k, 0), *lower = at(i, 0);
      for (int64_t word = 0; word < width_ * LaneArray<Wide>::kStride; word += kGroupLanes) {
        const Vector above = hn::Load(Doubles(), upper + word),
                     below = hn::Load(Doubles(), lower + word);
        hn::Store(hn::IfThenElse(swaps, below, above), Doubles(), upper + word);
        hn::Store(hn::IfThenElse(swaps, above, below), Doubles(), lower + word);
      }
    }
  }

  // Leaves minus the multipliers below the pivot.
  HWY_INLINE void eliminate(int64_t k) {
    take_pivot(k);
    const P inverse = minus_inverse(get(k, k));
    inverse.store(inverses_ + k * LaneArray<Wide>::kStride);
    for (int64_t i = k + 1; i < size_; ++i) {
      const P factor = get(i, k).times(inverse);
      factor.store(at(i, k));
      for (int64_t j = k + 1; j < width_; ++j) get(i, j).plus(factor, get(k, j)).store(at(i, j));
    }
  }

  HWY_INLINE void judge(bool* is_regular, int count) const {
    std::fill_n(is_regular, count, true);
    for (int64_t k = 0; k < size_; ++k) {
      Vector sum = hn::Zero(Doubles());
      for (int64_t j = 0; j < k; ++j) sum = hn::MulAdd(size_at(k, j), size_at(j, k), sum);
      double pivots[kLanes], taken[kLanes];
      hn::StoreU(size_at(k, k), Doubles(), pivots);
      hn::StoreU(sum, Doubles(), taken);
      for (int lane = 0; lane < count; ++lane)
        is_regular[lane] &= !Solve::is_singular(pivots[lane], taken[lane]);
    }
  }

  HWY_INLINE void substitute() const {
    P minus_one = P::zero();
    minus_one.re = hn::Set(Doubles(), -1);
    for (int64_t j = size_; j < width_; ++j) {
      for (int64_t k = size_ - 1; k >= 0; --k) {
        const P negated = get(k, j).times(P::load(inverses_ + k * LaneArray<Wide>::kStride));
        for (int64_t i = 0; i < k; ++i) get(i, j).plus(get(i, k), negated).store(at(i, j));
        P::zero().plus(minus_one, negated).store(at(k, j));
      }
    }
  }

  alignas(64) double inverses_[Solve::kLargestInLanes * LaneArray<Wide>::kStride];
  const Solve& kernel_;
  int64_t size_, width_;
  double* room_;
};

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
