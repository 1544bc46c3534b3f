// The manual's snippets. scripts/source_tree_test.py checks that each stands in a compiled file.
#include <reel/eigen.h>

#include "tests/support/fixtures.h"
#include "tests/support/testing.h"

namespace {

using reel::test::close;
using reel::test::holds;

TEST(Manual, Tutorial) {
  const reel::Options options{.dtype = reel::DType::Float32, .device = reel::Device::best()};
  const auto x = reel::randn({4, 2048}, options);  // four signals
  const auto target = reel::sosfilt(reel::butter(4, reel::full({}, 0.3, options)), x);

  auto knob = reel::parameter(reel::zeros({}, options));
  const auto model = [&](const reel::Tensor& input) {
    return reel::sosfilt(reel::butter(4, reel::sigmoid(knob)), input);
  };

  {
    reel::Tape tape;
    tape.backward(reel::mse_loss(model(x), target));
  }
  const double slope = knob.grad().item<double>();  // positive: the cutoff is too high
  EXPECT_GT(slope, 0);

  reel::Adam adam({knob}, {.lr = 0.05});
  auto step = reel::graphed([&](const reel::Tensor& input, const reel::Tensor& wanted) {
    reel::Tape tape;
    auto loss = reel::mse_loss(model(input), wanted);
    adam.zero_grad();
    tape.backward(loss);
    reel::clip_grad_norm({knob}, 1.0);
    adam.step();
    return loss;
  });
  for (int i = 0; i < 200; ++i) step(x, target);
  const double cutoff = reel::sigmoid(knob).item<double>();  // 0.3
  EXPECT_NEAR(cutoff, 0.3, 1e-4);

  const reel::test::ScratchFolder folder;
  reel::NamedTensors checkpoint{{"knob", knob}, {"rng", reel::rng_state(options.device)}};
  checkpoint.merge(reel::with_prefix("adam.", adam.state()));
  reel::save_safetensors(folder / "run.safetensors", checkpoint);
  const auto next_loss = step(x, target);

  const auto saved = reel::load_safetensors(folder / "run.safetensors");
  reel::assign(knob, saved.at("knob"));
  adam.load_state(reel::strip_prefix("adam.", saved));
  reel::set_rng_state(saved.at("rng"), options.device);
  EXPECT_TRUE(close(step(x, target), next_loss, 0));
}

TEST(Manual, Fitting) {
  const auto x = reel::randn({4096}, {reel::DType::Float64}), b = reel::tensor({1.0});
  const auto y = reel::lfilter(b, reel::tensor({1.0, -0.9, 0.4}), x) + 0.1 * reel::randn_like(x);
  const auto residuals = [&](const reel::Tensor& poles) {
    return reel::lfilter(b, reel::pad_constant(poles, 1, 0, 1), x) - y;
  };
  const reel::Fit fit = reel::least_squares(residuals, reel::tensor({0.0, 0.0}));
  const auto errors = reel::sqrt(reel::sum(fit.covariance * reel::eye(2), 0));
  EXPECT_TRUE(holds((fit.x - reel::tensor({-0.9, 0.4})) / errors, {0, 0}, 5));

  const auto poles = reel::parameter(reel::tensor({0.0, 0.0}));
  const reel::Minimum minimum =
      reel::lbfgs({poles}, [&] { return reel::mean(reel::log1p(reel::square(residuals(poles)))); });
  EXPECT_TRUE(minimum.converged && close(poles, fit.x, 1e-3));

  const auto gain = reel::parameter(reel::tensor({2.0}));
  reel::Tape outer;
  reel::Tensor slope;
  {
    reel::Tape inner;
    const auto input = inner.watch(reel::tensor({3.0}));
    slope = inner.grad(gain * reel::square(input), {input})[0];
  }
  outer.backward(reel::square(slope));  // a gradient penalty: gain.grad() is 144
  EXPECT_TRUE(holds(gain.grad(), {144}));
}

TEST(Manual, Streaming) {
  const auto x = reel::randn({2, 1000}), sos = reel::butter(4, reel::full({}, 0.3));
  reel::Tensors chunks;
  reel::Tensor state;  // undefined: at rest
  for (int64_t t = 0; t < 1000; t += 256) {
    const reel::Filtered part = reel::sosfilt(sos, reel::slice(x, -1, t, t + 256), state);
    chunks.push_back(part.y);
    state = part.state;
  }
  EXPECT_TRUE(close(reel::concat(chunks, -1), reel::sosfilt(sos, x), 0));
}

struct Cube {
  int64_t count;
  static const char* name() { return "cube"; }
  void cpu(const reel::KernelData& data) const {
    const auto* x = data.read<float>();
    for (int64_t i = 0; i < count; ++i) data.write<float>()[i] = x[i] * x[i] * x[i];
  }
};

reel::Tensor cube(const reel::Tensor& x) {
  const auto forward = [](const reel::Tensors& in) {
    const auto y = reel::empty(in[0].shape(), {reel::DType::Float32, in[0].device()});
    reel::launch_kernel(Cube{y.numel()}, {.reads = {reel::cast(in[0], y.dtype())}, .writes = {y}});
    return reel::Tensors{y};
  };
  const auto backward = [](const auto& in, const auto& /*out*/, const auto& dy) {
    return reel::Tensors{dy[0] * 3 * reel::square(in[0])};
  };
  return reel::custom_gradient({x}, forward, backward)[0];
}

TEST(Manual, OwnKernel) {
  auto step = reel::graphed([](const reel::Tensor& input) {
    reel::Tape tape;
    const auto x = tape.watch(input), y = cube(x);
    return reel::concat({y, tape.grad(reel::sum(y), {x})[0]}, 0);
  });
  EXPECT_TRUE(holds(step(reel::tensor({1.F, 2.F})), {1, 8, 3, 12}));
}

TEST(Manual, Eigen) {
  Eigen::MatrixXf signals = Eigen::MatrixXf::Ones(2, 100);
  const auto smooth = reel::running_mean(reel::from_eigen(signals), 5);
  const float total = reel::to_eigen<float>(smooth).sum();
  EXPECT_EQ(total, 200);
}

TEST(Manual, AProcessorPlaysAFilter) {
  const reel::Tensor cutoff = reel::full({}, 1000.0),
                     state = reel::zeros({2, 2, 2}, {reel::DType::Float64});
  const auto step = [&](const reel::Tensor& block) {
    const reel::Tensor sos = reel::butter(4, cutoff, reel::Pass::Low, 48000);
    const reel::Filtered result = reel::sosfilt(sos, block, state);
    reel::assign(state, result.state);
    return result.y;
  };
  reel::Processor processor(step, {.channels = 2, .max_block = 512});

  std::vector<float> left(3000, 1), right(3000, -2);
  float* const channels[] = {left.data(), right.data()};
  processor.process(channels, channels, 3000);
  EXPECT_NEAR(left.back(), 1, 1e-6);
  EXPECT_NEAR(right.back(), -2, 1e-6);
}

TEST(Manual, ScanOfACircuit) {
  const auto x = reel::randn({8, 200});
  const auto k = reel::full({}, 0.4), c = reel::full({}, 0.02), a = reel::full({}, 3.0);
  const auto clipper = [&](const reel::Tensors& in, const reel::Tensors& state) -> reel::Scanned {
    auto v = state[0];
    const auto wanted = v + k * in[0];
    for (int i = 0; i < 6; ++i) {
      const auto up = reel::exp(a * v), down = 1 / up;
      v = v - ((1 + k) * v + c * (up - down) / 2 - wanted) / (1 + k + c * a * (up + down) / 2);
    }
    return {.y = {v}, .state = {v}};
  };
  const auto voltage = reel::scan(clipper, {x}, {reel::zeros({8})}).y[0];  // x is [8, T]
  const auto current = c * (reel::exp(a * voltage) - reel::exp(-a * voltage)) / 2;
  EXPECT_TRUE(close((1 + k) * voltage + current, reel::shift(voltage, 1) + k * x, 1e-4));
}

TEST(Manual, ScanOfARecurrentCell) {
  const auto x = reel::randn({3, 20, 2}), w = reel::randn({10, 2}), h0 = reel::randn({3, 5});
  const auto u_forget = reel::randn({5, 5}) / 4, u_fresh = reel::randn({5, 5}) / 4;
  const auto unit = [&](const reel::Tensors& in, const reel::Tensors& state) -> reel::Scanned {
    const auto forget = reel::sigmoid(in[0] + reel::linear(state[0], u_forget));
    const auto fresh = reel::tanh(in[1] + reel::linear(forget * state[0], u_fresh));
    const auto h = state[0] + forget * (fresh - state[0]);
    return {.y = {h}, .state = {h}};
  };
  const reel::Tensors inputs = reel::chunk(reel::linear(x, w), 2, -1);
  const auto [y, last] = reel::scan(unit, inputs, {h0}, {.axis = 1});
  reel::Tensors unrolled{h0};
  for (const auto& step : reel::unbind(x, 1))
    unrolled = unit(reel::chunk(reel::linear(step, w), 2, -1), unrolled).state;
  EXPECT_TRUE(close(last[0], unrolled[0], 1e-5));
  EXPECT_TRUE(close(reel::select(y[0], 1, -1), unrolled[0], 1e-5));
}

}  // namespace
