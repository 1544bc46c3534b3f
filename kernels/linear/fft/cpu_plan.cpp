// Short transforms go through a panel side by side. A longer one is a matrix whose columns do so,
// twice, with twiddles and a transpose between (the four-step method). A size with a large prime
// factor becomes a convolution (Bluestein's method).
#include <oneapi/tbb/cache_aligned_allocator.h>

#include "kernels/linear/fft/cpu_plan.h"
#include "kernels/linear/fft/unit_roots.h"
#include "kernels/support/cpu/tile.h"

#define HWY_TARGET_INCLUDE "kernels/linear/fft/cpu_plan.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/linear/fft/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// Between panels and arrays of complex numbers. Transposing a square of words takes the parts of
// half as many numbers apart as well. A last square or panel overlaps the one before.
template <class T>
struct Mover {
  using Z = Across<T>;
  using D = typename Z::D;
  static constexpr int64_t kLanes = Z::kLanes;

  template <class RowOf>
  HWY_INLINE static void load_rows(const RowOf& row_of, int64_t size, T* panel) {
    for (int64_t done = 0; done < 2 * size && 2 * size >= kLanes; done += kLanes) {
      const int64_t word = std::min(done, 2 * size - kLanes);
      typename Z::V square[kLanes];
      REEL_SIMD_UNROLL
      for (int64_t lane = 0; lane < kLanes; ++lane)
        square[lane] = hn::LoadU(D(), row_of(lane) + word);
      transpose_square(D(), square);
      REEL_SIMD_UNROLL
      for (int64_t i = 0; i < kLanes; ++i) hn::Store(square[i], D(), panel + (word + i) * kLanes);
    }
    for (int64_t i = 0; i < 2 * size * kLanes && 2 * size < kLanes; ++i)
      panel[i] = row_of(i % kLanes)[i / kLanes];
  }

  template <bool kTwiddles, class RowOf>
  HWY_INLINE static void store_rows(const T* panel, const T* twiddles, int64_t size,
                                    const RowOf& row_of) {
    for (int64_t done = 0; done < 2 * size && 2 * size >= kLanes; done += kLanes) {
      const int64_t word = std::min(done, 2 * size - kLanes);
      typename Z::V square[kLanes];
      REEL_SIMD_UNROLL
      for (int64_t i = 0; i < kLanes; ++i) square[i] = hn::Load(D(), panel + (word + i) * kLanes);
      if constexpr (kTwiddles) {
        REEL_SIMD_UNROLL
        for (int64_t i = 0; i + 1 < kLanes; i += 2) {
          const Z turned = Z{square[i], square[i + 1]} * Z::load(twiddles + (word + i) * kLanes);
          square[i] = turned.re;
          square[i + 1] = turned.im;
        }
      }
      transpose_square(D(), square);
      REEL_SIMD_UNROLL
      for (int64_t lane = 0; lane < kLanes; ++lane)
        hn::StoreU(square[lane], D(), row_of(lane) + word);
    }
    for (int64_t i = 0; i < 2 * size * kLanes && 2 * size < kLanes; ++i)
      row_of(i % kLanes)[i / kLanes] = panel[i];
  }

  // Columns defeat the hardware's prefetcher, so the words that lie `ahead` of them are asked for.
  static void load_columns(const T* matrix, int64_t pitch, int64_t size, int64_t ahead, T* panel) {
    for (int64_t i = 0; i < size; ++i, matrix += 2 * pitch, panel += Z::kWords) {
      for (int64_t word = 0; word < Z::kWords; word += 64 / sizeof(T))
        prefetch(matrix, ahead + word);
      Z z = Z::all(0);
      hn::LoadInterleaved2(D(), matrix, z.re, z.im);
      z.store(panel);
    }
  }

  static void store_columns(const T* panel, int64_t size, T* matrix, int64_t pitch) {
    for (int64_t i = 0; i < size; ++i, matrix += 2 * pitch, panel += Z::kWords) {
      const Z z = Z::load(panel);
      hn::StoreInterleaved2(z.re, z.im, D(), matrix);
    }
  }
};

