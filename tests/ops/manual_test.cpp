// The manual's snippets. scripts/source_tree_test.py checks that each stands in a compiled file.
#if __has_include(<Eigen/Core>)
#include <reel/eigen.h>
#endif

#include "tests/support/fixtures.h"
#include "tests/support/real_time.h"

namespace {

using reel::test::close;
using reel::test::holds;
using reel::test::played;

TEST(Manual, Tutorial) {
  const reel::Options options{.dtype = reel::DType::Float32, .device = reel::Device::best()};
  const auto x = reel::randn({4, 2048}, options);  // four signals
  const auto target = reel::sosfilt(reel::butter(4, reel::full({}, 0.3, options)), x);

  reel::nn::Parameters weights(options);
  const auto knob = weights.add("knob", reel::zeros({}));
  const auto model = [&](const reel::Tensor& input) {
    return reel::sosfilt(reel::butter(4, reel::sigmoid(knob)), input);
  };

  {
    reel::Tape tape;
    tape.backward(reel::mse_loss(model(x), target));
  }
  const double slope = knob.grad().item<double>();  // positive: the cutoff is too high
  EXPECT_GT(slope, 0);

  reel::Adam adam(weights, {.lr = 0.05});
  auto step = reel::graphed([&](const reel::Tensor& input, const reel::Tensor& wanted) {
    reel::Tape tape;
    auto loss = reel::mse_loss(model(input), wanted);
    adam.zero_grad();
    tape.backward(loss);
    reel::clip_grad_norm(weights, 1.0);
    adam.step();
    return loss;
  });
  for (int i = 0; i < 200; ++i) step(x, target);
  const double cutoff = reel::sigmoid(knob).item<double>();  // 0.3
  EXPECT_NEAR(cutoff, 0.3, 1e-4);

  const reel::test::ScratchFolder folder;
  reel::save_checkpoint(folder / "run.safetensors", weights, adam);
  const auto next_loss = step(x, target);

  reel::load_checkpoint(folder / "run.safetensors", weights, adam);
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

#if __has_include(<Eigen/Core>)
TEST(Manual, Eigen) {
  Eigen::MatrixXf signals = Eigen::MatrixXf::Ones(2, 100);
  const auto smooth = reel::running_mean(reel::from_eigen(signals), 5);
  const float total = reel::to_eigen<float>(smooth).sum();
  EXPECT_EQ(total, 200);
}
#endif

TEST(Manual, AProcessorPlaysAFilter) {
  reel::Control cutoff(reel::full({}, 1000.0));
  const auto state = reel::zeros({2, 2, 2}, {reel::DType::Float64});
  const auto step = [&](const reel::Tensor& block) {
    const auto sos = reel::butter(4, cutoff.value(), reel::Pass::Low, 48000);
    const reel::Filtered result = reel::sosfilt(sos, block, state);
    reel::assign(state, result.state);
    return result.y;
  };
  reel::Processor processor(step, {.channels = 2, .max_block = 512});
  cutoff.set(2000);  // on any thread, at any time

  std::vector<float> left(3000, 1), right(3000, -2);
  float* const channels[] = {left.data(), right.data()};
  processor.process(channels, channels, 3000);
  EXPECT_NEAR(left.back(), 1, 1e-6);
  EXPECT_NEAR(right.back(), -2, 1e-6);
}

TEST(Manual, ProcessorsPlayFramesAndOversample) {
  const reel::StftOptions framing{.hop_length = 128, .window = reel::hann_window(512)};
  const auto samples = reel::zeros({1, 384}), sums = reel::zeros({1, 384});
  const auto gate = [&](const reel::Tensor& block) {
    const auto [spectra, next_samples] = reel::causal_stft(block, 512, samples, framing);
    const auto mask = reel::sigmoid(reel::abs(spectra) - 3);
    const auto [y, next_sums] = reel::causal_istft(spectra * mask, 512, sums, framing);
    reel::assign(samples, next_samples);
    reel::assign(sums, next_sums);
    return y;
  };
  reel::Processor gated(gate, {.hop = 128});
  const int64_t gate_delay = gated.latency() + 512 - 128;  // to report to the host

  const auto slow = reel::zeros({1, 20}), fast = reel::zeros({1, 80});
  const auto overdrive = [&](const reel::Tensor& block) {
    const auto [up, next_slow] = reel::causal_resample(block, 4, 1, slow);
    const auto [y, next_fast] = reel::causal_resample(reel::tanh(8 * up), 1, 4, fast);
    reel::assign(slow, next_slow);
    reel::assign(fast, next_fast);
    return y;
  };
  reel::Processor driven(overdrive);
  const int64_t drive_delay = reel::resample_delay(4, 1) / 4 + reel::resample_delay(1, 4);  // 20

  const auto tone = reel::sin(reel::unsqueeze(reel::arange(3000), 0) * 0.3);
  const auto settled = [](const reel::Tensor& x) { return reel::slice(x, 1, 1500, 3000); };
  EXPECT_TRUE(
      close(settled(played(gated, tone * 50)), settled(reel::shift(tone * 50, gate_delay)), 1e-3));
  EXPECT_TRUE(close(settled(played(driven, tone / 800)),
                    settled(reel::shift(tone / 100, drive_delay)), 1e-2));
}

struct Separator {
  reel::nn::Parameters weights{{.device = reel::Device::best()}};
  reel::nn::Conv1d encode{weights, "encode", 1, 32, 16, {.stride = 8}};
  reel::nn::GroupNorm norm{weights, "norm", 1, 32};
  reel::nn::Conv1d mask{weights, "mask", 32, 64, 3, {.padding = 1}};
  reel::nn::ConvTranspose1d decode{weights, "decode", 32, 1, 16, {.stride = 8}};
  reel::Tensor gain = weights.add("gain", reel::ones({}));

  reel::Tensor operator()(const reel::Tensor& x) const {
    const reel::Label here("separator");
    const auto code = encode(x);
    return gain * decode(code * reel::glu(mask(norm(code)), 1));
  }
};

TEST(Manual, ATrainingLoop) {
  const reel::test::ScratchFolder folder;
  const auto path = folder / "run.safetensors";
  const auto recording = reel::sin(reel::arange(9000, {.device = reel::Device::best()}) * 0.2);
  const auto train_until = [&](int64_t steps) {
    reel::manual_seed(0);
    const Separator model;
    reel::Adam adam(model.weights);
    auto step = reel::graphed([&] {
      const auto starts = reel::randint(0, recording.numel() - 255, {8, 1},
                                        {reel::DType::Int64, recording.device()});
      const auto clean = reel::crop(recording, starts, 256);  // [8, 1, 256]
      reel::Tape tape;
      auto loss = reel::mse_loss(model(clean + 0.3 * reel::randn_like(clean)), clean);
      adam.zero_grad();
      tape.backward(loss);
      reel::clip_grad_norm(model.weights, 5);
      adam.step();
      return loss;
    });

    int64_t done = 0;
    if (std::filesystem::exists(path))
      done = reel::load_checkpoint(path, model.weights, adam).at("done").item<int64_t>();
    while (done < steps) {
      adam.set_lr(3e-3 * std::pow(0.99, done++));
      step();
      if (done % 10 == 0)
        reel::save_checkpoint(path, model.weights, adam, {{"done", reel::tensor({done})}});
    }
    return step();
  };
  const auto unbroken = train_until(30);
  std::filesystem::remove(path);
  EXPECT_GT(train_until(13).item<double>(), unbroken.item<double>());
  EXPECT_TRUE(close(train_until(30), unbroken, 0));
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
