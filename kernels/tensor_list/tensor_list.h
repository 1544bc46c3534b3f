// Updates many tensors of one dtype in one command: what a training step does to every parameter.
#pragma once

#include "core/kernel.h"

namespace reel::detail {

/// One parameter group's settings, as they lie in its Float64 tensor.
struct AdamSettings {
  double lr, beta1, beta2, eps, weight_decay;
};
struct SgdSettings {
  double lr, momentum, dampening, weight_decay, nesterov;
};

enum class UpdateRule { Zero, Accumulate, Scale, Adam, AdamW, Sgd };

/// The first operand counts the steps taken (Int64; null for rules that need none) and is raised by
/// one. If the second (Bool; may be null) is false, nothing changes. After those come, for each
/// tensor, its rule's kArrays contiguous arrays and then its settings.
struct UpdateList {
  using Operands = OperandList;
  UpdateRule rule;
  DType dtype;  // complex elements are updated as two real ones

  const char* name() const {
    constexpr const char* kNames[] = {"zero_grad", "accumulate_grad", "clip_grad_norm",
                                      "adam",      "adamw",           "sgd"};
    return kNames[static_cast<int>(rule)];
  }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

/// The first operand gets a Float64 sum of squares for each stretch of each of the others, which
/// are contiguous and of one dtype.
struct SumSquares {
  using Operands = OperandList;
  static constexpr int64_t kStretch = 8192;
  DType dtype;  // complex elements count as two real ones

  int64_t numbers_in(int64_t elements) const { return elements * (is_complex(dtype) ? 2 : 1); }
  bool is_single() const { return dtype == DType::Float32 || dtype == DType::Complex64; }

  static const char* name() { return "grad_norm"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

// A rule is made once for each tensor, from its settings and the number of this step (from 1), and
// then applied to each element.

template <class T>
struct ZeroRule {
  static constexpr int kArrays = 1;  // gradient
  REEL_HD ZeroRule(const void* /*settings*/, int64_t /*step*/) {}
  REEL_HD void apply(T* const* arrays, int64_t i) const { arrays[0][i] = 0; }
};

template <class T>
struct AccumulateRule {
  static constexpr int kArrays = 2;  // total, addend
  REEL_HD AccumulateRule(const void* /*settings*/, int64_t /*step*/) {}
  REEL_HD void apply(T* const* arrays, int64_t i) const { arrays[0][i] += arrays[1][i]; }
};

template <class T>
struct ScaleRule {
  static constexpr int kArrays = 1;  // gradient
  T factor;
  REEL_HD ScaleRule(const void* settings, int64_t /*step*/)
      : factor(static_cast<T>(*static_cast<const double*>(settings))) {}
  REEL_HD void apply(T* const* arrays, int64_t i) const { arrays[0][i] *= factor; }
};

template <class T, bool kDecoupled>
struct AdamRule {
  static constexpr int kArrays = 4;  // value, gradient, mean, mean square
  T gain1, beta2, gain2, eps, decay, step_size, inverse_root_correction;

  REEL_HD AdamRule(const void* settings, int64_t step) {
    const AdamSettings adam = *static_cast<const AdamSettings*>(settings);
    const auto steps = static_cast<double>(step);
    gain1 = static_cast<T>(1 - adam.beta1);
    beta2 = static_cast<T>(adam.beta2);
    gain2 = static_cast<T>(1 - adam.beta2);
    eps = static_cast<T>(adam.eps);
    decay = static_cast<T>(kDecoupled ? 1 - adam.lr * adam.weight_decay : adam.weight_decay);
    step_size = static_cast<T>(adam.lr / (1 - std::pow(adam.beta1, steps)));
    inverse_root_correction = static_cast<T>(1 / std::sqrt(1 - std::pow(adam.beta2, steps)));
  }

  REEL_HD void apply(T* const* arrays, int64_t i) const {
    const T value = kDecoupled ? arrays[0][i] * decay : arrays[0][i];
    const T gradient = kDecoupled || decay == 0 ? arrays[1][i] : arrays[1][i] + decay * value;
    const T mean = arrays[2][i] + gain1 * (gradient - arrays[2][i]);
    const T mean_square = beta2 * arrays[3][i] + gain2 * gradient * gradient;
    arrays[0][i] =
        value - step_size * mean / (std::sqrt(mean_square) * inverse_root_correction + eps);
    arrays[2][i] = mean;
    arrays[3][i] = mean_square;
  }
};

template <class T>
struct SgdRule {
  static constexpr int kArrays = 3;  // value, gradient, velocity
  T lr, momentum, gain, decay;
  bool restarts, is_nesterov;

  REEL_HD SgdRule(const void* settings, int64_t step) {
    const SgdSettings sgd = *static_cast<const SgdSettings*>(settings);
    lr = static_cast<T>(sgd.lr);
    momentum = static_cast<T>(sgd.momentum);
    gain = static_cast<T>(1 - sgd.dampening);
    decay = static_cast<T>(sgd.weight_decay);
    restarts = step == 1 || sgd.momentum == 0;
    is_nesterov = sgd.nesterov != 0;
  }

  REEL_HD void apply(T* const* arrays, int64_t i) const {
    const T value = arrays[0][i];
    const T gradient = decay == 0 ? arrays[1][i] : arrays[1][i] + decay * value;
    const T velocity = restarts ? gradient : momentum * arrays[2][i] + gain * gradient;
    arrays[0][i] = value - lr * (is_nesterov ? gradient + momentum * velocity : velocity);
    arrays[2][i] = velocity;
  }
};

/// Calls `visit.template operator()<T, Rule>()`.
template <class Visit>
void with_rule(const UpdateList& kernel, Visit visit) {
  const bool is_single = kernel.dtype == DType::Float32 || kernel.dtype == DType::Complex64;
  with_floating_type(is_single ? DType::Float32 : DType::Float64, [&]<class T>() {
    switch (kernel.rule) {
      case UpdateRule::Zero: return visit.template operator()<T, ZeroRule<T>>();
      case UpdateRule::Accumulate: return visit.template operator()<T, AccumulateRule<T>>();
      case UpdateRule::Scale: return visit.template operator()<T, ScaleRule<T>>();
      case UpdateRule::Adam: return visit.template operator()<T, AdamRule<T, false>>();
      case UpdateRule::AdamW: return visit.template operator()<T, AdamRule<T, true>>();
      case UpdateRule::Sgd: return visit.template operator()<T, SgdRule<T>>();
    }
  });
}

/// One tensor's share of the operands.
template <class T, class Rule>
struct ListEntry {
  T* arrays[Rule::kArrays];
  const void* settings;
  int64_t count;

  static int64_t entries(const OperandList& operands) {
    return (operands.size - 2) / (Rule::kArrays + 1);
  }

  static ListEntry at(const UpdateList& kernel, const OperandList& operands, int64_t index) {
    const int64_t first = 2 + index * (Rule::kArrays + 1);
    ListEntry entry{};
    for (int k = 0; k < Rule::kArrays; ++k)
      entry.arrays[k] = static_cast<T*>(operands.addresses[first + k]);
    entry.settings = operands.addresses[first + Rule::kArrays];
    entry.count = operands.element_counts[first] * (is_complex(kernel.dtype) ? 2 : 1);
    return entry;
  }
};

}  // namespace reel::detail
