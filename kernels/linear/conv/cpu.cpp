// A block of four or eight outputs by three vectors of time stays in registers while the terms
// pass. A lone output takes eight vectors, and taps a whole vector apart share their loads.
#include "kernels/linear/conv/cpu_stage.h"

#define HWY_TARGET_INCLUDE "kernels/linear/conv/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Where a chunk's sums go, for the first of some outputs.
template <class T>
struct Target {
  T* y;
  const T *weights, *bias;
  int64_t y_stride, weight_stride, step, count;
  bool adds;
};

// A row ends in narrower blocks, so that a short one wastes little. With masks they read nothing
// past its end, and so it need not be copied.
constexpr bool kHasMasks = !HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_SCALAR;

template <class T, int kOutputs, int kVectors, bool kIsMasked = false>
class Block {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

 public:
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE Block() {
    REEL_SIMD_UNROLL
    for (int i = 0; i < kOutputs * kVectors; ++i) sums_[i / kVectors][i % kVectors] = hn::Zero(D());
  }

  HWY_INLINE void add_terms(const ConvTerms<T>& terms, const Target<T>& target, int64_t t) {
    // Opaque, so that each address is one base and one index.
    const T *first = terms.samples + t, *weights[kOutputs];
    REEL_KEEP_POINTER(first);
    REEL_SIMD_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      weights[o] = target.weights + o * target.weight_stride;
      REEL_KEEP_POINTER(weights[o]);
    }
    [[maybe_unused]] hn::Mask<D> masks[kVectors];
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v)
      masks[v] = hn::FirstN(D(), std::clamp<int64_t>(target.count - t - v * kLanes, 0, kLanes));
    REEL_SIMD_UNROLL_BY(2)
    for (int64_t term = 0; term < terms.count; ++term) {
      const T* samples = first + terms.sample_offsets[term];
      REEL_KEEP_POINTER(samples);
      V x[kVectors];
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v)
        x[v] = kIsMasked ? hn::MaskedLoad(masks[v], D(), samples + v * kLanes)
                         : hn::LoadU(D(), samples + v * kLanes);
      REEL_SIMD_UNROLL
      for (int o = 0; o < kOutputs; ++o) {
        const V weight = hn::Set(D(), weights[o][terms.weight_offsets[term]]);
        REEL_SIMD_UNROLL
        for (int v = 0; v < kVectors; ++v) sums_[o][v] = hn::MulAdd(weight, x[v], sums_[o][v]);
      }
    }
  }

  HWY_INLINE void add_sliding_terms(const ConvTerms<T>& terms, const Target<T>& target, int64_t t) {
    const int64_t taps = terms.taps;
    for (int64_t first = 0; first < terms.count; first += taps) {
      const T* samples = terms.samples + t + terms.sample_offsets[first];
      const int64_t* offsets = terms.weight_offsets + first;
      for (int64_t begin = 0; begin < taps; begin += 4 * kLanes) {
        int64_t k = begin;
        const auto end = [&](int64_t sharing) {
          return std::min(begin + kLanes, taps - (sharing - 1) * kLanes);
        };
        for (; k < end(4); ++k) add_sharing<4>(samples + k, target.weights, offsets + k);
        for (; k < end(3); ++k) add_sharing<3>(samples + k, target.weights, offsets + k);
        for (; k < end(2); ++k) add_sharing<2>(samples + k, target.weights, offsets + k);
        for (; k < end(1); ++k) add_sharing<1>(samples + k, target.weights, offsets + k);
      }
    }
  }

  HWY_INLINE void put(const Target<T>& target, int64_t t) const {
    const bool is_whole = target.step == 1 && t + kWidth <= target.count;
    T spare[kOutputs][kWidth];
    REEL_SIMD_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      T* to = is_whole ? target.y + o * target.y_stride + t : spare[o];
      const V bias = hn::Set(D(), target.bias != nullptr && !target.adds ? target.bias[o] : 0);
      REEL_SIMD_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const V before = is_whole && target.adds ? hn::LoadU(D(), to + v * kLanes) : bias;
        hn::StoreU(before + sums_[o][v], D(), to + v * kLanes);
      }
    }
    if (!is_whole) put_one_by_one(target, t, spare);
  }

 private:
  template <int kSharing>
  HWY_INLINE void add_sharing(const T* samples, const T* weights, const int64_t* offsets) {
    V taps[kSharing];
    REEL_SIMD_UNROLL
    for (int m = 0; m < kSharing; ++m) taps[m] = hn::Set(D(), weights[offsets[m * kLanes]]);
    REEL_SIMD_UNROLL
    for (int w = 0; w < kVectors + kSharing - 1; ++w) {
      V x = hn::LoadU(D(), samples + w * kLanes);
      REEL_KEEP_IN_REGISTER(x);
      REEL_SIMD_UNROLL
      for (int m = 0; m < kSharing; ++m) {
        if (w >= m && w - m < kVectors) sums_[0][w - m] = hn::MulAdd(taps[m], x, sums_[0][w - m]);
      }
    }
  }

  HWY_NOINLINE static void put_one_by_one(const Target<T>& target, int64_t t,
                                          const T (&sums)[kOutputs][kWidth]) {
    const int64_t count = std::min(kWidth, target.count - t), step = target.step;
    for (int o = 0; o < kOutputs; ++o) {
      T* to = target.y + o * target.y_stride + t * step;
      for (int64_t i = 0; i < count; ++i)
        to[i * step] = sums[o][i] + (target.adds ? to[i * step] : 0);
    }
  }

  V sums_[kOutputs][kVectors];
};

