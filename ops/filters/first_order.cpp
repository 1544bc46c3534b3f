#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/recurrences.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/first_order/first_order.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

// A tensor, or else a number.
struct Coefficient {
  Tensor values = {};
  double number = 1;
  const char* name = "decay";
};
using Coefficients = std::array<Coefficient, 2>;

Coefficient checked(const char* op, const char* name, double number) {
  if (!(number >= 0 && number <= 1)) fail(op, name, " must be in [0, 1], got ", number);
  return {{}, number};
}

Coefficient checked(const char* /*op*/, const char* name, const Tensor& values) {
  return {values, 1, name};
}

// x, repeated for a bank of coefficients, which are checked against it.
Tensor fed_to(const char* op, Tensor x, Axis along, const Coefficients& coefficients) {
  const int axis = resolve_axis(op, along, x.shape());
  for (const Coefficient& each : coefficients) {
    if (each.values.defined()) x = fed_to_values(op, x, axis, each.name, each.values);
  }
  return x;
}

FirstOrder describe(FirstOrderRule rule, const Tensor& x, int axis, const Tensors& values) {
  const bool is_cumsum = rule == FirstOrderRule::Sum && !values[0].defined();
  FirstOrder kernel{{slabs_of(x.shape(), axis), {}, 1, rule, x.dtype(), 0, is_cumsum ? 1 : 0}};
  const Shape lanes = without_axis(x.shape(), axis);
  for (int k = 0; k < 2; ++k) {
    const Shape own = values[k].defined() ? values[k].shape() : Shape();
    Shape strides = broadcast_strides(own, contiguous_strides(own), x.shape());
    if (x.shape()[axis] == 1) strides[axis] = 0;
    // An empty coefficient has nothing to read, so it counts as varying.
    if (x.shape()[axis] == 0 && values[k].defined() && values[k].numel() == 0) strides[axis] = 1;
    kernel.coefficients[k].of_lane = {lanes, {without_axis(strides, axis)}};
    kernel.coefficients[k].step = strides[axis];
    kernel.coefficients[k].dtype = values[k].defined() ? values[k].dtype() : DType::Float64;
  }
  kernel.cut_into_chunks(x.device().is_cuda());
  return kernel;
}

// The gradients of x, both coefficients and the state, from those of y and the final state.
Tensors recur_back(const FirstOrder& forward, const Shape& shape, int axis, const Tensors& values,
                   const Tensor& gaps, const Tensors& g, const Needs& needs) {
  const Device device = (g[0].defined() ? g[0] : g[1]).device();
  const FirstOrderBackward kernel(forward, device);
  const Options narrow{kernel.dtype, device}, wide{wide_dtype(kernel.dtype), device};
  const Shape state_shape = resized(shape, axis, 1);
  const char* op = kernel.name();
  Tensors found(4);
  if (needs[0]) found[0] = allocate(op, shape, narrow);
  for (int k = 1; k <= 2; ++k) {
    if (!needs[k]) continue;
    found[k] = kernel.varies() ? allocate(op, shape, narrow)
                               : allocate(op, {kernel.chunks(), kernel.slabs.lanes()}, wide);
  }
  if (needs[3]) found[3] = allocate(op, state_shape, wide);
  launch(kernel, {.dx = found[0],
                  .g = g[0].defined() ? dense(g[0]) : zeros(shape, narrow),
                  .coefficients = {values[0], values[1]},
                  .gaps = gaps,
                  .slopes = {found[1], found[2]},
                  .final_gradient = dense(g[1]),
                  .initial_gradient = found[3]});
  for (int k = 1; k <= 2; ++k) {
    if (!needs[k] || kernel.varies()) continue;
    found[k] = reshape(kernel.chunks() > 1 ? sum(found[k], 0) : found[k], state_shape);
  }
  return found;
}

Filtered recur(const char* op, FirstOrderRule rule, const Tensor& input,
               const Coefficients& coefficients, const Tensor& state, bool wants_state, Axis along);

