// A panel holds a sequence for each lane of a vector, with real and imaginary parts apart. Their
// transforms (Stockham's, of mixed radix) then need no shuffles. Included once for each target.
#if defined(REEL_FFT_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_FFT_PANEL_INL_H
#undef REEL_FFT_PANEL_INL_H
#else
#define REEL_FFT_PANEL_INL_H
#endif

#include "kernels/linear/fft/unit_roots.h"
#include "kernels/support/cpu/moves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

/// One element of each of a panel's sequences.
template <class T>
struct Across {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D()), kWords = 2 * kLanes;

  V re, im;

  HWY_INLINE static Across load(const T* words) {
    return {hn::LoadU(D(), words), hn::LoadU(D(), words + kLanes)};
  }
  HWY_INLINE static Across all(Complex<T> z) { return {hn::Set(D(), z.re), hn::Set(D(), z.im)}; }
  HWY_INLINE void store(T* words) const {
    hn::StoreU(re, D(), words);
    hn::StoreU(im, D(), words + kLanes);
  }
  HWY_INLINE Across operator+(Across z) const { return {re + z.re, im + z.im}; }
  HWY_INLINE Across operator-(Across z) const { return {re - z.re, im - z.im}; }
  HWY_INLINE Across operator*(Across z) const {
    return {hn::NegMulAdd(im, z.im, re * z.re), hn::MulAdd(im, z.re, re * z.im)};
  }
  HWY_INLINE Across plus_i_times(Across z) const { return {re - z.im, im + z.re}; }
  HWY_INLINE Across minus_i_times(Across z) const { return {re + z.im, im - z.re}; }
  HWY_INLINE Across plus_scaled(T scale, Across z) const {
    const V scales = hn::Set(D(), scale);
    return {hn::MulAdd(scales, z.re, re), hn::MulAdd(scales, z.im, im)};
  }
};

/// A prime's butterfly takes time by its square, so above this Bluestein's method is quicker.
inline constexpr int64_t kLargestRadix = 127;

/// Empty if a factor is too large, or the size is 1.
inline std::vector<int64_t> radices_of(int64_t size) {
  std::vector<int64_t> radices;
  const auto take = [&](int64_t radix) {
    radices.push_back(radix);
    size /= radix;
  };
  while (size % 8 == 0 && size % 32 != 16) take(8);
  while (size % 4 == 0) take(4);
  for (int64_t radix = 2; radix <= kLargestRadix && size > 1; ++radix) {
    while (size % radix == 0) take(radix);
  }
  return size == 1 ? radices : std::vector<int64_t>();
}

template <class T>
class PanelTransform {
  using Z = Across<T>;

 public:
  PanelTransform(int64_t size, bool is_inverse) : size_(size) {
    const UnitRoots<T> roots(size, is_inverse);
    int64_t run = 1;
    for (const int64_t radix : radices_of(size)) {
      Pass& pass = passes_.emplace_back(Pass{radix, size / run / radix, run, is_inverse, {}, {}});
      for (int64_t group = 0; group < pass.groups; ++group) {
        for (int64_t j = 1; j < radix; ++j) pass.twiddles.push_back(roots[j * group * run]);
      }
      const UnitRoots<T> own(radix, false);
      for (int64_t j = 0; j < radix && radix % 2 != 0; ++j) pass.roots.push_back(own[j]);
      run *= radix;
    }
  }

  int64_t size() const { return size_; }
  /// Of the two panels that run() goes between. An odd gap keeps them in different cache sets.
  int64_t words() const { return 2 * (size_ + 5) * Z::kWords; }

  /// Transforms the first panel, and returns the one that holds the result.
  T* run(T* panels) const {
    T *from = panels, *to = panels + words() / 2;
    for (const Pass& pass : passes_) {
      switch (pass.radix) {
        case 2: run_pass<2>(pass, from, to); break;
        case 3: run_pass<3>(pass, from, to); break;
        case 4: run_pass<4>(pass, from, to); break;
        case 5: run_pass<5>(pass, from, to); break;
        case 7: run_pass<7>(pass, from, to); break;
        case 8: run_pass<8>(pass, from, to); break;
        default: run_pass<kAnyPrime>(pass, from, to);
      }
      std::swap(from, to);
    }
    return from;
  }

 private:
  static constexpr int kAnyPrime = 1;

  // Each of the groups has `run` butterflies with the same twiddles.
  struct Pass {
    int64_t radix, groups, run;
    bool is_inverse;
    std::vector<Complex<T>> twiddles, roots;
  };

  // An inverse butterfly is a forward one whose inputs after the first are reversed.
  struct Butterfly {
    const T *first, *origin;
    T* to;
    int64_t from_step, to_step;
    const Complex<T>* twiddles;  // null where they are all 1

    HWY_INLINE Z get(int64_t k) const { return Z::load(k == 0 ? first : origin + k * from_step); }
    HWY_INLINE void put(int64_t j, Z y) const {
      (j > 0 && twiddles != nullptr ? y * Z::all(twiddles[j - 1]) : y).store(to + j * to_step);
    }
  };

