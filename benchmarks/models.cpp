#include "models.h"

#include <numbers>

namespace {

using namespace reel;

std::string numbered(const char* name, int i) { return name + std::to_string(i); }

Tensor wavenet(NamedTensors& t) {
  Tensor h = conv1d(t["x"], t["p.in"]), skip;
  for (int i = 0; i < 10; ++i) {
    auto z =
        conv1d(h, t[numbered("p.w", i)],
               {.bias = t[numbered("p.b", i)], .padding = Padding::causal(), .dilation = 1 << i});
    auto gate = tanh(slice(z, 1, 0, 16)) * sigmoid(slice(z, 1, 16, 32));
    skip = i ? skip + gate : gate;
    if (i < 9) h = h + conv1d(gate, t[numbered("p.r", i)]);
  }
  return mse_loss(conv1d(skip, t["p.out"]), t["y"]);
}

// Neural Amp Modeler's default network ("A2", 8 channels), with unpadded convolutions as its
// trainer has them.
Tensor amp(NamedTensors& t) {
  const int dilations[]{1,   3,   7, 17, 41, 101, 239, 1,  3,  7,   17, 41,
                        101, 239, 1, 13, 1,  3,   7,   17, 41, 101, 239};
  auto last = [](const Tensor& v, int64_t count) {
    return slice(v, 2, v.shape()[2] - count, v.shape()[2]);
  };
  Tensor h = conv1d(t["x"], t["p.in"]), skip;
  for (int i = 0; i < 23; ++i) {
    auto z =
        conv1d(h, t[numbered("p.w", i)], {.bias = t[numbered("p.b", i)], .dilation = dilations[i]});
    z = z + conv1d(last(t["x"], z.shape()[2]), t[numbered("p.m", i)]);
    auto active = where(z > 0, z, 0.01 * z);
    skip = i ? skip + last(active, 8192 + 15) : last(active, 8192 + 15);
    if (i < 22)
      h = last(h, z.shape()[2]) +
          conv1d(active, t[numbered("p.r", i)], {.bias = t[numbered("p.c", i)]});
  }
  return mse_loss(conv1d(skip, t["p.out"]) * 0.01, t["y"]);
}

Tensor compressor(NamedTensors& t) {
  auto over = 20 * log10(abs(t["x"]) + 1e-5) - t["p.threshold"];
  auto knee = exp(t["p.knee"]);
  auto bend = where(over > knee / 2, over, square(relu(over + knee / 2)) / (2 * knee));
  auto smooth = ema(bend * sigmoid(t["p.slope"]), sigmoid(t["p.decay"]));
  return l1_loss(t["x"] * exp((t["p.makeup"] - smooth) * 0.115), t["y"]);
}

Tensor synth(NamedTensors& t) {
  auto partials = sin(t["phase"] * t["k"] + t["p.offset"]) * sigmoid(t["p.level"]) *
                  exp(-softplus(t["p.decay"]) * t["time"]);
  return mse_loss(sum(partials, 1), t["y"]);
}

Tensor spectral(NamedTensors& t) {
  return multi_resolution_stft_loss(tanh(t["x"] * t["p.drive"]) * t["p.gain"], t["y"]);
}

Tensor shaper(NamedTensors& t) {
  auto h = tanh(linear(tanh(linear(t["x"], t["p.w0"], t["p.b0"])), t["p.w1"], t["p.b1"]));
  return mse_loss(linear(h, t["p.w2"], t["p.b2"]), t["y"]);
}

Tensor lru(NamedTensors& t) {
  auto pole = exp(complex(-exp(t["p.nu"]), t["p.theta"]));
  auto h =
      linear_recurrence(pole, complex(linear(t["x"], t["p.b_re"]), linear(t["x"], t["p.b_im"])), 1);
  auto z = linear(real(h), t["p.c_re"]) - linear(imag(h), t["p.c_im"]) + t["x"];
  auto centred = z - mean(z, -1, true);
  auto normal = centred / sqrt(mean(square(centred), -1, true) + 1e-5) * t["p.scale"];
  return mse_loss(normal * sigmoid(normal), t["y"]);
}

// Written out gate by gate, as any cell of a user's own must be.
Tensor lstm_unrolled(NamedTensors& t) {
  const auto inputs = linear(t["x"], t["p.w_ih"], t["p.bias"]);
  Tensor h = zeros({inputs.shape()[0], 32}, inputs.options()), c = h;
  Tensors outputs;
  for (int64_t i = 0; i < inputs.shape()[1]; ++i) {
    auto z = select(inputs, 1, i) + linear(h, t["p.w_hh"]);
    auto gate = [&](int k) { return slice(z, 1, 32 * k, 32 * k + 32); };
    c = sigmoid(gate(1)) * c + sigmoid(gate(0)) * tanh(gate(2));
    outputs.push_back(h = sigmoid(gate(3)) * tanh(c));
  }
  return mse_loss(linear(stack(outputs, 1), t["p.out"]), t["y"]);
}

template <auto layer>
Tensor gated(NamedTensors& t) {
  const Tensor h = layer(t["x"], {t["p.w_ih"], t["p.w_hh"], t["p.bias"]}, {}).y;
  return mse_loss(linear(h, t["p.out"]), t["y"]);
}

NamedTensors wavenet_tensors() {
  NamedTensors t{{"x", normal({8, 1, 8192})},
                 {"y", normal({8, 1, 8192})},
                 {"p.in", normal({16, 1, 1})},
                 {"p.out", normal({1, 16, 1}, 0.1)}};
  for (int i = 0; i < 10; ++i) {
    t[numbered("p.w", i)] = normal({32, 16, 3}, 0.1);
    t[numbered("p.b", i)] = normal({32}, 0.1);
    if (i < 9) t[numbered("p.r", i)] = normal({16, 16, 1}, 0.2);
  }
  return t;
}

NamedTensors amp_tensors() {
  NamedTensors t{{"x", normal({16, 1, 8192 + 6346}, 0.3)},
                 {"y", normal({16, 1, 8192}, 0.05)},
                 {"p.in", normal({8, 1, 1})},
                 {"p.out", normal({1, 8, 16}, 0.1)}};
  for (int i = 0; i < 23; ++i) {
    t[numbered("p.w", i)] = normal({8, 8, i == 14 || i == 15 ? 15 : 6}, 0.1);
    t[numbered("p.b", i)] = normal({8}, 0.1);
    t[numbered("p.m", i)] = normal({8, 1, 1}, 0.5);
    if (i == 22) break;
    t[numbered("p.r", i)] = normal({8, 8, 1}, 0.2);
    t[numbered("p.c", i)] = normal({8}, 0.1);
  }
  return t;
}

NamedTensors compressor_tensors() {
  return {{"x", normal({16, 65536}, 0.2)},         {"y", normal({16, 65536}, 0.1)},
          {"p.threshold", constant(-20, {16, 1})}, {"p.knee", constant(2, {16, 1})},
          {"p.slope", constant(1, {16, 1})},       {"p.decay", constant(4, {16, 1})},
          {"p.makeup", constant(3, {16, 1})}};
}

NamedTensors synth_tensors() {
  constexpr double kTurn = 2 * std::numbers::pi;
  const Options own{DType::Float32, Device::best()};
  const Tensor phase = cumsum(0.03 + normal({4, 1, 16000}, 0.001), -1);
  return {{"phase", phase - floor(phase / kTurn) * kTurn},
          {"y", normal({4, 16000})},
          {"k", reshape(arange(64, own) + 1, {1, 64, 1})},
          {"time", reshape(arange(16000, own) / 15999, {1, 1, 16000})},
          {"p.offset", normal({4, 64, 1})},
          {"p.level", normal({4, 64, 1})},
          {"p.decay", normal({4, 64, 1})}};
}

NamedTensors spectral_tensors() {
  return {{"x", normal({8, 32768})},
          {"y", normal({8, 32768})},
          {"p.drive", constant(1.5, {8, 1})},
          {"p.gain", constant(0.7, {8, 1})}};
}

NamedTensors shaper_tensors() {
  return {{"x", normal({65536, 1})},        {"y", normal({65536, 1})},
          {"p.w0", normal({16, 1})},        {"p.b0", normal({16})},
          {"p.w1", normal({16, 16}, 0.25)}, {"p.b1", normal({16})},
          {"p.w2", normal({1, 16}, 0.25)},  {"p.b2", normal({1})}};
}

NamedTensors lru_tensors() {
  return {{"x", normal({8, 4096, 32})},       {"y", normal({8, 4096, 32})},
          {"p.nu", normal({64}) - 3},         {"p.theta", normal({64})},
          {"p.scale", constant(1, {32})},     {"p.b_re", normal({64, 32}, 0.05)},
          {"p.b_im", normal({64, 32}, 0.05)}, {"p.c_re", normal({32, 64}, 0.1)},
          {"p.c_im", normal({32, 64}, 0.1)}};
}

}  // namespace

