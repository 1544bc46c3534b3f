#include "nam_file.h"

#include <nlohmann/json.hpp>
#include <set>

#include "common/text_file.h"

namespace {

using Json = nlohmann::json;
using namespace reel;

constexpr int64_t kMostChannels = 64, kMostLayers = 256, kMostReach = 1 << 18, kDeepest = 64;

[[noreturn]] void refuse_as_broken(const std::string& cause) {
  throw std::invalid_argument("the file is broken: " + cause);
}
[[noreturn]] void refuse_as_other(const std::string& cause) {
  throw std::invalid_argument("the architecture is not A2: " + cause);
}

// What a WaveNet's stack of layers may vary and A2 does not, by JSON pointer.
std::map<std::string, Json> fixed_settings(int64_t channels) {
  std::map<std::string, Json> settings{
      {"/input_size", 1},         {"/condition_size", 1},     {"/bottleneck", channels},
      {"/groups_input", 1},       {"/groups_input_mixin", 1}, {"/gating_mode", "none"},
      {"/head/out_channels", 1},  {"/head/bias", true},       {"/head1x1/active", false},
      {"/layer1x1/active", true}, {"/layer1x1/groups", 1}};
  for (const char* place : {"conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post",
                            "activation_pre", "activation_post", "layer1x1_post", "head1x1_post"})
    settings[std::string("/") + place + "_film/active"] = false;
  return settings;
}

// A field that is not understood may change the sound, so it is never passed over.
void allow_only(const Json& object, const std::set<std::string>& names, const std::string& place) {
  for (const auto& [name, value] : object.items()) {
    if (!names.contains(name) && !value.is_null())
      refuse_as_other("its " + place + " has the unknown field " + Json(name).dump());
  }
}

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

// A setting may be given once for all layers, or in a list with one for each.
Json of_layer(const Json& setting, int64_t layer, int64_t layers, const std::string& name) {
  if (!setting.is_array()) return setting;
  if (std::ssize(setting) != layers) refuse_as_broken(name + " must have an entry for each layer");
  return setting[layer];
}

void check_fixed_settings(const Json& stack, int64_t channels, int64_t layers) {
  std::set<std::string> known{"channels",   "kernel_size",          "kernel_sizes", "dilations",
                              "activation", "secondary_activation", "gated"};
  for (const auto& [place, wanted] : fixed_settings(channels)) {
    const std::string name = place.substr(1), part = name.substr(0, name.find('/'));
    known.insert(part);
    // false may stand for a part that is switched off.
    if (name != part && stack.contains(part) && !stack[part].is_object() &&
        !stack[part].is_null() && stack[part] != wanted)
      refuse_as_other(name + " is not " + wanted.dump());
    const Json::json_pointer at(place);
    for (int64_t i = 0; i < layers && stack.contains(at); ++i) {
      if (of_layer(stack[at], i, layers, name) != wanted)
        refuse_as_other(name + " is not " + wanted.dump());
    }
  }
  if (stack.value("gated", false)) refuse_as_other("it is gated");
  allow_only(stack, known, "stack of layers");
  allow_only(stack.at("head"), {"out_channels", "kernel_size", "head_dilation", "bias"}, "head");
  if (stack.contains("layer1x1")) allow_only(stack["layer1x1"], {"active", "groups"}, "layer1x1");
}

int64_t size_from(const Json& value, const std::string& name, int64_t most) {
  if (!value.is_number_integer() || value < 1 || value > most)
    refuse_as_broken(name + " must be a whole number from 1 to " + std::to_string(most));
  return value;
}

double slope_of(const Json& own) {
  const auto type = (own.is_object() ? own.at("type") : own).get<std::string>();
  if (type != "LeakyReLU") refuse_as_other("it is a WaveNet with " + type + ", not LeakyReLU");
  if (!own.is_object()) return 0.01;
  allow_only(own, {"type", "negative_slope"}, "activation");
  return own.value("negative_slope", 0.01);
}

// A network of the right shape, whose weights are yet to be read.
Amp described_by(const Json& config, int64_t weights) {
  if (config.at("layers").size() != 1)
    refuse_as_other("it is a WaveNet with " + std::to_string(config.at("layers").size()) +
                    " stacks of layers, not one");
  for (const char* part : {"head", "condition_dsp"}) {
    if (config.contains(part) && !config[part].is_null())
      refuse_as_other(std::string("it has a separate ") + part);
  }
  if (config.value("in_channels", 1) != 1) refuse_as_other("in_channels is not 1");
  allow_only(config, {"layers", "head_scale", "in_channels"}, "config");
  const Json& stack = config.at("layers").at(0);
  if (!stack.contains("head")) refuse_as_other("it is a WaveNet of the older kind, without a head");
  const int64_t channels = size_from(stack.at("channels"), "channels", kMostChannels),
                head_taps =
                    size_from(stack.at("head").at("kernel_size"), "the head's size", kMostReach),
                layers =
                    size_from(stack.at("dilations").size(), "the number of layers", kMostLayers);
  check_fixed_settings(stack, channels, layers);
  const int64_t head_dilation =
      size_from(stack.at("head").value("head_dilation", Json(1)), "head_dilation", kMostReach);
  const Json& sizes = stack.at(stack.contains("kernel_size") ? "kernel_size" : "kernel_sizes");
  if (stack.contains("kernel_size") && stack.contains("kernel_sizes"))
    refuse_as_broken("it has both kernel_size and kernel_sizes");
  std::vector<int64_t> taps, dilations;
  int64_t reach = (head_taps - 1) * head_dilation, needed = channels * (1 + head_taps) + 2;
  for (int64_t i = 0; i < layers; ++i) {
    taps.push_back(
        size_from(of_layer(sizes, i, layers, "kernel_sizes"), "a kernel size", kMostReach));
    dilations.push_back(size_from(stack.at("dilations").at(i), "a dilation", kMostReach));
    reach += (taps[i] - 1) * dilations[i];
    needed += channels * (channels * (taps[i] + 1) + 3);
  }
  size_from(reach + 1, "the receptive field", kMostReach);
  if (weights != needed)
    refuse_as_broken("it has " + std::to_string(weights) + " weights, and its layers need " +
                     std::to_string(needed));
  Amp amp = untrained_amp(channels, taps, dilations, head_taps, Device::cpu());
  for (int64_t i = 0; i < layers; ++i)
    amp.layers[i].slope = slope_of(of_layer(stack.at("activation"), i, layers, "activation"));
  amp.head_dilation = head_dilation;
  amp.head_scale = config.at("head_scale");
  return amp;
}

NamFile parsed(const Json& file) {
  check_version(file);
  const Json& network = largest_network(file);
  check_version(network);
  if (network.at("architecture") != "WaveNet")
    refuse_as_other("it is " + network.at("architecture").get<std::string>());
  const auto values = network.at("weights").get<std::vector<double>>();
  Amp amp = described_by(network.at("config"), std::ssize(values));
  const Tensor all = tensor(values, Options{DType::Float32});
  if (!min(isfinite(all)).item<bool>()) refuse_as_broken("some weights are not finite in Float32");
  int64_t done = 0;
  for (const Tensor& weight : amp.weights()) {
    assign(weight, reshape(slice(all, 0, done, done + weight.numel()), weight.shape()));
    done += weight.numel();
  }
  // The last weight repeats the scale, in single precision, and decides where the two differ.
  if (std::abs(values.back() - amp.head_scale) > 1e-5) amp.head_scale = values.back();
  for (const Json* holder : {&network, &file}) {
    const Json rate = holder->value("sample_rate", Json());
    if (!rate.is_null() && !rate.is_number()) refuse_as_broken("sample_rate must be a number");
    if (rate.is_number() && rate > 0) return {amp, rate};
  }
  return {amp, 48000};
}

}  // namespace

