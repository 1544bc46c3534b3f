// Stretches of taps and signal are widened into buffers that stay in the first-level cache. Many
// results are computed in a block of eight vectors, where taps a whole vector apart share their
// loads; a few results are each a plain dot product.
#include "core/launch/parallel.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/linear/fir/fir.h"

#define HWY_TARGET_INCLUDE "kernels/linear/fir/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

constexpr int64_t kResults = 1024, kTaps = 512;
constexpr int kBlockVectors = 8, kSharingTaps = 4;
constexpr int64_t kBlock = int64_t{kBlockVectors} * kLanes;

// sums[i] += taps[j] window[i + j], in whole blocks.
void add_blocks(double* sums, int64_t count, const double* taps, int64_t tap_count,
                const double* window) {
  const Doubles d;
  constexpr int64_t kSpan = int64_t{kSharingTaps} * kLanes;
  for (int64_t i = 0; i < count; i += kBlock) {
    Vector block[kBlockVectors];
    REEL_SIMD_UNROLL
    for (int v = 0; v < kBlockVectors; ++v) block[v] = hn::Load(d, sums + i + v * kLanes);
    int64_t first = 0;
    for (; first + kSpan <= tap_count; first += kSpan) {
      for (int64_t j = first; j < first + kLanes; ++j) {
        Vector shared[kSharingTaps];
        REEL_SIMD_UNROLL
        for (int m = 0; m < kSharingTaps; ++m) shared[m] = hn::Set(d, taps[j + m * kLanes]);
        REEL_SIMD_UNROLL
        for (int w = 0; w < kBlockVectors + kSharingTaps - 1; ++w) {
          Vector samples = hn::LoadU(d, window + i + j + w * kLanes);
          REEL_KEEP_IN_REGISTER(samples);
          REEL_SIMD_UNROLL
          for (int m = 0; m < kSharingTaps; ++m) {
            if (w >= m && w - m < kBlockVectors)
              block[w - m] = hn::MulAdd(shared[m], samples, block[w - m]);
          }
        }
      }
    }
    for (int64_t j = first; j < tap_count; ++j) {
      const Vector tap = hn::Set(d, taps[j]);
      REEL_SIMD_UNROLL
      for (int v = 0; v < kBlockVectors; ++v) {
        block[v] = hn::MulAdd(tap, hn::LoadU(d, window + i + j + v * kLanes), block[v]);
      }
    }
    REEL_SIMD_UNROLL
    for (int v = 0; v < kBlockVectors; ++v) hn::Store(block[v], d, sums + i + v * kLanes);
  }
}

void add_dots(double* sums, int64_t count, const double* taps, int64_t tap_count,
              const double* window) {
  const Doubles d;
  for (int64_t i = 0; i < count; ++i) {
    Vector parts[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    int64_t j = 0;
    for (; j + 4 * kLanes <= tap_count; j += 4 * kLanes) {
      REEL_SIMD_UNROLL
      for (int v = 0; v < 4; ++v) {
        parts[v] = hn::MulAdd(hn::Load(d, taps + j + v * kLanes),
                              hn::LoadU(d, window + i + j + v * kLanes), parts[v]);
      }
    }
    double total = hn::GetLane(
        hn::SumOfLanes(d, hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3]))));
    for (; j < tap_count; ++j) total += taps[j] * window[i + j];
    sums[i] += total;
  }
}

template <class To, class From>
void convert_run(To* HWY_RESTRICT to, const From* HWY_RESTRICT from, int64_t count,
                 int64_t step = 1) {
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[-i]);
  }
}

void widen_run(double* to, const void* array, DType dtype, int64_t first, int64_t count,
               int64_t step) {
  if (count <= 0) return;
  if (dtype == DType::Float32)
    return convert_run(to, static_cast<const float*>(array) + first, count, step);
  convert_run(to, static_cast<const double*>(array) + first, count, step);
}

void correlate_stretch(const Fir& kernel, const Fir::Operands& operands, int64_t row, int64_t part,
                       int64_t first) {
  HWY_ALIGN double sums[kResults], taps[kTaps], window[kResults + kTaps];
  const int64_t count = std::min(kResults, kernel.count - first);
  const bool in_blocks = 2 * count > kBlock;
  const int64_t padded = in_blocks ? round_up(count, kBlock) : count;
  const int64_t first_tap = kernel.taps_of_row.offsets(row)[0];
  std::fill_n(sums, padded, 0.0);

  // Taps that meet only the zeros around the row are left out.
  const int64_t begin = std::max(part * kernel.part_length, 1 - kernel.shift - first - count);
  const int64_t end = std::min({kernel.tap_count, (part + 1) * kernel.part_length,
                                kernel.signal_length - kernel.shift - first});
  for (int64_t j = begin; j < end; j += kTaps) {
    const int64_t tap_count = std::min(kTaps, end - j), width = padded + tap_count - 1;
    widen_run(taps, operands.taps, kernel.tap_dtype, first_tap + j * kernel.tap_step, tap_count,
              kernel.tap_step);
    const int64_t at = first + j + kernel.shift;
    const int64_t low = std::clamp<int64_t>(-at, 0, width),
                  high = std::clamp(kernel.signal_length - at, low, width);
    std::fill_n(window, low, 0.0);
    widen_run(window + low, operands.signal, kernel.signal_dtype,
              row * kernel.signal_length + at + low, high - low, 1);
    std::fill(window + high, window + width, 0.0);
    (in_blocks ? add_blocks : add_dots)(sums, count, taps, tap_count, window);
  }

  if (kernel.is_gradient != 0)
    rechain(sums, 0, count,
            [&](int64_t i) { return kernel.chained_sum(operands, row, part, first + i); });
  for (int64_t i = 0; i < std::min(count, kernel.addend_length - kernel.addend_shift - first);
       ++i) {
    sums[i] += kernel.addend_at(operands, row, first + i);
  }
  const int64_t at = (row * kernel.parts + part) * kernel.count + first;
  if (kernel.result_dtype == DType::Float32)
    return convert_run(operands.result.as<float>() + at, sums, count);
  convert_run(operands.result.as<double>() + at, sums, count);
}

}  // namespace

void correlate(const Fir& kernel, const Fir::Operands& operands) {
  const int64_t stretches = ceil_div(kernel.count, kResults);
  const int64_t cost = (8 + std::min(kernel.count, kResults)) * (8 + kernel.part_length) / 8;
  parallel_for(kernel.rows * kernel.parts * stretches, grain_for(cost), [&](Range range) {
    const FlushSubnormals flush;
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int64_t row_part = item / stretches;
      correlate_stretch(kernel, operands, row_part / kernel.parts, row_part % kernel.parts,
                        item % stretches * kResults);
    }
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(correlate);

void Fir::cpu(const Operands& operands) const { HWY_DYNAMIC_DISPATCH(correlate)(*this, operands); }

}  // namespace reel::detail
#endif
