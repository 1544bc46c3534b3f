// A batch of tensors travels in the kernel's arguments, and each block takes a piece of one of
// them. An optimizer must first decide for each tensor whether it moves, and count the step: one
// block a tensor does that, along with its first piece, and a second launch does the rest.
#include <memory>

#include "core/cuda/launch.cuh"
#include "kernels/optimizer/update/rules.h"

namespace reel::detail {
namespace {

constexpr int kBatch = 48;
constexpr int64_t kUpdatedByBlock = 4096;

// Which row a block works on, and which of its numbers.
struct Piece {
  int row;
  int64_t begin, end;
};

template <class Row>
struct Batch {
  union Slot {  // A row has no default value.
    char unused = 0;
    Row row;
  } slots[kBatch];
  int64_t numbers[kBatch], first_block[kBatch];
  int64_t piece, skipped, blocks;
  int size;

  __device__ const Row& row(int index) const { return slots[index].row; }

  __device__ Piece own_piece() const {
    int index = size - 1;
    while (first_block[index] > cuda::block_index()) --index;
    const int64_t begin = (cuda::block_index() - first_block[index] + skipped) * piece;
    return {index, begin + cuda::thread_in_block(), std::min(numbers[index], begin + piece)};
  }
};

// Each row gets `fewest` pieces or more, and the first `skipped` of them get no block.
template <class Row, class Start>
void for_each_batch(Rows<Row> rows, DType dtype, int64_t piece, int64_t fewest, int64_t skipped,
                    Start start) {
  for (int64_t first = 0; first < rows.size(); first += kBatch) {
    Batch<Row> batch{.piece = piece,
                     .skipped = skipped,
                     .size = static_cast<int>(std::min<int64_t>(kBatch, rows.size() - first))};
    for (int i = 0; i < batch.size; ++i) {
      std::construct_at(&batch.slots[i].row, rows[first + i]);
      batch.numbers[i] = numbers_in(rows.element_count(first + i), dtype);
      batch.first_block[i] = batch.blocks;
      batch.blocks += std::max(fewest, ceil_div(batch.numbers[i], piece)) - skipped;
    }
    start(batch);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    update_pieces(UpdateGradients kernel, UpdateGradients::Operands operands,
                  const __grid_constant__ Batch<UpdateGradients::Row> batch) {
  const auto [index, begin, end] = batch.own_piece();
  if (begin == 0) kernel.set_flag(batch.row(index));
  kernel.apply<T>(operands, batch.row(index), begin, end, kThreads);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    carry_pieces(CarryGradients kernel, T* parcel,
                 const __grid_constant__ Batch<CarryGradients::Row> batch) {
  const auto [index, begin, end] = batch.own_piece();
  for (int earlier = 0; earlier < index; ++earlier) parcel += batch.numbers[earlier] + 1;
  kernel.apply(parcel, batch.row(index), batch.numbers[index], begin, end, kThreads);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_pieces(const __grid_constant__ Batch<SumSquares::Row> batch, const double* scale,
               double* sums) {
  const auto [index, begin, end] = batch.own_piece();
  const double factor = scale != nullptr ? *scale : 1;
  double sum = 0;
  for (int64_t i = begin; i < end; i += kThreads) {
    const double value = batch.row(index).values.as<T>()[i] * factor;
    sum += value * value;
  }
  sum = cuda::reduce_block(sum, [](double a, double b) { return a + b; }, cuda::shared<double>());
  if (cuda::thread_in_block() == 0) sums[cuda::block_index()] = sum;
}

template <class T, class Rule>
__global__ void __launch_bounds__(kThreads)
    start_steps(const __grid_constant__ Batch<OptimizerStep::Row> batch, const bool* condition) {
  if (condition != nullptr && !*condition) return;
  const OptimizerStep::Row& row = batch.row(static_cast<int>(cuda::block_index()));
  const int64_t step = *row.steps.as<int64_t>() + 1, count = batch.numbers[cuda::block_index()];
  bool moves = *row.has_gradient.as<bool>();
  for (int64_t i = cuda::thread_in_block(); i < count && !moves; i += kThreads)
    moves = !(row.gradient.as<T>()[i] == 0);
  if (__syncthreads_or(moves ? 1 : 0) == 0) return;
  if (cuda::thread_in_block() == 0) {
    *row.has_gradient.as<bool>() = true;
    *row.steps.as<int64_t>() = step;
  }
  const Rule rule(row.settings, step);
  for (int64_t i = cuda::thread_in_block(); i < std::min(count, batch.piece); i += kThreads)
    rule.apply(row, i);
}

template <class Rule>
__global__ void __launch_bounds__(kThreads)
    finish_steps(const __grid_constant__ Batch<OptimizerStep::Row> batch, const bool* condition) {
  const auto [index, begin, end] = batch.own_piece();
  const OptimizerStep::Row& row = batch.row(index);
  if ((condition != nullptr && !*condition) || !*row.has_gradient.as<bool>()) return;
  const Rule rule(row.settings, *row.steps.as<int64_t>());
  for (int64_t i = begin; i < end; i += kThreads) rule.apply(row, i);
}

}  // namespace

void UpdateGradients::cuda(const Operands& operands, Rows<Row> rows, Stream stream) const {
  for_each_batch(rows, dtype, kUpdatedByBlock, 1, 0, [&](const Batch<Row>& batch) {
    cuda::start(real_dtype(dtype) == DType::Float32 ? update_pieces<float> : update_pieces<double>,
                {batch.blocks, kThreads}, stream, *this, operands, batch);
  });
}

void CarryGradients::cuda(const Operands& operands, Rows<Row> rows, Stream stream) const {
  with_floating_type(real_dtype(dtype), [&]<class T>() {
    T* parcel = parcels<T>(operands);
    for_each_batch(rows, dtype, kUpdatedByBlock, 1, 0, [&](const Batch<Row>& batch) {
      cuda::start(carry_pieces<T>, {batch.blocks, kThreads}, stream, *this, parcel, batch);
      for (int i = 0; i < batch.size; ++i) parcel += batch.numbers[i] + 1;
    });
  });
}

void SumSquares::cuda(const Operands& operands, Rows<Row> rows, Stream stream) const {
  auto* sums = operands.sums.as<double>();
  for_each_batch(rows, dtype, kPiece, 0, 0, [&](const Batch<Row>& batch) {
    cuda::start(real_dtype(dtype) == DType::Float32 ? sum_pieces<float> : sum_pieces<double>,
                {batch.blocks, kThreads, kThreads / cuda::kWarp * sizeof(double)}, stream, batch,
                operands.scale.as<double>(), sums);
    sums += batch.blocks;
  });
}

void OptimizerStep::cuda(const Operands& operands, Rows<Row> rows, Stream stream) const {
  const bool* condition = operands.condition.as<bool>();
  with_rule(*this, [&]<class T, class Rule>() {
    for_each_batch(rows, dtype, kUpdatedByBlock, 1, 1, [&](const Batch<Row>& batch) {
      cuda::start(start_steps<T, Rule>, {batch.size, kThreads}, stream, batch, condition);
      cuda::start(finish_steps<Rule>, {batch.blocks, kThreads}, stream, batch, condition);
    });
  });
}

}  // namespace reel::detail
