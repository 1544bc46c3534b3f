#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/filters.h>
#include <reel/ops/views.h>

#include "autograd/tape/linearized.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/iir/iir.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

constexpr int64_t kFewestSpareTaps = 16, kMostCheckedInPassing = 1024;

// One call of lfilter, or of sosfilt, whose sos serves as both b and a.
struct FilterCall {
  const char* op;
  const Tensor &b, &a, &x;
  const Tensor* zi;  // null if no state is wanted back either
  bool is_sos;
};

// What the backward pass needs to know besides the kernel's own description.
struct FilterShapes {
  Shape b_gradient, a_gradient, state;
};

Iir describe(const FilterCall& call, int axis, FilterShapes& shapes) {
  const Shape& shape = call.x.shape();
  const Shape rows = without_axis(shape, axis);
  const auto leading_of = [&](const char* name, const Tensor& coefficients) {
    check_coefficients(call.op, name, coefficients, call.is_sos);
    return leading_axes(call.op, name, coefficients, call.is_sos ? 2 : 1, rows, call.x);
  };
  const Shape b_leading = leading_of(call.is_sos ? "sos" : "b", call.b);
  const Shape a_leading = call.is_sos ? b_leading : leading_of("a", call.a);

  Iir iir{};
  iir.outer = product(shape, 0, axis);
  iir.length = shape[axis];
  iir.inner = product(shape, axis + 1, shape.size());
  iir.sections = call.is_sos ? call.b.shape()[-2] : 1;
  iir.b_stride = call.b.shape()[-1];
  iir.a_stride = call.a.shape()[-1];
  iir.b_count = call.is_sos ? 3 : iir.b_stride;
  iir.a_count = call.is_sos ? 3 : iir.a_stride;
  iir.a_shift = call.is_sos ? 3 : 0;
  iir.order = std::max(iir.b_count, iir.a_count) - 1;

  const Shape filters = broadcast_shapes(call.op, b_leading, a_leading);
  if (filters.empty()) {
    iir.filter_of_row.count = iir.filter_of_row.sizes[0] = iir.rows();
    iir.sharers = iir.filter_of_row;
    iir.sharers.strides[0][0] = 1;
  } else {
    Shape shared = rows;
    for (int i = 0; i < rows.size(); ++i) shared[i] = filters[i] == 1 ? rows[i] : 1;
    iir.filter_of_row = {rows, {strides_over_rows(filters, rows, 1)}};
    iir.filters = {filters,
                   {strides_over_rows(b_leading, rows, iir.sections * iir.b_stride),
                    strides_over_rows(a_leading, rows, iir.sections * iir.a_stride),
                    contiguous_strides(rows)}};
    iir.sharers = {shared, {contiguous_strides(rows)}};
  }

  iir.b_dtype = is_inexact(call.b.dtype()) ? call.b.dtype() : DType::Float64;
  iir.a_dtype = is_inexact(call.a.dtype()) ? call.a.dtype() : DType::Float64;
  iir.dtype = filtered_dtype(call.x, {call.b, call.a, call.zi != nullptr ? *call.zi : Tensor()});
  // Gradients that the tape still has to add up stay in double until it has.
  iir.gradient_dtype = promote(iir.b_dtype, iir.a_dtype);
  if (b_leading != a_leading) iir.gradient_dtype = wide_dtype(iir.gradient_dtype);

  shapes.b_gradient = call.is_sos ? call.b.shape() : with_axis(filters, -1, iir.b_count);
  shapes.a_gradient = resized(shapes.b_gradient, -1, iir.a_stride);
  shapes.state = resized(shape, axis, iir.order);
  if (call.is_sos && call.zi != nullptr) shapes.state = with_axis(shapes.state, 0, iir.sections);
  return iir;
}

// `axis` counts from the end.
Tensor initial_state(const FilterCall& call, const Iir& iir, const Shape& shape, int axis) {
  if (call.zi == nullptr || !call.zi->defined()) return {};
  Tensor zi = *call.zi;
  // lfilter_zi() has the state's entries last, where plain broadcasting would take them for rows.
  const bool has_entries_last = axis != -1 && iir.order > 1 && !zi.shape().empty() &&
                                zi.shape()[-1] == iir.order &&
                                (zi.shape().size() < -axis || zi.shape()[axis] == 1);
  const bool is_one_state = has_entries_last && zi.shape().size() == 1;
  while (is_one_state && zi.shape().size() < -axis) zi = unsqueeze(zi, -1);
  // With axes missing, the sections of an [S, 2] state could be mistaken for rows.
  const bool is_ambiguous =
      !is_one_state && (has_entries_last ||
                        (call.is_sos && zi.shape().size() > 1 && zi.shape().size() < shape.size()));
  if (!broadcasts_to(zi.shape(), shape) || is_ambiguous) {
    fail(call.op, "zi must have shape ", shape, " for x ", call.x.shape(), " and ",
         call.is_sos ? join(iir.sections, " sections") : join("order ", iir.order), ", got ",
         call.zi->shape());
  }
  require_same_device(call.op, call.x, zi);
  return broadcast_to(zi, shape);
}

