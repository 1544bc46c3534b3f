// Each thread computes a few elements, with neighbouring threads on neighbouring results.
#include "core/cuda/launch.cuh"
#include "kernels/array/map/map.h"

namespace reel::detail {
namespace {

template <class Input>
__device__ Input fetch(const void* data, const Constant& constant, int64_t offset) {
  return data != nullptr ? static_cast<const Input*>(data)[offset] : constant.as<Input>();
}

template <class Function, class T, size_t... kInput>
__global__ void __launch_bounds__(kThreads)
    map_elements(const __grid_constant__ Map map, const __grid_constant__ Map::Operands operands) {
  using Types = Signature<Function, T>;
  using Result = typename Types::Result;
  const auto compute = [&](const auto& at) {
    return Function::template value<T>(fetch<typename Types::template Input<kInput>>(
        operands.inputs[kInput], map.constants[kInput], at[kInput])...);
  };
  const int64_t first = cuda::block_index() * (kThreads * kPerThread) + cuda::thread_in_block();
  auto* result = operands.result.as<Result>();

  // The common case is unrolled with its loads ahead of its stores, to keep the memory busy.
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    if (map.layout.rank == 1 && first + int64_t{kPerThread - 1} * kThreads < map.layout.count) {
      Result values[kPerThread];
      REEL_UNROLL
      for (int64_t i = 0; i < kPerThread; ++i) {
        const int64_t at[] = {(first + i * kThreads) * map.layout.strides[kInput][0]...};
        values[i] = compute(at);
      }
      REEL_UNROLL
      for (int64_t i = 0; i < kPerThread; ++i) result[first + i * kThreads] = values[i];
      return;
    }
  }
  const int64_t end = std::min(map.layout.count, first + int64_t{kPerThread} * kThreads);
  REEL_UNROLL_BY(1)
  for (int64_t index = first; index < end; index += kThreads) {
    result[index] = compute(map.layout.offsets(index));
  }
}

using Starter = void (*)(const Map&, const Map::Operands&, Stream);

template <class Function, class T>
void start_map(const Map& map, const Map::Operands& operands, Stream stream) {
  [&]<size_t... kInput>(std::index_sequence<kInput...> /*inputs*/) {
    cuda::start(map_elements<Function, T, kInput...>,
                cuda::grid_for(map.layout.count, kThreads, kPerThread), stream, map, operands);
  }(std::make_index_sequence<Signature<Function, T>::kInputs>());
}

struct ChooseStarter {
  template <class Function, class T>
  constexpr Starter operator()() const {
    return &start_map<Function, T>;
  }
};

// nvcc's front end must agree with the host compiler on which kernels exist.
static_assert(Accepts<fn::Add, bool> && Accepts<fn::Gradient<fn::Tanh>, float> &&
              !Accepts<fn::Tanh, int32_t> && !Accepts<fn::Gradient<fn::Tanh>, Complex<float>>);

}  // namespace

void Map::cuda(const Operands& operands, Stream stream) const {
  static constexpr auto kStarters = map_table<Starter>(ChooseStarter());
  kStarters[function][static_cast<int>(dtype)](*this, operands, stream);
}

}  // namespace reel::detail
