#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/running.h>
#include <reel/ops/views.h>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/running/median/median.h"
#include "kernels/running/selection_backward/selection_backward.h"
#include "kernels/running/statistics/statistics.h"
#include "ops/arguments.h"
#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

// The windows of one call.
struct Sliding {
  const char* op;
  Shape shape;
  int axis;
  bool skips_nan;
  int64_t min_count;
  Windows windows{};

  Sliding(const char* name, const Tensor& x, int64_t size, RunningOptions options,
          bool takes_ddof = false)
      : op(name),
        shape(x.shape()),
        axis(resolve_axis(op, options.axis, shape)),
        skips_nan(options.skip_nan),
        min_count(options.min_count) {
    if (size < 1) fail(op, "size must be at least 1, got ", size);
    if (is_complex(x.dtype())) fail(op, "is not defined for ", x.dtype());
    if (options.min_count < 0 || options.min_count > size)
      fail(op, "min_count must be from 0 to the size, ", size, ", got ", options.min_count);
    if (options.ddof < 0) fail(op, "ddof must not be negative, got ", options.ddof);
    if (options.ddof > 0 && !takes_ddof) fail(op, "takes no ddof, got ", options.ddof);
    const int64_t length = shape[axis], farthest = std::max<int64_t>(0, length - 1);
    if (size > 1 && options.window != Window::Valid) note_memory(op, length);
    const int64_t before = options.window == Window::Causal     ? size - 1
                           : options.window == Window::Centered ? size / 2
                                                                : 0;
    // Reaching past the far end changes nothing, and would cost time and memory.
    windows = {slabs_of(shape, axis),
               options.window == Window::Valid ? std::max<int64_t>(0, length - size + 1) : length,
               std::min(before, farthest),
               std::min(before, farthest) + std::min(size - 1 - before, farthest) + 1};
  }

  Tensor allocate_result(DType dtype, Device device) const {
    return allocate(op, resized(shape, axis, windows.count), {dtype, device});
  }

  Tensor run(Statistic statistic, const Tensor& x, DType dtype, Tensor indices = {}) const {
    const RunningStatistic kernel{windows, statistic, x.dtype(),
                                  dtype,   skips_nan, indices.defined()};
    Tensor y = allocate_result(dtype, x.device());
    launch(kernel, {.y = y, .indices = indices, .x = dense(x)});
    return y;
  }

  // The samples in each window, in a shape that broadcasts to the result's.
  Tensor counts_in(const Tensor& x) const {
    if (skips_nan)
      return run(Statistic::Sum, cast(logical_not(isnan(x)), DType::Float32), DType::Float64);
    Tensor first = arange(windows.count, {DType::Float64, x.device()}) - windows.before;
    while (first.shape().size() < shape.size() - axis) first = unsqueeze(first, -1);
    return minimum(first + windows.size, windows.slabs.length) - maximum(first, 0);
  }

  Tensor where_enough(const Tensor& y, const Tensor& x) const {
    return min_count == 0 ? y : where(counts_in(x) < min_count, NAN, y);
  }

  // For each sample, the sum over the results that cover it.
  Tensor spread(const Tensor& g, DType dtype, Statistic statistic = Statistic::Sum) const {
    Sliding back = *this;
    back.windows = windows.mirrored();
    back.skips_nan = false;
    return back.run(statistic, g, dtype);
  }

  // The same with each result divided by its window's count, and nothing for a skipped sample.
  Tensor spread_evenly(const Tensor& g, const Tensor& x, DType dtype) const {
    if (!skips_nan) return spread(g, dtype, Statistic::MeanGradient);
    return where(isnan(x), 0, spread(g / maximum(counts_in(x), 1), dtype));
  }

  Tensor credit(const Tensor& g, const Tensor& indices, const Tensor& second_indices) const {
    const SelectionBackward kernel{windows, g.dtype(), second_indices.defined() ? 1 : 0};
    Tensor dx = allocate(op, shape, g.options());
    launch(kernel, {.dx = dx, .g = dense(g), .indices = indices, .second_indices = second_indices});
    return dx;
  }

