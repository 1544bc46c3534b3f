// Models with a loop of the user's own, through scan.
#include "models.h"

namespace {

using namespace reel;

// An RC low-pass with two diodes, by backward Euler and two Newton steps.
Tensor clipper(NamedTensors& t) {
  const auto k = exp(t["p.k"]), c = exp(t["p.c"]), a = exp(t["p.a"]);
  const auto cell = [&](const Tensors& x, const Tensors& state) -> Scanned {
    Tensor v = state[0];
    const auto wanted = v + k * x[0];
    for (int i = 0; i < 2; ++i) {
      const auto up = exp(a * v), down = exp(-a * v);
      v = v - ((1 + k) * v + c * (up - down) / 2 - wanted) / (1 + k + c * a * (up + down) / 2);
    }
    return {{v}, {v}};
  };
  return mse_loss(scan(cell, {t["x"]}, {zeros({t["x"].shape()[0]}, t["x"].options())}).y[0],
                  t["y"]);
}

Tensor ladder(NamedTensors& t) {
  const Tensors rest(8, zeros({t["x"].shape()[0]}, t["x"].options()));
  return mse_loss(
      moog_ladder(t["x"] * exp(t["p.drive"]), sigmoid(t["p.g"]), 4 * sigmoid(t["p.r"]), rest).y[0],
      t["y"]);
}

// A state trajectory network (Parker 2019): 4 states, and two hidden layers of 16.
Tensor statespace(NamedTensors& t) {
  const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
    const auto h = tanh(linear(tanh(x[0] + linear(s[0], t["p.ws"])), t["p.w1"], t["p.b1"]));
    const auto next = 0.9 * s[0] + linear(h, t["p.w2"]);
    return {{next}, {next}};
  };
  const auto drive = linear(unsqueeze(t["x"], -1), t["p.wu"], t["p.b0"]);
  const auto states =
      scan(cell, {drive}, {zeros({t["x"].shape()[0], 4}, t["x"].options())}, {.axis = 1}).y[0];
  return mse_loss(squeeze(linear(states, t["p.out"]), -1), t["y"]);
}

// model_lstm's network, gate by gate.
Tensor lstm_scanned(NamedTensors& t) {
  const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
    const auto gate = chunk(x[0] + linear(s[0], t["p.w_hh"]), 4, 1);
    const auto c = sigmoid(gate[1]) * s[1] + sigmoid(gate[0]) * tanh(gate[2]),
               h = sigmoid(gate[3]) * tanh(c);
    return {{h}, {h, c}};
  };
  const Tensors rest(2, zeros({t["x"].shape()[0], 32}, t["x"].options()));
  const auto h = scan(cell, {linear(t["x"], t["p.w_ih"], t["p.bias"])}, rest, {.axis = 1}).y[0];
  return mse_loss(linear(h, t["p.out"]), t["y"]);
}

// No [B, T, E, N] array exists here.
Tensor mamba_scanned(NamedTensors& t) {
  return mamba_block(t, [](const Selection& s) {
    const auto cell = [&](const Tensors& in, const Tensors& state) -> Scanned {
      const auto h = exp(-unsqueeze(in[0], -1) * s.a) * state[0] +
                     unsqueeze(in[0] * in[1], -1) * unsqueeze(in[2], 1);
      return {{sum(h * unsqueeze(in[3], 1), -1)}, {h}};
    };
    const Tensor rest = zeros({s.u.shape()[0], s.u.shape()[2], 16}, s.u.options());
    return scan(cell, {s.dt, s.u, s.b, s.c}, {rest}, {.axis = 1}).y[0];
  });
}

NamedTensors with_signals(NamedTensors weights, const Shape& shape = {8, 4096}) {
  weights["x"] = normal(shape, 0.5);
  weights["y"] = normal(shape, 0.1);
  return weights;
}

NamedTensors clipper_tensors() {
  return with_signals(
      {{"p.k", constant(-1, {})}, {"p.c", constant(-4, {})}, {"p.a", constant(1.5, {})}});
}

template <int64_t kRows, int64_t kLength>
NamedTensors ladder_tensors() {
  return with_signals(
      {{"p.drive", constant(0.5, {})}, {"p.g", constant(-1, {})}, {"p.r", constant(0, {})}},
      {kRows, kLength});
}

NamedTensors statespace_tensors() {
  return with_signals({{"p.wu", weight({16, 1})},
                       {"p.b0", normal({16}, 0.1)},
                       {"p.ws", weight({16, 4}) / 4},
                       {"p.w1", weight({16, 16})},
                       {"p.b1", normal({16}, 0.1)},
                       {"p.w2", weight({4, 16}) / 8},
                       {"p.out", weight({1, 4})}});
}

}  // namespace

// Huovilainen's model.
Scanned moog_ladder(const Tensor& x, const Tensor& g, const Tensor& r, const Tensors& state) {
  const auto cell = [&](const Tensors& now, Tensors s) -> Scanned {
    Tensor in = tanh(now[0] - r * s[3]);
    for (int i = 0; i < 4; ++i) {
      s[i] = s[i] + g * (in - s[4 + i]);
      in = s[4 + i] = tanh(s[i]);
    }
    return {{s[3]}, s};
  };
  return scan(cell, {x}, state);
}

std::vector<Model> loop_models() {
  return {{"model_clipper", clipper_tensors, clipper},
          {"model_ladder", ladder_tensors<8, 4096>, ladder},
          {"model_ladder_single", ladder_tensors<1, 48000>, ladder},
          {"model_statespace", statespace_tensors, statespace},
          {"model_lstm_scanned", [] { return gated_tensors(4, 16); }, lstm_scanned},
          {"model_mamba_scanned", mamba_tensors, mamba_scanned}};
}
