// The weights' gradient is a matrix product over time. A block stages some outputs' gradients and
// some terms' samples, a row each. A thread keeps a tile of outputs by terms in registers, and
// groups of threads share out time. With a lone output and adjacent taps, the terms are one row
// that slides.
#include "core/cuda/launch.cuh"
#include "kernels/linear/conv/conv.h"

namespace reel::detail {
namespace {

using cuda::kWarp;
constexpr int kTile = DirectConvWeights::kTile;
// After this many tiles, the sums go into double.
constexpr int64_t kTilesInSum = 8;

// What one load from shared memory gives.
template <class T>
struct alignas(16) Quad {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};
template <class T>
constexpr int kSide = 2 * Quad<T>::kSize;

// A block's tiles, and how many blocks it takes to cover the outputs and the terms.
struct Blocking {
  int output_tiles, term_tiles, steps;
  int64_t output_slices, term_slices;
  int side;  // a tile's terms
  int groups = kThreads / tiles();
  int helper_bits = std::bit_width<unsigned>(std::clamp(groups / side, 1, kWarp)) - 1;

  REEL_HD int tiles() const { return output_tiles * term_tiles; }
};

struct BlockPlace {
  int64_t term_slice, output_slice, group, part;

  __device__ BlockPlace(const Blocking& blocking, int64_t groups)
      : term_slice(cuda::block_index() % blocking.term_slices),
        output_slice(cuda::block_index() / blocking.term_slices % blocking.output_slices),
        group(cuda::block_index() / blocking.term_slices / blocking.output_slices % groups),
        part(cuda::block_index() / blocking.term_slices / blocking.output_slices / groups) {}
};

// Adds up the groups' sums of one output of each tile, and clears them. Neighbouring threads share
// the groups of one weight, and a tree joins them. weight_of(tile, j) is negative past the last.
// Returns whether any sum is NaN.
template <class T, class WeightOf>
__device__ bool add_up(const Blocking& blocking, T (&sums)[kSide<T>], bool is_first, double* part,
                       WeightOf weight_of) {
  T* all = cuda::shared<T>();
  const int thread = cuda::thread_in_block(), weights = blocking.tiles() * kSide<T>;
  REEL_UNROLL
  for (int j = 0; j < kSide<T>; ++j) {
    all[j * (kThreads + 1) + thread] = sums[j];
    sums[j] = 0;
  }
  __syncthreads();
  bool has_nan = false;
  const int helpers = 1 << blocking.helper_bits, helper = thread & (helpers - 1);
  REEL_UNROLL_BY(1)
  for (int done = 0; done < weights; done += kThreads) {
    const int own = done + (thread >> blocking.helper_bits), tile = own / kSide<T>,
              j = own % kSide<T>;
    T total = 0;
    REEL_UNROLL_BY(1)
    for (int group = helper; group < blocking.groups && own < weights; group += helpers)
      total += all[j * (kThreads + 1) + group * blocking.tiles() + tile];
    REEL_UNROLL_BY(1)
    for (int reach = helpers / 2; reach > 0; reach /= 2)
      total += __shfl_down_sync(cuda::kAllLanes, total, reach);
    const int64_t weight = helper == 0 && own < weights ? weight_of(tile, j) : -1;
    if (weight >= 0) has_nan |= is_nan(part[weight] = (is_first ? 0 : part[weight]) + total);
  }
  return __syncthreads_or(has_nan) != 0;
}

// Sums those of the block's weights again that came out NaN.
template <class T, class WeightOf>
__device__ void rechain_weights(const DirectConvWeights& kernel,
                                const DirectConvWeights::Operands& operands, int64_t part,
                                int count, WeightOf weight_of) {
  double* sums = operands.parts.as<double>() + part * kernel.shape.weight_count();
  REEL_UNROLL_BY(1)
  for (int i = cuda::thread_in_block(); i < count; i += kThreads) {
    const int64_t weight = weight_of(i);
    if (weight >= 0 && is_nan(sums[weight]))
      sums[weight] = kernel.chained_sum<T>(operands, part, weight);
  }
}

// Calls sum_tile(row, first step, last step + 1) for the part's tiles, and now and then
// put(is_first).
template <class SumTile, class Put>
__device__ void for_each_tile(const DirectConvWeights& kernel, const BlockPlace& place,
                              SumTile sum_tile, Put put) {
  const int64_t begin = kernel.first_tile(place.part), end = kernel.first_tile(place.part + 1);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t first = tile % kernel.tiles_in_row() * kTile;
    sum_tile(tile / kernel.tiles_in_row() * kernel.shape.groups + place.group, first,
             std::min(kernel.shape.count, first + kTile));
    if (tile + 1 == end || (tile + 1 - begin) % kTilesInSum == 0) put(tile - begin < kTilesInSum);
  }
}

// Where a staged row lies in a row of the batch: step t of it is element offset + t * stride +
// shift.
struct StagedRow {
  int64_t offset, shift;
};

// A thread's outputs and terms are interleaved with those of the other tiles, so neighbouring
// threads read neighbouring rows, which lie in different banks.
template <class T, int kOutputs>
__global__ void __launch_bounds__(kThreads, kOutputs < kSide<T> ? 2 : 1)
    sum_products(const __grid_constant__ DirectConvWeights kernel,
                 const __grid_constant__ DirectConvWeights::Operands operands,
                 const __grid_constant__ Blocking blocking, int table_offset) {
  constexpr int kQuad = Quad<T>::kSize, kTerms = kSide<T>;
  const ConvShape& shape = kernel.shape;
  const BlockPlace place(blocking, shape.groups);
  const int thread = cuda::thread_in_block(), outputs = blocking.output_tiles * kOutputs;
  const int rows = outputs + blocking.term_tiles * kTerms, quads = blocking.steps / kQuad,
            pitch = quads + 1;
  const int64_t terms = shape.channels * shape.taps, first_output = place.output_slice * outputs,
                first_term = place.term_slice * (rows - outputs);
  auto* table = reinterpret_cast<StagedRow*>(cuda::shared<char>() + table_offset);
  if (thread < rows) {
    const int64_t term = std::min(first_term + thread - outputs, terms - 1);
    table[thread] =
        thread < outputs
            ? StagedRow{std::min(first_output + thread, shape.outputs - 1) * shape.count, 0}
            : StagedRow{term / shape.taps * shape.length,
                        term % shape.taps * shape.dilation - shape.left};
  }
  __syncthreads();

  T sums[kOutputs][kTerms] = {};
  const int tile = thread % blocking.tiles(), group = thread / blocking.tiles();
  const Quad<T>* gradients = cuda::shared<Quad<T>>() + tile / blocking.term_tiles * pitch;
  const Quad<T>* samples = cuda::shared<Quad<T>>() + (outputs + tile % blocking.term_tiles) * pitch;
  const auto sum_tile = [&](int64_t row, int64_t begin, int64_t end) {
    const T *g = operands.g.as<T>() + row * shape.outputs * shape.count,
            *x = operands.x.as<T>() + row * shape.channels * shape.length;
    for (; begin < end; begin += blocking.steps) {
      for (int step = thread % kWarp; step < blocking.steps; step += kWarp) {
        const int64_t t = begin + step;
        REEL_UNROLL_BY(4)
        for (int r = thread / kWarp; r < rows; r += kThreads / kWarp) {
          const StagedRow from = table[r];
          const int64_t u = r < outputs ? t : t * shape.stride + from.shift;
          const bool exists = t < end && (r < outputs || (u >= 0 && u < shape.length));
          cuda::shared<T>()[r * pitch * kQuad + step] =
              exists ? (r < outputs ? g : x)[from.offset + u] : T(0);
        }
      }
      __syncthreads();
      REEL_UNROLL_BY(1)
      for (int q = group; q < quads && group < blocking.groups; q += blocking.groups) {
        Quad<T> left[kOutputs];
        REEL_UNROLL
        for (int o = 0; o < kOutputs; ++o)
          left[o] = gradients[o * blocking.output_tiles * pitch + q];
        REEL_UNROLL
        for (int j = 0; j < kTerms; ++j) {
          const Quad<T> right = samples[j * blocking.term_tiles * pitch + q];
          REEL_UNROLL
          for (int i = 0; i < kOutputs * kQuad; ++i)
            sums[i % kOutputs][j] += left[i % kOutputs].at[i / kOutputs] * right.at[i / kOutputs];
        }
      }
      __syncthreads();
    }
  };
  const auto weight_of = [&](int o, int other, int j) {
    const int64_t output = first_output + (o * blocking.output_tiles + other / blocking.term_tiles);
    const int64_t term = first_term + (j * blocking.term_tiles + other % blocking.term_tiles);
    return output < shape.outputs && term < terms
               ? (place.group * shape.outputs + output) * terms + term
               : -1;
  };
  double* results = operands.parts.as<double>() + place.part * shape.weight_count();
  bool has_nan = false;
  for_each_tile(kernel, place, sum_tile, [&](bool is_first) {
    REEL_UNROLL
    for (int o = 0; o < kOutputs; ++o)
      has_nan |= add_up(blocking, sums[o], is_first, results,
                        [&](int other, int j) { return weight_of(o, other, j); });
  });
  if (!has_nan) return;
  rechain_weights<T>(
      kernel, operands, place.part, blocking.tiles() * kOutputs * kTerms,
      [&](int i) { return weight_of(i / kTerms % kOutputs, i / kTerms / kOutputs, i % kTerms); });
}

// A block has one output and some taps of one channel.
template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    sum_sliding_products(const __grid_constant__ DirectConvWeights kernel,
                         const __grid_constant__ DirectConvWeights::Operands operands,
                         const __grid_constant__ Blocking blocking) {
  constexpr int kQuad = Quad<T>::kSize, kTerms = kSide<T>;
  const ConvShape& shape = kernel.shape;
  const BlockPlace place(blocking, shape.groups);
  const int thread = cuda::thread_in_block(), taps = blocking.term_tiles * kTerms;
  const int64_t slices = blocking.term_slices / shape.channels, channel = place.term_slice / slices,
                first_tap = place.term_slice % slices * taps;
  const int tile = thread % blocking.tiles(), group = thread / blocking.tiles();
  const Quad<T>*gradients = cuda::shared<Quad<T>>(),
        *samples = gradients + kTile / kQuad + 2 * tile;
  T sums[kTerms] = {};
  const auto sum_tile = [&](int64_t row, int64_t begin, int64_t end) {
    const T* g = operands.g.as<T>() + (row * shape.outputs + place.output_slice) * shape.count;
    const T* x = operands.x.as<T>() + (row * shape.channels + channel) * shape.length;
    REEL_UNROLL
    for (int i = thread; i < kTile; i += kThreads)
      cuda::shared<T>()[i] = begin + i < end ? g[begin + i] : T(0);
    REEL_UNROLL_BY(4)
    for (int i = thread; i < kTile + taps; i += kThreads) {
      const int64_t u = begin + i + first_tap - shape.left;
      cuda::shared<T>()[kTile + i] = u >= 0 && u < shape.length ? x[u] : T(0);
    }
    __syncthreads();
    REEL_UNROLL_BY(1)
    for (int q = 2 * group; q * kQuad < end - begin && group < blocking.groups;
         q += 2 * blocking.groups) {
      const Quad<T> left[] = {gradients[q], gradients[q + 1]},
                    right[] = {samples[q], samples[q + 1], samples[q + 2], samples[q + 3]};
      REEL_UNROLL
      for (int i = 0; i < kTerms * kTerms; ++i) {
        const int t = i / kTerms, j = i % kTerms;
        sums[j] += left[t / kQuad].at[t % kQuad] * right[(t + j) / kQuad].at[(t + j) % kQuad];
      }
    }
    __syncthreads();
  };
  const auto weight_of = [&](int i) {
    const int64_t row =
        (place.group * shape.outputs + place.output_slice) * shape.channels + channel;
    return first_tap + i < shape.taps ? row * shape.taps + first_tap + i : -1;
  };
  double* results = operands.parts.as<double>() + place.part * shape.weight_count();
  bool has_nan = false;
  for_each_tile(kernel, place, sum_tile, [&](bool is_first) {
    has_nan |= add_up(blocking, sums, is_first, results,
                      [&](int other, int j) { return weight_of(other * kTerms + j); });
  });
  if (!has_nan) return;
  rechain_weights<T>(kernel, operands, place.part, taps, weight_of);
}

// As few slices as hold `count` in tiles of `side`, at most `most` of them each, and equally full.
std::pair<int, int64_t> tiles_and_slices(int64_t count, int side, int most) {
  const int64_t tiles = ceil_div(count, side), slices = ceil_div(tiles, most);
  return {static_cast<int>(ceil_div(tiles, slices)), slices};
}

template <class T>
void start_sums(const DirectConvWeights& kernel, const DirectConvWeights::Operands& operands,
                Stream stream) {
  constexpr int kTerms = kSide<T>;
  constexpr auto kBytes = static_cast<int64_t>(sizeof(T));
  constexpr int64_t kAddingBytes = kTerms * kBytes * (kThreads + 1), kStagedBytes = 40 << 10;
  const ConvShape& shape = kernel.shape;
  const auto grid_of = [&](const Blocking& blocking, int64_t bytes) {
    return cuda::Grid{kernel.parts * shape.groups * blocking.output_slices * blocking.term_slices,
                      kThreads, bytes};
  };
  const bool has_few_outputs = shape.outputs < 3;
  if (has_few_outputs && shape.stride == 1 && shape.dilation == 1 && shape.taps > kTerms / 2) {
    const auto [tiles, slices] = tiles_and_slices(shape.taps, kTerms, 32);
    const Blocking blocking{1, tiles, kTile, shape.outputs, shape.channels * slices, kTerms};
    return cuda::start(
        sum_sliding_products<T>,
        grid_of(blocking, std::max(kAddingBytes, (2 * kTile + tiles * kTerms) * kBytes)), stream,
        kernel, operands, blocking);
  }
  // With few outputs the work is mostly loads, and half tiles leave registers for a second block.
  const int side = has_few_outputs ? 1 : shape.outputs <= 2 * kTerms ? kTerms / 2 : kTerms;
  const auto [output_tiles, output_slices] = tiles_and_slices(shape.outputs, side, 4);
  const auto [term_tiles, term_slices] = tiles_and_slices(shape.channels * shape.taps, kTerms, 10);
  const int rows = output_tiles * side + term_tiles * kTerms;
  int steps = kWarp;
  while (steps < std::min<int64_t>(shape.count, 256) &&
         rows * (2 * steps * kBytes + 16) <= kStagedBytes)
    steps *= 2;
  const Blocking blocking{output_tiles, term_tiles, steps, output_slices, term_slices, kTerms};
  const int64_t table_offset = round_up(std::max(kAddingBytes, rows * (steps * kBytes + 16)), 16);
  cuda::start(has_few_outputs ? sum_products<T, 1>
              : side < kTerms ? sum_products<T, kTerms / 2>
                              : sum_products<T, kTerms>,
              grid_of(blocking, table_offset + rows * int64_t{sizeof(StagedRow)}), stream, kernel,
              operands, blocking, static_cast<int>(table_offset));
}

}  // namespace

void DirectConvWeights::cuda(const Operands& operands, Stream stream) const {
  (dtype == DType::Float32 ? start_sums<float> : start_sums<double>)(*this, operands, stream);
}

}  // namespace reel::detail