NamFile read_nam(const std::filesystem::path& path) {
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

void write_nam(const std::filesystem::path& path, const NamFile& file) {
  const Amp& amp = file.amp;
  Json stack{{"channels", amp.input.numel()},
             {"head", {{"kernel_size", amp.head.shape()[2]}}},
             {"head1x1", {{"out_channels", 1}, {"groups", 1}}}};
  for (const auto& [place, value] : fixed_settings(amp.input.numel())) {
    const Json::json_pointer at(place);
    // Readers may want these even of a part that is switched off.
    if (place.ends_with("_film/active"))
      stack[at.parent_pointer()] = {{"shift", true}, {"groups", 1}};
    stack[at] = value;
  }
  if (amp.head_dilation != 1) stack["head"]["head_dilation"] = amp.head_dilation;
  stack["gating_mode"] = std::vector<std::string>(amp.layers.size(), "none");
  for (const AmpLayer& layer : amp.layers) {
    stack["kernel_sizes"].push_back(layer.taps.shape()[2]);
    stack["dilations"].push_back(layer.dilation);
    stack["activation"].push_back({{"type", "LeakyReLU"}, {"negative_slope", layer.slope}});
    stack["secondary_activation"].push_back(nullptr);
  }
  std::vector<double> values;
  for (const Tensor& weight : amp.weights())
    std::ranges::copy(weight.to_vector<double>(), std::back_inserter(values));
  values.push_back(amp.head_scale);
  const Json config{
      {"layers", Json::array({stack})}, {"head", nullptr}, {"head_scale", amp.head_scale}};
  save_text(path, Json{{"version", "0.7.0"},
                       {"architecture", "WaveNet"},
                       {"config", config},
                       {"metadata", Json::object()},
                       {"sample_rate", file.sample_rate},
                       {"weights", values}}
                      .dump());
}
