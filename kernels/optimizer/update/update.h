// What a training step does to every parameter. Each kernel takes a list of contiguous tensors of
// one dtype, so that it is one command; complex elements count as two real ones.
#pragma once

#include "core/launch/kernel.h"
#include "core/tensor/dtypes.h"

namespace reel::detail {

inline int64_t numbers_in(int64_t elements, DType dtype) {
  return elements * (is_complex(dtype) ? 2 : 1);
}

/// Replace is Zero and then Accumulate.
enum class GradientRule { Zero, Accumulate, Scale, Replace };

struct UpdateGradients {
  struct Operands : Named {
    MaybeIn root_of_factor;  // one Float64, for Scale; the factor itself may be out of range
  };
  struct Row : Named {
    InOut gradient, has_gradient;
    MaybeIn addend;
  };
  GradientRule rule;
  DType dtype;

  REEL_HD void set_flag(const Row& row) const {
    if (rule != GradientRule::Scale) *row.has_gradient.as<bool>() = rule != GradientRule::Zero;
  }

  /// For elements begin, begin + step, ... below end.
  template <class T>
  REEL_HD void apply(const Operands& operands, const Row& row, int64_t begin, int64_t end,
                     int64_t step) const {
    T* gradient = row.gradient.as<T>();
    const T* addend = row.addend.as<T>();
    if (rule == GradientRule::Zero) {
      for (int64_t i = begin; i < end; i += step) gradient[i] = 0;
    } else if (rule == GradientRule::Accumulate) {
      for (int64_t i = begin; i < end; i += step) gradient[i] += addend[i];
    } else if (rule == GradientRule::Replace) {
      for (int64_t i = begin; i < end; i += step) gradient[i] = T(0) + addend[i];
    } else {
      // A factor of NaN must not give a gradient to a parameter that has none.
      const double root = *operands.root_of_factor.as<double>();
      for (int64_t i = begin; i < end; i += step)
        gradient[i] = gradient[i] == 0 ? gradient[i] : static_cast<T>(gradient[i] * root * root);
    }
  }

  const char* name() const {
    constexpr const char* kNames[] = {"zero_grad", "accumulate_grad", "clip_grad_norm",
                                      "accumulate_grad"};
    return kNames[static_cast<int>(rule)];
  }
  void cpu(const Operands& operands, Rows<Row> rows) const;
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

/// Moves gradients into parcels of real numbers that can be added up, or their averages back. A
/// parcel's last number counts the gradients in it that had been given a value.
struct CarryGradients {
  struct Operands : Named {
    MaybeOut packed;
    MaybeIn summed;
  };
  struct Row : Named {
    InOut gradient, has_gradient;
  };
  int64_t summands;  // 0 on the way in
  DType dtype;
  int unused = 0;

  template <class T>
  static T* parcels(const Operands& operands) {
    return operands.packed != nullptr ? operands.packed.as<T>()
                                      : const_cast<T*>(operands.summed.as<T>());
  }

  /// For elements begin, begin + step, ... below end, of a gradient of `count` numbers.
  template <class T>
  REEL_HD void apply(T* parcel, const Row& row, int64_t count, int64_t begin, int64_t end,
                     int64_t step) const {
    T* gradient = row.gradient.as<T>();
    bool& has_gradient = *row.has_gradient.as<bool>();
    if (summands == 0) {
      if (begin == 0) parcel[count] = has_gradient ? 1 : 0;
      for (int64_t i = begin; i < end; i += step) parcel[i] = gradient[i];
    } else {
      if (begin == 0) has_gradient = parcel[count] > 0;
      for (int64_t i = begin; i < end; i += step)
        gradient[i] = parcel[i] / static_cast<T>(summands);
    }
  }

  static const char* name() { return "carry_gradients"; }
  void cpu(const Operands& operands, Rows<Row> rows) const;
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

/// A Float64 sum of squares for each piece of each row.
struct SumSquares {
  static constexpr int64_t kPiece = 8192;
  struct Operands : Named {
    Out sums;
    MaybeIn scale;  // one Float64 that multiplies each value first
  };
  struct Row : Named {
    In values;
  };
  DType dtype;

  static const char* name() { return "grad_norm"; }
  void cpu(const Operands& operands, Rows<Row> rows) const;
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

enum class UpdateRule { Adam, AdamW, Sgd };

/// Passes over a parameter that has no gradient: one whose flag is not set, and whose gradient
/// nobody has made other than zero through a pointer.
struct OptimizerStep {
  struct Operands : Named {
    MaybeIn condition;  // one Bool; if it is false, nothing changes
  };
  struct Row : Named {
    InOut value;
    In gradient, settings;
    InOut has_gradient, steps, average;
    MaybeInOut second_average;
  };
  UpdateRule rule;
  DType dtype;

  const char* name() const {
    constexpr const char* kNames[] = {"adam", "adamw", "sgd"};
    return kNames[static_cast<int>(rule)];
  }
  void cpu(const Operands& operands, Rows<Row> rows) const;
  void cuda(const Operands& operands, Rows<Row> rows, Stream stream) const;
};

}  // namespace reel::detail