// dy[t] = p dy[t-1] + q dx[t] + gap[t] dp[t], where an envelope keeps the choices that it made.
Tensors recurrence_tangents(const char* op, const FirstOrder& kernel, int axis, const Tensor& gaps,
                            const Motion& m) {
  const auto coefficient = [&](int k) {
    return m.x(k + 1).defined()
               ? m.x(k + 1)
               : full({}, kernel.coefficients[k].constant, {DType::Float64, m.y().device()});
  };
  Tensor p = coefficient(0), dp = m.tangents[1];
  if (kernel.rule == FirstOrderRule::Envelope) {
    const Tensor rose = 1 / gaps < 0;  // the sign bit says so, of a zero too
    p = where(rose, widened(p), coefficient(1));
    if (m.moves(1) || m.moves(2)) dp = where(rose, m.dx(1), m.dx(2));
  }
  const bool averages = kernel.rule != FirstOrderRule::Sum;
  Tensor drive = cast(averages ? m.dx() * (1 - p) : m.dx(), kernel.dtype);
  if (dp.defined()) {
    const int64_t length = m.y().shape()[axis];
    const Tensor start = m.x(3).defined() ? m.x(3) : zeros({}, m.y().options());
    const Tensor before = slice(
        concat({conformed(start, resized(m.y().shape(), axis, 1), kernel.dtype), m.y()}, axis),
        axis, 0, length);
    drive = drive + cast(chain_tangent(dp, averages ? before - m.x() : before), kernel.dtype);
  }
  const auto [y, state] =
      recur(op, FirstOrderRule::Sum, drive, {Coefficient{p}}, m.tangents[3], m.has_output(1), axis);
  return {y, state};
}

Filtered recur(const char* op, FirstOrderRule rule, const Tensor& input,
               const Coefficients& coefficients, const Tensor& state, bool wants_state,
               Axis along) {
  const Tensor x = fed_to(op, input, along, coefficients);
  const int axis = resolve_axis(op, along, x.shape());
  const Shape state_shape = resized(x.shape(), axis, 1);
  const Tensor &first = coefficients[0].values, &second = coefficients[1].values;
  const DType dtype = filtered_dtype(x, {first, second, state});
  if (rule == FirstOrderRule::Envelope && is_complex(dtype)) fail(op, "is not defined for ", dtype);
  if (state.defined()) check_state(op, state, state_shape, x);

  // A cumsum goes on from block to block by adding its last value.
  if (op != std::string_view("cumsum")) note_memory(op, x.shape()[axis], state);

  const Tensor signal = dense(x, dtype);
  Tensors values(2);
  for (int k = 0; k < 2; ++k) {
    const Tensor& given = coefficients[k].values;
    if (!given.defined()) continue;
    const DType own = is_inexact(given.dtype()) ? given.dtype() : DType::Float64;
    values[k] = dense(given, is_complex(dtype) ? complex_dtype(own) : own);
  }
  FirstOrder kernel = describe(rule, signal, axis, values);
  // On the CPU, wide rows stream past a dense coefficient faster than they pass through tiles.
  if (!x.device().is_cuda() && kernel.slabs.inner % 32 == 0 && kernel.varies() &&
      !kernel.streams() && rule != FirstOrderRule::Envelope && values[0].dtype() == dtype) {
    values[0] = dense(broadcast_to(detach(values[0]), x.shape()));
    kernel = describe(rule, signal, axis, values);
  }
  for (int k = 0; k < 2; ++k) kernel.coefficients[k].constant = coefficients[k].number;

  const bool is_on_tape = is_taped(x, first, second, state);
  const Options wide{wide_dtype(dtype), x.device()};
  Filtered result{allocate(op, x.shape(), signal.options()), {}};
  Tensor gaps, initial;
  if (wants_state) result.state = allocate(op, state_shape, wide);
  if (is_taped(first, second) || (is_on_tape && rule == FirstOrderRule::Envelope))
    gaps = allocate(op, x.shape(), signal.options());
  if (state.defined()) initial = dense(broadcast_to(detach(state), state_shape), wide.dtype);
  launch(kernel, {.y = result.y,
                  .x = signal,
                  .coefficients = {values[0], values[1]},
                  .gaps = gaps,
                  .initial = initial,
                  .final = result.state});
  if (!is_on_tape) return result;
  tape(
      op, {x, first, second, state}, {result.y, result.state},
      [kernel, shape = x.shape(), axis, gaps, p = Saved(values[0]), other = Saved(values[1])](
          const Tensors& g, const Needs& needs) {
        return recur_back(kernel, shape, axis, {*p, *other}, gaps, g, needs);
      },
      [=](const Motion& m) { return recurrence_tangents(op, kernel, axis, gaps, m); });
  return result;
}

