// Where time is contiguous, 128-bit pieces of several lanes are gathered into vectors by the loads
// themselves, which leaves only cheap shuffles within 128 bits. Where lanes are adjacent in memory,
// vectors move as they are. Anything else goes element by element.
#include "kernels/support/cpu/tile.h"

#define HWY_TARGET_INCLUDE "kernels/support/cpu/tile.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

// Block i of the vector is the 128 bits at rows[i * kRowStep] + at.
template <int kRowStep, class D, class T>
HWY_INLINE auto load_blocks(D d, T* const* rows, int64_t at) {
  constexpr int kBlocks = hn::MaxLanes(D()) * sizeof(T) / 16;
  if constexpr (kBlocks <= 1) {
    return hn::LoadU(d, rows[0] + at);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<kRowStep>(half, rows + kRowStep * kBlocks / 2, at),
                       load_blocks<kRowStep>(half, rows, at));
  }
}

template <int kRowStep, class D, class V, class T>
HWY_INLINE void store_blocks(D d, V vector, T* const* rows, int64_t at) {
  constexpr int kBlocks = hn::MaxLanes(D()) * sizeof(T) / 16;
  if constexpr (kBlocks <= 1) {
    hn::StoreU(vector, d, rows[0] + at);
  } else {
    const hn::Half<D> half;
    store_blocks<kRowStep>(half, hn::LowerHalf(half, vector), rows, at);
    store_blocks<kRowStep>(half, hn::UpperHalf(half, vector), rows + kRowStep * kBlocks / 2, at);
  }
}

// Transposes each 4 x 4 block of floats.
template <class D, class V>
HWY_INLINE void transpose_quads(D d, V (&v)[4]) {
  const hn::Repartition<double, D> pairs;
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, v[0], v[1]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, v[0], v[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, v[2], v[3]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, v[2], v[3]));
  v[0] = hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23));
  v[1] = hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23));
  v[2] = hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23));
  v[3] = hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23));
}

template <class T>
constexpr bool kMovesQuads = sizeof(T) == 4 && kLanes >= 4;

// Each returns how many leading words it moved.
template <class T>
HWY_INLINE int64_t load_transposed(const T* const* rows, int64_t words, double* tile) {
  const Doubles d;
  const hn::Rebind<T, Doubles> narrow;
  int64_t at = 0;
  if constexpr (kMovesQuads<T>) {
    for (; at + 4 <= words; at += 4) {
      hn::Vec<decltype(narrow)> v[4];
      REEL_SIMD_UNROLL
      for (int i = 0; i < 4; ++i) v[i] = load_blocks<4>(narrow, rows + i, at);
      transpose_quads(narrow, v);
      REEL_SIMD_UNROLL
      for (int i = 0; i < 4; ++i) hn::Store(widen(v[i]), d, tile + (at + i) * kGroupLanes);
    }
  } else {
    for (; at + 2 <= words; at += 2) {
      const Vector even = widen(load_blocks<2>(narrow, rows, at));
      const Vector odd = widen(load_blocks<2>(narrow, rows + 1, at));
      hn::Store(hn::InterleaveLower(d, even, odd), d, tile + at * kGroupLanes);
      hn::Store(hn::InterleaveUpper(d, even, odd), d, tile + (at + 1) * kGroupLanes);
    }
  }
  return at;
}

template <class T>
HWY_INLINE int64_t store_transposed(T* const* rows, int64_t words, const double* tile) {
  const Doubles d;
  const hn::Rebind<T, Doubles> narrow;
  int64_t at = 0;
  if constexpr (kMovesQuads<T>) {
    for (; at + 4 <= words; at += 4) {
      hn::Vec<decltype(narrow)> v[4];
      REEL_SIMD_UNROLL
      for (int i = 0; i < 4; ++i) v[i] = narrow_to<T>(hn::Load(d, tile + (at + i) * kGroupLanes));
      transpose_quads(narrow, v);
      REEL_SIMD_UNROLL
      for (int i = 0; i < 4; ++i) store_blocks<4>(narrow, v[i], rows + i, at);
    }
  } else {
    for (; at + 2 <= words; at += 2) {
      const Vector now = hn::Load(d, tile + at * kGroupLanes);
      const Vector next = hn::Load(d, tile + (at + 1) * kGroupLanes);
      store_blocks<2>(narrow, narrow_to<T>(hn::InterleaveLower(d, now, next)), rows, at);
      store_blocks<2>(narrow, narrow_to<T>(hn::InterleaveUpper(d, now, next)), rows + 1, at);
    }
  }
  return at;
}

#else

template <class T>
int64_t load_transposed(const T* const* /*rows*/, int64_t /*words*/, double* /*tile*/) {
  return 0;
}
template <class T>
int64_t store_transposed(T* const* /*rows*/, int64_t /*words*/, const double* /*tile*/) {
  return 0;
}

#endif

template <class T>
HWY_INLINE bool are_adjacent(T* const* rows) {
  for (int i = 1; i < kLanes; ++i) {
    if (rows[i] != rows[0] + i) return false;
  }
  return true;
}