  // Taped. An index outside the axis stands for an empty window.
  Tensor chosen(const Tensor& x, const Tensor& indices) const {
    const Tensor held = clamp(indices, 0, std::max<int64_t>(shape[axis] - 1, 0));
    return where(held == indices, gather(x, axis, held), 0);
  }

  Tensor room_for_indices(const Tensor& x) const {
    if (windows.slabs.length > INT32_MAX)
      fail(op, "takes fewer than 2^31 samples along its axis, got ", windows.slabs.length);
    return is_taped(x) ? allocate_result(DType::Int32, x.device()) : Tensor();
  }
};

// Integers pass through Float64, which holds them exactly.
Tensor floating(const Tensor& x) { return is_inexact(x.dtype()) ? x : cast(x, DType::Float64); }

// The tangent of x, in that dtype, with a NaN for each sample that the windows skip.
Tensor skipping_like_x(const Sliding& sliding, const Motion& m, DType dtype) {
  const Tensor dx = cast(m.dx(), dtype);
  return sliding.skips_nan ? where(isnan(m.x()), NAN, dx) : dx;
}

Tensor summed_over(const Sliding& sliding, Statistic statistic, const Tensor& x) {
  Tensor y = sliding.run(statistic, floating(x), inexact_dtype(x.dtype()));
  if (!is_taped(x)) return y;
  tape_unary(
      sliding.op, x, y,
      [sliding, statistic, saved = Saved(sliding.skips_nan ? x : Tensor())](const Tensor& g) {
        if (statistic == Statistic::Mean) return sliding.spread_evenly(g, *saved, g.dtype());
        const Tensor dx = sliding.spread(g, g.dtype());
        return sliding.skips_nan ? where(isnan(*saved), 0, dx) : dx;
      },
      [sliding, statistic](const Motion& m) {
        return summed_over(sliding, statistic, skipping_like_x(sliding, m, m.dx().dtype()));
      });
  return y;
}

// Half the tangent of the mean square, in double.
Tensor mean_of_x_dx(const Sliding& sliding, const Motion& m) {
  return summed_over(sliding, Statistic::Mean, widened(m.x()) * m.dx());
}

Tensor summed(const char* op, Statistic statistic, const Tensor& x, int64_t size,
              RunningOptions options) {
  if (is_complex(x.dtype())) {
    const Tensor z = options.skip_nan ? where(isnan(x), std::complex<double>(NAN, NAN), x) : x;
    return complex(summed(op, statistic, real(z), size, options),
                   summed(op, statistic, imag(z), size, options));
  }
  const Sliding sliding(op, x, size, options);
  if (statistic == Statistic::Sum && !is_inexact(x.dtype()))
    return sliding.where_enough(
        cast(sliding.run(statistic, floating(x), DType::Float64), DType::Int64), x);
  return sliding.where_enough(summed_over(sliding, statistic, x), x);
}

Tensor extreme(const char* op, Statistic statistic, const Tensor& x, int64_t size,
               RunningOptions options) {
  const Sliding sliding(op, x, size, options);
  const Tensor indices = sliding.room_for_indices(x), signal = floating(x);
  const Tensor y = sliding.run(statistic, signal, signal.dtype(), indices);
  if (is_taped(x))
    tape_unary(
        op, x, y, [sliding, indices](const Tensor& g) { return sliding.credit(g, indices, {}); },
        [sliding, indices](const Motion& m) { return sliding.chosen(m.dx(), indices); });
  return sliding.where_enough(cast(y, x.dtype()), x);
}