template <class T, int kOutputs>
using TailBlock = Block<T, kOutputs, kOutputs == 1 ? 4 : 2, kHasMasks>;

template <class T, int kOutputs>
HWY_NOINLINE void sum_outputs(ConvStage<T>& stage, const ConvTerms<T>& terms,
                              const Target<T> target) {
  using Sums = Block<T, kOutputs, kOutputs == 1 ? 8 : 3>;
  using Tail = TailBlock<T, kOutputs>;
  const auto sum_at = [&](auto block, int64_t t) HWY_ATTR {
    if (kOutputs == 1 && terms.slides && (!kHasMasks || t + block.kWidth <= target.count)) {
      block.add_sliding_terms(terms, target, t);
    } else {
      block.add_terms(terms, target, t);
    }
    block.put(target, t);
  };
  const bool is_long = target.count > 2 * Sums::kWidth;
  const int64_t share = is_long ? stage.coming.share_for(ceil_div(target.count, Sums::kWidth)) : 0;
  int64_t t = 0;
  for (; target.count - t > 2 * Tail::kWidth || target.count - t == Sums::kWidth;
       t += Sums::kWidth) {
    stage.coming.fetch(share);
    for (int o = 0; o < kOutputs && is_long; ++o) {
      for (int64_t line = 0; line < Sums::kWidth; line += RowPrefetcher<T>::kLine)
        prefetch(target.y, o * target.y_stride + (t + line + Sums::kWidth) * target.step);
    }
    sum_at(Sums(), t);
  }
  for (; t < target.count; t += Tail::kWidth) sum_at(Tail(), t);
}

template <class T>
class Convolver {
  static constexpr int kMostOutputs = REEL_HAS_MANY_REGISTERS ? 8 : 4;
  static constexpr int64_t kSlice = 64;                         // outputs
  static constexpr int64_t kUnit = 3 * Block<T, 1, 8>::kWidth;  // whole blocks of both kinds

 public:
  Convolver(const DirectConv& kernel, const DirectConv::Operands& operands)
      : kernel_(kernel), operands_(operands), slices_(ceil_div(kernel.outputs(), kSlice)) {
    // With many channels a short tile lets more of them be staged at once.
    const int64_t longest = kernel.longest_phase();
    const int64_t wanted = std::clamp<int64_t>(
        quotient(6144 / sizeof(T), kernel.phase(0).stride * std::max<int64_t>(kernel.inputs(), 1)),
        1, longest);
    tile_ = std::min(round_up(wanted, kUnit), read_for(longest));
    tiles_ = ceil_quotient(longest, tile_);
  }

  void run(Share share) const {
    const ConvShape& shape = kernel_.shape;
    const int64_t in_phase = shape.batch * shape.groups * tiles_ * slices_,
                  phases = kernel_.phases(), items = phases * in_phase;
    // The phases write to the same cache lines, so they take turns over a batch of tiles that stays
    // in one core's cache. Each sets up its stage once for the batch.
    const int64_t batch = phases == 1 ? in_phase : tiles_in_batch(in_phase);
    const auto run_range = [&](Range range) {
      for (int64_t item = range.begin; item < range.end;) {
        const int64_t first = quotient(item, batch * phases) * batch,
                      count = std::min(batch, in_phase - first);
        const int64_t number = quotient(item - first * phases, count),
                      start = first * phases + number * count;
        const ConvPhase phase = kernel_.phase(number);
        ConvStage<T> stage(phase, tile_, kernel_.inputs(), kernel_.input_length(),
                           kernel_.weight_input_stride());
        for (; item < std::min(range.end, start + count); ++item)
          run_tile(phase, stage, first + item - start);
      }
    };
    const int64_t terms = quotient(kernel_.inputs() * shape.taps, kernel_.phases());
    const int64_t cost = tile_ * std::min(kSlice, kernel_.outputs()) * (terms + 8) / 8;
    parallel_for(share, items, items > 1 ? grain_for(cost) : 1, run_range);
  }

