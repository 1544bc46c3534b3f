// Rows go to threads, and vectors run across the taps. A stretch of the signal is kept in double
// with its newest sample first, so that it lines up with a step's coefficients. The recursion holds
// its nearest samples in registers: a vector load would have to wait for their stores.
#include <cstring>

#include "core/launch/parallel.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/recursive/time_varying/cpu_frames.h"
#include "kernels/recursive/time_varying/gpu_chunks.h"
#include "kernels/recursive/time_varying/time_varying.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/time_varying/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

#ifndef REEL_VARYING_STRETCH_DECLARED
#define REEL_VARYING_STRETCH_DECLARED
namespace reel::detail {
constexpr int64_t kStretch = 512;
constexpr int kNear = 4;
}  // namespace reel::detail
#endif

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

using Quad = hn::CappedTag<double, 4>;
constexpr int64_t kQuad = hn::MaxLanes(Quad());

template <class D, class T>
HWY_INLINE auto load_as_doubles(D d, const T* address) {
  if constexpr (std::is_same_v<T, double>) {
    return hn::LoadU(d, address);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), address));
  }
}

// sum_k weights[k * stride] * history[k], for k in [begin, end).
template <class T>
HWY_INLINE double dot(const T* weights, int64_t stride, const double* history, int64_t begin,
                      int64_t end, double /*imaginary_sign*/) {
  double total = 0, other = 0;
  int64_t k = end;
  if (stride == 1 && end - begin >= kQuad) {
    auto sums = hn::Zero(Quad());
    for (; k - begin >= kQuad; k -= kQuad) {
      sums = hn::MulAdd(load_as_doubles(Quad(), weights + k - kQuad),
                        hn::LoadU(Quad(), history + k - kQuad), sums);
    }
    total = hn::GetLane(hn::SumOfLanes(Quad(), sums));
  }
  for (; k - begin >= 2; k -= 2) {
    total += weights[(k - 1) * stride] * history[k - 1];
    other += weights[(k - 2) * stride] * history[k - 2];
  }
  if (k > begin) total += weights[begin * stride] * history[begin];
  return total + other;
}

// The products of like parts and of unlike parts are summed apart, and get their signs at the end.
template <class T>
HWY_INLINE Complex<double> dot(const Complex<T>* weights, int64_t stride,
                               const Complex<double>* history, int64_t begin, int64_t end,
                               double imaginary_sign) {
  double like[2] = {}, unlike[2] = {};
  int64_t k = end;
#if HWY_TARGET != HWY_SCALAR
  const auto add_vectors = [&](auto d) HWY_ATTR {
    constexpr int64_t kTaps = hn::MaxLanes(decltype(d)()) / 2;
    auto likes = hn::Zero(d), unlikes = likes;
    for (; k - begin >= kTaps; k -= kTaps) {
      const auto taps = load_as_doubles(d, &weights[(k - kTaps) * stride].re);
      const auto samples = hn::LoadU(d, &history[k - kTaps].re);
      likes = hn::MulAdd(taps, samples, likes);
      unlikes = hn::MulAdd(taps, hn::Reverse2(d, samples), unlikes);
    }
    const hn::CappedTag<double, 2> pair;
    if constexpr (kTaps == 2) {
      hn::StoreU(hn::LowerHalf(pair, likes) + hn::UpperHalf(pair, likes), pair, like);
      hn::StoreU(hn::LowerHalf(pair, unlikes) + hn::UpperHalf(pair, unlikes), pair, unlike);
    } else {
      hn::StoreU(likes, pair, like);
      hn::StoreU(unlikes, pair, unlike);
    }
  };
  stride == 1 ? add_vectors(Quad()) : add_vectors(hn::CappedTag<double, 2>());
#endif
  for (; k > begin; --k) {
    const Complex<T> tap = weights[(k - 1) * stride];
    like[0] += tap.re * history[k - 1].re;
    like[1] += tap.im * history[k - 1].im;
    unlike[0] += tap.re * history[k - 1].im;
    unlike[1] += tap.im * history[k - 1].re;
  }
  return {like[0] - imaginary_sign * like[1], unlike[0] + imaginary_sign * unlike[1]};
}

HWY_INLINE double minus_product(double value, double a, double b) {
  return HWY_NATIVE_FMA ? std::fma(-a, b, value) : value - a * b;
}
HWY_INLINE Complex<double> minus_product(Complex<double> value, Complex<double> a,
                                         Complex<double> b) {
  return {minus_product(minus_product(value.re, a.re, b.re), -a.im, b.im),
          minus_product(minus_product(value.im, a.re, b.im), a.im, b.re)};
}

