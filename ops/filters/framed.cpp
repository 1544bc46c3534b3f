// All-pole filters, direct or as a lattice, with coefficients for each frame.
#include <reel/ops/indexing.h>
#include <reel/ops/reductions.h>
#include <reel/ops/resampling.h>
#include <reel/ops/varying_filters.h>

#include "autograd/tape/linearized.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/time_varying/time_varying.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"
#include "ops/filters/time_varying.h"

namespace reel {

using namespace detail;

namespace {

// One call's coefficients, checked.
struct FramedFilter {
  Form form;
  const char *op, *name;
  Tensor coefficients;
  FrameGrid grid;

  FramedFilter(Form own, const Tensor& given, const Tensor& x, std::optional<Frames> frames)
      : form(own),
        op(own == Form::Lattice ? "lattice" : "allpole"),
        name(own == Form::Lattice ? "k" : "a"),
        coefficients(given) {
    const Shape& shape = given.shape();
    const int64_t length = x.shape().empty() ? -1 : x.shape()[-1],
                  count = shape.size() < 2 ? -1 : shape[-2];
    if (length < 0 || count < std::min<int64_t>(length, 1) ||
        (!frames && length % std::max<int64_t>(count, 1) != 0)) {
      fail(op, name, " must have shape [..., T, N] for x [..., T], got ", shape, " for x ",
           x.shape(), ". For F frames, T must be a multiple of F, or Frames must place them");
    }
    if (is_complex(given.dtype()))
      fail(op, name, " must be real", form == Form::Direct ? " to be given in frames" : "");
    if (form == Form::Lattice && shape[-1] > VaryingShape::kLongestLattice)
      fail(op, "takes up to ", VaryingShape::kLongestLattice, " reflection coefficients, got k ",
           shape);
    if (frames && (frames->hop < 1 || !is_finite(frames->first)))
      fail(op, "the hop must be at least 1 and the first frame's place finite, got ", frames->hop,
           " and ", frames->first);
    leading_axes(op, name, given, 2, without_axis(x.shape(), -1), x);
    const auto hop = static_cast<double>(
        frames ? frames->hop : std::max<int64_t>(1, length / std::max<int64_t>(count, 1)));
    grid = {count, hop, frames ? frames->first : (hop - 1) / 2};
  }

  int64_t order() const { return coefficients.shape()[-1]; }

  // x is in double, and so is the result.
  Tensor from_rest(const Tensor& x) const {
    if (is_complex(x.dtype())) return complex(from_rest(real(x)), from_rest(imag(x)));
    if (x.numel() == 0 || order() == 0) return x + sum(coefficients);  // which adds nothing
    const Tensor taps = dense(
        coefficients, is_floating(coefficients.dtype()) ? coefficients.dtype() : DType::Float64);
    const Shape rows = without_axis(x.shape(), -1),
                leading = leading_axes(op, name, taps, 2, rows, x);
    const VaryingShape shape{product(rows, 0, rows.size()),
                             x.shape()[-1],
                             order(),
                             1,
                             {rows, {strides_over_rows(leading, rows, grid.count * order())}},
                             taps.dtype(),
                             x.dtype(),
                             x.dtype(),
                             0,
                             grid,
                             form};
    Tensor y = allocate(op, x.shape(), x.options());
    launch(AllPole{shape}, {.output = y, .coefficients = taps, .input = dense(x)});
    if (!is_taped(coefficients, x)) return y;
    tape(
        op, {coefficients, x}, {y},
        [op = op, shape, saved = Saved(taps),
         output = Saved(is_taped(coefficients) ? y : Tensor())](const Tensors& g,
                                                                const Needs& needs) -> Tensors {
          Tensor dx = allocate(op, g[0].shape(), g[0].options());
          launch(BackwardOf<AllPole>{AllPole{shape}},
                 {.output = dx, .coefficients = *saved, .input = dense(g[0])});
          if (!needs[0]) return {{}, dx};
          // A frame that many steps reach is summed in place, in double.
          FrameGradient kernel{shape};
          if (shape.frames.hop == 1 && shape.frames.count >= shape.length)
            kernel.shape.output_dtype = shape.coefficient_dtype;
          Tensor result =
              allocate(op, with_axis(resized(dx.shape(), -1, shape.frames.count), -1, shape.order),
                       {kernel.shape.output_dtype, dx.device()});
          launch(kernel,
                 {.result = result, .gradient = dx, .signal = *output, .coefficients = *saved});
          return {result, dx};
        },
        [filter = *this](const Motion& m) { return Tensors{filter.with(m.x(0)).tangent(m)}; });
    return y;
  }

  FramedFilter with(const Tensor& others) const {
    FramedFilter filter = *this;
    filter.coefficients = others;
    return filter;
  }

