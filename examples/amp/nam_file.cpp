#include "nam_file.h"

#include <numbers>

#include "common/text_file.h"
#include "nam_fields.h"

namespace {

using namespace reel;

constexpr int kDeepest = 64, kUsualRate = 48000;

void check_version(const Json& holder) {
  if (!holder.contains("version")) return;
  const auto version = holder["version"].get<std::string>();
  if (!version.starts_with("0.5.") && !version.starts_with("0.6.") && !version.starts_with("0.7."))
    throw std::invalid_argument("its format has version " + holder["version"].dump() +
                                ", and only 0.5 to 0.7 are known");
}

Json largest_network(const Json& file) {
  if (file.at("architecture") != "SlimmableContainer") return file;
  allow_only(file.at("config"), {"submodels"}, "container");
  const Json& all = file.at("config").at("submodels");
  if (all.empty()) refuse_as_broken("its container is empty");
  return std::max_element(all.begin(), all.end(),
                          [](const Json& a, const Json& b) {
                            return a.at("model").at("weights").size() <
                                   b.at("model").at("weights").size();
                          })
      ->at("model");
}

// A network's weights, which are taken in turn.
class WeightList {
 public:
  WeightList(const Json& network, int64_t needed)
      : values_(tensor(network.at("weights").get<std::vector<double>>(), Options{DType::Float32})) {
    if (values_.numel() != needed)
      refuse_as_broken("it has " + std::to_string(values_.numel()) +
                       " weights, and its layers need " + std::to_string(needed));
    if (!min(isfinite(values_)).item<bool>())
      refuse_as_broken("some weights are not finite in Float32");
  }

  Tensor take(const Shape& shape) {
    const int64_t first = std::exchange(taken_, taken_ + empty(shape).numel());
    return clone(reshape(slice(values_, 0, first, taken_), shape));
  }

 private:
  Tensor values_;
  int64_t taken_ = 0;
};

NamModel read_wavenet(const Json& network, int rate) {
  const std::vector<StackShape> shapes = wavenet_of(network.at("config"));
  int64_t needed = 1, inputs = 1;
  for (const StackShape& shape : shapes)
    needed += shape.weight_count(std::exchange(inputs, shape.channels));
  WeightList list(network, needed);
  Amp amp(shapes, Device::cpu());
  for (const Tensor& weight : Tensors(amp.weights)) assign(weight, list.take(weight.shape()));
  // The last weight repeats the config's scale, and decides where the two differ.
  amp.head_scale = list.take({}).item<double>();
  return {[amp](int64_t channels) { return streaming(amp, channels); }, rate};
}

// Each layer has one matrix for its input and its h, one bias, and then a learned first state.
NamModel read_lstm(const Json& network, int rate) {
  const Json& config = network.at("config");
  allow_only(config, {"input_size", "hidden_size", "num_layers", "in_channels", "out_channels"},
             "config");
  for (const char* name : {"input_size", "in_channels", "out_channels"}) {
    if (config.value(name, 1) != 1) refuse_as_other(std::string(name) + " is not 1");
  }
  const int64_t units = size_from(config.at("hidden_size"), "hidden_size", 4 * kMostChannels),
                layers = size_from(config.at("num_layers"), "num_layers", kMostLayers);
  WeightList list(network, units * (4 * (1 + (2 * layers - 1) * units) + 6 * layers + 1) + 1);
  std::vector<RecurrentWeights> cells;
  Tensors starts;
  for (int64_t inputs = 1; std::ssize(cells) < layers; inputs = units) {
    const Tensors parts = split(list.take({4 * units, inputs + units}), {inputs, units}, 1);
    cells.push_back({clone(parts[0]), clone(parts[1]), list.take({4 * units})});
    starts.push_back(list.take({2, 1, units}));
  }
  const Tensor head = list.take({1, units}), head_bias = list.take({1});
  const auto make_step = [=](int64_t channels) {
    Tensors states;
    for (const Tensor& start : starts)
      states.push_back(clone(broadcast_to(start, {2, channels, units})));
    auto step = [=](const Tensor& x) {
      Tensor h = unsqueeze(x, 2);
      for (size_t i = 0; i < cells.size(); ++i) {
        const Filtered result = lstm(h, cells[i], states[i]);
        assign(states[i], result.state);
        h = result.y;
      }
      return squeeze(linear(h, head, head_bias), 2);
    };
    // Other players let it settle for half a second too.
    step(zeros({channels, rate / 2}));
    return step;
  };
  return {make_step, rate};
}

int rate_of(const Json& network, const Json& file) {
  for (const Json* holder : {&network, &file}) {
    const Json rate = holder->value("sample_rate", Json());
    if (!rate.is_null() && !rate.is_number()) refuse_as_broken("sample_rate must be a number");
    if (rate.is_null() || rate <= 0) continue;
    if (rate > 1e6 || std::round(rate.get<double>()) != rate)
      refuse_as_broken("sample_rate must be a whole number up to 1,000,000");
    return rate;
  }
  return kUsualRate;
}

NamModel parsed(const Json& file) {
  check_version(file);
  const Json& network = largest_network(file);
  check_version(network);
  for (const Json* holder : {&file, &network})
    allow_only(*holder, {"version", "architecture", "config", "weights", "metadata", "sample_rate"},
               "top level");
  const Json& kind = network.at("architecture");
  if (kind != "WaveNet" && kind != "LSTM")
    refuse_as_other("its architecture is " + kind.dump() + ", not WaveNet or LSTM");
  return (kind == "LSTM" ? read_lstm : read_wavenet)(network, rate_of(network, file));
}

// Neural Amp Modeler's trainer measures a model on a second of pink noise, 15.2 dB below full
// scale. This has that spectrum and level, and phases that need no generator.
Tensor pink_reference(Device device) {
  constexpr double kLevel = 0.174, kLowest = 4;
  const Tensor hertz = arange(kUsualRate / 2 + 1, {DType::Float64, device});
  const Tensor noise = irfft(polar(where(hertz < kLowest, 0, rsqrt(hertz)),
                                   square(hertz) * (hertz + 7) * std::numbers::sqrt2));
  return cast(noise * (kLevel / sqrt(mean(square(noise)))), DType::Float32);
}

// The gain is 0 for a linear amplifier, and 1 for one that is as loud for any input.
Json levels_of(const Amp& amp) {
  constexpr int64_t kGains = 11;
  const Options options = amp.weights.options();
  const Tensor inputs =
      reshape(linspace(0, 1, kGains, options), {kGains, 1, 1}) * pink_reference(options.device);
  const Tensor levels = sqrt(mean(square(amp(pad(inputs, amp.reach(), 0))), {1, 2})) + 1e-20;
  const auto loudest = select(levels, 0, -1).item<double>();
  return {{"loudness", 20 * std::log10(loudest)},
          {"gain", std::clamp(2 * mean(levels).item<double>() / loudest - 1, 0.0, 1.0)}};
}

}  // namespace

