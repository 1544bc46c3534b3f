// Fits a filter, a small tanh network and a second filter (a Wiener-Hammerstein model) to one long
// sequence, and then one linear filter for comparison. The last fifth is held out.
#include <reel/reel.h>

#include <cstdio>

#include "common/program.h"
#include "common/resume.h"
#include "common/sequence.h"
#include "identify_system/output_error.h"

namespace {

using reel::Tensor;

constexpr double kNoise = 0.02;  // of the built-in data
constexpr int64_t kHidden = 12, kBatch = 8, kCrop = 512, kSettling = 64, kSaveEvery = 1000;

struct Arguments {
  std::filesystem::path input, output, checkpoint;
  int64_t steps = 8000, stop_at = INT64_MAX, order = 3, delay = 0;
  bool quick = false;
};

struct Data {
  Tensor input, output;
  // The built-in data keeps 0, since its last bits depend on the processor.
  int64_t fingerprint = 0;
};

Data own_data() {
  const auto input =
      reel::lfilter(reel::tensor({0.8}), reel::tensor({1.0, -0.6}), reel::randn({100000}));
  const auto inner =
      reel::lfilter(reel::tensor({0.25, 0.2, 0.05}), reel::tensor({1.0, -1.0, 0.45}), input);
  const auto bent = reel::tanh(1.2 * inner + 0.3) + 0.1 * inner;
  const auto output =
      reel::lfilter(reel::tensor({0.5, -0.1}), reel::tensor({1.0, -0.9, 0.3}), bent);
  return {input, output + kNoise * reel::randn_like(output)};
}

Data read_data(const Arguments& arguments) {
  refuse_csv(arguments.input);
  refuse_csv(arguments.output);
  if (arguments.output.empty()) throw std::runtime_error("INPUT requires OUTPUT");
  const auto input = load_sequence(arguments.input), output = load_sequence(arguments.output);
  if (input.numel() != output.numel())
    throw std::runtime_error("the two sequences differ in length");
  return {input, output, fingerprint_of(reel::concat({input, output}, 0))};
}

struct Model {
  reel::nn::Parameters weights;

  Model(int64_t order, reel::Options options) : weights(options) {
    for (const std::string filter : {"first", "second"}) {
      weights.add(filter + ".b", (reel::arange(order + 1) == 0) * 0.5);
      weights.add(filter + ".poles", reel::zeros({order}));
    }
    weights.add("in.weight", reel::randn({kHidden, 1}, options));
    weights.add("in.bias", reel::linspace(-1.5, 1.5, kHidden));
    weights.add("out.weight", reel::zeros({1, kHidden}));
    weights.add("out.bias", reel::zeros({1}));
  }