  // The x that gives y from rest. It needs no recursion.
  Tensor inverse(const Tensor& y) const {
    if (form == Form::Lattice)
      return invert_lattice(0, y, zeros(resized(y.shape(), -1, order()), y.options())).y;
    const int64_t length = y.shape()[-1];
    const Tensor pasts = slice(frame(pad(y, order(), 0), order(), 1), -2, 0, length);
    return y + sum(at_steps(0, length) * flip(pasts, -1), -1);
  }

  // A change of the coefficients acts as the opposite of what it does to the inverse would.
  Tensor tangent(const Motion& m) const {
    if (!m.moves(0)) return from_rest(m.dx(1));
    const Motion of_coefficients{{m.inputs[0]}, {}, {m.dx(0)}};
    const Tensor change = tangents_through(
        of_coefficients, [&](const Tensors& in) { return Tensors{with(in[0]).inverse(m.y())}; })[0];
    return from_rest(added(m.tangents[1], -change));
  }

  // The coefficients [..., count, M] of a few steps.
  Tensor at_steps(int64_t begin, int64_t count) const {
    const Tensor steps = arange(begin, begin + count, 1, {DType::Float64, coefficients.device()});
    const Tensor places =
        clamp((steps - grid.first) / grid.hop, 0, std::max<int64_t>(grid.count - 1, 0));
    const auto frames_at = [&](const Tensor& whole) {
      return widened(index_select(coefficients, -2, cast(whole, DType::Int64)));
    };
    const Tensor left = frames_at(floor(places));
    return left + (frames_at(ceil(places)) - left) * unsqueeze(places - floor(places), -1);
  }

  // The x that gives these few outputs from step `begin` on, and the state after them.
  Filtered invert_lattice(int64_t begin, const Tensor& y, const Tensor& state) const {
    const int64_t count = y.shape()[-1];
    const Tensor reflections = at_steps(begin, count);
    Tensor f = y, next = y;
    Tensors after{slice(state, -1, 0, 0)};
    for (int64_t m = 0; m < order(); ++m) {
      const Tensor states = concat({slice(state, -1, m, m + 1), next}, -1),
                   held = slice(states, -1, 0, count), k = select(reflections, -1, m);
      after.push_back(slice(states, -1, count, count + 1));
      next = held + k * f;
      f = f + k * held;
    }
    return {f, concat(after, -1)};
  }

  Filtered from_state(const Tensor& x, const Tensor& past) const {
    const int64_t length = x.shape()[-1], reach = std::min(order(), length);
    if (form == Form::Direct) {
      const Tensor y = from_rest(plus_at_start(x, -reach_of_past(at_steps(0, reach), 1, past)));
      return {y, newest(y, past)};
    }
    const Tensor y = from_rest(plus_at_start(
        x, -invert_lattice(0, zeros(resized(x.shape(), -1, reach), past.options()), past).y));
    // No entry of the state remembers more than `order` outputs.
    return {y, invert_lattice(length - reach, slice(y, -1, length - reach, length), past).state};
  }
};

Filtered run_frames(Form form, const Tensor& coefficients, const Tensor& input, const Tensor* state,
                    std::optional<Frames> frames = {}) {
  const Tensor x = fed_to_bank(input, -1, {coefficients}, 2);
  const FramedFilter filter(form, coefficients, x, frames);
  if (state == nullptr) note_memory(filter.op, x.shape()[-1]);
  const Filtered result =
      state == nullptr
          ? Filtered{filter.from_rest(widened(x)), {}}
          : filter.from_state(widened(x), checked_state(filter.op, *state, x, filter.order()));
  return {cast(result.y, filtered_dtype(x, {result.y})), result.state};
}

}  // namespace

Filtered detail::framed_allpole(const Tensor& a, const Tensor& x, const Tensor* state) {
  return run_frames(Form::Direct, a, x, state);
}

Filtered allpole(const Tensor& a, const Tensor& x, const Tensor& state, Frames frames) {
  REEL_REQUIRE_DEFINED(a, x);
  return run_frames(Form::Direct, a, x, &state, frames);
}

Tensor lattice(const Tensor& k, const Tensor& x) {
  REEL_REQUIRE_DEFINED(k, x);
  return run_frames(Form::Lattice, k, x, nullptr).y;
}

Filtered lattice(const Tensor& k, const Tensor& x, const Tensor& state) {
  REEL_REQUIRE_DEFINED(k, x);
  return run_frames(Form::Lattice, k, x, &state);
}

Filtered lattice(const Tensor& k, const Tensor& x, const Tensor& state, Frames frames) {
  REEL_REQUIRE_DEFINED(k, x);
  return run_frames(Form::Lattice, k, x, &state, frames);
}

}  // namespace reel