// A row's coefficients, as VaryingShape::weight reads them.
template <class T>
struct Weights {
  const T* row;
  int64_t first, step, stride;
  double imaginary_sign;

  Weights(const VaryingShape& shape, const void* all, int64_t index)
      : row(static_cast<const T*>(all) + shape.coefficients_of_row.offsets(index)[0]),
        first(shape.is_backward != 0 ? (shape.length - 1 + shape.lag) * shape.order : 0),
        step(shape.is_backward != 0 ? -shape.order : shape.order),
        stride(shape.is_backward != 0 ? shape.order + 1 : 1),
        imaginary_sign(shape.is_backward != 0 ? -1 : 1) {}
  const T* at(int64_t s) const { return row + first + s * step; }

  HWY_INLINE WideOf<T> weight(int64_t s, int64_t k) const {
    auto wide = convert<WideOf<T>>(at(s)[k * stride]);
    if constexpr (kIsComplex<T>) wide.im *= imaginary_sign;
    return wide;
  }
  HWY_INLINE WideOf<T> times(int64_t s, const WideOf<T>* history, int64_t begin,
                             int64_t end) const {
    return dot(at(s), stride, history, begin, end, imaginary_sign);
  }
};

// Between steps [begin, begin + count) of a row and a buffer that has the last of them first.
template <class T, class Wide>
void move_newest_first(const VaryingShape& shape, T* array, int64_t row, int64_t begin,
                       int64_t count, Wide* HWY_RESTRICT buffer) {
  T* HWY_RESTRICT newest = array + shape.position(row, begin + count - 1);
  const auto move = [&](auto direction) HWY_ATTR {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_const_v<T>) {
        buffer[i] = convert<Wide>(newest[i * direction]);
      } else {
        newest[i * direction] = convert<T>(buffer[i]);
      }
    }
  };
  if (shape.is_backward != 0) return move(std::integral_constant<int64_t, 1>());
  move(std::integral_constant<int64_t, -1>());
}

template <class Wide>
using NarrowOf = std::conditional_t<kIsComplex<Wide>, Complex<float>, float>;

template <class Wide>
void load_stretch(const VaryingShape& shape, const void* array, DType dtype, int64_t row,
                  int64_t begin, int64_t count, Wide* buffer) {
  if (size_of(dtype) < int64_t{sizeof(Wide)})
    return move_newest_first(shape, static_cast<const NarrowOf<Wide>*>(array), row, begin, count,
                             buffer);
  move_newest_first(shape, static_cast<const Wide*>(array), row, begin, count, buffer);
}

template <class Wide>
void store_stretch(const VaryingShape& shape, void* array, int64_t row, int64_t begin,
                   int64_t count, Wide* buffer) {
  if (size_of(shape.output_dtype) < int64_t{sizeof(Wide)})
    return move_newest_first(shape, static_cast<NarrowOf<Wide>*>(array), row, begin, count, buffer);
  move_newest_first(shape, static_cast<Wide*>(array), row, begin, count, buffer);
}

// The careful way to a step's sum: for the start of a row, and for a gradient that came out NaN.
template <class T, class Wide>
Wide chained_sum(const VaryingShape& shape, const Weights<T>& weights, int64_t s,
                 const Wide* history) {
  Wide total = 0;
  for (int64_t k = std::min(shape.order, s + 1 - shape.lag) - 1; k >= 0; --k) {
    if (shape.is_backward == 0 || !(history[k] == Wide(0)))
      total += weights.weight(s, k) * history[k];
  }
  return total;
}

// Turns the inputs of steps [begin, end) into outputs in place; `now` is the slot of the first.
template <class T, int kHeld>
void recurse(const VaryingShape& shape, const Weights<T> weights, int64_t begin, int64_t end,
             WideOf<T>* now) {
  const int64_t order = shape.order;
  WideOf<T> near[kHeld];
  for (int k = 0; k < kHeld; ++k) near[k] = now[1 + k];
  for (int64_t s = begin; s < end; ++s, --now) {
    WideOf<T> value = *now;
    if constexpr (kHeld == kNear) value = value - weights.times(s, now + 1, kHeld, order);
    REEL_SIMD_UNROLL
    for (int k = kHeld - 1; k >= 0; --k) {
      value = minus_product(value, weights.weight(s, k), near[k]);
      if (k + 1 < kHeld) near[k + 1] = near[k];
    }
    if (HWY_UNLIKELY(is_nan(value))) value = *now - chained_sum(shape, weights, s, now + 1);
    *now = near[0] = value;
  }
}

