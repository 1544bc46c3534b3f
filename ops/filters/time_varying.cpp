#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/roll.h>
#include <reel/ops/varying_filters.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/time_varying/time_varying.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"
#include "ops/filters/time_varying.h"

namespace reel {

using namespace detail;

namespace {

void check_varying(const char* op, const char* name, const Tensor& coefficients, const Tensor& x) {
  const Shape& shape = coefficients.shape();
  if (x.shape().empty() || shape.size() < 2 || shape[-2] != x.shape()[-1]) {
    fail(op, name, " must have shape [..., T, N] for x [..., T], got ", shape, " for x ",
         x.shape());
  }
  leading_axes(op, name, coefficients, 2, without_axis(x.shape(), -1), x);
}

template <class Feedback, class Taps>
Tensor run(VaryingShape shape, const Tensor& coefficients, const Tensor& input, DType dtype) {
  shape.input_dtype = input.dtype();
  shape.output_dtype = dtype;
  Tensor output = allocate("allpole", input.shape(), {dtype, input.device()});
  if (shape.lag == 0) {
    launch(Taps{VaryingTaps{shape}},
           {.output = output, .coefficients = coefficients, .input = input});
  } else {
    launch(Feedback{AllPole{shape}},
           {.output = output, .coefficients = coefficients, .input = input});
  }
  return output;
}

// From rest: the all-pole filter with lag 1, or the feed-forward taps with lag 0.
Tensor vary(int64_t lag, const Tensor& coefficients, const Tensor& x, DType dtype) {
  if (is_complex(dtype) && !is_complex(coefficients.dtype())) {
    return complex(vary(lag, coefficients, real(x), real_dtype(dtype)),
                   vary(lag, coefficients, imag(x), real_dtype(dtype)));
  }
  const Tensor taps =
      dense(coefficients, is_inexact(coefficients.dtype()) ? coefficients.dtype() : DType::Float64);
  const Tensor signal =
      dense(x, is_complex(dtype) ? complex_dtype(x.dtype()) : inexact_dtype(x.dtype()));
  const Shape rows = without_axis(x.shape(), -1);
  const int64_t length = x.shape()[-1], order = taps.shape()[-1];
  const Shape leading = leading_axes("allpole", "a", taps, 2, rows, x);
  const VaryingShape shape{
      .rows = product(rows, 0, rows.size()),
      .length = length,
      .order = order,
      .lag = lag,
      .coefficients_of_row = {rows, {strides_over_rows(leading, rows, length * order)}},
      .coefficient_dtype = taps.dtype()};
  Tensor y = run<AllPole, VaryingTaps>(shape, taps, signal, dtype);
  if (!is_taped(coefficients, x)) return y;
  tape(
      lag == 1 ? "allpole" : "varying_lfilter", {coefficients, x}, {y},
      [shape, saved_taps = Saved(taps), weighed = Saved(lag == 1 ? y : signal)](
          const Tensors& g, const Needs& needs) {
        const Tensor dy = dense(g[0]);
        Tensors gradients(2);
        if (shape.lag == 1 || needs[1])
          gradients[1] =
              run<BackwardOf<AllPole>, BackwardOf<VaryingTaps>>(shape, *saved_taps, dy, dy.dtype());
        if (!needs[0]) return gradients;
        CoefficientGradient kernel{shape, shape.lag == 1 ? -1.0 : 1.0};
        kernel.shape.input_dtype = dy.dtype();
        kernel.shape.output_dtype = (*weighed).dtype();
        gradients[0] = allocate("allpole", with_axis(dy.shape(), -1, shape.order),
                                {shape.coefficient_dtype, dy.device()});
        launch(kernel, {.result = gradients[0],
                        .gradient = shape.lag == 1 ? gradients[1] : dy,
                        .signal = *weighed});
        return gradients;
      },
      [lag, dtype](const Motion& m) {
        if (lag == 0)
          return bilinear_tangent(
              [&](const Tensor& b, const Tensor& input) { return vary(0, b, input, dtype); })(m);
        const Tensor of_feedback =
            m.moves(0) ? vary(0, -m.dx(0), shift(m.y(), 1, -1), wide_dtype(dtype)) : Tensor();
        return Tensors{vary(1, m.x(0), added(m.tangents[1], of_feedback), dtype)};
      });
  return y;
}

// Everything stays in double, so that the state loses nothing.
Filtered all_pole_with_state(const Tensor& a, const Tensor& x, const Tensor& past) {
  const Tensor input = plus_at_start(x, -reach_of_past(a, 1, past));
  const Tensor y = vary(1, a, input, filtered_dtype(input, {a}));
  return {y, newest(y, past)};
}

// b and the tail of a, divided by a[0].
struct DirectForm {
  Tensor b, a;

