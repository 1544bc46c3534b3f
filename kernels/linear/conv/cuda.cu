// A block makes a tile of time for a few outputs. It stages chunks of channels and taps in shared
// memory, and each thread keeps several results of each output in registers.
#include "kernels/linear/conv/conv.h"
#include "kernels/support/gpu/rechain.cuh"

namespace reel::detail {
namespace {

constexpr int kConvThreads = 128, kMostTerms = 128, kCapacity = 3072;

template <class T, int kOutputs>
struct Staged {
  T weights[kMostTerms][kOutputs];
  T samples[kCapacity];
};

// What a block stages at once. Taps share a row of samples if that fits, and else have one each.
struct Chunks {
  int taps, channels, pitch, time_step, tap_step;
  bool shares_rows;

  __device__ Chunks(const ConvPhase& phase, int tile) {
    const int64_t spare = kCapacity - 1 - (tile - 1) * phase.stride;
    const int64_t wanted = std::clamp<int64_t>(phase.taps, 1, int64_t{kMostTerms});
    shares_rows = spare >= 0 && phase.dilation < tile;
    taps = static_cast<int>(
        std::min<int64_t>(wanted, shares_rows ? spare / phase.dilation + 1 : kCapacity / tile));
    time_step = shares_rows ? static_cast<int>(phase.stride) : 1;
    tap_step = shares_rows ? static_cast<int>(phase.dilation) : tile;
    pitch = (tile - 1) * time_step + (taps - 1) * tap_step + 1;
    channels = std::min(kCapacity / pitch, kMostTerms / taps);
  }
};

template <class T>
struct Arrays {
  T* output;
  const T *input, *weights, *bias, *addend;  // the last two may be null
  int64_t pitch;
};

template <class T, int kOutputs, int kPerThread>
__global__ void __launch_bounds__(kConvThreads, 1)
    convolve_tiles(const __grid_constant__ DirectConv kernel,
                   const __grid_constant__ Arrays<T> operands) {
  constexpr int kTile = kConvThreads * kPerThread;
  auto& staged = *cuda::shared<Staged<T, kOutputs>>();
  const int thread = cuda::thread_in_block();
  const int64_t inputs = kernel.inputs(), outputs = kernel.outputs(),
                length = kernel.input_length();
  const int64_t slices = ceil_div(outputs, kOutputs),
                tiles = ceil_div(kernel.longest_phase(), kTile);
  const int64_t first_output = cuda::block_index() % slices * kOutputs,
                rest = cuda::block_index() / slices;
  const ConvPhase phase = kernel.phase(rest % kernel.phases());
  const int64_t first = rest / kernel.phases() % tiles * kTile,
                row = rest / kernel.phases() / tiles;
  const int64_t group = row % kernel.shape.groups;
  const T* weights = operands.weights + group * inputs * outputs * kernel.shape.taps;
  const Chunks chunks(phase, kTile);

  T totals[kOutputs][kPerThread] = {};
  for (int64_t c = 0; c < inputs; c += chunks.channels) {
    for (int64_t k = 0; k < phase.taps; k += chunks.taps) {
      const int channels = static_cast<int>(std::min<int64_t>(chunks.channels, inputs - c));
      const int taps = static_cast<int>(std::min<int64_t>(chunks.taps, phase.taps - k));
      const int64_t start = phase.shift + first * phase.stride + k * phase.dilation;
      for (int channel = 0; channel < channels; ++channel) {
        const T* x = operands.input + (row * inputs + c + channel) * length;
        for (int i = thread; i < chunks.pitch; i += kConvThreads) {
          const int64_t u =
              start +
              (chunks.shares_rows ? i : i % kTile * phase.stride + i / kTile * phase.dilation);
          staged.samples[channel * chunks.pitch + i] = u >= 0 && u < length ? x[u] : T(0);
        }
      }
      for (int i = thread; i < channels * taps * kOutputs; i += kConvThreads) {
        const int term = i / kOutputs;
        const int64_t o = std::min(first_output + i % kOutputs, outputs - 1);
        staged.weights[term][i % kOutputs] =
            weights[o * kernel.weight_output_stride() +
                    (c + term / taps) * kernel.weight_input_stride() + phase.first_tap +
                    (k + term % taps) * phase.tap_step];
      }
      __syncthreads();
      // A sum for each chunk keeps rounding from growing with the number of terms.
      T sums[kOutputs][kPerThread] = {};
      for (int channel = 0, term = 0; channel < channels; ++channel) {
        const T* samples = staged.samples + channel * chunks.pitch + thread * chunks.time_step;
        for (int tap = 0; tap < taps; ++tap, ++term, samples += chunks.tap_step) {
          REEL_UNROLL
          for (int i = 0; i < kPerThread; ++i) {
            const T sample = samples[i * kConvThreads * chunks.time_step];
            REEL_UNROLL
            for (int o = 0; o < kOutputs; ++o) sums[o][i] += staged.weights[term][o] * sample;
          }
        }
      }
      REEL_UNROLL
      for (int i = 0; i < kOutputs * kPerThread; ++i)
        totals[i / kPerThread][i % kPerThread] += sums[i / kPerThread][i % kPerThread];
      __syncthreads();
    }
  }

  const auto step_of = [&](int i) {
    return phase.out_first + (first + i * kConvThreads + thread) * phase.out_step;
  };
  const auto put = [&](int o, int i, T value) {
    const int64_t line = row * outputs + first_output + o;
    if (operands.addend != nullptr) value += operands.addend[line * operands.pitch + step_of(i)];
    operands.output[line * kernel.output_length() + step_of(i)] = value;
  };
  uint32_t nans = 0;  // a bit for each total
  REEL_UNROLL
  for (int o = 0; o < kOutputs; ++o) {
    if (first_output + o >= outputs) continue;
    const T bias =
        operands.bias != nullptr ? operands.bias[group * outputs + first_output + o] : T(0);
    REEL_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (first + i * kConvThreads + thread >= phase.count) continue;
      put(o, i, totals[o][i] + bias);
      nans |= is_nan(totals[o][i]) ? 1U << (o * kPerThread + i) : 0;
    }
  }
  REEL_UNROLL_BY(1)
  for (int bit = 0; kernel.is_gradient != 0 && nans != 0; ++bit, nans >>= 1) {
    if ((nans & 1) == 0) continue;
    const int o = bit / kPerThread, i = bit % kPerThread;
    const int64_t index = (row * outputs + first_output + o) * kernel.output_length() + step_of(i);
    put(o, i,
        static_cast<T>(kernel.shape.chained_signal_sum(operands.input, operands.weights,
                                                       kernel.is_transposed == 0, index)));
  }
}

template <class T, int kOutputs, int kPerThread>
void start_tiles(const DirectConv& kernel, const Arrays<T>& operands, Stream stream) {
  const int64_t blocks = kernel.shape.batch * kernel.shape.groups * kernel.phases() *
                         ceil_div(kernel.longest_phase(), kConvThreads * kPerThread) *
                         ceil_div(kernel.outputs(), kOutputs);
  cuda::start(convolve_tiles<T, kOutputs, kPerThread>,
              {blocks, kConvThreads, sizeof(Staged<T, kOutputs>)}, stream, kernel, operands);
}

template <class Operands>
void convolve(const DirectConv& kernel, const Operands& operands, const void* addend, int64_t pitch,
              Stream stream) {
  with_floating_type(kernel.dtype, [&]<class T>() {
    const Arrays<T> arrays{operands.output.template as<T>(),  operands.input.template as<T>(),
                           operands.weights.template as<T>(), operands.bias.template as<T>(),
                           static_cast<const T*>(addend),     pitch};
    (kernel.outputs() >= 3 ? start_tiles<T, 32 / sizeof(T), 4>
                           : start_tiles<T, 1, 8>)(kernel, arrays, stream);
  });
}

}  // namespace

void DirectConv::cuda(const Operands& operands, Stream stream) const {
  convolve(*this, operands, nullptr, 0, stream);
}

void ConvPlusAddend::cuda(const Operands& operands, Stream stream) const {
  convolve(conv, operands, operands.addend, pitch, stream);
}

void RechainConv::cuda(const Operands& operands, Stream stream) const {
  cuda::rechain(*this, operands, operands.result, stream);
}

}  // namespace reel::detail