template <class T>
void all_pole_row(const VaryingShape& shape, const AllPole::Operands& operands, int64_t row,
                  WideOf<T>* buffer) {
  constexpr decltype(&recurse<T, 1>) kByOrder[] = {recurse<T, 1>, recurse<T, 2>, recurse<T, 3>,
                                                   recurse<T, kNear>};
  const Weights<T> weights(shape, operands.coefficients, row);
  WideOf<T>* past = buffer + kStretch;
  for (int64_t begin = 0; begin < shape.length; begin += kStretch) {
    const int64_t count = std::min(kStretch, shape.length - begin), end = begin + count;
    load_stretch(shape, operands.input, shape.input_dtype, row, begin, count, past - count);
    int64_t s = begin;
    WideOf<T>* now = past - 1;
    for (; s < std::min(end, shape.order); ++s, --now)
      *now = *now - chained_sum(shape, weights, s, now + 1);
    if (s < end && shape.order > 0)
      kByOrder[std::min<int64_t>(shape.order, kNear) - 1](shape, weights, s, end, now);
    store_stretch(shape, operands.output, row, begin, count, past - count);
    std::memmove(past, past - count, std::min(shape.order, end) * sizeof(*past));
  }
}

// The stretch of steps from `begin`, with as much of its past as fits. Returns how much that is.
template <class Wide>
int64_t load_with_past(const VaryingShape& shape, const void* array, DType dtype, int64_t row,
                       int64_t begin, int64_t count, Wide* buffer) {
  const int64_t past = std::min(begin, shape.order);
  load_stretch(shape, array, dtype, row, begin - past, count + past, buffer);
  return past;
}

template <class T>
void taps_stretch(const VaryingShape& shape, const VaryingTaps::Operands& operands, int64_t row,
                  int64_t begin, int64_t count) {
  WideOf<T> samples[2 * kStretch], sums[kStretch];
  const Weights<T> weights(shape, operands.coefficients, row);
  load_with_past(shape, operands.input, shape.input_dtype, row, begin, count, samples);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t s = begin + count - 1 - i;
    const WideOf<T>* history = samples + i + shape.lag;
    sums[i] = s < shape.order ? WideOf<T>(NAN) : weights.times(s, history, 0, shape.order);
    if (is_nan(sums[i])) sums[i] = chained_sum(shape, weights, s, history);
  }
  store_stretch(shape, operands.output, row, begin, count, sums);
}

// Writes gradient * conj(history[k]) for as many k as fill whole vectors, and returns that number.
template <class T, class Wide>
HWY_INLINE int64_t put_products([[maybe_unused]] Wide gradient,
                                [[maybe_unused]] const Wide* history,
                                [[maybe_unused]] int64_t count, [[maybe_unused]] T* result) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Rebind<RealOf<T>, Quad> stored;
  for (constexpr int64_t kTaps = kQuad / kWordsOf<Wide>; k + kTaps <= count; k += kTaps) {
    auto words = hn::LoadU(Quad(), reinterpret_cast<const double*>(history + k));
    if constexpr (kIsComplex<T>) {
      const auto signed_re =
          hn::OddEven(hn::Set(Quad(), -gradient.re), hn::Set(Quad(), gradient.re));
      words =
          hn::MulAdd(hn::Reverse2(Quad(), words), hn::Set(Quad(), gradient.im), words * signed_re);
    } else {
      words = words * hn::Set(Quad(), gradient);
    }
    if constexpr (std::is_same_v<T, Wide>) {
      hn::StoreU(words, stored, reinterpret_cast<double*>(result + k));
    } else {
      hn::StoreU(hn::DemoteTo(stored, words), stored, reinterpret_cast<float*>(result + k));
    }
  }
#endif
  return k;
}

template <class T>
void gradient_stretch(const CoefficientGradient& kernel,
                      const CoefficientGradient::Operands& operands, int64_t row, int64_t begin,
                      int64_t count) {
  using Wide = WideOf<T>;
  const VaryingShape& shape = kernel.shape;
  const int64_t order = shape.order;
  Wide samples[2 * kStretch], gradients[kStretch];
  const int64_t past =
      load_with_past(shape, operands.signal, shape.output_dtype, row, begin, count, samples);
  std::fill(samples + count + past, samples + count + order, Wide(0));
  load_stretch(shape, operands.gradient, shape.input_dtype, row, begin, count, gradients);
  T* HWY_RESTRICT result = operands.result.as<T>() + (row * shape.length + begin) * order;
  for (int64_t i = count - 1; i >= 0; --i, result += order) {
    const Wide gradient = gradients[i] * kernel.sign;
    const Wide* history = samples + i + shape.lag;
    const bool is_zero = gradient == Wide(0);
    for (int64_t k = is_zero ? 0 : put_products(gradient, history, order, result); k < order; ++k)
      result[k] = convert<T>(is_zero ? Wide(0) : gradient * conjugate(history[k]));
  }
}

}  // namespace