Tensor as_tensor(const Coefficient& decay, Device device) {
  return decay.values.defined() ? widened(decay.values)
                                : full({}, decay.number, {DType::Float64, device});
}

// The decay, for each sample, that gives the debiased average in one pass: one minus the sample's
// share of the weight so far. `is_missing` may be undefined.
Tensor debiasing_decay(const Coefficient& decay, const Tensor& x, int axis,
                       const Tensor& is_missing) {
  Tensor p = as_tensor(decay, x.device());
  Shape shape = p.shape();
  while (shape.size() < x.shape().size()) shape = with_axis(shape, 0, 1);
  Tensor units = ones(resized(shape, axis, x.shape()[axis]), {DType::Float64, x.device()});
  if (is_missing.defined()) {
    p = where(is_missing, 1, p);
    units = where(is_missing, 0, units);
  }
  // For a constant decay 1 - p cancels, which leaves a plain mean at p = 1.
  const bool is_constant = shape[axis] == 1;
  const Tensor weight =
      is_constant ? linear_recurrence(p, units, axis) : ema(units, p, {.axis = axis});
  const Tensor is_empty = weight == 0;
  return where(is_empty, 0, 1 - (is_constant ? units : 1 - p) / where(is_empty, 1, weight));
}

Filtered average(const Tensor& input, const Coefficient& decay, const Tensor& state,
                 bool wants_state, Axis axis, bool skips_nan) {
  if (!skips_nan)
    return recur("ema", FirstOrderRule::Average, input, {decay}, state, wants_state, axis);
  const Tensor x = fed_to("ema", input, axis, {decay}), is_missing = isnan(x);
  return average(where(is_missing, 0, x), {where(is_missing, 1, as_tensor(decay, x.device()))},
                 state, wants_state, axis, false);
}

Tensor started_ema(const Tensor& input, Coefficient decay, EmaOptions options) {
  if (options.start == Start::Zero)
    return average(input, decay, {}, false, options.axis, options.skip_nan).y;
  const Tensor x = fed_to("ema", input, options.axis, {decay});
  const int axis = resolve_axis("ema", options.axis, x.shape());
  const Tensor is_missing = options.skip_nan ? isnan(x) : Tensor();
  const Tensor seen = options.skip_nan ? cumsum(logical_not(is_missing), axis) : Tensor();
  Tensor state;
  if (options.start == Start::Debiased) {
    decay = {debiasing_decay(decay, x, axis, is_missing)};
  } else if (options.skip_nan) {
    decay = {where(seen == 1, 0, as_tensor(decay, x.device()))};
  } else if (x.shape()[axis] > 0) {
    state = slice(x, axis, 0, 1);
  }
  const Tensor y = average(x, decay, state, false, axis, options.skip_nan).y;
  return options.skip_nan ? where(seen == 0, NAN, y) : y;
}

Coefficients attack_and_release(const Tensor& attack, const Tensor& release) {
  return {checked("envelope", "attack", attack), checked("envelope", "release", release)};
}

