// Sequence models and differentiable synthesisers from the literature.
#include <numbers>

#include "models.h"

namespace {

using namespace reel;
using std::numbers::pi;

// One S4D block on x [B, H, T]: a Vandermonde kernel, an FFT convolution, GELU and a GLU.
Tensor s4d(NamedTensors& t) {
  const auto& x = t["x"];
  const int64_t length = x.shape()[2];
  const auto a = complex(-exp(t["p.a_re"]), t["p.a_im"]), step = a * exp(t["p.dt"]);  // [H, N]
  const auto c = complex(t["p.c_re"], t["p.c_im"]) * (exp(step) - 1) / a;
  const auto powers = exp(unsqueeze(step, -1) * arange(length, x.options()));
  const auto kernel = 2 * real(sum(unsqueeze(c, -1) * powers, 1));
  const auto y =
      slice(irfft(rfft(x, 2 * length) * rfft(kernel, 2 * length), 2 * length), -1, 0, length);
  const auto z = chunk(conv1d(gelu(y + x * t["p.d"]), t["p.w"], {.bias = t["p.b"]}), 2, 1);
  return mse_loss(x + z[0] * sigmoid(z[1]), t["y"]);
}

Tensor mamba(NamedTensors& t) {
  return mamba_block(t, [](const Selection& s) {
    const auto h = linear_recurrence(exp(-unsqueeze(s.dt, -1) * s.a),
                                     unsqueeze(s.dt * s.u, -1) * unsqueeze(s.b, 2), 1);
    return sum(h * unsqueeze(s.c, 2), -1);
  });
}

// A small Conv-TasNet on x [B, 1, T]: 128 filters of 16, then 8 blocks of 64 and 128 channels.
Tensor tasnet(NamedTensors& t) {
  const auto norm = [&](const Tensor& v, const std::string& name) {
    const auto centred = v - mean(v, {1, 2}, true);
    return centred / sqrt(mean(square(centred), {1, 2}, true) + 1e-8) * t.at(name + "g") +
           t.at(name + "b");
  };
  const auto bent = [](const Tensor& v, const Tensor& slope) { return where(v > 0, v, slope * v); };
  const auto mixed = [&](const Tensor& v, const std::string& name) {
    return conv1d(v, t.at(name), {.bias = t.at(name + "_b")});
  };
  const auto code = relu(conv1d(t["x"], t["p.enc"], {.stride = 8}));
  Tensor h = mixed(norm(code, "p.n"), "p.in");
  for (int i = 0; i < 8; ++i) {
    const auto p = "p." + std::to_string(i) + ".";
    auto z = norm(bent(mixed(h, p + "up"), t.at(p + "s0")), p + "n0");
    z = conv1d(z, t.at(p + "dw"),
               {.bias = t.at(p + "dw_b"), .padding = 1 << i, .dilation = 1 << i, .groups = 128});
    h = h + mixed(norm(bent(z, t.at(p + "s1")), p + "n1"), p + "down");
  }
  const auto mask = sigmoid(mixed(h, "p.mask"));
  return si_sdr_loss(conv_transpose1d(code * mask, t["p.dec"], {.stride = 8}), t["y"]);
}

// Engel's harmonic-plus-noise synthesiser: a GRU, 60 harmonics, 65 noise bands, frames of 64.
Tensor ddsp(NamedTensors& t) {
  const int64_t batch = t["noise"].shape()[0], length = t["noise"].shape()[1];
  const Options own = t["noise"].options();
  const auto h = gru(t["features"], {t["p.w_ih"], t["p.w_hh"], t["p.b_ih"], t["p.b_hh"]}).y;
  const auto parts = split(2 * pow(sigmoid(linear(h, t["p.w"], t["p.b"])), std::log(10.0)) + 1e-7,
                           {1, 60, 65}, -1);
  const auto k = arange(1, 61, 1, own);
  const auto audible = where(unsqueeze(t["f0"], -1) * k < 8000, parts[1], 0);
  const auto levels =
      interpolate(transpose(parts[0] * audible / sum(audible, -1, true), 1, 2), length);
  const auto cycles =
      remainder(cumsum(cast(interpolate(t["f0"], length), DType::Float64) / 16000), 1);
  const auto phase = unsqueeze(cast(2 * pi * cycles, DType::Float32), 1);
  const auto harmonic = sum(levels * sin(phase * unsqueeze(k, -1)), 1);
  const auto taps =
      roll(irfft(complex(parts[2], zeros_like(parts[2]))), 64) * hann_window(128, own);
  const auto pieces = irfft(rfft(reshape(t["noise"], {batch, -1, 64}), 256) * rfft(taps, 256));
  return multi_resolution_stft_loss(
      harmonic + 0.1 * slice(overlap_add(pieces, 64), -1, 64, 64 + length), t["y"]);
}

// A feedback delay network of 8 lines, sampled in frequency: one complex solve for each bin.
Tensor fdn(NamedTensors& t) {
  const auto mix = matrix_exp(t["p.w"] - transpose(t["p.w"], 0, 1)) *
                   exp(-softplus(t["p.decay"]) * t["delays"] / 1000);
  const auto advance = complex(cos(t["angles"]), sin(t["angles"]));  // [F, 8]
  const auto lines = solve(unsqueeze(advance, -1) * eye(8, mix.options()) - mix,
                           cast(t["p.in"], DType::Complex64));
  const auto response = irfft(sum(lines * t["p.out"], -1), t["y"].shape()[1]);
  return multi_resolution_stft_loss(unsqueeze(response, 0), t["y"]);
}

Tensor counting(int64_t count) { return arange(count, {DType::Float32, Device::best()}); }

NamedTensors s4d_tensors() {
  return {{"x", normal({8, 64, 4096})},
          {"y", normal({8, 64, 4096})},
          {"p.a_re", constant(std::log(0.5), {64, 32})},
          {"p.a_im", constant(pi, {64, 1}) * counting(32)},
          {"p.dt", rand({64, 1}, {.device = Device::best()}) * 4.7 - 7},
          {"p.c_re", normal({64, 32})},
          {"p.c_im", normal({64, 32})},
          {"p.d", normal({64, 1})},
          {"p.w", weight({128, 64, 1})},
          {"p.b", constant(0, {128})}};
}

NamedTensors tasnet_tensors() {
  const Tensor y = normal({4, 1, 8000});
  NamedTensors t{{"x", y + normal({4, 1, 8000})},
                 {"y", y},
                 {"p.enc", weight({128, 1, 16})},
                 {"p.dec", weight({128, 1, 16})}};
  const auto add_conv = [&](const std::string& name, const Shape& shape) {
    t[name] = weight(shape);
    t[name + "_b"] = constant(0, {shape[0]});
  };
  const auto add_norm = [&](const std::string& name) {
    t[name + "g"] = constant(1, {128, 1});
    t[name + "b"] = constant(0, {128, 1});
  };
  add_norm("p.n");
  add_conv("p.in", {64, 128, 1});
  add_conv("p.mask", {128, 64, 1});
  for (int i = 0; i < 8; ++i) {
    const auto p = "p." + std::to_string(i) + ".";
    add_conv(p + "up", {128, 64, 1});
    add_conv(p + "dw", {128, 1, 3});
    add_conv(p + "down", {64, 128, 1});
    for (const char* name : {"n0", "n1"}) add_norm(p + name);
    for (const char* name : {"s0", "s1"}) t[p + name] = constant(0.25, {1});
  }
  return t;
}

NamedTensors ddsp_tensors() {
  return {{"features", normal({4, 500, 2})},  {"f0", 150 + cumsum(normal({4, 500}))},
          {"noise", normal({4, 32000}, 0.5)}, {"y", normal({4, 32000}, 0.1)},
          {"p.w_ih", weight({384, 2})},       {"p.w_hh", weight({384, 128})},
          {"p.b_ih", constant(0, {384})},     {"p.b_hh", constant(0, {384})},
          {"p.w", weight({126, 128})},        {"p.b", constant(0, {126})}};
}

NamedTensors fdn_tensors() {
  constexpr int64_t kLength = 32768;
  const Tensor delays = to(tensor({523, 641, 773, 907, 1049, 1201, 1381, 1571}), Device::best());
  const Tensor bins = cast(unsqueeze(counting(kLength / 2 + 1), 1), DType::Int64);
  return {{"delays", cast(delays, DType::Float32)},
          {"angles", remainder(bins * delays, kLength) * (2 * pi / kLength)},
          {"y", normal({1, kLength}, 0.02) * exp(-counting(kLength) / 5000)},
          {"p.w", normal({8, 8})},
          {"p.decay", constant(-1.5, {8})},
          {"p.in", normal({8})},
          {"p.out", normal({8}, 0.3)}};
}

}  // namespace

