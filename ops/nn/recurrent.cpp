// The input's product is one matrix product for all steps, and so are the weights' gradients. Only
// the walk through time is a kernel of its own.
#include <reel/ops/matrices.h>
#include <reel/ops/recurrent.h>
#include <reel/ops/reductions.h>
#include <reel/ops/scan.h>

#include "autograd/tape/linearized.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/gated/gated.h"
#include "ops/array/conform.h"
#include "ops/array/matrices.h"

namespace reel {

using namespace detail;

namespace {

GatedShape checked_layer(GatedCell cell, const Tensor& x, const RecurrentWeights& weights) {
  GatedShape shape{0, 0, 0, cell, {}};
  const char* op = shape.op();
  require_defined(op, "the input weight", weights.input);
  require_defined(op, "the hidden weight", weights.hidden);
  if (x.shape().size() != 3) fail(op, "x must have shape [B, T, In], got ", x.shape());
  const Shape& hidden = weights.hidden.shape();
  if (hidden.size() != 2 || hidden[1] == 0 || hidden[0] != shape.gates() * hidden[1]) {
    fail(op, "the hidden weight must have shape [", shape.gates(), " H, H] for its ", shape.gates(),
         " gates, got ", hidden);
  }
  shape = {x.shape()[0], x.shape()[1], hidden[1], cell, inexact_dtype(x.dtype())};
  const auto check = [&](const char* name, const Tensor& each, const Shape& wanted) {
    if (!each.defined()) return;
    require_same_device(op, x, each);
    if (each.shape() != wanted) {
      fail(op, name, " must have shape ", wanted, " for x ", x.shape(), " and ", shape.gates(),
           " gates of ", shape.units, " units, got ", each.shape());
    }
    shape.dtype = promote(shape.dtype, each.dtype());
  };
  check("the hidden weight", weights.hidden, hidden);
  check("the input weight", weights.input, {hidden[0], x.shape()[2]});
  check("the input bias", weights.input_bias, {hidden[0]});
  check("the hidden bias", weights.hidden_bias, {hidden[0]});
  if (is_complex(shape.dtype)) fail(op, "is not defined for ", shape.dtype);
  return shape;
}

// The gradients of the drive, the hidden weight, both biases and the state.
Tensors walk_back(const GatedShape& shape, const Tensor& weight, const Tensor& slopes,
                  const Tensor& previous, const Shape& state, const Tensors& g,
                  const Needs& needs) {
  const int64_t units = shape.units;
  Tensor sums = allocate(shape.op(), {shape.steps(), kGateSums * units}, weight.options());
  Tensor initial = needs[4] ? allocate(shape.op(), state, weight.options()) : Tensor();
  const Tensor dy = g[0].defined() ? dense(g[0]) : zeros(previous.shape(), weight.options());
  launch(GatedBackward{shape}, {.sums = sums,
                                .initial = initial,
                                .dy = dy,
                                .final = dense(g[1]),
                                .slopes = slopes,
                                .weight = weight});
  const auto of_input = [&](const Tensor& all) { return slice(all, -1, 0, shape.gates() * units); };
  const auto of_hidden = [&](const Tensor& all, const auto& reduce) {
    if (shape.cell == GatedCell::Lstm) return reduce(all);
    return concat(
        {reduce(slice(all, -1, 0, 2 * units)), reduce(slice(all, -1, 3 * units, 4 * units))}, 0);
  };
  Tensors found{of_input(sums), {}, {}, {}, initial};
  if (needs[1])
    found[1] = of_hidden(sums, [&](const Tensor& part) { return weight_gradient(part, previous); });
  const Tensor totals = needs[2] || needs[3] ? sum(sums, 0) : Tensor();
  if (needs[2]) found[2] = of_input(totals);
  if (needs[3]) found[3] = of_hidden(totals, [](const Tensor& part) { return part; });
  return found;
}

// The layer from ops. `drive` is the input's product, [B T, G H].
Filtered by_scan(const GatedShape& shape, const Tensor& drive, const RecurrentWeights& weights,
                 const Tensor& state) {
  const bool is_lstm = shape.cell == GatedCell::Lstm;
  const Tensor biased = weights.input_bias.defined() ? drive + weights.input_bias : drive;
  const Tensor weight = cast(weights.hidden, shape.dtype);
  const auto cell = [&](const Tensors& x, const Tensors& before) -> Scanned {
    const Tensor fed_back = linear(before[0], weight, weights.hidden_bias);
    if (is_lstm) {
      const Tensors gates = chunk(x[0] + fed_back, 4, 1);
      const Tensor c = sigmoid(gates[1]) * before[1] + sigmoid(gates[0]) * tanh(gates[2]),
                   h = sigmoid(gates[3]) * tanh(c);
      return {{h}, {h, c}};
    }
    const Tensors in = chunk(x[0], 3, 1), back = chunk(fed_back, 3, 1);
    const Tensor fresh = tanh(in[2] + sigmoid(in[0] + back[0]) * back[2]);
    const Tensor h = fresh + sigmoid(in[1] + back[1]) * (before[0] - fresh);
    return {{h}, {h}};
  };
  const Scanned result = scan(cell, {reshape(biased, {shape.batch, shape.length, -1})},
                              is_lstm ? unbind(state) : Tensors{state}, {.axis = 1});
  return {result.y[0], is_lstm ? stack(result.state, 0) : result.state[0]};
}

// The same in one kernel.
Filtered walk(const GatedShape& shape, const Tensor& drive, const RecurrentWeights& weights,
              const Tensor& state) {
  const char* op = shape.op();
  const Tensor weight = dense(weights.hidden, shape.dtype);
  const Tensors inputs{drive, weights.hidden, weights.input_bias, weights.hidden_bias, state};
  const bool is_on_tape =
      std::ranges::any_of(inputs, [](const Tensor& each) { return is_taped(each); });
  Filtered result{allocate(op, {shape.batch, shape.length, shape.units}, drive.options()),
                  allocate(op, state.shape(), drive.options())};
  Tensor slopes, previous;
  if (is_on_tape) {
    slopes = allocate(op, {shape.steps(), shape.slopes(), shape.units}, drive.options());
    previous = allocate(op, {shape.steps(), shape.units}, drive.options());
  }
  launch(Gated{shape}, {.y = result.y,
                        .final = result.state,
                        .slopes = slopes,
                        .previous = previous,
                        .drive = dense(drive),
                        .weight = weight,
                        .input_bias = dense(weights.input_bias, shape.dtype),
                        .hidden_bias = dense(weights.hidden_bias, shape.dtype),
                        .initial = dense(state)});
  if (is_on_tape) {
    tape(
        op, inputs, {result.y, result.state},
        [shape, slopes, previous, sizes = state.shape(), saved = Saved(weight)](
            const Tensors& g, const Needs& needs) {
          return walk_back(shape, *saved, slopes, previous, sizes, g, needs);
        },
        [shape](const Motion& m) {
          return tangents_through(m, [&](const Tensors& in) {
            const auto [y, after] = by_scan(shape, in[0], {{}, in[1], in[2], in[3]}, in[4]);
            return Tensors{y, after};
          });
        });
  }
  return result;
}

Filtered gated_layer(GatedCell cell, const Tensor& x, const RecurrentWeights& weights,
                     const Tensor& state) {
  const GatedShape shape = checked_layer(cell, x, weights);
  note_memory(shape.op(), shape.length, state);
  Shape state_shape{shape.batch, shape.units};
  if (cell == GatedCell::Lstm) state_shape = with_axis(state_shape, 0, 2);
  if (state.defined()) {
    check_state(shape.op(), state, state_shape, x);
    if (is_complex(state.dtype())) fail(shape.op(), "is not defined for ", state.dtype());
    // h alone would broadcast to h and c.
    if (cell == GatedCell::Lstm && state.numel() > 1 &&
        (state.shape().size() < 3 || state.shape()[0] != 2))
      fail("lstm", "state must hold h and c, in shape ", state_shape, ", got ", state.shape());
  }
  const Tensor start = state.defined() ? broadcast_to(cast(state, shape.dtype), state_shape)
                                       : zeros(state_shape, {shape.dtype, x.device()});
  const Tensor drive =
      linear(cast(reshape(x, {shape.steps(), x.shape()[2]}), shape.dtype), weights.input);
  if (shape.steps() == 0)
    return {reshape(slice(drive, 1, 0, shape.units), {shape.batch, shape.length, shape.units}),
            clone(start)};
  const bool is_too_wide = x.device().is_cuda() && shape.units > shape.most_units_on_gpu();
  return (is_too_wide ? by_scan : walk)(shape, drive, weights, start);
}

}  // namespace

Filtered lstm(const Tensor& x, const RecurrentWeights& weights, const Tensor& state) {
  REEL_REQUIRE_DEFINED(x);
  return gated_layer(GatedCell::Lstm, x, weights, state);
}

Filtered gru(const Tensor& x, const RecurrentWeights& weights, const Tensor& state) {
  REEL_REQUIRE_DEFINED(x);
  return gated_layer(GatedCell::Gru, x, weights, state);
}

}  // namespace reel
