// Dot products along time of y's gradient with the terms, a block of them in registers. Each tile's
// sums are added up in double.
#include "kernels/linear/conv/cpu_stage.h"

#define HWY_TARGET_INCLUDE "kernels/linear/conv/cpu_weights.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/moves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// One tile of some outputs' gradients, and where their sums go.
template <class T>
struct Gradients {
  const T* first;
  int64_t pitch, count;
  double* sums;
  int64_t sums_pitch;
};

template <class T, int kOutputs, int kTerms>
HWY_INLINE void add_block(const ConvTerms<T>& terms, int64_t first, const Gradients<T>& g) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const T* samples[kTerms];
  V dots[kTerms * kOutputs];
  REEL_SIMD_UNROLL
  for (int i = 0; i < kTerms; ++i)
    samples[i] = terms.samples + terms.sample_offsets[std::min(first + i, terms.count - 1)];
  REEL_SIMD_UNROLL
  for (V& dot : dots) dot = hn::Zero(d);
  for (int64_t t = 0; t < g.count; t += kLanes) {
    V x[kTerms];
    REEL_SIMD_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      V loaded = hn::LoadU(d, samples[i] + t);
      if constexpr (kOutputs > 1) REEL_KEEP_IN_REGISTER(loaded);
      x[i] = loaded;
    }
    REEL_SIMD_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      V gradient = hn::LoadU(d, g.first + o * g.pitch + t);
      REEL_KEEP_IN_REGISTER(gradient);
      REEL_SIMD_UNROLL
      for (int i = 0; i < kTerms; ++i)
        dots[i * kOutputs + o] = hn::MulAdd(gradient, x[i], dots[i * kOutputs + o]);
    }
  }
  T totals[kTerms * kOutputs + kLanes];
  sum_lanes(d, dots, totals);
  for (int64_t i = 0; i < std::min<int64_t>(kTerms, terms.count - first); ++i) {
    double* sum = g.sums + terms.first_weight + terms.weight_offsets[first + i];
    REEL_SIMD_UNROLL
    for (int o = 0; o < kOutputs; ++o) sum[o * g.sums_pitch] += totals[i * kOutputs + o];
  }
}

// The gradients are copied if that pays, or if their last vector must be filled up with zeros.
template <class T, int kOutputs>
HWY_NOINLINE void add_dots(ConvStage<T>& stage, const ConvTerms<T>& terms, Gradients<T> g) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d), kTile = DirectConvWeights::kTile;
  constexpr int kTerms = kOutputs == 1 ? 8 : 3;
  RowPrefetcher<T> coming{g.first, kTile, g.pitch, kTile, terms.first_weight == 0 ? kOutputs : 0};
  const int64_t blocks = ceil_div(terms.count, kTerms),
                share = std::max(coming.share_for(blocks), stage.coming.share_for(blocks));
  alignas(64) T copied[kOutputs * kTile];
  if (g.count % kLanes != 0 || terms.count > 4 * kTerms) {
    for (int o = 0; o < kOutputs; ++o) {
      const T* row = g.first + o * g.pitch;
      int64_t t = 0;
      for (; t + kLanes <= g.count; t += kLanes)
        hn::Store(hn::LoadU(d, row + t), d, copied + o * kTile + t);
      if (t < g.count) hn::Store(load_first(d, row + t, g.count - t), d, copied + o * kTile + t);
    }
    g.first = copied;
    g.pitch = kTile;
  }
  for (int64_t first = 0; first < terms.count; first += kTerms) {
    stage.coming.fetch(share);
    coming.fetch(share);
    if (first + 1 == terms.count) return add_block<T, kOutputs, 1>(terms, first, g);
    if (first + kTerms / 2 + kTerms % 2 >= terms.count)
      return add_block<T, kOutputs, kTerms / 2 + kTerms % 2>(terms, first, g);
    add_block<T, kOutputs, kTerms>(terms, first, g);
  }
}

