#include "kernels/array/fused/cpu_loops.h"

#define HWY_TARGET_INCLUDE "kernels/array/fused/cpu_loops.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/moves-inl.h"
#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// In pieces of a fixed size, of which the last overlaps the one before.
template <class T, int64_t kPiece>
HWY_INLINE void move_in_pieces(const RowMove& move, T* to, const T* from) {
  // Stores miss the cache one at a time, and no hardware prefetcher follows short rows far apart.
  constexpr int64_t kPage = 4096 / sizeof(T);
  for (int64_t row = 0; row < move.rows && move.to_row >= kPage && move.width <= kPage / 8; ++row) {
    for (int64_t done = 0; done < move.width; done += kPiece)
      REEL_PREFETCH_TO_WRITE(to + row * move.to_row + done);
  }
  // Short rows are walked by columns of pieces, which leaves the inner loop nothing else to do.
  for (int64_t done = 0; move.width <= 2 * kPiece; done += kPiece) {
    if (done >= move.width) return;
    T* piece = to + std::min(done, move.width - kPiece);
    const T* source = from + std::min(done, move.width - kPiece) * move.from_step;
    for (int64_t row = 0; row < move.rows && move.from_step == 0;
         ++row, piece += move.to_row, source += move.from_row) {
      const T value = *source;
      REEL_KEEP_POINTER(piece);
      for (int64_t i = 0; i < kPiece; ++i) piece[i] = value;
    }
    for (int64_t row = 0; row < move.rows && move.from_step != 0;
         ++row, piece += move.to_row, source += move.from_row)
      std::memcpy(static_cast<void*>(piece), source, kPiece * sizeof(T));
  }
  for (int64_t row = 0; row < move.rows; ++row, to += move.to_row, from += move.from_row) {
    if (move.from_step == 0) {
      const T value = *from;
      for (int64_t done = 0; done < move.width; done += kPiece) {
        T* piece = to + std::min(done, move.width - kPiece);
        REEL_KEEP_POINTER(piece);
        for (int64_t i = 0; i < kPiece; ++i) piece[i] = value;
      }
      continue;
    }
    for (int64_t done = 0; done < move.width; done += kPiece) {
      const int64_t at = std::min(done, move.width - kPiece);
      std::memcpy(static_cast<void*>(to + at), from + at, kPiece * sizeof(T));
    }
  }
}

template <class T, class ToStep, class FromStep>
HWY_INLINE void move_steps(const RowMove& move, T* HWY_RESTRICT to, ToStep to_step,
                           const T* HWY_RESTRICT from, FromStep from_step) {
  for (int64_t row = 0; row < move.rows; ++row, to += move.to_row, from += move.from_row) {
    for (int64_t i = 0; i < move.width; ++i) to[i * to_step] = from[i * from_step];
  }
}

template <int64_t kValue>
using Fixed = std::integral_constant<int64_t, kValue>;

template <class T>
void move_rows(const RowMove& given) {
  RowMove move = given;  // a copy, which the stores cannot alias
  T* to = static_cast<T*>(move.to);
  const T* from = static_cast<const T*>(move.from);
  constexpr int64_t kLine = 64 / sizeof(T), kQuarter = kLine / 4;
  if (move.to_step == 1 && (move.from_step == 0 || move.from_step == 1)) {
    if (move.width >= kLine) return move_in_pieces<T, kLine>(move, to, from);
    if (move.width >= kQuarter) return move_in_pieces<T, kQuarter>(move, to, from);
  }
  // Short rows are walked by columns.
  if (move.width < 8 && move.rows > move.width) {
    move = {to,           from,        move.width,     move.rows,
            move.to_step, move.to_row, move.from_step, move.from_row};
  }
  if (move.to_step == 1 && move.from_step == 2)
    return move_steps(move, to, Fixed<1>(), from, Fixed<2>());
  move_steps(move, to, move.to_step, from, move.from_step);
}

template <class T, bool kSquares>
struct Summer {
  HWY_INLINE static double term(T x) { return kSquares ? double{x} * x : x; }
  HWY_INLINE static Vector terms(const T* x) {
    const Vector wide = load_wide(x);
    return kSquares ? hn::Mul(wide, wide) : wide;
  }