  Tensor operator()(const Tensor& input) const {
    const auto filter = [&](const std::string& name, const Tensor& x) {
      return reel::lfilter(weights[name + ".b"], reel::stable_denominator(weights[name + ".poles"]),
                           x);
    };
    const auto layer = [&](const std::string& name, const Tensor& x) {
      return reel::linear(x, weights[name + ".weight"], weights[name + ".bias"]);
    };
    const auto inner = reel::unsqueeze(filter("first", input), -1);
    return filter("second",
                  reel::squeeze(inner + layer("out", reel::tanh(layer("in", inner))), -1));
  }
};

// The steps done so far. Throws unless the file continues this very run.
int64_t resume(const Arguments& arguments, const Data& data, const Model& model, reel::Adam& adam) {
  const auto refuse = [&](const std::string& cause) {
    throw std::runtime_error(arguments.checkpoint.string() + " was made " + cause +
                             ", or name another --checkpoint");
  };
  for (const auto& [name, values] : reel::load_safetensors(arguments.checkpoint)) {
    if ((name == "weight.first.poles" || name == "model.first.poles") &&
        values.numel() != arguments.order)
      refuse("with --order " + std::to_string(values.numel()) + ", not " +
             std::to_string(arguments.order) + "; use that order");
  }
  const auto saved = resume_from(arguments.checkpoint, model.weights, adam, "model.", {"steps"});
  if (!saved.contains("fingerprint")) {
    std::cerr << "note: " << arguments.checkpoint.string()
              << " has no fingerprint, so its data cannot be checked\n";
  } else if (saved.at("fingerprint").item<int64_t>() != data.fingerprint) {
    refuse("for other data; use the same files");
  }
  std::cout << "resumed after " << saved.at("steps").item<int64_t>() << " steps\n";
  return saved.at("steps").item<int64_t>();
}

void identify(const Arguments& arguments) {
  const Data data = arguments.input.empty() ? own_data() : read_data(arguments);
  const reel::Options options{.device = reel::Device::best()};
  const auto standardised = [&](const Tensor& x) {
    return reel::to((x - reel::mean(x)) / reel::sqrt(reel::var(x)), options.device);
  };
  const auto input = standardised(data.input), output = standardised(data.output);
  const int64_t length = input.numel(), split = length - length / 5, crop = std::min(kCrop, split);

  const Model model(arguments.order, options);
  // Earlier checkpoints hold Adam's state in the order of the names.
  reel::Tensors by_name;
  for (const auto& [name, values] : model.weights.named()) by_name.push_back(values);
  reel::Adam adam(by_name, {.beta2 = 0.99});
  auto step = reel::graphed([&] {
    const auto starts =
        reel::randint(0, split - crop + 1, {kBatch}, {reel::DType::Int64, options.device});
    const auto settled = [&](const Tensor& x) {
      return reel::slice(x, 1, std::min(kSettling, crop / 8), crop);
    };
    reel::Tape tape;
    adam.zero_grad();
    tape.backward(reel::log(reel::mse_loss(settled(model(reel::crop(input, starts, crop))),
                                           settled(reel::crop(output, starts, crop))) +
                            1e-12));
    adam.step_if_finite();
  });

  int64_t done =
      std::filesystem::exists(arguments.checkpoint) ? resume(arguments, data, model, adam) : 0;
  const int64_t steps = arguments.quick ? 3000 : arguments.steps,
                last = std::min(steps, arguments.stop_at);
  while (done < last) {
    adam.set_lr(0.02 * cosine_schedule(done++, steps));
    step();
    if (arguments.checkpoint.empty() || (done % kSaveEvery != 0 && done < last)) continue;
    reel::save_checkpoint(
        arguments.checkpoint, model.weights, adam,
        {{"steps", reel::tensor({done})}, {"fingerprint", reel::tensor({data.fingerprint})}});
  }

  const auto error = reel::slice(model(input) - output, 0, split, length);
  std::printf("held-out rms error %.9g\n",
              std::sqrt(reel::mean(reel::square(error)).item<double>() *
                        reel::var(data.output).item<double>()));
  if (arguments.input.empty()) std::printf("noise rms %g\n", kNoise);
  report_linear_fit(data.input, data.output, split, arguments.order, arguments.delay);
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow({"INPUT", arguments.input, "The system's input, as .npy"});
  line.allow({"OUTPUT", arguments.output, "Its output, as .npy"});
  line.allow_number("--steps", arguments.steps, "Training steps", 0);
  line.allow_number("--order", arguments.order, "Of each filter", 1, 32);
  line.allow_number("--delay", arguments.delay,
                    "Samples before the output responds, for the linear fit", 0);
  line.allow(
      {"--checkpoint", arguments.checkpoint, "A file to save to, and to resume from if it exists"});
  line.allow_number("--stop-at", arguments.stop_at, "Stop after this step, to resume later",
                    INT64_MIN);
  line.allow_flag("--quick", arguments.quick, "Fewer steps");
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv,
      "Learns the system that turns INPUT into OUTPUT. With no files, uses its own data.", declare,
      identify);
}