Coefficients attack_and_release(double attack, double release) {
  return {checked("envelope", "attack", attack), checked("envelope", "release", release)};
}

}  // namespace

Tensor ema(const Tensor& x, double decay, EmaOptions options) {
  REEL_REQUIRE_DEFINED(x);
  return started_ema(x, checked("ema", "decay", decay), options);
}

Tensor ema(const Tensor& x, const Tensor& decay, EmaOptions options) {
  REEL_REQUIRE_DEFINED(x, decay);
  return started_ema(x, checked("ema", "decay", decay), options);
}

Filtered ema(const Tensor& x, double decay, const Tensor& state, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return ema(x, decay, state, axis, false);
}

Filtered ema(const Tensor& x, const Tensor& decay, const Tensor& state, Axis axis) {
  REEL_REQUIRE_DEFINED(x, decay);
  return ema(x, decay, state, axis, false);
}

Filtered ema(const Tensor& x, double decay, const Tensor& state, Axis axis, bool skip_nan) {
  REEL_REQUIRE_DEFINED(x);
  return average(x, checked("ema", "decay", decay), state, true, axis, skip_nan);
}

Filtered ema(const Tensor& x, const Tensor& decay, const Tensor& state, Axis axis, bool skip_nan) {
  REEL_REQUIRE_DEFINED(x, decay);
  return average(x, checked("ema", "decay", decay), state, true, axis, skip_nan);
}

Tensor envelope(const Tensor& x, const Tensor& attack, const Tensor& release, Axis axis) {
  REEL_REQUIRE_DEFINED(x, attack, release);
  const Coefficients both = attack_and_release(attack, release);
  return recur("envelope", FirstOrderRule::Envelope, x, both, {}, false, axis).y;
}

Tensor envelope(const Tensor& x, double attack, double release, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const Coefficients both = attack_and_release(attack, release);
  return recur("envelope", FirstOrderRule::Envelope, x, both, {}, false, axis).y;
}

Filtered envelope(const Tensor& x, const Tensor& attack, const Tensor& release, const Tensor& state,
                  Axis axis) {
  REEL_REQUIRE_DEFINED(x, attack, release);
  const Coefficients both = attack_and_release(attack, release);
  return recur("envelope", FirstOrderRule::Envelope, x, both, state, true, axis);
}

Filtered envelope(const Tensor& x, double attack, double release, const Tensor& state, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  const Coefficients both = attack_and_release(attack, release);
  return recur("envelope", FirstOrderRule::Envelope, x, both, state, true, axis);
}

Tensor linear_recurrence(const Tensor& p, const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(p, x);
  constexpr const char* kOp = "linear_recurrence";
  return recur(kOp, FirstOrderRule::Sum, x, {checked(kOp, "p", p)}, {}, false, axis).y;
}

Filtered linear_recurrence(const Tensor& p, const Tensor& x, const Tensor& state, Axis axis) {
  REEL_REQUIRE_DEFINED(p, x);
  constexpr const char* kOp = "linear_recurrence";
  return recur(kOp, FirstOrderRule::Sum, x, {checked(kOp, "p", p)}, state, true, axis);
}

Tensor cumsum(const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  // By parts, since an infinite real part times 1 + 0i would put a NaN in the other.
  if (is_complex(x.dtype())) return complex(cumsum(real(x), axis), cumsum(imag(x), axis));
  if (is_floating(x.dtype())) return recur("cumsum", FirstOrderRule::Sum, x, {}, {}, false, axis).y;
  const Tensor signal = dense(x, DType::Int64);
  FirstOrder kernel =
      describe(FirstOrderRule::Sum, signal, resolve_axis("cumsum", axis, x.shape()), Tensors(2));
  kernel.coefficients[0].constant = 1;
  Tensor y = allocate("cumsum", x.shape(), signal.options());
  launch(kernel, {.y = y, .x = signal});
  return y;
}

}  // namespace reel