  HWY_INLINE static void add_row(double* totals, const T* x, int64_t count) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(hn::Add(hn::LoadU(Doubles(), totals + i), terms(x + i)), Doubles(), totals + i);
    for (; i < count; ++i) {
      REEL_KEEP_POINTER(totals);
      totals[i] += term(x[i]);
    }
  }

  static void add_in_rounds(double* totals, int64_t width, int64_t phase, const void* given,
                            int64_t count) {
    const T *x = static_cast<const T*>(given), *end = x + count;
    if (phase != 0) {
      const int64_t head = std::min(count, width - phase);
      add_row(totals + phase, x, head);
      x += head;
    }
    if (width == kSumLanes) {
      Vector sums[kSumLanes / kLanes];
      REEL_SIMD_UNROLL
      for (int v = 0; v < kSumLanes / kLanes; ++v)
        sums[v] = hn::LoadU(Doubles(), totals + v * kLanes);
      for (; end - x >= kSumLanes; x += kSumLanes) {
        REEL_SIMD_UNROLL
        for (int v = 0; v < kSumLanes / kLanes; ++v)
          sums[v] = hn::Add(sums[v], terms(x + v * kLanes));
      }
      REEL_SIMD_UNROLL
      for (int v = 0; v < kSumLanes / kLanes; ++v)
        hn::StoreU(sums[v], Doubles(), totals + v * kLanes);
    }
    for (; end - x >= width; x += width) add_row(totals, x, width);
    add_row(totals, x, end - x);
  }

  static void sum_slabs(double* totals, const void* given, int64_t slabs, int64_t length,
                        int64_t inner) {
    const T* x = static_cast<const T*>(given);
    const int64_t size = length * inner;
    if (inner == 1 && size >= kLanes) return sum_rows(totals, x, slabs, size);
    if (kLanes % inner == 0 && size >= 2 * kLanes) {
      for (int64_t slab = 0; slab < slabs; ++slab, x += size, totals += inner)
        sum_in_lanes(totals, x, size, inner);
      return;
    }
    if (inner % (2 * kLanes) == 0) {
      for (int64_t slab = 0; slab < slabs; ++slab) {
        for (int64_t i = 0; i < inner; i += 2 * kLanes)
          sum_columns(totals + slab * inner + i, x + slab * size + i, length, inner);
      }
      return;
    }
    std::fill_n(totals, slabs * inner, 0.0);
    for (int64_t step = 0; step < length; ++step, x += inner) {
      if (inner >= kLanes) {
        for (int64_t slab = 0; slab < slabs; ++slab)
          add_row(totals + slab * inner, x + slab * size, inner);
        continue;
      }
      for (int64_t i = 0; i < inner; ++i) {
        for (int64_t slab = 0; slab < slabs; ++slab)
          totals[slab * inner + i] += term(x[slab * size + i]);
      }
    }
  }

  // Two vectors of adjacent columns, whose totals stay in registers.
  HWY_INLINE static void sum_columns(double* totals, const T* x, int64_t length, int64_t inner) {
    Vector first = hn::Zero(Doubles()), second = first;
    for (int64_t step = 0; step < length; ++step, x += inner) {
      first = hn::Add(first, terms(x));
      second = hn::Add(second, terms(x + kLanes));
    }
    hn::StoreU(first, Doubles(), totals);
    hn::StoreU(second, Doubles(), totals + kLanes);
  }

  HWY_INLINE static Vector sum_down_lanes(const T* x, int64_t size) {
    Vector sum = hn::Zero(Doubles());
    int64_t i = 0;
    for (; i + kLanes <= size; i += kLanes) sum = hn::Add(sum, terms(x + i));
    if (i == size) return sum;
    const auto is_done = hn::FirstN(Doubles(), i + kLanes - size);
    return hn::Add(sum, hn::IfThenZeroElse(is_done, terms(x + size - kLanes)));
  }

  // The totals have room for whole vectors.
  static void sum_rows(double* totals, const T* x, int64_t rows, int64_t size) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      Vector sums[kLanes];
      REEL_SIMD_UNROLL
      for (int64_t i = 0; i < kLanes; ++i)
        sums[i] = sum_down_lanes(x + std::min(first + i, rows - 1) * size, size);
      sum_lanes(Doubles(), sums, totals + first);
    }
  }

  // Each lane meets one column only.
  HWY_INLINE static void sum_in_lanes(double* totals, const T* x, int64_t size, int64_t inner) {
    double lanes[kLanes];
    hn::StoreU(sum_down_lanes(x, size), Doubles(), lanes);
    for (int64_t column = 0; column < inner; ++column) {
      double total = lanes[column];
      for (int64_t lane = column + inner; lane < kLanes; lane += inner) total += lanes[lane];
      totals[column] = total;
    }
  }
};

template <class T>
void put_totals(void* result, double* totals, int64_t width, int64_t count, double divisor) {
  for (width /= 2; width >= count; width /= 2)
    Summer<double, false>::add_row(totals, totals + width, width);
  if (divisor != 1) {
    for (int64_t i = 0; i < count; ++i) totals[i] /= divisor;
  }
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(result)[i] = static_cast<T>(totals[i]);
}

template <class Chosen>
SumLoops loops_of(DType result) {
  return {&Chosen::add_in_rounds, &Chosen::sum_slabs,
          result == DType::Float32 ? &put_totals<float> : &put_totals<double>};
}

}  // namespace

MoveLoop find_move(int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return &move_rows<unsigned char>;
    case 4: return &move_rows<float>;
    case 8: return &move_rows<Complex<float>>;
    default: return &move_rows<Constant>;
  }
}

SumLoops find_sums(const Instruction& sum) {
  return with_floating_type(sum.dtype(), [&]<class T>() {
    return sum.opcode == Opcode::Sum ? loops_of<Summer<T, false>>(sum.result())
                                     : loops_of<Summer<T, true>>(sum.result());
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_move);
HWY_EXPORT(find_sums);

MoveLoop find_move_loop(int64_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_move)(element_bytes);
}

SumLoops find_sum_loops(const Instruction& sum) { return HWY_DYNAMIC_DISPATCH(find_sums)(sum); }

}  // namespace reel::detail
#endif
