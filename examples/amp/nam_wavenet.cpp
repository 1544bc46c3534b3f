// From a WaveNet's config to its shape. The format has grown, so most things have two spellings.
#include "nam_fields.h"

namespace {

using namespace reel;

Tensor softsign(const Tensor& x) { return x / (1 + abs(x)); }

// NeuralAmpModelerCore's rational stand-in for tanh.
Tensor fast_tanh(const Tensor& x) {
  const Tensor size = abs(x), squared = square(x);
  return x *
         (2.45550750702956 * (1 + size) +
          (0.893229853513558 + 0.821226666969744 * size) * squared) /
         (2.44506634652299 + (2.44506634652299 + squared) * size * (1 + 0.814642734961073 * size));
}

// From a name, or from an object with a type and settings.
Activation activation_of(const Json& given, int64_t channels) {
  const Json own = given.is_object() ? given : Json{{"type", given}};
  const auto type = own.at("type").get<std::string>();
  std::set<std::string> known{"type"};
  const auto setting = [&](const char* name, double otherwise) {
    known.insert(name);
    return own.value(name, otherwise);
  };
  const std::map<std::string, Tensor (*)(const Tensor&)> plain{
      {"Tanh", tanh},
      {"ReLU", relu},
      {"Sigmoid", sigmoid},
      {"SiLU", silu},
      {"Softsign", softsign},
      {"Fasttanh", fast_tanh},
      {"Softsigmoid", [](const Tensor& x) { return (1 + softsign(x)) / 2; }},
      {"Hardswish", [](const Tensor& x) { return x * clamp(x + 3, 0, 6) / 6; }}};
  Activation activation;
  if (plain.contains(type)) {
    activation = plain.at(type);
  } else if (type == "PReLU" && own.contains("negative_slopes")) {
    known.insert("negative_slopes");
    const Tensor slopes = tensor(own["negative_slopes"].get<std::vector<float>>());
    if (slopes.numel() != channels)
      refuse_as_broken("negative_slopes must have one for each channel");
    activation = [slopes](const Tensor& x) { return prelu(x, slopes); };
  } else if (type == "LeakyReLU" || type == "PReLU") {
    activation = [slope = setting("negative_slope", 0.01)](const Tensor& x) {
      return leaky_relu(x, slope);
    };
  } else if (type == "Hardtanh" || type == "LeakyHardtanh" || type == "LeakyHardTanh") {
    const double low = setting("min_val", -1), high = setting("max_val", 1);
    const bool leaks = type != "Hardtanh";
    const double below = leaks ? setting("min_slope", 0.01) : 0,
                 above = leaks ? setting("max_slope", 0.01) : 0;
    if (low > high) refuse_as_broken("min_val exceeds max_val");
    activation = [=](const Tensor& x) {
      const Tensor held = clamp(x, low, high);
      return leaks ? held + (x - held) * where(x < low, below, above) : held;
    };
  } else {
    refuse_as_other("its activation " + own["type"].dump() + " is unknown");
  }
  allow_only(own, known, "activation");
  return activation;
}

// A setting may be given once for all layers, or in a list with one for each.
Json of_layer(const Json& setting, int64_t layer, int64_t layers, const std::string& name) {
  if (!setting.is_array()) return setting;
  if (std::ssize(setting) != layers) refuse_as_broken(name + " must have an entry for each layer");
  return setting[layer];
}

void check_fixed_settings(const Json& stack, int64_t layers) {
  std::set<std::string> known{"input_size",   "channels",    "bottleneck", "kernel_size",
                              "kernel_sizes", "dilations",   "activation", "secondary_activation",
                              "gated",        "gating_mode", "head",       "head_size",
                              "head_bias"};
  for (const auto& [place, wanted] : fixed_settings()) {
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
  allow_only(stack, known, "stack of layers");
  if (stack.contains("layer1x1")) allow_only(stack["layer1x1"], {"active", "groups"}, "layer1x1");
}

LayerShape layer_of(const Json& stack, int64_t index, int64_t layers, int64_t channels) {
  const auto own = [&](const char* name, const Json& otherwise = {}) {
    const Json setting = of_layer(stack.value(name, Json()), index, layers, name);
    return setting.is_null() ? otherwise : setting;
  };
  const bool is_gated = stack.value("gated", false);
  const Json mode = own("gating_mode", is_gated ? "gated" : "none");
  if (mode != "none" && mode != "gated" && mode != "blended")
    refuse_as_other("its gating_mode " + mode.dump() + " is unknown");
  if (is_gated && mode == "none") refuse_as_broken("gated and gating_mode disagree");
  if (stack.contains("kernel_size") && stack.contains("kernel_sizes"))
    refuse_as_broken("it has both kernel_size and kernel_sizes");
  LayerShape layer{
      size_from(own("kernel_size", own("kernel_sizes")), "a kernel size", kMostReach),
      size_from(own("dilations"), "a dilation", kMostReach),
      activation_of(of_layer(stack.at("activation"), index, layers, "activation"), channels),
      mode != "none"};
  if (!layer.is_gated) return layer;
  layer.activation =
      [first = layer.activation, blends = mode == "blended",
       second = activation_of(own("secondary_activation", "Sigmoid"), channels)](const Tensor& z) {
        const Tensors halves = chunk(z, 2, 1);
        const Tensor gate = second(halves[1]), passed = first(halves[0]) * gate;
        return blends ? passed + (1 - gate) * halves[0] : passed;
      };
  return layer;
}

StackShape stack_of(const Json& stack) {
  const int64_t layers =
      size_from(stack.at("dilations").size(), "the number of layers", kMostLayers);
  check_fixed_settings(stack, layers);
  StackShape shape{
      size_from(stack.at("channels"), "channels", kMostChannels),
      size_from(stack.value("bottleneck", stack["channels"]), "bottleneck", kMostChannels)};
  for (int64_t i = 0; i < layers; ++i)
    shape.layers.push_back(layer_of(stack, i, layers, shape.bottleneck));

  Json head = stack.value("head", Json());
  if (head.is_null()) {
    head = {{"out_channels", stack.at("head_size")}, {"bias", stack.at("head_bias")}};
  } else if (stack.contains("head_size") || stack.contains("head_bias")) {
    refuse_as_broken("it has both a head and a head_size or head_bias");
  }
  allow_only(head, {"out_channels", "kernel_size", "head_dilation", "bias"}, "head");
  shape.head_outputs =
      size_from(head.value("out_channels", Json(1)), "the head's channels", kMostChannels);
  shape.head_taps = size_from(head.value("kernel_size", Json(1)), "the head's size", kMostReach);
  shape.head_dilation =
      size_from(head.value("head_dilation", Json(1)), "head_dilation", kMostReach);
  shape.has_head_bias = head.value("bias", true);
  return shape;
}

}  // namespace

std::map<std::string, Json> fixed_settings() {
  std::map<std::string, Json> settings{{"/condition_size", 1},     {"/groups_input", 1},
                                       {"/groups_input_mixin", 1}, {"/head1x1/active", false},
                                       {"/layer1x1/active", true}, {"/layer1x1/groups", 1}};
  for (const char* place : {"conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post",
                            "activation_pre", "activation_post", "layer1x1_post", "head1x1_post"})
    settings[std::string("/") + place + "_film/active"] = false;
  return settings;
}

std::vector<StackShape> wavenet_of(const Json& config) {
  for (const char* part : {"head", "condition_dsp"}) {
    if (config.contains(part) && !config[part].is_null())
      refuse_as_other(std::string("it has a separate ") + part);
  }
  if (config.value("in_channels", 1) != 1) refuse_as_other("in_channels is not 1");
  allow_only(config, {"layers", "head_scale", "in_channels"}, "config");
  size_from(config.at("layers").size(), "the number of stacks", 16);
  std::vector<StackShape> stacks;
  int64_t reach = 0;
  for (const Json& stack : config["layers"]) {
    const StackShape shape = stack_of(stack);
    if (stack.value("input_size", 1) != (stacks.empty() ? 1 : stacks.back().channels))
      refuse_as_other("an input_size is not 1, or the channels of the stack before");
    if (!stacks.empty() && stacks.back().head_outputs != shape.bottleneck)
      refuse_as_broken("a head's size is not the width of the next stack");
    size_from((reach += shape.reach()) + 1, "the receptive field", kMostReach);
    stacks.push_back(shape);
  }
  if (stacks.back().head_outputs != 1) refuse_as_other("its last head has more than one channel");
  return stacks;
}
