#include "workloads.h"

#include <sstream>

#include "butterworth.h"

namespace {

using reel::DType;
using reel::Shape;
using reel::Tensor;
using reel::Tensors;

Tensor noise(const Shape& shape, DType dtype = DType::Float32) {
  return reel::randn(shape, {dtype, reel::Device::best()});
}

Tensor numbers(const std::vector<double>& values, DType dtype = DType::Float32) {
  return reel::tensor(values, {dtype, reel::Device::best()});
}

Workload named(const char* name, Workload workload) {
  workload.name = name;
  return workload;
}

// The ops round the filters, on shapes that are awkward for them. peers.py knows them by name.
Workloads array_workloads() {
  const auto of = [](const char* name, const std::vector<Shape>& shapes, reel::Function run,
                     double scale = 1) {
    const auto make_inputs = [=] {
      Tensors inputs;
      for (const Shape& shape : shapes) inputs.push_back(noise(shape) * scale);
      return inputs;
    };
    return Workload{name, name, make_inputs, std::move(run)};
  };
  const auto tanh = [](const Tensors& in) { return reel::tanh(in[0]); };
  const auto softmax = [](const Tensors& in) { return reel::softmax(in[0], 1); };
  const auto matmul = [](const Tensors& in) { return reel::matmul(in[0], in[1]); };
  return {
      of("sum_short_rows", {{1 << 18, 4}}, [](const Tensors& in) { return reel::sum(in[0], 1); }),
      of("mean_stereo", {{1 << 19, 2}}, [](const Tensors& in) { return reel::mean(in[0], 1); }),
      of("mean_of_channels", {{1 << 19, 2}},
         [](const Tensors& in) { return reel::mean(in[0], 0); }),
      of("cube", {{1 << 20}}, [](const Tensors& in) { return reel::pow(in[0], 3); }),
      of("softmax_short", {{1 << 16, 16}}, softmax),
      of("softmax_long", {{1 << 10, 1 << 10}}, softmax),
      of("scale_stereo", {{1 << 19, 2}, {1 << 19, 1}},
         [](const Tensors& in) { return in[0] * in[1]; }),
      of("tanh_small", {{1 << 20}}, tanh),
      of("tanh_large", {{1 << 20}}, tanh, 1000),
      of("gelu", {{1 << 20}}, [](const Tensors& in) { return reel::gelu(in[0]); }),
      of("silu", {{1 << 20}}, [](const Tensors& in) { return reel::silu(in[0]); }),
      of("erf", {{1 << 20}}, [](const Tensors& in) { return reel::erf(in[0]); }),
      of(
          "tan", {{1 << 20}}, [](const Tensors& in) { return reel::tan(in[0]); }, 0.25),
      of("atan2", {{1 << 20}, {1 << 20}},
         [](const Tensors& in) { return reel::atan2(in[0], in[1]); }),
      of("remainder", {{1 << 20}}, [](const Tensors& in) { return reel::remainder(in[0], 0.75); }),
      {"index_select", "index_select",
       [] {
         return Tensors{noise({4096, 64}),
                        reel::randint(0, 4096, {16384}, {DType::Int64, reel::Device::best()})};
       },
       [](const Tensors& in) { return reel::index_select(in[0], 0, in[1]); }},
      of("max_pool", {{8, 32, 4096}},
         [](const Tensors& in) { return reel::max_pool1d(in[0], 2, 2); }),
      of("upsample", {{8, 32, 2048}},
         [](const Tensors& in) { return reel::interpolate(in[0], 4096); }),
      of("matmul_square", {{1024, 1024}, {1024, 1024}}, matmul),
      of("matmul_thin", {{1 << 16, 16}, {16, 16}}, matmul)};
}

// Lines that a sine sweeps, filters with a frame every 128 samples, and linear systems.
Workloads audio_workloads() {
  constexpr int64_t kRows = 16, kLength = 16384;
  constexpr reel::DelayOptions kLine{97};
  const auto swept = [=] {
    const Tensor steps = reel::arange(kLength, {DType::Float32, reel::Device::best()});
    return Tensors{noise({kRows, kLength}), 64 + 32 * reel::sin(steps * 1e-3 + noise({kRows, 1}))};
  };
  const auto combed = [=] {
    Tensors inputs = swept();
    inputs.push_back(reel::tanh(noise({kRows, 1})) * 0.7);
    return inputs;
  };
  const auto framed = [=] {
    return Tensors{noise({kRows, kLength}), noise({kRows, kLength / 128, 16}) * 0.003};
  };
  const auto system = [](const char* name, int64_t count, int64_t size, int64_t columns) {
    return Workload{name, "solve",
                    [=] {
                      const Tensor a = noise({count, size, size});
                      return Tensors{a + reel::eye(size, a.options()) * size,
                                     noise({count, size, columns})};
                    },
                    [](const Tensors& in) { return reel::solve(in[0], in[1]); }};
  };
  return {
      {"delay", "delay", swept, [=](const Tensors& in) { return reel::delay(in[0], in[1], kLine); },
       -1, kLine.max_delay},
      {"comb", "comb", combed,
       [=](const Tensors& in) { return reel::comb(in[0], in[1], in[2], kLine); }, -1,
       kLine.max_delay},
      {"allpole_frames", "allpole_frames", framed,
       [](const Tensors& in) { return reel::allpole(in[1], in[0]); }},
      {"lattice", "lattice", framed, [](const Tensors& in) { return reel::lattice(in[1], in[0]); }},
      system("solve_small", 4096, 8, 1),
      system("solve_large", 4, 256, 16)};
}

// A stable filter with random coefficients.
Workload long_filter(const char* name, const Shape& shape, int64_t taps, int64_t poles) {
  return {name, "none",
          [=] {
            return Tensors{noise(shape), noise({taps}),
                           reel::concat({numbers({1}), noise({poles}) * (0.3 / poles)}, 0)};
          },
          [](const Tensors& in) { return reel::lfilter(in[1], in[2], in[0]); }};
}

// The error of a filter whose b and then the rest of a are in p. The inputs are x, y and p.
Tensor output_error(const Tensors& in, const Tensor& p) {
  const int64_t taps = p.numel() / 2 + 1;
  return reel::lfilter(reel::slice(p, 0, 0, taps),
                       reel::pad_constant(reel::slice(p, 0, taps, p.numel()), 1, 0, 1), in[0]) -
         in[1];
}

// A noisy Butterworth filter of order 4, and as a start one with twice its cutoff.
Workload identification(const char* name, const char* op, const Shape& shape, DType dtype,
                        reel::Function run) {
  const auto inputs = [=] {
    const auto packed = [&](double cutoff) {
      auto [b, a] = butterworth(4, cutoff);
      b.insert(b.end(), a.begin() + 1, a.end());
      return numbers(b, dtype);
    };
    const Tensor x = noise(shape, dtype);
    return Tensors{x, output_error({x, 0.01 * noise(shape, dtype)}, packed(0.2)), packed(0.4)};
  };
  return {name, op, inputs, std::move(run)};
}

Workloads fitting_workloads() {
  const auto loss_of = [](const Tensors& in) {
    return [&in](const Tensor& p) { return reel::mean(reel::square(output_error(in, p))); };
  };
  const Shape batch{32, 32768};
  return {identification("lfilter_gradient", "none", batch, DType::Float32,
                         [=](const Tensors& in) {
                           reel::Tape tape;
                           const Tensor p = tape.watch(in[2]);
                           return tape.grad(loss_of(in)(p), {p})[0];
                         }),
          identification("lfilter_hvp", "none", batch, DType::Float32,
                         [=](const Tensors& in) { return reel::hvp(loss_of(in), in[2], in[2]); }),
          identification("output_error_fit", "output_error_fit", {100000}, DType::Float64,
                         [](const Tensors& in) {
                           return reel::least_squares(
                                      [&](const Tensor& p) { return output_error(in, p); }, in[2])
                               .x;
                         })};
}

// As many transforms as hold a million samples, or one.
Workload transform(int64_t size) {
  return {"rfft_" + std::to_string(size), "rfft",
          [=] { return Tensors{noise({std::max<int64_t>(1, (1 << 20) / size), size})}; },
          [](const Tensors& in) { return reel::rfft(in[0]); }};
}

// That many commands, none of which can be fused.
Tensor tiny_chain(Tensor x, int commands) {
  for (int i = 0; i < commands; i += 2) x = reel::flip(reel::flip(x + 1, 0) * 0.5, 0);
  return x;
}

Workload tiny_commands(const char* name, int commands, bool records) {
  const auto body = [=](const Tensor& x) { return tiny_chain(x, commands); };
  const auto kept = reel::graphed(body, {.audit = reel::Audit::Never});
  return {name, "none", [] { return Tensors{noise({16})}; },
          [=](const Tensors& in) { return records ? reel::graphed(body)(in[0]) : kept(in[0]); }};
}

Workload copy(const char* name, int64_t count) {
  return {name, "none", [=] { return Tensors{noise({count})}; },
          [](const Tensors& in) { return reel::clone(in[0]); }};
}

}  // namespace

