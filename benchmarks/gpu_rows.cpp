#include "gpu_rows.h"

#include "models.h"
#include "workloads.h"

namespace {

using reel::Shape;
using reel::Tensor;
using reel::Tensors;

enum class Pass { Forward, Backward, WeightGradient };
using MakeWorkload = std::function<Workload(int64_t shrink)>;

// The samples are those of the first input.
GpuRow row_of(std::string name, int64_t shrink, Pass pass, const MakeWorkload& make) {
  return {std::move(name), shrink, [=](int64_t by, const GpuRow::Measure& measure) {
            const Workload workload = make(by);
            const Tensors inputs = workload.make_inputs();
            if (pass == Pass::Forward)
              return measure(inputs[0].numel(), GpuRow::all_of([&] { workload.run(inputs); }));
            const Tensor dy = reel::randn_like(workload.run(inputs));
            measure(inputs[0].numel(), [&](const std::function<void()>& start) {
              reel::Tape tape;
              Tensors watched = inputs, leaves;
              for (size_t i = pass == Pass::Backward ? 0 : 1; i < inputs.size(); ++i) {
                if (!reel::is_integer(inputs[i].dtype()))
                  leaves.push_back(watched[i] = tape.watch(inputs[i]));
              }
              const Tensor y = workload.run(watched);
              start();
              tape.grad(y, leaves, dy);
            });
          }};
}

Shape shrunk(const Shape& shape, int64_t by) {
  return shape[0] >= by ? Shape{shape[0] / by, shape[1]} : Shape{shape[0], shape[1] / by};
}

MakeWorkload signal(const char* op, const Shape& shape, int64_t size, double cutoff = 0.1) {
  return [=](int64_t by) {
    return signal_workload(op, shrunk(shape, by), -1, size, reel::DType::Float32, cutoff);
  };
}

MakeWorkload convolution(const Shape& x, const Shape& weight) {
  return [=](int64_t by) {
    return conv1d_workload("", {x[0] / by, x[1], x[2]}, weight, reel::Method::Direct);
  };
}

Workload long_gather(int64_t shrink) {
  const int64_t length = (1 << 22) / shrink;
  const auto make_inputs = [=] {
    const reel::Device device = reel::Device::best();
    return Tensors{reel::randn({length}, {.device = device}),
                   reel::randint(0, length, {length}, {reel::DType::Int64, device})};
  };
  return {"", "", make_inputs, [](const Tensors& in) { return reel::gather(in[0], 0, in[1]); }};
}

// A graphed call, after the one that records it.
GpuRow replayed(std::string name, int64_t shrink, const MakeWorkload& make) {
  return {std::move(name), shrink, [=](int64_t by, const GpuRow::Measure& measure) {
            const Workload workload = make(by);
            const Tensors inputs = workload.make_inputs();
            workload.run(inputs);
            measure(inputs[0].numel(), GpuRow::all_of([&] { workload.run(inputs); }));
          }};
}

// A recorded function of captured signals, which are not copied.
GpuRow captured(const char* name, const Shape& shape, int64_t shrink,
                const std::function<void(const Tensor& x, const Tensor& y)>& body) {
  return {name, shrink, [=](int64_t by, const GpuRow::Measure& measure) {
            const Tensor x = reel::randn(shrunk(shape, by), {.device = reel::Device::best()}),
                         y = reel::randn_like(x);
            const auto step = reel::graphed([&] { body(x, y); }, {.audit = reel::Audit::Never});
            step();
            measure(x.numel(), GpuRow::all_of(step));
          }};
}

MakeWorkload on_noise(const Shape& shape, Tensor (*run)(const Tensor&)) {
  return [=](int64_t by) {
    const auto make_inputs = [=] {
      return Tensors{reel::randn(shrunk(shape, by), {.device = reel::Device::best()})};
    };
    return Workload{"", "", make_inputs, [=](const Tensors& in) { return run(in[0]); }};
  };
}

// The samples are those of the target.
GpuRow whole(const Model& model) {
  return {model.name, 16, [=](int64_t by, const GpuRow::Measure& measure) {
            reel::NamedTensors tensors = model.make_tensors();
            const int64_t batch = tensors["y"].shape()[0];
            for (auto& [name, tensor] : tensors) {
              if (!tensor.shape().empty() && tensor.shape()[0] == batch)
                tensor = reel::clone(reel::slice(tensor, 0, 0, std::max<int64_t>(1, batch / by)));
            }
            const ModelStep step = training_step(model, tensors, false);
            measure(tensors["y"].numel(), GpuRow::all_of(step));
          }};
}

}  // namespace