Tensor variance(const char* op, const Tensor& x, int64_t size, RunningOptions options) {
  const Sliding sliding(op, x, size, options, true);
  Tensor y = sliding.run(Statistic::Var, floating(x), inexact_dtype(x.dtype()));
  if (is_taped(x)) {
    // 2 (x - mean) / count, summed over the windows. Its two terms cancel, so they stay in double.
    tape_unary(
        sliding.op, x, y,
        [sliding, saved = Saved(x)](const Tensor& g) {
          const Windows& windows = sliding.windows;
          if (g.device().is_cuda() && !sliding.skips_nan &&
              WindowSpans::suit(windows, 2 * windows.size)) {
            Tensor dx = allocate(sliding.op, sliding.shape, g.options());
            launch(VarianceBackward{windows, g.dtype()},
                   {.dx = dx, .g = dense(g), .x = dense(*saved)});
            return dx;
          }
          constexpr DType kWide = DType::Float64;
          const Tensor twice = cast(g, kWide) * 2,
                       means = sliding.run(Statistic::Mean, *saved, kWide);
          return chain(sliding.spread_evenly(twice, *saved, kWide), *saved) -
                 sliding.spread_evenly(chain(twice, means), *saved, kWide);
        },
        [sliding](const Motion& m) {
          const Tensor means = summed_over(sliding, Statistic::Mean, widened(m.x()));
          const Tensor shifts =
              summed_over(sliding, Statistic::Mean, skipping_like_x(sliding, m, DType::Float64));
          const Tensor of_means = means * shifts;
          return 2 * (mean_of_x_dx(sliding, m) - of_means);
        });
  }
  if (options.ddof == 0) return sliding.where_enough(y, x);
  const Tensor counts = sliding.counts_in(x), left = counts - options.ddof;
  const Tensor corrected = y * cast(counts / maximum(left, 1), y.dtype());
  return where(logical_or(left < 1, counts < options.min_count), NAN, corrected);
}

}  // namespace

Tensor running_sum(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return summed("running_sum", Statistic::Sum, x, size, options);
}

Tensor running_mean(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return summed("running_mean", Statistic::Mean, x, size, options);
}

Tensor running_var(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return variance("running_var", x, size, options);
}

Tensor running_std(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return root_of(variance("running_std", x, size, options));
}

Tensor running_rms(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  const Sliding sliding("running_rms", x, size, options);
  Tensor y = sliding.run(Statistic::Rms, floating(x), inexact_dtype(x.dtype()));
  if (is_taped(x)) {
    tape_unary(
        sliding.op, x, y,
        [sliding, saved = Saved(x), rms = Saved(y)](const Tensor& g) {
          const Tensor rates = map<fn::RmsGradient>(DType::Float64, {g, *rms});
          return chain(sliding.spread_evenly(rates, *saved, DType::Float64), *saved);
        },
        [sliding](const Motion& m) {
          return where(m.y() == 0, 0, mean_of_x_dx(sliding, m) / m.y());
        });
  }
  return sliding.where_enough(y, x);
}

Tensor running_min(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return extreme("running_min", Statistic::Min, x, size, options);
}

Tensor running_max(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return extreme("running_max", Statistic::Max, x, size, options);
}

Tensor running_median(const Tensor& x, int64_t size, RunningOptions options) {
  REEL_REQUIRE_DEFINED(x);
  const Sliding sliding("running_median", x, size, options);
  Tensor indices = sliding.room_for_indices(x), second_indices = sliding.room_for_indices(x);
  const Tensor signal = dense(floating(x));
  const RunningMedian kernel{sliding.windows, signal.dtype(), options.skip_nan ? 1 : 0};
  Tensor y = sliding.allocate_result(signal.dtype(), x.device());
  launch(kernel, {.y = y, .indices = indices, .second_indices = second_indices, .x = signal});
  if (is_taped(x)) {
    tape_unary(
        sliding.op, x, y,
        [sliding, indices, second_indices](const Tensor& g) {
          return sliding.credit(g, indices, second_indices);
        },
        [sliding, indices, second_indices](const Motion& m) {
          return (sliding.chosen(m.dx(), indices) + sliding.chosen(m.dx(), second_indices)) / 2;
        });
  }
  return sliding.where_enough(cast(y, inexact_dtype(x.dtype())), x);
}

}  // namespace reel