Workload conv1d_workload(const char* name, const Shape& x, const Shape& weight,
                         reel::Method method) {
  constexpr int64_t kFftTaps = 256;  // from here on, a direct sum is no limit
  return {name,
          "conv1d",
          [=] { return Tensors{noise(x), noise(weight)}; },
          [groups = x[1] / weight[1], method](const Tensors& in) {
            return reel::conv1d(in[0], in[1], {.groups = groups, .method = method});
          },
          -1,
          0,
          weight[2] < kFftTaps ? static_cast<double>(weight[1] * weight[2]) : 0};
}

Workload step_workload(const char* name, const Shape& shape, bool is_graphed) {
  const Polynomials filter = butterworth(2, 0.1);
  const Tensor b = reel::parameter(numbers(filter.b)), a = reel::parameter(numbers(filter.a));
  std::function train = [=, adam = reel::Adam({b, a}, {.lr = 1e-5})](const Tensor& x,
                                                                     const Tensor& target) mutable {
    reel::Tape tape;
    auto loss = reel::mse_loss(reel::lfilter(b, a, x), target);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  };
  if (is_graphed) train = reel::graphed(train);
  return {name, is_graphed ? "step" : "none",
          [=] { return Tensors{noise(shape), noise(shape), clone(b), clone(a)}; },
          [train](const Tensors& in) { return train(in[0], in[1]); }};
}