Tensor normal(const Shape& shape, double scale) {
  return randn(shape, {.device = Device::best()}) * scale;
}

Tensor constant(double value, const Shape& shape) {
  return full(shape, value, {DType::Float32, Device::best()});
}

Tensor weight(const Shape& shape) {
  const Tensor values = normal(shape);
  return values * std::sqrt(static_cast<double>(shape[0]) / values.numel());
}

NamedTensors gated_tensors(int64_t gates, int64_t batch, int64_t units) {
  const int64_t rows = units * gates, length = 16384 / batch;
  return {{"x", normal({batch, length, 1})},  {"y", normal({batch, length, 1})},
          {"p.w_ih", normal({rows, 1}, 0.3)}, {"p.w_hh", normal({rows, units}, 0.15)},
          {"p.bias", normal({rows}, 0.1)},    {"p.out", normal({1, units}, 0.2)}};
}

std::vector<Model> whole_models() {
  std::vector<Model> models{
      {"model_wavenet", wavenet_tensors, wavenet},
      {"model_amp", amp_tensors, amp},
      {"model_compressor", compressor_tensors, compressor},
      {"model_synth", synth_tensors, synth},
      {"model_spectral", spectral_tensors, spectral},
      {"model_shaper", shaper_tensors, shaper},
      {"model_lru", lru_tensors, lru},
      {"model_lstm_unrolled", [] { return gated_tensors(4, 16); }, lstm_unrolled},
      {"model_lstm", [] { return gated_tensors(4, 16); }, gated<lstm>},
      {"model_gru", [] { return gated_tensors(3, 16); }, gated<gru>},
      {"model_lstm_single", [] { return gated_tensors(4, 1); }, gated<lstm>}};
  for (const Model& model : loop_models()) models.push_back(model);
  return models;
}

Model wide_lstm() {
  return {"lstm with 128 units", [] { return gated_tensors(4, 16, 128); }, gated<lstm>};
}

std::vector<Model> all_models() {
  std::vector<Model> models = whole_models();
  models.push_back({"model_lstm_wide", [] { return gated_tensors(4, 16, 256); }, gated<lstm>});
  for (const Model& model : research_models()) models.push_back(model);
  return models;
}

ModelStep training_step(const Model& model, NamedTensors tensors, bool profile) {
  Tensors weights;
  for (auto& [name, tensor] : tensors) {
    if (name.starts_with("p.")) weights.push_back(tensor = parameter(tensor));
  }
  const std::function<Tensor()> body = [loss_of = model.loss, tensors,
                                        adam = Adam(weights, {.lr = 1e-3})]() mutable {
    Tape tape;
    Tensor loss = loss_of(tensors);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  };
  return graphed(body, {.audit = Audit::Never, .profile = profile});
}