template <class T>
class SideBySide final : public CpuFftPlan {
 public:
  SideBySide(int64_t size, bool is_inverse) : transform_(size, is_inverse) {
    batch = Mover<T>::kLanes;
    work_bytes = transform_.words() * sizeof(T);
  }

  // Spare lanes repeat the last transform.
  void run(const void* const* inputs, void* const* outputs, int64_t count,
           void* work) const override {
    const T* from[Mover<T>::kLanes];
    T* to[Mover<T>::kLanes];
    for (int64_t lane = 0; lane < Mover<T>::kLanes; ++lane) {
      from[lane] = static_cast<const T*>(inputs[std::min(lane, count - 1)]);
      to[lane] = static_cast<T*>(outputs[std::min(lane, count - 1)]);
    }
    T* panels = static_cast<T*>(work);
    Mover<T>::load_rows([&](int64_t lane) { return from[lane]; }, transform_.size(), panels);
    Mover<T>::template store_rows<false>(transform_.run(panels), nullptr, transform_.size(),
                                         [&](int64_t lane) { return to[lane]; });
  }

 private:
  PanelTransform<T> transform_;
};

// The input is [height, width], and the output [width, height].
template <class T>
class FourStep final : public CpuFftPlan {
  static constexpr int64_t kLanes = Mover<T>::kLanes;

 public:
  FourStep(int64_t height, int64_t width, bool is_inverse)
      : first_(height, is_inverse),
        second_(width, is_inverse),
        twiddles_(2 * height * round_up(width, kLanes)) {
    const UnitRoots<T> roots(height * width, is_inverse);
    T* next = twiddles_.data();
    for (int64_t done = 0; done < width; done += kLanes) {
      for (int64_t row = 0; row < height; ++row, next += 2 * kLanes) {
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          const Complex<T> root = roots[row * (std::min(done, width - kLanes) + lane)];
          next[lane] = root.re;
          next[kLanes + lane] = root.im;
        }
      }
    }
    work_bytes = (panel_words() + (works_in_output() ? 0 : 2 * height * width)) * sizeof(T);
  }

  void run(const void* const* inputs, void* const* outputs, int64_t /*count*/,
           void* work) const override {
    const int64_t height = first_.size(), width = second_.size();
    T *panels = static_cast<T*>(work), *output = static_cast<T*>(*outputs);
    const bool is_short = height * width <= 8192;  // Then the next input probably follows this one.
    T* middle = works_in_output() ? output : panels + panel_words();
    for (int64_t done = 0; done < width; done += kLanes) {
      const int64_t column = std::min(done, width - kLanes);
      Mover<T>::load_columns(static_cast<const T*>(*inputs) + 2 * column, width, height,
                             is_short ? 2 * height * width : 2 * kLanes, panels);
      Mover<T>::template store_rows<true>(
          first_.run(panels), twiddles_.data() + 2 * done * height, height,
          [=](int64_t lane) { return middle + 2 * (column + lane) * height; });
    }
    for (int64_t done = 0; done < height; done += kLanes) {
      const int64_t column = std::min(done, height - kLanes);
      Mover<T>::load_columns(middle + 2 * column, height, width, 2 * kLanes, panels);
      Mover<T>::store_columns(second_.run(panels), width, output + 2 * column, height);
    }
  }

 private:
  // Overlapping panels would transform some columns twice.
  bool works_in_output() const { return first_.size() % kLanes == 0; }
  int64_t panel_words() const { return std::max(first_.words(), second_.words()); }

  PanelTransform<T> first_, second_;
  std::vector<T, tbb::cache_aligned_allocator<T>> twiddles_;
};

template <class T>
std::shared_ptr<CpuFftPlan> make_plan_as(int64_t size, bool is_inverse);

template <class T>
class Bluestein final : public CpuFftPlan {
  using Number = Complex<T>;

