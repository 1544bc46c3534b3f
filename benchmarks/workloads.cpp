// Float32, normal random data, through the public API, result allocation included. NAME/fwd is the
// op; NAME/fwdbwd adds the gradient of every floating input. It runs on Device::best().
#include <benchmark/benchmark.h>
#include <reel/reel.h>

#include <chrono>
#include <sstream>

#include "butterworth.h"

namespace {

using reel::Shape;
using reel::Tensor;
using reel::Tensors;

using Work = std::function<void()>;

reel::Device device() { return reel::Device::best(); }
Tensor noise(const Shape& shape) { return reel::randn(shape, {.device = device()}); }
Tensor floats(const std::vector<double>& values) {
  return reel::tensor(values, {reel::DType::Float32, device()});
}

// A GPU's queue is drained within the timed region, once for each batch of calls.
void add(const std::string& name, const std::function<Work()>& prepare) {
  benchmark::RegisterBenchmark(
      name.c_str(),
      [prepare](benchmark::State& state) {
        constexpr int kPastEarlyAudits = 66;
        const Work work = prepare();
        const reel::Device where = device();
        const int batch = where.is_cuda() ? 20 : 1;
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < kPastEarlyAudits &&
                        std::chrono::steady_clock::now() - start < std::chrono::milliseconds(200);
             ++i)
          work();
        reel::synchronize(where);
        while (state.KeepRunningBatch(batch)) {
          for (int i = 0; i < batch; ++i) work();
          reel::synchronize(where);
        }
      })
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void add_forward(const std::string& name, const std::function<Tensors()>& make_inputs,
                 const reel::Function& op) {
  add(name + "/fwd", [=]() -> Work {
    return [op, inputs = make_inputs()] { benchmark::DoNotOptimize(op(inputs)); };
  });
}

void add_op(const std::string& name, const std::function<Tensors()>& make_inputs,
            const reel::Function& op) {
  add_forward(name, make_inputs, op);
  add(name + "/fwdbwd", [=]() -> Work {
    const Tensors inputs = make_inputs();
    return [op, inputs, dy = reel::randn_like(op(inputs))] {
      reel::Tape tape;
      Tensors watched = inputs, leaves;
      for (Tensor& input : watched) {
        if (!reel::is_integer(input.dtype())) leaves.push_back(input = tape.watch(input));
      }
      benchmark::DoNotOptimize(tape.grad(op(watched), leaves, dy));
    };
  });
}

void add_lfilter(const std::string& name, int order, double cutoff, const Shape& shape) {
  const Polynomials filter = butterworth(order, cutoff);
  add_op(
      name, [=] { return Tensors{floats(filter.b), floats(filter.a), noise(shape)}; },
      [](const Tensors& in) { return reel::lfilter(in[0], in[1], in[2]); });
}

void add_roll(const std::string& name, reel::DType dtype) {
  add_op(
      name,
      [=] {
        return Tensors{reel::randn({64, 64, 64}, {dtype, device()}),
                       reel::arange(64, {reel::DType::Int64, device()})};
      },
      [](const Tensors& in) { return reel::roll(in[0], in[1], -2); });
}

void add_conv1d(const std::string& name, const Shape& x, const Shape& weight) {
  add_op(
      name, [=] { return Tensors{noise(x), noise(weight)}; },
      [groups = x[1] / weight[1]](const Tensors& in) {
        return reel::conv1d(in[0], in[1], {.groups = groups});
      });
}

void add_step(const std::string& name, const Shape& shape, bool is_graphed) {
  add(name, [=]() -> Work {
    const Polynomials filter = butterworth(2, 0.1);
    const Tensor b = reel::parameter(floats(filter.b)), a = reel::parameter(floats(filter.a));
    std::function step = [=, adam = reel::Adam({b, a}, {.lr = 1e-5})](
                             const Tensor& x, const Tensor& target) mutable {
      reel::Tape tape;
      auto loss = reel::mse_loss(reel::lfilter(b, a, x), target);
      adam.zero_grad();
      tape.backward(loss);
      adam.step();
      return loss;
    };
    if (is_graphed) step = reel::graphed(step);
    return [step, x = noise(shape), target = noise(shape)] {
      benchmark::DoNotOptimize(step(x, target));
    };
  });
}

void add_workloads() {
  add_lfilter("lfilter_tiny", 1, 0.05, {128});
  add_lfilter("lfilter_batch", 2, 0.1, {64, 65536});
  add_lfilter("lfilter_long", 2, 0.1, {1, 1 << 20});
  add_lfilter("lfilter_order8", 8, 0.4, {32, 16384});
  add_op(
      "sosfilt",
      [] {
        return Tensors{reel::reshape(floats(butterworth_sections(12, 0.2)), {6, 6}),
                       noise({16, 65536})};
      },
      [](const Tensors& in) { return reel::sosfilt(in[0], in[1]); });
  add_op(
      "allpole_varying", [] { return Tensors{noise({16, 16384, 16}) * 0.02, noise({16, 16384})}; },
      [](const Tensors& in) { return reel::allpole(in[0], in[1]); });
  add_op(
      "lfilter_fir", [] { return Tensors{noise({2048}), floats({1}), noise({4, 65536})}; },
      [](const Tensors& in) { return reel::lfilter(in[0], in[1], in[2]); });
  const auto one_input = [](const Shape& shape) { return [=] { return Tensors{noise(shape)}; }; };
  add_op("ema", one_input({64, 64, 64, 64}),
         [](const Tensors& in) { return reel::ema(in[0], 0.995, {.axis = 2}); });
  add_op("running_mean", one_input({64, 65536}),
         [](const Tensors& in) { return reel::running_mean(in[0], 255); });
  add_op("running_max", one_input({64, 65536}),
         [](const Tensors& in) { return reel::running_max(in[0], 255); });
  add_forward("running_median", one_input({64, 65536}),
              [](const Tensors& in) { return reel::running_median(in[0], 31); });
  add_roll("roll", reel::DType::Float32);
  add_roll("roll_complex", reel::DType::Complex64);
  add_op(
      "conv_circular", [] { return Tensors{noise({4096}), noise({4096})}; },
      [](const Tensors& in) { return reel::convolve(in[0], in[1], {reel::Mode::Circular}); });
  add_conv1d("conv_long", {8, 1, 65536}, {1, 1, 4096});
  add_conv1d("conv_dense", {16, 32, 4096}, {32, 32, 5});
  add_conv1d("conv_depthwise", {8, 64, 4096}, {64, 1, 31});
  add_step("step_small", {4, 512}, true);
  add_step("step_large", {32, 32768}, true);

  // Yardsticks for the figures above.
  add_step("step_small_eager", {4, 512}, false);
  add_forward(
      "add_tiny", [] { return Tensors{noise({8}), noise({8})}; },
      [](const Tensors& in) { return in[0] + in[1]; });
  const auto copy = [](const Tensors& in) { return reel::clone(in[0]); };
  add_forward("copy_16MiB", [] { return Tensors{noise({1 << 22})}; }, copy);
  add_forward("copy_64MiB", one_input({1 << 24}), copy);
  add_forward("copy_1MiB", one_input({1 << 18}), copy);
  if (!device().is_cuda()) return;
  add_forward("copy_256MiB", [] { return Tensors{noise({1 << 26})}; }, copy);
  add_lfilter("lfilter_long_256MiB", 2, 0.1, {1, 1 << 26});
  add_lfilter("lfilter_batch_256MiB", 2, 0.1, {1024, 65536});
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  std::ostringstream name;
  name << device();
  benchmark::AddCustomContext("device", name.str());
  add_workloads();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
