#include <reel/core/label.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/layers.h>
#include <reel/ops/matrices.h>
#include <reel/ops/nn.h>
#include <reel/ops/random.h>

#include "ops/arguments.h"

namespace reel::nn {

using namespace detail;

namespace {

// Checks all that a layer will add before it adds or draws anything.
class Builder {
 public:
  Builder(const char* layer, Parameters& weights, const std::string& name,
          std::initializer_list<const char*> parts, std::initializer_list<int64_t> sizes)
      : label_(name), layer_(layer), weights_(weights), prefix_(name.empty() ? "" : name + '.') {
    refuse_while_recording(layer, "make a layer", "Make the model before the step");
    if (std::min(sizes) < 1 || std::max(sizes) > INT32_MAX)
      fail(layer, "its sizes must be from 1 to 2^31 - 1, got ", Shape(sizes));
    for (const char* part : parts) {
      if (weights.named().contains(prefix_ + part))
        fail(layer, "the name \"", prefix_, part, "\" is taken");
    }
  }

  void require_groups(int64_t channels, int64_t groups) const {
    if (channels % groups != 0)
      fail(layer_, channels, " channels cannot be cut into ", groups, " groups");
  }

  void require_undefined(const Tensor& bias) const {
    if (bias.defined()) fail(layer_, "the layer makes its own bias, so its options must have none");
  }

  Tensor uniform(const char* part, const Shape& shape, int64_t fan_in) const {
    return weights_.add(prefix_ + part,
                        (2 * rand(shape, weights_.options()) - 1) / std::sqrt(fan_in));
  }

  Tensor constant(const char* part, int64_t size, double value) const {
    return weights_.add(prefix_ + part, full({size}, value, weights_.options()));
  }

 private:
  Label label_;
  const char* layer_;
  Parameters& weights_;
  std::string prefix_;
};

RecurrentWeights gated_weights(const char* layer, Parameters& weights, const std::string& name,
                               int64_t gates, int64_t in, int64_t hidden) {
  const Builder add(layer, weights, name,
                    {"weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"}, {in, hidden});
  return {add.uniform("weight_ih_l0", {gates * hidden, in}, hidden),
          add.uniform("weight_hh_l0", {gates * hidden, hidden}, hidden),
          add.uniform("bias_ih_l0", {gates * hidden}, hidden),
          add.uniform("bias_hh_l0", {gates * hidden}, hidden)};
}

template <class AnyOptions>
AnyOptions with_bias(AnyOptions options, const Tensor& bias) {
  options.bias = bias;
  return options;
}

}  // namespace

Linear::Linear(Parameters& weights, const std::string& name, int64_t in, int64_t out, bool has_bias)
    : label(name) {
  const Builder add("Linear", weights, name, {"weight", "bias"}, {in, out});
  weight = add.uniform("weight", {out, in}, in);
  if (has_bias) bias = add.uniform("bias", {out}, in);
}

Conv1d::Conv1d(Parameters& weights, const std::string& name, int64_t in, int64_t out, int64_t taps,
               Conv1dOptions settings, bool has_bias)
    : label(name), options(std::move(settings)) {
  const Builder add("Conv1d", weights, name, {"weight", "bias"},
                    {in, out, taps, options.stride, options.dilation, options.groups});
  add.require_undefined(options.bias);
  for (const int64_t channels : {in, out}) add.require_groups(channels, options.groups);
  weight = add.uniform("weight", {out, in / options.groups, taps}, in / options.groups * taps);
  if (has_bias) bias = add.uniform("bias", {out}, in / options.groups * taps);
}

// PyTorch takes the fan-in from the weight's second axis here too.
ConvTranspose1d::ConvTranspose1d(Parameters& weights, const std::string& name, int64_t in,
                                 int64_t out, int64_t taps, ConvTranspose1dOptions settings,
                                 bool has_bias)
    : label(name), options(std::move(settings)) {
  const Builder add("ConvTranspose1d", weights, name, {"weight", "bias"},
                    {in, out, taps, options.stride, options.dilation, options.groups});
  add.require_undefined(options.bias);
  for (const int64_t channels : {in, out}) add.require_groups(channels, options.groups);
  weight = add.uniform("weight", {in, out / options.groups, taps}, out / options.groups * taps);
  if (has_bias) bias = add.uniform("bias", {out}, out / options.groups * taps);
}

Lstm::Lstm(Parameters& weights, const std::string& name, int64_t in, int64_t hidden)
    : label(name), cell(gated_weights("Lstm", weights, name, 4, in, hidden)) {}

Gru::Gru(Parameters& weights, const std::string& name, int64_t in, int64_t hidden)
    : label(name), cell(gated_weights("Gru", weights, name, 3, in, hidden)) {}

LayerNorm::LayerNorm(Parameters& weights, const std::string& name, int64_t size, double epsilon)
    : label(name), eps(epsilon) {
  const Builder add("LayerNorm", weights, name, {"weight", "bias"}, {size});
  weight = add.constant("weight", size, 1);
  bias = add.constant("bias", size, 0);
}

GroupNorm::GroupNorm(Parameters& weights, const std::string& name, int64_t group_count,
                     int64_t channels, double epsilon)
    : label(name), groups(group_count), eps(epsilon) {
  const Builder add("GroupNorm", weights, name, {"weight", "bias"}, {groups, channels});
  add.require_groups(channels, groups);
  weight = add.constant("weight", channels, 1);
  bias = add.constant("bias", channels, 0);
}

Prelu::Prelu(Parameters& weights, const std::string& name, int64_t channels, double slope)
    : label(name),
      weight(Builder("Prelu", weights, name, {"weight"}, {channels})
                 .constant("weight", channels, slope)) {}

Tensor Linear::operator()(const Tensor& x) const {
  const Label here(label);
  return linear(x, weight, bias);
}

Tensor Conv1d::operator()(const Tensor& x) const {
  const Label here(label);
  return conv1d(x, weight, with_bias(options, bias));
}

Filtered Conv1d::operator()(const Tensor& x, const Tensor& state) const {
  const Label here(label);
  return causal_conv1d(x, weight, state, with_bias(options, bias));
}

Tensor ConvTranspose1d::operator()(const Tensor& x) const {
  const Label here(label);
  return conv_transpose1d(x, weight, with_bias(options, bias));
}

Filtered ConvTranspose1d::operator()(const Tensor& x, const Tensor& state) const {
  const Label here(label);
  return causal_conv_transpose1d(x, weight, state, with_bias(options, bias));
}

Filtered Lstm::operator()(const Tensor& x, const Tensor& state) const {
  const Label here(label);
  return lstm(x, cell, state);
}

Filtered Gru::operator()(const Tensor& x, const Tensor& state) const {
  const Label here(label);
  return gru(x, cell, state);
}

Tensor LayerNorm::operator()(const Tensor& x) const {
  const Label here(label);
  return layer_norm(x, weight, bias, eps);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  const Label here(label);
  return group_norm(x, groups, weight, bias, eps);
}

Tensor Prelu::operator()(const Tensor& x) const {
  const Label here(label);
  return prelu(x, weight);
}

}  // namespace reel::nn