 public:
  Bluestein(int64_t size, bool is_inverse) : size_(size), chirp_(size) {
    constexpr int64_t kSquare = Mover<T>::kLanes * Mover<T>::kLanes;
    int64_t squares = ceil_div(2 * size - 1, kSquare);
    while (!is_fast_fft_size(squares)) ++squares;
    padded_ = squares * kSquare;
    inner_ = make_plan_as<T>(padded_, false);
    work_bytes = 2 * buffer_bytes() + inner_->work_bytes;

    const UnitRoots<T> roots(2 * size, is_inverse);
    std::vector<Number> taps(padded_, Number(0));
    for (int64_t n = 0; n < size; ++n) {
      chirp_[n] = roots[n * n % (2 * size)];
      taps[n] = taps[(padded_ - n) % padded_] =
          conjugate(chirp_[n]) * (1 / static_cast<T>(padded_));
    }
    response_.resize(padded_);
    std::vector<char, tbb::cache_aligned_allocator<char>> work(inner_->work_bytes);
    transform(taps.data(), response_.data(), work.data());
  }

  // The convolution's inverse transform is a forward one between two conjugations.
  void run(const void* const* inputs, void* const* outputs, int64_t /*count*/,
           void* work) const override {
    char* bytes = static_cast<char*>(work);
    auto *signal = reinterpret_cast<Number*>(bytes),
         *spectrum = reinterpret_cast<Number*>(bytes + buffer_bytes());
    multiply<false, false>(static_cast<const Number*>(*inputs), chirp_, signal);
    std::fill(signal + size_, signal + padded_, Number(0));
    transform(signal, spectrum, bytes + 2 * buffer_bytes());
    multiply<false, true>(spectrum, response_, signal);
    transform(signal, spectrum, bytes + 2 * buffer_bytes());
    multiply<true, false>(spectrum, chirp_, static_cast<Number*>(*outputs));
  }

 private:
  int64_t buffer_bytes() const { return round_up(padded_ * sizeof(Number), 64); }
  void transform(const void* input, void* output, void* work) const {
    inner_->run(&input, &output, 1, work);
  }

  template <bool kConjugatesInput, bool kConjugatesResult>
  static void multiply(const Number* HWY_RESTRICT x, const std::vector<Number>& table,
                       Number* HWY_RESTRICT y) {
    const Number* factors = table.data();
    for (int64_t i = 0, count = std::ssize(table); i < count; ++i) {
      const Number product = (kConjugatesInput ? conjugate(x[i]) : x[i]) * factors[i];
      y[i] = kConjugatesResult ? conjugate(product) : product;
    }
  }

  int64_t size_, padded_;
  std::shared_ptr<CpuFftPlan> inner_;
  std::vector<Number> chirp_, response_;
};

// The four-step method's quickest height, or 0 if there is none at which both sides fill a vector.
int64_t best_height(int64_t size, int64_t lanes) {
  const auto cost_of_step = [&](int64_t length, int64_t columns) {
    double each = 12 + static_cast<double>(length) / 1024;  // Long panels leave the cache.
    for (const int64_t radix : radices_of(length)) each += radix % 2 == 0 ? 8 : 4 + radix;
    return each * static_cast<double>(length * round_up(columns, lanes));
  };
  int64_t best = 0;
  double least = INFINITY;
  for (int64_t side = lanes; lanes > 1 && side * side <= size; ++side) {
    if (size % side != 0) continue;
    const double cost = cost_of_step(side, size / side) + cost_of_step(size / side, side);
    if (cost >= least) continue;
    least = cost;
    best = side % lanes == 0 ? side : size / side;
  }
  return best;
}

template <class T>
std::shared_ptr<CpuFftPlan> make_plan_as(int64_t size, bool is_inverse) {
  if (size > 1 && radices_of(size).empty()) return std::make_shared<Bluestein<T>>(size, is_inverse);
  const int64_t height = best_height(size, Mover<T>::kLanes);
  if (height == 0) return std::make_shared<SideBySide<T>>(size, is_inverse);
  return std::make_shared<FourStep<T>>(height, size / height, is_inverse);
}

std::shared_ptr<CpuFftPlan> make_plan(int64_t size, bool is_inverse, DType dtype) {
  return (dtype == DType::Float32 ? make_plan_as<float> : make_plan_as<double>)(size, is_inverse);
}

}  // namespace

MakeCpuFftPlan find_maker() { return &make_plan; }

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(find_maker);

MakeCpuFftPlan find_cpu_fft_maker() { return HWY_DYNAMIC_DISPATCH(find_maker)(); }

}  // namespace reel::detail
#endif