NamModel read_nam(const std::filesystem::path& path) {
  const auto failure = [&](const std::string& cause) {
    return std::runtime_error(path.string() + ": " + cause);
  };
  if (!std::filesystem::exists(path)) throw failure("no such file");
  std::ifstream text(path, std::ios::binary);
  if (!text || std::filesystem::is_directory(path)) throw failure("it cannot be read as a file");
  try {
    // Comparing or printing JSON recurses, so deep nesting would overflow the stack.
    return parsed(Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
      if (depth > kDeepest) refuse_as_broken("it is nested too deeply");
      return true;
    }));
  } catch (const Json::parse_error& error) {
    throw failure("the file is broken, or not JSON in UTF-8: it stops making sense at byte " +
                  std::to_string(error.byte));
  } catch (const Json::exception& error) {
    const std::string cause = error.what();
    throw failure("the file is broken, or not a .nam file:" + cause.substr(cause.find(']') + 1));
  } catch (const std::invalid_argument& error) {
    throw failure(error.what());
  }
}

void write_nam(const std::filesystem::path& path, const Amp& amp, int sample_rate) {
  const StackShape& shape = amp.stacks.at(0).shape;
  Json stack{{"input_size", 1},
             {"channels", shape.channels},
             {"bottleneck", shape.bottleneck},
             {"head", {{"out_channels", 1}, {"kernel_size", shape.head_taps}, {"bias", true}}},
             {"head1x1", {{"out_channels", 1}, {"groups", 1}}}};
  for (const auto& [place, value] : fixed_settings()) {
    const Json::json_pointer at(place);
    // Readers may want these even of a part that is switched off.
    if (place.ends_with("_film/active"))
      stack[at.parent_pointer()] = {{"shift", true}, {"groups", 1}};
    stack[at] = value;
  }
  for (const LayerShape& layer : shape.layers) {
    stack["kernel_sizes"].push_back(layer.taps);
    stack["dilations"].push_back(layer.dilation);
    stack["activation"].push_back({{"type", "LeakyReLU"}, {"negative_slope", kA2Slope}});
    stack["gating_mode"].push_back("none");
    stack["secondary_activation"].push_back(nullptr);
  }
  std::vector<double> values;
  for (const Tensor& weight : Tensors(amp.weights))
    std::ranges::copy(weight.to_vector<double>(), std::back_inserter(values));
  values.push_back(amp.head_scale);
  const Json config{
      {"layers", Json::array({stack})}, {"head", nullptr}, {"head_scale", amp.head_scale}};
  save_text(path, Json{{"version", "0.7.0"},
                       {"architecture", "WaveNet"},
                       {"config", config},
                       {"metadata", levels_of(amp)},
                       {"sample_rate", sample_rate},
                       {"weights", values}}
                      .dump());
}