Workload signal_workload(const std::string& op, const Shape& shape, int64_t axis, int64_t size,
                         DType dtype, double cutoff) {
  const int order = static_cast<int>(size);
  const auto with = [&](const std::function<Tensors()>& make_others, reel::Function run,
                        int64_t wide_products = 0) {
    std::ostringstream name;
    name << op;
    for (int i = 0; i < shape.size(); ++i) name << (i == 0 ? '/' : 'x') << shape[i];
    name << "/axis" << axis << "/size" << size << '/' << dtype;
    const auto make_inputs = [=] {
      Tensors inputs = make_others ? make_others() : Tensors();
      inputs.insert(inputs.begin(), noise(shape, dtype));
      return inputs;
    };
    return Workload{
        name.str(), op, make_inputs, std::move(run), axis, size, static_cast<double>(wide_products),
        true};
  };
  if (op == "lfilter") {
    return with(
        [=, filter = butterworth(order, cutoff)] {
          return Tensors{numbers(filter.b, dtype), numbers(filter.a, dtype)};
        },
        [=](const Tensors& in) { return reel::lfilter(in[1], in[2], in[0], axis); }, 2 * size + 1);
  }
  if (op == "fir") {
    return with(
        [=] { return Tensors{noise({size}, dtype)}; },
        [one = numbers({1})](const Tensors& in) { return reel::lfilter(in[1], one, in[0]); }, size);
  }
  if (op == "sosfilt") {
    return with(
        [=] {
          return Tensors{
              reel::reshape(numbers(butterworth_sections(2 * order, cutoff), dtype), {size, 6})};
        },
        [=](const Tensors& in) { return reel::sosfilt(in[1], in[0], axis); }, 5 * size);
  }
  if (op == "allpole") {
    return with([=] { return Tensors{noise({shape[0], shape[1], size}, dtype) * 0.02}; },
                [](const Tensors& in) { return reel::allpole(in[1], in[0]); }, size);
  }
  if (op == "roll") {
    return with(
        [=] {
          return Tensors{
              reel::arange(shape[axis == 0 ? 1 : 0], {DType::Int64, reel::Device::best()})};
        },
        [=](const Tensors& in) { return reel::roll(in[0], in[1], axis); });
  }
  if (op == "convolve" || op == "circular") {
    const reel::Mode mode = op == "circular" ? reel::Mode::Circular : reel::Mode::Full;
    return with([=] { return Tensors{noise({size}, dtype)}; },
                [=](const Tensors& in) { return reel::convolve(in[0], in[1], {mode}); });
  }
  if (op == "ema")
    return with({}, [=](const Tensors& in) { return reel::ema(in[0], 0.995, {.axis = axis}); }, 2);
  if (op == "cumsum")
    return with({}, [=](const Tensors& in) { return reel::cumsum(in[0], axis); }, 1);
  const auto running = op == "running_mean"  ? reel::running_mean
                       : op == "running_var" ? reel::running_var
                       : op == "running_max" ? reel::running_max
                                             : reel::running_median;
  return with({}, [=](const Tensors& in) { return running(in[0], size, {.axis = axis}); });
}