template <class T>
class WeightSummer {
  static constexpr int kMostOutputs = REEL_HAS_MANY_REGISTERS ? 8 : 4;
  static constexpr int64_t kSlice = 64, kTile = DirectConvWeights::kTile;

 public:
  WeightSummer(const DirectConvWeights& kernel, const DirectConvWeights::Operands& operands)
      : kernel_(kernel),
        shape_(kernel.shape),
        operands_(operands),
        per_output_(shape_.channels * shape_.taps) {}

  void run(Share share) const {
    const int64_t slices = ceil_div(shape_.outputs, kSlice);
    const int64_t cost = shape_.batch * shape_.count / kernel_.parts *
                         std::min(kSlice, shape_.outputs) * (per_output_ + 8) / 8;
    parallel_for(share, kernel_.parts * shape_.groups * slices, grain_for(cost), [&](Range range) {
      ConvStage<T> stage(DirectConv{shape_, kernel_.dtype, 0}.phase(0),
                         round_up(std::min(shape_.count, kTile), 16), shape_.channels,
                         shape_.length, shape_.taps);
      for (int64_t item = range.begin; item < range.end; ++item) {
        const int64_t begin = item % slices * kSlice;
        sum_part(stage, item / slices / shape_.groups, item / slices % shape_.groups, begin,
                 std::min(shape_.outputs, begin + kSlice));
      }
    });
  }

 private:
  // For outputs [begin, end) of a group.
  void sum_part(ConvStage<T>& stage, int64_t part, int64_t group, int64_t begin,
                int64_t end) const {
    const T *x = operands_.x.as<T>(), *y = operands_.g.as<T>();
    double* sums = operands_.parts.as<double>() + part * shape_.weight_count();
    const auto weights_of = [&](int64_t output) {
      return (group * shape_.outputs + output) * per_output_;
    };
    std::fill(sums + weights_of(begin), sums + weights_of(end), 0.0);
    const int64_t tiles = kernel_.tiles_in_row();
    for (int64_t tile = kernel_.first_tile(part); tile < kernel_.first_tile(part + 1); ++tile) {
      const int64_t row = tile / tiles * shape_.groups + group, first = tile % tiles * kTile;
      const int64_t count = std::min(kTile, shape_.count - first);
      const auto add = [&](const ConvTerms<T>& terms) {
        for (int64_t o = begin; o < end;) {
          const int outputs = end - o >= kMostOutputs ? kMostOutputs : end - o >= 4 ? 4 : 1;
          (outputs == 1 ? add_dots<T, 1>
           : outputs == 4
               ? add_dots<T, 4>
               : add_dots<T, kMostOutputs>)(stage, terms,
                                            {y + (row * shape_.outputs + o) * shape_.count + first,
                                             shape_.count, count, sums + weights_of(o),
                                             per_output_});
          o += outputs;
        }
      };
      stage.for_each_chunk(x + row * shape_.channels * shape_.length, first, round_up(count, 16),
                           add);
    }
    rechain(sums, weights_of(begin), weights_of(end),
            [&](int64_t weight) { return kernel_.chained_sum<T>(operands_, part, weight); });
  }

  const DirectConvWeights& kernel_;
  const ConvShape& shape_;
  const DirectConvWeights::Operands& operands_;
  int64_t per_output_;
};

}  // namespace

void sum_weight_gradients(const DirectConvWeights& kernel,
                          const DirectConvWeights::Operands& operands, Share share) {
  if (kernel.dtype == DType::Float32) return WeightSummer<float>(kernel, operands).run(share);
  WeightSummer<double>(kernel, operands).run(share);
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(sum_weight_gradients);

void DirectConvWeights::cpu(const Operands& operands, Share share) const {
  HWY_DYNAMIC_DISPATCH(sum_weight_gradients)(*this, operands, share);
}

}  // namespace reel::detail
#endif
