// A batch of tensors travels in the kernel's arguments, and each block takes a stretch of one of
// them. The step count may rise only after every block has read it: a small list is done by one
// block, which raises it itself, and a large one is followed by a launch that does.
#include "core/cuda/launch.cuh"
#include "kernels/tensor_list/tensor_list.h"

namespace reel::detail {
namespace {

constexpr int kThreads = 256, kBatch = 64;
constexpr int64_t kStretch = 4096;

template <class T, class Rule>
struct Batch {
  ListEntry<T, Rule> entries[kBatch];
  int64_t first_block[kBatch];
  int size;
  const bool* condition;
};

__device__ bool holds(const bool* condition) { return condition == nullptr || *condition; }

template <class T, class Rule>
__global__ void __launch_bounds__(kThreads)
    update_stretches(const __grid_constant__ Batch<T, Rule> batch, const int64_t* steps) {
  if (!holds(batch.condition)) return;
  int index = batch.size - 1;
  while (batch.first_block[index] > cuda::block_index()) --index;
  const auto& entry = batch.entries[index];
  const Rule rule(entry.settings, steps != nullptr ? *steps + 1 : 0);
  const int64_t begin = (cuda::block_index() - batch.first_block[index]) * kStretch;
  const int64_t end = std::min(entry.count, begin + kStretch);
  for (int64_t i = begin + cuda::thread_in_block(); i < end; i += kThreads)
    rule.apply(entry.arrays, i);
}

// Each warp takes whole tensors.
template <class T, class Rule>
__global__ void __launch_bounds__(kThreads)
    update_in_one_block(const __grid_constant__ Batch<T, Rule> batch, int64_t* steps) {
  if (!holds(batch.condition)) return;
  const int thread = cuda::thread_in_block();
  const int64_t step = *steps + 1;
  for (int index = thread / cuda::kWarp; index < batch.size; index += kThreads / cuda::kWarp) {
    const auto& entry = batch.entries[index];
    const Rule rule(entry.settings, step);
    for (int64_t i = thread % cuda::kWarp; i < entry.count; i += cuda::kWarp)
      rule.apply(entry.arrays, i);
  }
  __syncthreads();
  if (thread == 0) *steps = step;
}

__global__ void count_step(int64_t* steps, const bool* condition) {
  *steps += holds(condition) ? 1 : 0;
}

struct Arrays {
  const void* values[kBatch];
  int64_t numbers[kBatch], first_block[kBatch];
  int size;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_stretches(const __grid_constant__ Arrays arrays, double* sums) {
  int index = arrays.size - 1;
  while (arrays.first_block[index] > cuda::block_index()) --index;
  const int64_t begin = (cuda::block_index() - arrays.first_block[index]) * SumSquares::kStretch;
  const int64_t end = std::min(arrays.numbers[index], begin + SumSquares::kStretch);
  double sum = 0;
  for (int64_t i = begin + cuda::thread_in_block(); i < end; i += kThreads) {
    const double value = static_cast<const T*>(arrays.values[index])[i];
    sum += value * value;
  }
  sum = cuda::reduce_block(sum, [](double a, double b) { return a + b; }, cuda::shared<double>());
  if (cuda::thread_in_block() == 0) sums[cuda::block_index()] = sum;
}

template <class T, class Rule>
void update(const UpdateList& kernel, const OperandList& operands, Stream stream) {
  using Entry = ListEntry<T, Rule>;
  auto* steps = static_cast<int64_t*>(operands.addresses[0]);
  const auto* condition = static_cast<const bool*>(operands.addresses[1]);
  const int64_t entries = Entry::entries(operands);
  for (int64_t first = 0; first < entries; first += kBatch) {
    Batch<T, Rule> batch{};
    batch.condition = condition;
    batch.size = static_cast<int>(std::min<int64_t>(kBatch, entries - first));
    int64_t blocks = 0, elements = 0;
    for (int i = 0; i < batch.size; ++i) {
      batch.entries[i] = Entry::at(kernel, operands, first + i);
      batch.first_block[i] = blocks;
      blocks += ceil_div(batch.entries[i].count, kStretch);
      elements += batch.entries[i].count;
    }
    if (steps != nullptr && entries <= kBatch && elements <= kThreads) {
      return cuda::start(update_in_one_block<T, Rule>, {1, kThreads}, stream, batch, steps);
    }
    cuda::start(update_stretches<T, Rule>, {blocks, kThreads}, stream, batch, steps);
  }
  if (steps != nullptr) cuda::start(count_step, {1, 1}, stream, steps, condition);
}

}  // namespace

void SumSquares::cuda(const Operands& operands, Stream stream) const {
  auto* sums = static_cast<double*>(operands.addresses[0]);
  for (int64_t first = 1; first < operands.size; first += kBatch) {
    Arrays arrays{};
    arrays.size = static_cast<int>(std::min<int64_t>(kBatch, operands.size - first));
    int64_t blocks = 0;
    for (int i = 0; i < arrays.size; ++i) {
      arrays.values[i] = operands.addresses[first + i];
      arrays.numbers[i] = numbers_in(operands.element_counts[first + i]);
      arrays.first_block[i] = blocks;
      blocks += ceil_div(arrays.numbers[i], SumSquares::kStretch);
    }
    cuda::start(is_single() ? sum_stretches<float> : sum_stretches<double>,
                {blocks, kThreads, kThreads / cuda::kWarp * sizeof(double)}, stream, arrays, sums);
    sums += blocks;
  }
}

void UpdateList::cuda(const Operands& operands, Stream stream) const {
  with_rule(*this, [&]<class T, class Rule>() { update<T, Rule>(*this, operands, stream); });
}

}  // namespace reel::detail
