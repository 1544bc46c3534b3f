// A block walks one sequence, with a thread for each gate of each unit. That thread keeps its row
// of the hidden weight in registers, or backward its column, and the threads of the first gate then
// update their units. Each step's loads are issued a step ahead.
#include "core/cuda/launch.cuh"
#include "kernels/recursive/gated/gated.h"
#include "kernels/support/chain.h"

namespace reel::detail {
namespace {

template <class T, GatedCell kCell, int kHeld>
struct Block {
  static constexpr int kGates = gates_of(kCell), kSlopes = slopes_of(kCell),
                       kThreads = kGates * kHeld;
  struct alignas(16) Shared {
    T factors[kGateSums][kHeld], products[kGates][kHeld];
  };

  int gate = cuda::thread_in_block() / kHeld, unit = cuda::thread_in_block() % kHeld;
  int units;
  Shared& shared = *cuda::shared<Shared>();

  __device__ bool exists() const { return unit < units; }
  __device__ bool updates() const { return gate == 0 && exists(); }

  // Entries past the last unit are zero on both sides.
  __device__ static T dot(const T (&weights)[kHeld], const T* factors) {
    T sums[4] = {};
    REEL_UNROLL
    for (int k = 0; k < kHeld; ++k) sums[k % 4] += weights[k] * factors[k];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
};

template <class T>
__device__ T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T, GatedCell kCell, int kHeld>
__global__ void __launch_bounds__(gates_of(kCell) * kHeld, 1)
    walk_forward(const __grid_constant__ GatedShape shape,
                 const __grid_constant__ Gated::Operands operands) {
  using Own = Block<T, kCell, kHeld>;
  const Own own{.units = static_cast<int>(shape.units)};
  const int units = own.units, row = own.gate * units + own.unit;
  const auto of_row = [&](const T* array) {
    return own.exists() && array != nullptr ? array[row] : T(0);
  };
  T weights[kHeld];
  REEL_UNROLL
  for (int k = 0; k < kHeld; ++k)
    weights[k] = own.exists() && k < units ? operands.weight.as<T>()[row * units + k] : 0;
  const T input_bias = of_row(operands.input_bias.as<T>()),
          hidden_bias = of_row(operands.hidden_bias.as<T>());
  const int64_t state = cuda::block_index() * units + own.unit,
                cell_state = state + shape.batch * units;
  T h = own.updates() ? operands.initial.as<T>()[state] : 0;
  T c = own.updates() && kCell == GatedCell::Lstm ? operands.initial.as<T>()[cell_state] : 0;
  T *last = own.shared.factors[0], *driven_n = own.shared.factors[1];
  const auto& gates = own.shared.products;

  int64_t step = cuda::block_index() * shape.length;
  const int64_t end = step + shape.length;
  for (T next = of_row(operands.drive.as<T>() + step * Own::kGates * units); step < end; ++step) {
    const T driven = next + input_bias;
    if (step + 1 < end) next = of_row(operands.drive.as<T>() + (step + 1) * Own::kGates * units);
    if (own.gate == 0) last[own.unit] = h;
    __syncthreads();
    T value = Own::dot(weights, last) + hidden_bias;
    if (own.gate != 2) {
      value = logistic(driven + value);
    } else if constexpr (kCell == GatedCell::Lstm) {
      value = std::tanh(driven + value);
    } else {
      driven_n[own.unit] = driven;
    }
    own.shared.products[own.gate][own.unit] = value;
    __syncthreads();
    if (!own.updates()) continue;

    const auto finish = [&](T result, auto... slopes) {
      if (operands.slopes != nullptr) {
        operands.previous.as<T>()[step * units + own.unit] = h;
        int64_t at = step * Own::kSlopes;
        ((operands.slopes.as<T>()[at++ * units + own.unit] = slopes), ...);
      }
      operands.y.as<T>()[step * units + own.unit] = h = result;
    };
    if constexpr (kCell == GatedCell::Lstm) {
      const T i = value, f = gates[1][own.unit], g = gates[2][own.unit], o = gates[3][own.unit];
      const T kept = f * c, added = i * g, squashed = std::tanh(c = kept + added),
              result = o * squashed;
      finish(result, added * (1 - i), kept * (1 - f), i - added * g, result * (1 - o),
             o - result * squashed, f);
    } else {
      const T r = value, z = gates[1][own.unit], recalled = r * gates[2][own.unit];
      const T n = std::tanh(driven_n[own.unit] + recalled), held = z * (h - n),
              by_n = (1 - z) * (1 - n * n);
      finish(n + held, by_n * recalled * (1 - r), held * (1 - z), by_n, by_n * r, z);
    }
  }
  if (own.updates()) operands.final.as<T>()[state] = h;
  if (own.updates() && kCell == GatedCell::Lstm) operands.final.as<T>()[cell_state] = c;
}

template <class T, GatedCell kCell, int kHeld>
__global__ void __launch_bounds__(gates_of(kCell) * kHeld, 1)
    walk_backward(const __grid_constant__ GatedShape shape,
                  const __grid_constant__ GatedBackward::Operands operands) {
  using Own = Block<T, kCell, kHeld>;
  constexpr bool kIsLstm = kCell == GatedCell::Lstm;
  const Own own{.units = static_cast<int>(shape.units)};
  const int units = own.units;
  T weights[kHeld];
  REEL_UNROLL
  for (int k = 0; k < kHeld; ++k) {
    const T weight = own.exists() && k < units
                         ? operands.weight.as<T>()[(own.gate * units + k) * units + own.unit]
                         : 0;
    weights[k] = is_finite(weight) ? weight : 0;
  }
  const int64_t state = cuda::block_index() * units + own.unit,
                cell_state = state + shape.batch * units;
  const bool has_final = own.updates() && operands.final != nullptr;
  T dh = has_final ? operands.final.as<T>()[state] : 0,
    dc = has_final && kIsLstm ? operands.final.as<T>()[cell_state] : 0;

  T slopes[Own::kSlopes] = {}, dy = 0;
  const auto fetch = [&](int64_t step) {
    if (!own.updates()) return;
    dy = operands.dy.as<T>()[step * units + own.unit];
    REEL_UNROLL
    for (int i = 0; i < Own::kSlopes; ++i)
      slopes[i] = operands.slopes.as<T>()[(step * Own::kSlopes + i) * units + own.unit];
  };
  const int64_t first = cuda::block_index() * shape.length;
  fetch(first + shape.length - 1);
  for (int64_t step = first + shape.length - 1; step >= first; --step) {
    if (own.gate == 0) {
      dh += dy;
      dc = kIsLstm ? dc + chain(dh, slopes[4]) : dh;
      REEL_UNROLL
      for (int sum = 0; sum < kGateSums; ++sum) {
        const T g = own.shared.factors[sum][own.unit] = chain(sum < 3 ? dc : dh, slopes[sum]);
        if (own.exists()) operands.sums.as<T>()[(step * kGateSums + sum) * units + own.unit] = g;
      }
      dc = chain(dc, slopes[Own::kSlopes - 1]);
    }
    if (step > first) fetch(step - 1);
    __syncthreads();
    own.shared.products[own.gate][own.unit] =
        Own::dot(weights, own.shared.factors[hidden_sum_of(kCell, own.gate)]);
    __syncthreads();
    if (!own.updates()) continue;
    dh = kIsLstm ? 0 : dc;
    REEL_UNROLL
    for (int gate = 0; gate < Own::kGates; ++gate) dh += own.shared.products[gate][own.unit];
  }
  if (!own.updates() || operands.initial == nullptr) return;
  operands.initial.as<T>()[state] = dh;
  if (kIsLstm) operands.initial.as<T>()[cell_state] = dc;
}

template <class T, GatedCell kCell, int kHeld = cuda::kWarp, class Operands>
void start_blocks(const GatedShape& shape, const Operands& operands, Stream stream) {
  if constexpr (kHeld < GatedShape::most_units_on_gpu(kCell, sizeof(T))) {
    if (shape.units > kHeld)
      return start_blocks<T, kCell, kHeld + cuda::kWarp>(shape, operands, stream);
  }
  using Own = Block<T, kCell, kHeld>;
  const cuda::Grid grid{shape.batch, Own::kThreads, sizeof(typename Own::Shared)};
  if constexpr (std::is_same_v<Operands, Gated::Operands>) {
    cuda::start(walk_forward<T, kCell, kHeld>, grid, stream, shape, operands);
  } else {
    cuda::start(walk_backward<T, kCell, kHeld>, grid, stream, shape, operands);
  }
}

template <class Operands>
void start_walk(const GatedShape& shape, const Operands& operands, Stream stream) {
  with_floating_type(shape.dtype, [&]<class T>() {
    if (shape.cell == GatedCell::Lstm)
      return start_blocks<T, GatedCell::Lstm>(shape, operands, stream);
    start_blocks<T, GatedCell::Gru>(shape, operands, stream);
  });
}

}  // namespace

void Gated::cuda(const Operands& operands, Stream stream) const {
  start_walk(shape, operands, stream);
}
void GatedBackward::cuda(const Operands& operands, Stream stream) const {
  start_walk(shape, operands, stream);
}

}  // namespace reel::detail