Workloads op_workloads() {
  const auto lfilter = [](const char* name, int64_t order, double cutoff, const Shape& shape) {
    return named(name, signal_workload("lfilter", shape, -1, order, DType::Float32, cutoff));
  };
  Workloads all{
      lfilter("lfilter_tiny", 1, 0.05, {128}),
      lfilter("lfilter_batch", 2, 0.1, {64, 65536}),
      lfilter("lfilter_long", 2, 0.1, {1, 1 << 20}),
      lfilter("lfilter_order8", 8, 0.4, {32, 16384}),
      named("lfilter_fir", signal_workload("fir", {4, 65536}, -1, 2048)),
      named("sosfilt", signal_workload("sosfilt", {16, 65536}, -1, 6, DType::Float32, 0.2)),
      named("allpole_varying", signal_workload("allpole", {16, 16384}, -1, 16)),
      named("ema", signal_workload("ema", {64, 64, 64, 64}, 2, 0)),
      named("running_mean", signal_workload("running_mean", {64, 65536}, -1, 255)),
      named("running_max", signal_workload("running_max", {64, 65536}, -1, 255)),
      named("running_median", signal_workload("running_median", {64, 65536}, -1, 31)),
      named("roll", signal_workload("roll", {64, 64, 64}, -2, 0)),
      named("roll_complex", signal_workload("roll", {64, 64, 64}, -2, 0, DType::Complex64)),
      named("conv_circular", signal_workload("circular", {4096}, -1, 4096)),
      conv1d_workload("conv_long", {8, 1, 65536}, {1, 1, 4096}),
      conv1d_workload("conv_dense", {16, 32, 4096}, {32, 32, 5}),
      conv1d_workload("conv_depthwise", {8, 64, 4096}, {64, 1, 31})};
  std::ranges::move(array_workloads(), std::back_inserter(all));
  std::ranges::move(audio_workloads(), std::back_inserter(all));
  if (reel::Device::best().is_cuda()) {
    all.push_back(lfilter("lfilter_long_256MiB", 2, 0.1, {1, 1 << 26}));
    all.push_back(lfilter("lfilter_batch_256MiB", 2, 0.1, {1024, 65536}));
  }
  return all;
}

Workloads plain_workloads() {
  Workloads all{step_workload("step_small", {4, 512}, true),
                step_workload("step_large", {32, 32768}, true),
                step_workload("step_small_eager", {4, 512}, false),
                {"add_tiny", "none", [] { return Tensors{noise({8}), noise({8})}; },
                 [](const Tensors& in) { return in[0] + in[1]; }},
                copy("copy_64MiB", 1 << 24),
                tiny_commands("replay_1000_commands", 1000, false),
                tiny_commands("record_5000_commands", 5000, true),
                tiny_commands("record_50000_commands", 50000, true),
                long_filter("lfilter_2048_taps_and_a_pole", {4, 65536}, 2048, 1),
                long_filter("lfilter_20480_taps_and_a_pole", {4, 65536}, 20480, 1),
                long_filter("lfilter_order64", {1 << 20}, 65, 64),
                long_filter("lfilter_order65", {1 << 20}, 66, 65),
                long_filter("lfilter_order260", {1 << 20}, 261, 260)};
  std::ranges::move(fitting_workloads(), std::back_inserter(all));
  for (const int64_t size : {64, 256, 400, 512, 1024, 2048, 4096, 44100, 65536, 100003, 1 << 20})
    all.push_back(transform(size));
  return all;
}

Workloads sweep_workloads() {
  struct Swept {
    const char* op;
    std::vector<int64_t> sizes;  // the usual one first
    bool takes_an_axis = true;
  };
  const Swept ops[] = {{"lfilter", {2, 1, 4, 8, 12}},
                       {"sosfilt", {4, 1, 16}},
                       {"allpole", {4, 1, 2, 16, 32}, false},
                       {"ema", {0}},
                       {"cumsum", {0}},
                       {"running_mean", {31, 2, 1001, 50001}},
                       {"running_var", {31, 2, 1001, 50001}},
                       {"running_max", {31, 2, 1001, 50001}},
                       {"running_median", {31, 3, 127, 255, 1001, 50001}},
                       {"roll", {0}},
                       {"convolve", {31, 3, 255, 4095}, false}};
  Workloads all;
  for (const auto& [op, sizes, takes_an_axis] : ops) {
    for (const int64_t rows : {1, 2, 3, 7, 64, 4096}) {
      for (const int64_t length : {64, 1001, 1 << 16, (1 << 20) + 1, 1 << 24}) {
        if (rows * length <= 1 << 24)
          all.push_back(signal_workload(op, {rows, length}, -1, sizes[0]));
      }
    }
    for (const auto& [shape, axis] :
         {std::pair(Shape{16384, 64}, 0), {{16, 4096, 16}, 1}, {{1 << 19, 2}, 0}}) {
      if (takes_an_axis) all.push_back(signal_workload(op, shape, axis, sizes[0]));
    }
    for (const Shape& shape : {Shape{1, 1 << 20}, Shape{16, 1 << 16}}) {
      all.push_back(signal_workload(op, shape, -1, sizes[0], DType::Float64));
      for (size_t i = 1; i < sizes.size(); ++i)
        all.push_back(signal_workload(op, shape, -1, sizes[i]));
    }
  }
  return all;
}
