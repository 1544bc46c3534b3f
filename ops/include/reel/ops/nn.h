// A model's weights by name, and layers that hold theirs. docs/tutorial.md shows them in a loop.
#pragma once

#include <reel/ops/convolution.h>
#include <reel/ops/recurrent.h>

namespace reel::nn {

/// Weights by name, in the order in which they were added.
class Parameters {
 public:
  /// The dtype must be floating.
  explicit Parameters(Options options = {});

  /// A parameter that starts as `start`, in this dtype and on this device. A complex start stays
  /// complex. A name that is taken throws.
  Tensor add(const std::string& name, const Tensor& start);
  /// An unknown name throws, and the message offers the nearest.
  Tensor operator[](const std::string& name) const;
  /// assign(weights.named(), load_safetensors(path)) loads a PyTorch state_dict.
  const NamedTensors& named() const { return named_; }
  operator Tensors() const { return in_order_; }
  Options options() const { return options_; }

 private:
  Options options_;
  NamedTensors named_;
  Tensors in_order_;
};

// Each layer adds its weights under PyTorch's names, such as NAME.weight, with PyTorch's shapes and
// starting distributions. It calls its op under a Label of its name. Copies share their weights.

struct Linear {
  Linear(Parameters& weights, const std::string& name, int64_t in, int64_t out,
         bool has_bias = true);
  Tensor operator()(const Tensor& x) const;

  std::string label;
  Tensor weight, bias;
};

/// The options must not hold a bias, as the layer makes its own.
struct Conv1d {
  Conv1d(Parameters& weights, const std::string& name, int64_t in, int64_t out, int64_t taps,
         Conv1dOptions settings = {}, bool has_bias = true);
  Tensor operator()(const Tensor& x) const;
  /// causal_conv1d
  Filtered operator()(const Tensor& x, const Tensor& state) const;

  std::string label;
  Tensor weight, bias;
  Conv1dOptions options;
};

struct ConvTranspose1d {
  ConvTranspose1d(Parameters& weights, const std::string& name, int64_t in, int64_t out,
                  int64_t taps, ConvTranspose1dOptions settings = {}, bool has_bias = true);
  Tensor operator()(const Tensor& x) const;
  /// causal_conv_transpose1d
  Filtered operator()(const Tensor& x, const Tensor& state) const;

  std::string label;
  Tensor weight, bias;
  ConvTranspose1dOptions options;
};

/// One layer with the batch first, as NAME.weight_ih_l0, weight_hh_l0, bias_ih_l0 and bias_hh_l0.
struct Lstm {
  Lstm(Parameters& weights, const std::string& name, int64_t in, int64_t hidden);
  Filtered operator()(const Tensor& x, const Tensor& state = {}) const;

  std::string label;
  RecurrentWeights cell;
};

struct Gru {
  Gru(Parameters& weights, const std::string& name, int64_t in, int64_t hidden);
  Filtered operator()(const Tensor& x, const Tensor& state = {}) const;

  std::string label;
  RecurrentWeights cell;
};

struct LayerNorm {
  LayerNorm(Parameters& weights, const std::string& name, int64_t size, double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

  std::string label;
  Tensor weight, bias;
  double eps;
};

struct GroupNorm {
  GroupNorm(Parameters& weights, const std::string& name, int64_t group_count, int64_t channels,
            double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

  std::string label;
  Tensor weight, bias;
  int64_t groups;
  double eps;
};

struct Prelu {
  Prelu(Parameters& weights, const std::string& name, int64_t channels = 1, double slope = 0.25);
  Tensor operator()(const Tensor& x) const;

  std::string label;
  Tensor weight;
};

}  // namespace reel::nn