std::vector<GpuRow> gpu_rows() {
  constexpr Pass kForward = Pass::Forward, kBackward = Pass::Backward;
  const Shape batch{64, 65536};
  std::vector<GpuRow> rows{
      row_of("biquad [1024, 65536]", 64, kForward, signal("lfilter", {1024, 65536}, 2)),
      row_of("biquad [1, 2^26]", 16, kForward, signal("lfilter", {1, 1 << 26}, 2))};
  for (const auto& [suffix, cutoff] :
       {std::pair("", 0.1), {", 20 Hz", 20.0 / 24000}, {", 5 Hz", 5.0 / 24000}}) {
    rows.push_back(row_of(std::string("lfilter_batch forward") + suffix, 16, kForward,
                          signal("lfilter", batch, 2, cutoff)));
    rows.push_back(row_of(std::string("lfilter_batch backward") + suffix, 16, kBackward,
                          signal("lfilter", batch, 2, cutoff)));
  }
  rows.push_back(row_of("sosfilt forward", 16, kForward, signal("sosfilt", {16, 65536}, 6, 0.2)));
  rows.push_back(
      row_of("lfilter_order8 forward", 1, kForward, signal("lfilter", {32, 16384}, 8, 0.4)));
  rows.push_back(
      row_of("allpole_varying forward", 8, kForward, signal("allpole", {16, 16384}, 16)));
  for (const char* op : {"running_mean", "running_max", "running_var"})
    rows.push_back(row_of(op, 16, kForward, signal(op, batch, 255)));
  rows.push_back(row_of("running_median", 32, kForward, signal("running_median", batch, 31)));
  rows.push_back(
      row_of("running_median, size 310", 32, kForward, signal("running_median", batch, 310)));
  rows.push_back(row_of("running_max backward", 16, kBackward, signal("running_max", batch, 255)));
  rows.push_back(row_of("running_var backward", 16, kBackward, signal("running_var", batch, 255)));
  rows.push_back(row_of("gather backward", 16, kBackward, long_gather));
  rows.push_back(row_of("conv_dense, weight gradient", 1, Pass::WeightGradient,
                        convolution({16, 32, 4096}, {32, 32, 5})));
  rows.push_back(row_of("conv_depthwise, weight gradient", 4, Pass::WeightGradient,
                        convolution({8, 64, 4096}, {64, 1, 31})));
  rows.push_back(row_of("1x1 convolution, weight gradient", 4, Pass::WeightGradient,
                        convolution({16, 8, 14538}, {8, 8, 1})));
  rows.push_back(row_of("envelope", 16, kForward, on_noise({16, 65536}, [](const Tensor& x) {
                          return reel::envelope(x, 0.5, 0.99);
                        })));
  const Shape huge{4096, 4096};
  rows.push_back(
      row_of("sum", 16, kForward, on_noise(huge, [](const Tensor& x) { return reel::sum(x); })));
  rows.push_back(
      captured("sum of a product, in a graph", huge, 16, [](const Tensor& x, const Tensor& y) {
        reel::assign(reel::select(reel::select(y, 0, 0), 0, 0), reel::sum(x * x));
      }));
  rows.push_back(captured("fused x * 2 + 1", huge, 16,
                          [](const Tensor& x, const Tensor& y) { reel::assign(y, x * 2 + 1); }));
  rows.push_back(
      captured("fused elementwise", {16, 65536}, 16, [](const Tensor& x, const Tensor& y) {
        reel::assign(y, x * reel::exp(-0.5 * reel::relu(reel::log(reel::abs(x) + 1e-5) + 2)));
      }));
  rows.push_back(
      replayed("step_small", 1, [](int64_t /*by*/) { return step_workload("", {4, 512}, true); }));
  rows.push_back(replayed("step_large", 8,
                          [](int64_t by) { return step_workload("", {32 / by, 32768}, true); }));
  for (const Model& model : whole_models()) rows.push_back(whole(model));
  rows.push_back(whole(wide_lstm()));
  return rows;
}