  DirectForm(const Tensor& top, const Tensor& bottom, const Tensor& x) {
    for (const auto& [name, coefficients] : {std::pair{"b", top}, {"a", bottom}}) {
      check_varying("varying_lfilter", name, coefficients, x);
      check_coefficients("varying_lfilter", name, coefficients);
    }
    const Tensor a0 = contiguous(widened(slice(bottom, -1, 0, 1)));
    refuse_zero("varying_lfilter", a0, 0, 1, "a[0] must not be 0, but is in step {position}");
    b = top / a0;
    a = slice(bottom, -1, 1, bottom.shape()[-1]) / a0;
  }
};

// Coefficients with another length than x's are frames.
bool has_frames(const Tensor& a, const Tensor& x) {
  return a.defined() && x.defined() && a.shape().size() >= 2 && !x.shape().empty() &&
         a.shape()[-2] != x.shape()[-1];
}

}  // namespace

Tensor detail::checked_state(const char* op, const Tensor& state, const Tensor& x, int64_t size) {
  const Shape shape = resized(x.shape(), -1, size);
  if (size > 0) note_memory(op, x.shape()[-1], state);
  if (!state.defined()) return zeros(shape, {DType::Float64, x.device()});
  check_state(op, state, shape, x);
  // A copy, so that the caller may overwrite the state before the backward pass.
  return clone(broadcast_to(widened(state), shape));
}

Tensor detail::reach_of_past(const Tensor& coefficients, int64_t lag, const Tensor& past) {
  const int64_t count = past.shape()[-1], steps = std::min(count, coefficients.shape()[-2]);
  const Tensor early = slice(coefficients, -2, 0, steps);
  // As feed-forward taps over the past and then silence, where a lag is a leading zero tap.
  const Tensor taps = flip(fitted_to(flip(early, -1), -1, early.shape()[-1] + lag), -1);
  const Tensor padded = flip(fitted_to(flip(taps, -2), -2, count + steps), -2);
  const Tensor signal = fitted_to(flip(past, -1), -1, count + steps);
  return slice(vary(0, padded, signal, filtered_dtype(signal, {taps})), -1, count, count + steps);
}

Tensor detail::plus_at_start(const Tensor& x, const Tensor& start) {
  const int64_t count = start.shape()[-1];
  return concat({slice(x, -1, 0, count) + start, slice(x, -1, count, x.shape()[-1])}, -1);
}

Tensor detail::newest(const Tensor& x, const Tensor& past) {
  const int64_t count = past.shape()[-1];
  return contiguous(slice(concat({slice(flip(x, -1), -1, 0, count), past}, -1), -1, 0, count));
}

Tensor allpole(const Tensor& a, const Tensor& x) {
  REEL_REQUIRE_DEFINED(a, x);
  if (has_frames(a, x)) return framed_allpole(a, x, nullptr).y;
  const Tensor fed = fed_to_bank(x, -1, {a}, 2);
  check_varying("allpole", "a", a, fed);
  note_memory("allpole", fed.shape()[-1]);
  return vary(1, a, fed, filtered_dtype(x, {a}));
}

Filtered allpole(const Tensor& a, const Tensor& x, const Tensor& state) {
  REEL_REQUIRE_DEFINED(a, x);
  if (has_frames(a, x)) return framed_allpole(a, x, &state);
  const Tensor fed = fed_to_bank(x, -1, {a}, 2);
  check_varying("allpole", "a", a, fed);
  const auto [y, after] =
      all_pole_with_state(a, fed, checked_state("allpole", state, fed, a.shape()[-1]));
  return {cast(y, filtered_dtype(x, {y})), after};
}

Tensor varying_lfilter(const Tensor& b, const Tensor& a, const Tensor& x) {
  REEL_REQUIRE_DEFINED(b, a, x);
  const Tensor input = fed_to_bank(x, -1, {b, a}, 2);
  const DirectForm form(b, a, input);
  if (b.shape()[-1] + a.shape()[-1] > 2) note_memory("varying_lfilter", input.shape()[-1]);
  const DType dtype = filtered_dtype(x, {b, a});
  return vary(1, form.a, vary(0, form.b, input, wide_dtype(dtype)), dtype);
}

Filtered varying_lfilter(const Tensor& b, const Tensor& a, const Tensor& x, const Tensor& state) {
  REEL_REQUIRE_DEFINED(b, a, x);
  const Tensor input = fed_to_bank(x, -1, {b, a}, 2);
  const DirectForm form(b, a, input);
  const int64_t inputs = b.shape()[-1] - 1, size = inputs + a.shape()[-1] - 1;
  const Tensor past = checked_state("varying_lfilter", state, input, size),
               past_x = slice(past, -1, 0, inputs);
  const Tensor fed = plus_at_start(vary(0, form.b, input, wide_dtype(filtered_dtype(x, {b, a}))),
                                   reach_of_past(form.b, 0, past_x));
  const auto [y, past_y] = all_pole_with_state(form.a, fed, slice(past, -1, inputs, size));
  return {cast(y, filtered_dtype(x, {y})), concat({newest(input, past_x), past_y}, -1)};
}

}  // namespace reel
