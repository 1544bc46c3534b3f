// One vectorised loop for each tensor in turn; large ones are shared among threads.
#include <array>
#include <mutex>

#include "core/launch/parallel.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/optimizer/update/rules.h"

#define HWY_TARGET_INCLUDE "kernels/optimizer/update/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

template <class Rule>
void step_range(const Rule rule, const OptimizerStep::Row row, Range range) {
  // The running averages of a weight whose gradient stays zero decay into subnormals.
  const FlushSubnormals flush;
  for (int64_t i = range.begin; i < range.end; ++i) rule.apply(row, i);
}

template <class T>
bool is_all_zero(const T* values, int64_t count) {
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= values[i] == 0 ? 0 : -1;
  return others == 0;
}

// Threads may add to one gradient at once. They all use the same instruction set, and so these.
std::mutex& mutex_of_gradient(const void* address) {
  static std::array<std::mutex, 61> mutexes;
  return mutexes[reinterpret_cast<uintptr_t>(address) % mutexes.size()];
}

template <class T>
double sum_of_squares(const T* values, int64_t count, double scale) {
  constexpr int64_t kSums = 16;
  const auto square = [=](double value) HWY_ATTR { return (value * scale) * (value * scale); };
  double sums[kSums] = {}, total = 0;
  int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int64_t k = 0; k < kSums; ++k) sums[k] += square(values[i + k]);
  }
  for (; i < count; ++i) total += square(values[i]);
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace

void update_gradients(const UpdateGradients& kernel, const UpdateGradients::Operands& operands,
                      Rows<UpdateGradients::Row> rows) {
  for (int64_t index = 0; index < rows.size(); ++index) {
    const auto row = rows[index];
    std::unique_lock<std::mutex> lock;
    if (row.addend != nullptr) lock = std::unique_lock(mutex_of_gradient(row.has_gradient));
    kernel.set_flag(row);
    parallel_for(numbers_in(rows.element_count(index), kernel.dtype), kGrainElements,
                 [&](Range range) {
                   const FlushSubnormals flush;
                   with_floating_type(real_dtype(kernel.dtype), [&]<class T>() {
                     kernel.apply<T>(operands, row, range.begin, range.end, 1);
                   });
                 });
  }
}

void carry_gradients(const CarryGradients& kernel, const CarryGradients::Operands& operands,
                     Rows<CarryGradients::Row> rows) {
  with_floating_type(real_dtype(kernel.dtype), [&]<class T>() {
    T* parcel = CarryGradients::parcels<T>(operands);
    for (int64_t index = 0; index < rows.size(); ++index) {
      const int64_t count = numbers_in(rows.element_count(index), kernel.dtype);
      parallel_for(std::max<int64_t>(count, 1), kGrainElements, [&](Range range) {
        kernel.apply(parcel, rows[index], count, range.begin, std::min(range.end, count), 1);
      });
      parcel += count + 1;
    }
  });
}

void sum_squares(const SumSquares& kernel, double* sums, double scale, Rows<SumSquares::Row> rows) {
  for (int64_t index = 0; index < rows.size(); ++index) {
    const int64_t numbers = numbers_in(rows.element_count(index), kernel.dtype);
    const int64_t pieces = ceil_div(numbers, SumSquares::kPiece);
    const In values = rows[index].values;
    parallel_for(pieces, grain_for(SumSquares::kPiece / 2), [&](Range range) {
      for (int64_t piece = range.begin; piece < range.end; ++piece) {
        const int64_t first = piece * SumSquares::kPiece,
                      count = std::min(SumSquares::kPiece, numbers - first);
        with_floating_type(real_dtype(kernel.dtype), [&]<class T>() {
          sums[piece] = sum_of_squares(values.as<T>() + first, count, scale);
        });
      }
    });
    sums += pieces;
  }
}

void step_parameters(const OptimizerStep& kernel, Rows<OptimizerStep::Row> rows) {
  with_rule(kernel, [&]<class T, class Rule>() {
    for (int64_t index = 0; index < rows.size(); ++index) {
      const OptimizerStep::Row row = rows[index];
      const int64_t count = numbers_in(rows.element_count(index), kernel.dtype);
      bool& has_gradient = *row.has_gradient.as<bool>();
      has_gradient = has_gradient || !is_all_zero(row.gradient.as<T>(), count);
      if (!has_gradient) continue;
      const Rule rule(row.settings, ++*row.steps.as<int64_t>());
      parallel_for(count, kGrainElements, [&](Range range) { step_range(rule, row, range); });
    }
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(update_gradients);
HWY_EXPORT(carry_gradients);
HWY_EXPORT(sum_squares);
HWY_EXPORT(step_parameters);

void UpdateGradients::cpu(const Operands& operands, Rows<Row> rows) const {
  HWY_DYNAMIC_DISPATCH(update_gradients)(*this, operands, rows);
}

void CarryGradients::cpu(const Operands& operands, Rows<Row> rows) const {
  HWY_DYNAMIC_DISPATCH(carry_gradients)(*this, operands, rows);
}

void SumSquares::cpu(const Operands& operands, Rows<Row> rows) const {
  const double scale = operands.scale != nullptr ? *operands.scale.as<double>() : 1;
  HWY_DYNAMIC_DISPATCH(sum_squares)(*this, operands.sums.as<double>(), scale, rows);
}

void OptimizerStep::cpu(const Operands& operands, Rows<Row> rows) const {
  if (operands.condition == nullptr || *operands.condition.as<bool>())
    HWY_DYNAMIC_DISPATCH(step_parameters)(*this, rows);
}

}  // namespace reel::detail
#endif