  template <int kRadix>
  HWY_NOINLINE static void run_pass(const Pass& pass, const T* from, T* to) {
    const int64_t radix = kRadix == kAnyPrime ? pass.radix : kRadix, groups = pass.groups;
    const int64_t run = pass.run * Z::kWords, apart = groups * run;
    const int64_t origin = pass.is_inverse ? radix * apart : 0,
                  step = pass.is_inverse ? -apart : apart;
    const Complex<T>*roots = pass.roots.data(), *twiddles = pass.twiddles.data();
    for (int64_t i = 0; i < run; i += Z::kWords)
      compute<kRadix>({from + i, from + i + origin, to + i, step, run, nullptr}, radix, roots);
    for (int64_t group = 1; group < groups; ++group) {
      from += run;
      to += radix * run;
      twiddles += radix - 1;
      if (twiddles == nullptr) REEL_UNREACHABLE();
      for (int64_t i = 0; i < run; i += Z::kWords)
        compute<kRadix>({from + i, from + i + origin, to + i, step, run, twiddles}, radix, roots);
    }
  }

  template <int kRadix>
  HWY_INLINE static void compute(const Butterfly& b, int64_t radix, const Complex<T>* roots) {
    if constexpr (kRadix == 2) {
      const Z first = b.get(0), second = b.get(1);
      b.put(0, first + second);
      b.put(1, first - second);
    } else if constexpr (kRadix == 4) {
      const Four y = four(b.get(0), b.get(1), b.get(2), b.get(3));
      REEL_SIMD_UNROLL
      for (int j = 0; j < 4; ++j) b.put(j, y.at[j]);
    } else if constexpr (kRadix == 8) {
      eight(b);
    } else {
      odd<kRadix>(b, radix, roots);
    }
  }

  struct Four {
    Z at[4];
  };
  HWY_INLINE static Four four(Z x0, Z x1, Z x2, Z x3) {
    const Z even_sum = x0 + x2, even_gap = x0 - x2, odd_sum = x1 + x3, odd_gap = x1 - x3;
    return {{even_sum + odd_sum, even_gap.minus_i_times(odd_gap), even_sum - odd_sum,
             even_gap.plus_i_times(odd_gap)}};
  }

  HWY_INLINE static void eight(const Butterfly& b) {
    constexpr T kCosine = std::numbers::sqrt2_v<T> / 2;
    const Four even = four(b.get(0), b.get(2), b.get(4), b.get(6));
    const Four odd = four(b.get(1), b.get(3), b.get(5), b.get(7));
    const Z first = odd.at[1].minus_i_times(odd.at[1]), third = odd.at[3].plus_i_times(odd.at[3]);
    b.put(0, even.at[0] + odd.at[0]);
    b.put(4, even.at[0] - odd.at[0]);
    b.put(1, even.at[1].plus_scaled(kCosine, first));
    b.put(5, even.at[1].plus_scaled(-kCosine, first));
    b.put(2, even.at[2].minus_i_times(odd.at[2]));
    b.put(6, even.at[2].plus_i_times(odd.at[2]));
    b.put(3, even.at[3].plus_scaled(-kCosine, third));
    b.put(7, even.at[3].plus_scaled(kCosine, third));
  }

  // Inputs k and radix - k meet the same cosine and opposite sines, and so do the outputs.
  template <int kRadix>
  HWY_INLINE static void odd(const Butterfly& b, int64_t radix, const Complex<T>* roots) {
    constexpr int64_t kMost = (kRadix == kAnyPrime ? kLargestRadix : kRadix) / 2;
    T sums[kMost][Z::kWords], gaps[kMost][Z::kWords];
    const Z first = b.get(0);
    Z total = first;
    REEL_SIMD_UNROLL_BY(3)
    for (int64_t k = 1; k <= radix / 2; ++k) {
      const Z low = b.get(k), high = b.get(radix - k);
      (low + high).store(sums[k - 1]);
      (low - high).store(gaps[k - 1]);
      total = total + (low + high);
    }
    b.put(0, total);
    REEL_SIMD_UNROLL_BY(3)
    for (int64_t j = 1; j <= radix / 2; ++j) {
      Z cosines = first, sines = Z::all(0);
      REEL_SIMD_UNROLL_BY(3)
      for (int64_t k = 0, turn = j; k < radix / 2; ++k, turn += turn + j >= radix ? j - radix : j) {
        cosines = cosines.plus_scaled(roots[turn].re, Z::load(sums[k]));
        sines = sines.plus_scaled(roots[turn].im, Z::load(gaps[k]));
      }
      b.put(j, cosines.plus_i_times(sines));
      b.put(radix - j, cosines.minus_i_times(sines));
    }
  }

  int64_t size_;
  std::vector<Pass> passes_;
};

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