 private:
  int64_t tiles_in_batch(int64_t tiles) const {
    constexpr int64_t kBytes = 128 << 10;
    const int64_t results = tile_ * kernel_.phases() * std::min(kSlice, kernel_.outputs());
    return std::clamp<int64_t>(kBytes / sizeof(T) / results, 1, ceil_div(tiles, max_workers()));
  }

  // How many samples of a run the blocks read for that many results.
  int64_t read_for(int64_t count) const {
    if (kHasMasks) return count;
    return kernel_.outputs() % 4 != 0 ? round_up(count, TailBlock<T, 1>::kWidth)
                                      : round_up(count, TailBlock<T, 4>::kWidth);
  }

  void run_tile(const ConvPhase& phase, ConvStage<T>& stage, int64_t item) const {
    const int64_t tile = quotient(item, slices_), row = quotient(tile, tiles_),
                  groups = kernel_.shape.groups;
    const int64_t group = row - quotient(row, groups) * groups;
    const int64_t first = (tile - row * tiles_) * tile_, inputs = kernel_.inputs();
    const int64_t begin = (item - tile * slices_) * kSlice,
                  end = std::min(kernel_.outputs(), begin + kSlice);
    if (first >= phase.count) return;
    const T* x = operands_.input.as<T>() + row * inputs * kernel_.input_length();
    const T* weights =
        operands_.weights.as<T>() + group * inputs * kernel_.outputs() * kernel_.shape.taps;
    const T* bias = operands_.bias.as<T>();
    T* y = operands_.output.as<T>() + row * kernel_.outputs() * kernel_.output_length() +
           phase.out_first + first * phase.out_step;

    const int64_t count = std::min(tile_, phase.count - first);
    bool adds = false;
    stage.for_each_chunk(x, first, read_for(count), [&](const ConvTerms<T>& terms) HWY_ATTR {
      for (int64_t o = begin; o < end;) {
        const Target<T> target{y + o * kernel_.output_length(),
                               weights + o * kernel_.weight_output_stride() + terms.first_weight,
                               bias != nullptr ? bias + group * kernel_.outputs() + o : nullptr,
                               kernel_.output_length(),
                               kernel_.weight_output_stride(),
                               phase.out_step,
                               count,
                               adds};
        const int outputs = end - o >= kMostOutputs ? kMostOutputs : end - o >= 4 ? 4 : 1;
        (outputs == 1   ? sum_outputs<T, 1>
         : outputs == 4 ? sum_outputs<T, 4>
                        : sum_outputs<T, kMostOutputs>)(stage, terms, target);
        o += outputs;
      }
      adds = true;
    });
  }

  const DirectConv& kernel_;
  const DirectConv::Operands& operands_;
  int64_t slices_, tile_, tiles_;
};

}  // namespace

void convolve_directly(const DirectConv& kernel, const DirectConv::Operands& operands,
                       Share share) {
  if (kernel.dtype == DType::Float32) return Convolver<float>(kernel, operands).run(share);
  Convolver<double>(kernel, operands).run(share);
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(convolve_directly);

namespace {

template <class T>
void rechain_signal(const ConvShape& shape, T* result, int64_t count, const T* g, const T* weights,
                    bool gradient_is_x, Share share) {
  // Only a weight that is not finite can spoil a zero in a signal's gradient.
  if (std::all_of(weights, weights + shape.weight_count(), is_finite<T>)) return;
  parallel_for(share, count, 4 * kGrainElements, [&](Range range) {
    rechain(result, range.begin, range.end, [&](int64_t index) {
      return static_cast<T>(shape.chained_signal_sum(g, weights, gradient_is_x, index));
    });
  });
}

}  // namespace

void DirectConv::cpu(const Operands& operands, Share share) const {
  const int64_t count = shape.batch * shape.groups * outputs() * output_length();
  if (count == 0) return;
  HWY_DYNAMIC_DISPATCH(convolve_directly)(*this, operands, share);
  if (is_gradient == 0) return;
  with_floating_type(dtype, [&]<class T>() {
    rechain_signal(shape, operands.output.as<T>(), count, operands.input.as<T>(),
                   operands.weights.as<T>(), is_transposed == 0, share);
  });
}

void RechainConv::cpu(const Operands& operands, Share share) const {
  with_floating_type(dtype, [&]<class T>() {
    T* result = operands.result.as<T>();
    if (of_weights == 0)
      return rechain_signal(shape, result, count(), operands.gradient.as<T>(),
                            operands.other.as<T>(), gradient_is_x != 0, share);
    parallel_for(share, count(), 4 * kGrainElements, [&](Range range) {
      rechain(result, range.begin, range.end,
              [&](int64_t index) { return chained_sum<T>(operands, index); });
    });
  });
}

}  // namespace reel::detail
#endif