void all_pole(const VaryingShape& shape, const AllPole::Operands& operands, int64_t row,
              void* buffer) {
  with_inexact_type(shape.coefficient_dtype, [&]<class T>() {
    all_pole_row<T>(shape, operands, row, static_cast<WideOf<T>*>(buffer));
  });
}

void apply_taps(const VaryingShape& shape, const VaryingTaps::Operands& operands, int64_t row,
                int64_t begin, int64_t count) {
  with_inexact_type(shape.coefficient_dtype,
                    [&]<class T>() { taps_stretch<T>(shape, operands, row, begin, count); });
}

void find_gradients(const CoefficientGradient& kernel,
                    const CoefficientGradient::Operands& operands, int64_t row, int64_t begin,
                    int64_t count) {
  with_inexact_type(kernel.shape.coefficient_dtype,
                    [&]<class T>() { gradient_stretch<T>(kernel, operands, row, begin, count); });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(all_pole);
HWY_EXPORT(apply_taps);
HWY_EXPORT(find_gradients);

// Orders past a stretch take the kernels' own one-element code.
bool is_vectorised(const VaryingShape& shape) { return shape.order <= kStretch; }

int64_t buffer_bytes(const VaryingShape& shape) {
  return round_up((kStretch + shape.order) * 16, 64);
}

template <class Work>
void for_each_stretch(const VaryingShape& shape, const Work& work) {
  const int64_t stretches = ceil_div(shape.length, kStretch);
  parallel_for(shape.rows * stretches,
               grain_for(std::min(shape.length, kStretch) * (2 + shape.order)), [&](Range range) {
                 const FlushSubnormals flush;
                 for (int64_t item = range.begin; item < range.end; ++item) {
                   const int64_t begin = item % stretches * kStretch;
                   work(item / stretches, begin, std::min(kStretch, shape.length - begin));
                 }
               });
}

}  // namespace

int64_t AllPole::scratch_bytes(Device device) const {
  if (!device.is_cuda())
    return shape.frames.count > 0 ? framed_scratch_bytes(shape)
                                  : max_workers() * buffer_bytes(shape);
  return with_wide_type(shape.output_dtype,
                        [&]<class Wide>() { return AllPoleChunks<Wide>(shape, nullptr).bytes; });
}

void AllPole::cpu(const Operands& operands) const {
  if (shape.frames.count > 0) return run_framed(shape, operands);
  parallel_for(shape.rows, grain_for(shape.length * (4 + shape.order)), [&](Range range) {
    const FlushSubnormals flush;
    void* buffer = operands.scratch.as<char>() + range.worker * buffer_bytes(shape);
    for (int64_t row = range.begin; row < range.end; ++row)
      HWY_DYNAMIC_DISPATCH(all_pole)(shape, operands, row, buffer);
  });
}

void VaryingTaps::cpu(const Operands& operands) const {
  for_each_stretch(shape, [&](int64_t row, int64_t begin, int64_t count) {
    if (is_vectorised(shape))
      return HWY_DYNAMIC_DISPATCH(apply_taps)(shape, operands, row, begin, count);
    const int64_t first = shape.coefficients_of_row.offsets(row)[0];
    with_wide_type(shape.output_dtype, [&]<class Wide>() {
      for (int64_t s = begin; s < begin + count; ++s) run<Wide>(operands, row, first, s);
    });
  });
}

void CoefficientGradient::cpu(const Operands& operands) const {
  for_each_stretch(shape, [&](int64_t row, int64_t begin, int64_t count) {
    if (is_vectorised(shape))
      return HWY_DYNAMIC_DISPATCH(find_gradients)(*this, operands, row, begin, count);
    with_wide_type(shape.output_dtype, [&]<class Wide>() {
      for (int64_t t = begin; t < begin + count; ++t) {
        for (int64_t k = 0; k < shape.order; ++k) run<Wide>(operands, row * shape.length + t, t, k);
      }
    });
  });
}

}  // namespace reel::detail
#endif