Tensor opaque(const char* op, int64_t bytes, Device device) {
  return allocate(op, {ceil_div(bytes, 8)}, {DType::Int64, device});
}

// The plan holds the normalised coefficients and the checkpoints hold zi, so only x is saved: the
// others may be changed before the backward pass.
Derivative iir_derivative(const FilterCall& call, const Iir& iir, const FilterShapes& shapes,
                          const Tensor& x, const Tensor& plan, const Tensor& checkpoints) {
  return
      [op = call.op, is_sos = call.is_sos, iir, shapes, plan, checkpoints, shape = x.shape(),
       signal = Saved(checkpoints.defined() ? x : Tensor())](const Tensors& g, const Needs& needs) {
        const Device device = plan.device();
        const Options options{iir.dtype, device}, of_taps{iir.gradient_dtype, device};
        Tensors gradients(4);
        if (needs[0]) gradients[0] = allocate(op, shapes.b_gradient, of_taps);
        if (needs[1]) gradients[1] = allocate(op, shapes.a_gradient, of_taps);
        if (needs[2]) gradients[2] = allocate(op, shape, options);
        if (needs[3]) gradients[3] = allocate(op, shapes.state, {wide_dtype(iir.dtype), device});
        if (iir.rows() == 0) {
          for (const Tensor& gradient : gradients) {
            if (gradient.defined()) fill(op, gradient, 0);
          }
          return gradients;
        }
        const Tensor dy = g[0].defined() ? dense(g[0]) : filled(op, shape, 0, options);
        launch(IirBackward{iir}, {.x_gradient = gradients[2],
                                  .initial_state_gradient = gradients[3],
                                  .b_gradient = gradients[0],
                                  .a_gradient = gradients[is_sos ? 0 : 1],
                                  .y_gradient = dy,
                                  .final_state_gradient = dense(g[1]),
                                  .x = needs[0] || needs[1] ? *signal : Tensor(),
                                  .plan = plan,
                                  .checkpoints = checkpoints});
        return gradients;
      };
}

Filtered run_iir(const FilterCall& call, Axis axis);

// The inputs are b, a, x and zi. Since a y = b x + zi, a dy = db x - da y + b dx + dzi.
Tensors lfilter_tangents(const Motion& m, int64_t order, int axis) {
  const Tensor& a = m.x(1);
  const bool wants_state = m.has_output(1);
  Tensors total(2);
  const auto add = [&](const Tensor& taps, const Tensor& signal, const Tensor& start = {}) {
    Filtered term =
        run_iir({"lfilter", taps, a, signal, wants_state ? &start : nullptr, false}, axis);
    if (wants_state) term.state = fitted_to(term.state, axis, order);
    total = sum_of_both({total[0], total[1]}, term);
  };
  Tensor db = m.tangents[0];
  if (m.moves(1) && !wants_state) add(-m.dx(1), m.y());
  if (m.moves(1) && wants_state) {
    // A state belongs to the coefficients divided by a[0], so those are what must move.
    const Tensor growth = widened(slice(m.dx(1), -1, 0, 1)) / slice(a, -1, 0, 1);
    add(a * growth - m.dx(1), m.y());
    db = added(db, m.x(0) * -growth);
  }
  if (db.defined()) add(db, m.x(2));
  if (m.moves(2) || m.moves(3)) add(m.x(0), m.dx(2), m.tangents[3]);
  return total;
}

// The inputs are sos, nothing, x and zi.
Tensors sosfilt_tangents(const Motion& m, int axis) {
  const bool wants_state = m.has_output(1);
  return tangents_through(m, [&](const Tensors& in) {
    Tensor y = widened(in[2]);
    Tensors states;
    for (const Tensor& section : unbind(in[0], -2)) {
      const Tensor start = in[3].defined() ? select(in[3], 0, std::ssize(states)) : in[3];
      const Filtered result =
          run_iir({"sosfilt", slice(section, -1, 0, 3), slice(section, -1, 3, 6), y,
                   wants_state ? &start : nullptr, false},
                  axis);
      y = result.y;
      states.push_back(result.state);
    }
    return Tensors{y, wants_state ? stack(states, 0) : Tensor()};
  });
}

