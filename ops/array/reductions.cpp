#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <utility>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/tensor/impl.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

// The axes of one call, and the shapes that follow from them.
struct Reduced {
  const char* op;
  AxisMask mask = 0;
  Shape input, kept, result;  // kept has ones for the reduced axes
  int64_t count = 1;

  Reduced(const char* name, const Tensor& x, const Axes* axes = nullptr, bool keepdim = false)
      : op(name), input(x.shape()), kept(input) {
    if (axes == nullptr) mask = (1U << input.size()) - 1;
    for (size_t i = 0; axes != nullptr && i < axes->values.size(); ++i) {
      const int axis = resolve_axis(op, axes->values[i], input);
      if ((mask >> axis & 1) != 0) fail(op, "axis ", axis, " is given twice");
      mask |= 1U << axis;
    }
    for (int axis = 0; axis < input.size(); ++axis) {
      const bool is_reduced = (mask >> axis & 1) != 0;
      if (is_reduced) count *= std::exchange(kept[axis], 1);
      if (keepdim || !is_reduced) result.push_back(kept[axis]);
    }
  }

  Tensor run(Reduction reduction, const Tensor& x, double divisor = 1) const {
    if (reduction != Reduction::Sum && is_complex(x.dtype()))
      fail(op, "is not defined for ", x.dtype());
    if (reduction != Reduction::Sum && count == 0)
      fail(op, "shape ", input, " has no elements to choose from");
    return view_into(reduce(reduction, x, mask, divisor), result, contiguous_strides(result));
  }
};

Tensor divided_sum(const Tensor& x, const Reduced& axes, double divisor) {
  return tape_linear(
      axes.op, x, axes.run(Reduction::Sum, x, divisor),
      [axes, divisor](const Tensor& g) {
        return broadcast_to(reshape(divisor == 1 ? g : g / divisor, axes.kept), axes.input);
      },
      [axes, divisor](const Tensor& dx) { return divided_sum(dx, axes, divisor); });
}

Tensor sum_over(const Tensor& x, const Reduced& axes) { return divided_sum(x, axes, 1); }

Tensor mean_over(const Tensor& x, const Reduced& axes) {
  const auto count = static_cast<double>(axes.count);
  if (is_inexact(x.dtype())) return divided_sum(x, axes, count);
  return cast(divided_sum(cast(x, DType::Float64), axes, count), DType::Float32);
}

// In double: a mean rounded to Float32 would swamp a small variance on a large offset.
Tensor var_over(const Tensor& x, const Reduced& axes, Correction correction = {}) {
  const auto taken = static_cast<int64_t>(correction);
  if (taken < 0) fail("var", "the correction must not be negative, got ", taken);
  const auto divisor = static_cast<double>(std::max<int64_t>(0, axes.count - taken));
  const Tensor wide = cast(x, wide_dtype(inexact_dtype(x.dtype())));
  const Tensor deviation = wide - reshape(mean_over(wide, axes), axes.kept);
  const Tensor squared =
      is_complex(x.dtype()) ? real(deviation * conj(deviation)) : square(deviation);
  return cast(divided_sum(squared, axes, divisor), real_dtype(inexact_dtype(x.dtype())));
}

// Ties share the derivative.
Tensor shared_among_winners(const Tensor& values, const Tensor& x, const Tensor& extreme,
                            const Reduced& axes) {
  const Tensor wins = logical_or(x == reshape(extreme, axes.kept), isnan(x));
  // A floating sum can be fused with its neighbours.
  return where(wins, values / reduce(Reduction::Sum, cast(wins, x.dtype()), axes.mask), 0);
}

template <Reduction kReduction>
Tensor extreme_over(const Tensor& x, const Reduced& axes) {
  Tensor y = axes.run(kReduction, x);
  if (is_taped(x)) {
    tape_unary(
        axes.op, x, y,
        [axes, input = Saved(x), extreme = Saved(y)](const Tensor& g) {
          return shared_among_winners(reshape(g, axes.kept), *input, *extreme, axes);
        },
        [axes](const Motion& m) {
          return sum_over(shared_among_winners(m.dx(), m.x(), m.y(), axes), axes);
        });
  }
  return y;
}

template <Reduction kReduction>
Tensor position_over(const Tensor& x, const Reduced& axes) {
  return axes.run(kReduction, x);
}

}  // namespace

#define REEL_REDUCTION(name, over)                               \
  Tensor name(const Tensor& x) {                                 \
    REEL_REQUIRE_DEFINED(x);                                     \
    return over(x, {#name, x});                                  \
  }                                                              \
  Tensor name(const Tensor& x, const Axes& axes, bool keepdim) { \
    REEL_REQUIRE_DEFINED(x);                                     \
    return over(x, {#name, x, &axes, keepdim});                  \
  }

REEL_REDUCTION(sum, sum_over)
REEL_REDUCTION(mean, mean_over)
REEL_REDUCTION(var, var_over)
REEL_REDUCTION(min, extreme_over<Reduction::Min>)
REEL_REDUCTION(max, extreme_over<Reduction::Max>)
REEL_REDUCTION(argmin, position_over<Reduction::ArgMin>)
REEL_REDUCTION(argmax, position_over<Reduction::ArgMax>)

Tensor var(const Tensor& x, Correction correction) {
  REEL_REQUIRE_DEFINED(x);
  return var_over(x, {"var", x}, correction);
}
Tensor var(const Tensor& x, const Axes& axes, Correction correction, bool keepdim) {
  REEL_REQUIRE_DEFINED(x);
  return var_over(x, {"var", x, &axes, keepdim}, correction);
}

}  // namespace reel