// T is const for a load. kWords is 2 for complex elements, whose parts are T.
template <class T, int kWords, class Tile>
HWY_INLINE void move_tile(T* array, const Lanes& lanes, int64_t step, int64_t steps, int64_t ahead,
                          Tile* tile) {
  constexpr bool kLoads = std::is_const_v<T>;
  constexpr int64_t kLineWords = 64 / sizeof(T);
  const int64_t stride = lanes.stride * kWords, words = steps * kWords;
  for (int lane = 0; lane < lanes.count; lane += kLanes, tile += kLanes) {
    T* rows[kLanes];
    for (int i = 0; i < kLanes; ++i)
      rows[i] = array + lanes.first[lane + i] * kWords + step * stride;
    const int active = std::min(kLanes, lanes.count - lane);
    int64_t done = 0;

    if (lanes.stride == 1 && active > 1) {
      for (int64_t word = 0; word < words && ahead != 0; word += kLineWords) {
        for (int i = 0; i < kLanes; ++i) prefetch(rows[i], ahead * stride + word);
      }
      if constexpr (kLoads) {
        done = load_transposed(rows, words, tile);
      } else {
        // Padding repeats the last lane's address, so its values must go elsewhere.
        T spare[kTileWords];
        for (int i = active; i < kLanes; ++i) rows[i] = spare;
        done = store_transposed(rows, words, tile);
      }
    } else if (kWords == 1 && active == kLanes && are_adjacent(rows)) {
      for (; done < steps; ++done) {
        prefetch(rows[0], (done + ahead) * stride);
        if constexpr (kLoads) {
          hn::Store(load_wide(rows[0] + done * stride), Doubles(), tile + done * kGroupLanes);
        } else {
          store_narrow(hn::Load(Doubles(), tile + done * kGroupLanes), rows[0] + done * stride);
        }
      }
    }

    for (int i = 0; i < active && done < words; ++i) {
      for (int64_t word = done; word < words; ++word) {
        T& element = rows[i][word / kWords * stride + word % kWords];
        if constexpr (kLoads) {
          // A whole vector for the first lane, so that padding lanes hold numbers too.
          if (i == 0) {
            hn::Store(hn::Set(Doubles(), element), Doubles(), tile + word * kGroupLanes);
          } else {
            tile[word * kGroupLanes + i] = element;
          }
        } else {
          element = static_cast<T>(tile[word * kGroupLanes + i]);
        }
      }
    }
  }
}

// The usual case, with every count known: a whole tile of whole vectors, with time contiguous.
template <class T, int kWords, class Tile>
HWY_INLINE bool move_whole_tile(T* array, const Lanes& lanes, int64_t step, int64_t steps,
                                int64_t ahead, Tile* tile) {
  const int count = lanes.count;
  if (kLanes == 1 || lanes.stride != 1 || steps * kWords != kTileWords || count % kLanes != 0)
    return false;
  for (int lane = 0; lane < count; lane += kLanes, tile += kLanes) {
    T* rows[kLanes];
    REEL_SIMD_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      rows[i] = array + (lanes.first[lane + i] + step) * kWords;
      REEL_SIMD_UNROLL
      for (int64_t word = 0; word < kTileWords; word += 64 / sizeof(T))
        prefetch(rows[i], ahead * kWords + word);
    }
    if constexpr (std::is_const_v<T>) {
      load_transposed(rows, kTileWords, tile);
    } else {
      store_transposed(rows, kTileWords, tile);
    }
  }
  return true;
}

// A whole group of adjacent lanes goes step by step, so that each cache line is met once.
template <class T, class Tile>
HWY_INLINE bool move_adjacent_group(T* array, const Lanes& lanes, int64_t step, int64_t steps,
                                    int64_t ahead, Tile* tile) {
  if (lanes.stride == 1 || lanes.count != kGroupLanes) return false;
  for (int lane = 1; lane < kGroupLanes; ++lane) {
    if (lanes.first[lane] != lanes.first[0] + lane) return false;
  }
  const int64_t stride = lanes.stride;
  T* row = array + lanes.first[0] + step * stride;
  for (; steps > 0; --steps, row += stride, tile += kGroupLanes) {
    prefetch(row, ahead / 2 * stride);
    REEL_SIMD_UNROLL
    for (int lane = 0; lane < kGroupLanes; lane += kLanes) {
      if constexpr (std::is_const_v<T>) {
        hn::Store(load_wide(row + lane), Doubles(), tile + lane);
      } else {
        store_narrow(hn::Load(Doubles(), tile + lane), row + lane);
      }
    }
  }
  return true;
}

template <class T, int kWords>
void load(const void* array, const Lanes& lanes, int64_t step, int64_t steps, int64_t ahead,
          double* tile) {
  const T* from = static_cast<const T*>(array);
  if (move_whole_tile<const T, kWords>(from, lanes, step, steps, ahead, tile)) return;
  if (kWords == 1 && move_adjacent_group(from, lanes, step, steps, ahead, tile)) return;
  move_tile<const T, kWords>(from, lanes, step, steps, ahead, tile);
}

template <class T, int kWords>
void store(void* array, const Lanes& lanes, int64_t step, int64_t steps, int64_t ahead,
           const double* tile) {
  T* to = static_cast<T*>(array);
  if (move_whole_tile<T, kWords>(to, lanes, step, steps, ahead, tile)) return;
  if (kWords == 1 && move_adjacent_group(to, lanes, step, steps, ahead, tile)) return;
  move_tile<T, kWords>(to, lanes, step, steps, ahead, tile);
}

}  // namespace

TileMover find_mover(DType dtype) {
  switch (dtype) {
    case DType::Float32: return {&load<float, 1>, &store<float, 1>};
    case DType::Float64: return {&load<double, 1>, &store<double, 1>};
    case DType::Complex64: return {&load<float, 2>, &store<float, 2>};
    default: return {&load<double, 2>, &store<double, 2>};
  }
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_mover);

TileMover find_tile_mover(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_mover)(dtype); }

}  // namespace reel::detail
#endif