Tensor mamba_block(NamedTensors& t, const std::function<Tensor(const Selection&)>& select) {
  const auto& x = t["x"];
  const auto xz =
      chunk(linear(x / sqrt(mean(square(x), -1, true) + 1e-5) * t["p.norm"], t["p.in"]), 2, -1);
  const Conv1dOptions depthwise{
      .bias = t["p.conv_b"], .padding = Padding::causal(), .groups = xz[0].shape()[2]};
  const auto u = silu(transpose(conv1d(transpose(xz[0], 1, 2), t["p.conv"], depthwise), 1, 2));
  const auto parts = split(linear(u, t["p.x"]), {2, 16, 16}, -1);
  const auto dt = softplus(linear(parts[0], t["p.dt"], t["p.dt_b"]));
  const auto y = select({dt, u, parts[1], parts[2], exp(t["p.a"])}) + u * t["p.d"];
  return mse_loss(x + linear(y * silu(xz[1]), t["p.out"]), t["y"]);
}

NamedTensors mamba_tensors() {
  return {{"x", normal({4, 1024, 32})},
          {"y", normal({4, 1024, 32})},
          {"p.norm", constant(1, {32})},
          {"p.in", weight({128, 32})},
          {"p.conv", weight({64, 1, 4})},
          {"p.conv_b", constant(0, {64})},
          {"p.x", weight({34, 64})},
          {"p.dt", weight({64, 2})},
          {"p.dt_b", constant(-4, {64})},
          {"p.d", constant(1, {64})},
          {"p.out", weight({32, 64})},
          {"p.a", constant(0, {64, 1}) + log(arange(1, 17, 1, {DType::Float32, Device::best()}))}};
}

std::vector<Model> research_models() {
  return {{"model_s4d", s4d_tensors, s4d},
          {"model_mamba", mamba_tensors, mamba},
          {"model_tasnet", tasnet_tensors, tasnet},
          {"model_ddsp", ddsp_tensors, ddsp},
          {"model_fdn", fdn_tensors, fdn}};
}