// A long b with few poles is a convolution and then a short recursion, whose states add up to the
// filter's. The signal between them is in double, since the poles may magnify its errors.
Filtered taps_then_poles(const FilterCall& call, const Iir& iir, const Tensor& start, int axis) {
  const Tensor a0 = slice(call.a, -1, 0, 1), at_rest;
  const bool has_state = call.zi != nullptr;
  const Filtered fed = fir_filter(call.b, a0, widened(call.x), start, has_state, axis);
  const Filtered result =
      run_iir({call.op, a0, call.a, fed.y, has_state ? &at_rest : nullptr, false}, axis);
  return {cast(result.y, iir.dtype),
          has_state ? fed.state + fitted_to(result.state, axis, iir.order) : Tensor()};
}

Filtered run_iir(const FilterCall& call, Axis axis) {
  const Tensor none;
  FilterShapes shapes;
  const int time = resolve_axis(call.op, axis, call.x.shape());
  const Iir iir = describe(call, time, shapes);
  const Tensor start = initial_state(call, iir, shapes.state, time - call.x.shape().size());
  const Tensor b = dense(call.b, iir.b_dtype), a = call.is_sos ? b : dense(call.a, iir.a_dtype);
  const bool has_many_taps = iir.b_count >= 2 * iir.a_count + kFewestSpareTaps;
  LeadingZeroCheck check{a.numel() / iir.a_stride, zero_a0_fault(call.op, call.is_sos)};
  if (iir.a_count == 1 || has_many_taps || iir.rows() == 0 || check.count > kMostCheckedInPassing) {
    refuse_zero_a0(call.op, a, call.is_sos);
    check.count = 0;
  }
  if (iir.a_count == 1) return fir_filter(call.b, call.a, call.x, start, call.zi != nullptr, time);
  if (has_many_taps) return taps_then_poles(call, iir, start, time);

  const Tensor x = dense(call.x, iir.dtype);
  const Device device = x.device();
  const IirSizes sizes = iir_sizes(iir, false, device);
  const bool is_needed_later = is_taped(call.b, call.a, call.x, start);
  Tensor plan = is_needed_later ? opaque(call.op, sizes.plan, device) : none;
  Tensor checkpoints = is_taped(call.b, call.a) ? opaque(call.op, sizes.checkpoints, device) : none;
  Filtered result{allocate(call.op, x.shape(), x.options()), {}};
  if (call.zi != nullptr)
    result.state = allocate(call.op, shapes.state, {wide_dtype(iir.dtype), device});
  if (iir.rows() > 0) {
    launch(IirForward{iir, is_needed_later ? 0 : sizes.plan, check},
           {.y = result.y,
            .final_state = result.state,
            .plan = plan,
            .checkpoints = checkpoints,
            .b = b,
            .a = a,
            .x = x,
            .initial_state = dense(start, wide_dtype(iir.dtype))});
  }
  if (is_needed_later) {
    tape(call.op, {call.b, call.is_sos ? none : call.a, call.x, start}, {result.y, result.state},
         iir_derivative(call, iir, shapes, x, plan, checkpoints),
         [is_sos = call.is_sos, order = iir.order, time](const Motion& m) {
           return is_sos ? sosfilt_tangents(m, time) : lfilter_tangents(m, order, time);
         });
  }
  return result;
}

Filtered run_for_user(const FilterCall& call, Axis axis) {
  Filtered result = run_iir(call, axis);
  if (call.is_sos || std::max(call.b.shape()[-1], call.a.shape()[-1]) > 1)
    note_memory(call.op, call.x.shape()[axis], call.zi != nullptr ? *call.zi : Tensor());
  return result;
}

}  // namespace

Tensor lfilter(const Tensor& b, const Tensor& a, const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(b, a, x);
  return run_for_user({"lfilter", b, a, fed_to_bank(x, axis, {b, a}, 1), nullptr, false}, axis).y;
}

Filtered lfilter(const Tensor& b, const Tensor& a, const Tensor& x, const Tensor& zi, Axis axis) {
  REEL_REQUIRE_DEFINED(b, a, x);
  return run_for_user({"lfilter", b, a, fed_to_bank(x, axis, {b, a}, 1), &zi, false}, axis);
}

Tensor sosfilt(const Tensor& sos, const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(sos, x);
  return run_for_user({"sosfilt", sos, sos, fed_to_bank(x, axis, {sos}, 2), nullptr, true}, axis).y;
}

Filtered sosfilt(const Tensor& sos, const Tensor& x, const Tensor& zi, Axis axis) {
  REEL_REQUIRE_DEFINED(sos, x);
  return run_for_user({"sosfilt", sos, sos, fed_to_bank(x, axis, {sos}, 2), &zi, true}, axis);
}

}  // namespace reel
