// Whole models, written with ordinary ops as a user would write them. models.py has the same in
// PyTorch and JAX.
#pragma once

#include <reel/reel.h>

struct Model {
  std::string name;
  /// The data, and the weights under names that start with "p.".
  reel::NamedTensors (*make_tensors)();
  reel::Tensor (*loss)(reel::NamedTensors&);
};

std::vector<Model> all_models();
/// Those that have a budget on a GPU. The loop models are the last of them.
std::vector<Model> whole_models();
std::vector<Model> loop_models();
std::vector<Model> research_models();
/// Past the size of lstm's own GPU kernels.
Model wide_lstm();

// On the best device.
reel::Tensor normal(const reel::Shape& shape, double scale = 1);
reel::Tensor constant(double value, const reel::Shape& shape);
/// Scaled by its fan-in.
reel::Tensor weight(const reel::Shape& shape);
reel::NamedTensors gated_tensors(int64_t gates, int64_t batch, int64_t units = 32);
/// The state is the four stages, and then the tanh of each.
reel::Scanned moog_ladder(const reel::Tensor& x, const reel::Tensor& g, const reel::Tensor& r,
                          const reel::Tensors& state);

/// What Mamba's selective scan takes: dt and u [B, T, E], b and c [B, T, N], and a [E, N].
struct Selection {
  reel::Tensor dt, u, b, c, a;
};
/// The loss of one block on x [B, T, D], with 16 states for each of 2 D channels.
reel::Tensor mamba_block(reel::NamedTensors& t,
                         const std::function<reel::Tensor(const Selection&)>& select);
reel::NamedTensors mamba_tensors();

/// Forward, backward and Adam, giving the loss. Audits are off.
using ModelStep = reel::Graphed<std::function<reel::Tensor()>>;
ModelStep training_step(const Model& model, reel::NamedTensors tensors, bool profile);

/// Prints a table. False if their bits differ, or nothing could be generated.
bool compare_generated_with_interpreted();
