// The file holds weight.NAME; RULE.PART.NAME for each weight that is trained, such as
// adam.exp_avg.head.bias; generator.cpu and generator.weights; extra.NAME; and the format's number.
#include <reel/ops/checkpoint.h>
#include <reel/ops/creation.h>
#include <reel/ops/files.h>
#include <reel/ops/random.h>

#include "core/tensor/impl.h"
#include "kernels/optimizer/update/update.h"
#include "ops/arguments.h"
#include "ops/array/generator.h"
#include "ops/nn/names.h"
#include "ops/optimize/optimizer_state.h"

namespace reel {

using namespace detail;

namespace {

constexpr const char *kFormatName = "reel.checkpoint", *kExtraPrefix = "extra.";
constexpr int64_t kFormat = 1;

// The tensors themselves. Weights of one group share that of their settings.
NamedTensors all_of_run(const char* op, const nn::Parameters& weights, const Optimizer& optimizer) {
  refuse_while_recording(op, "use a checkpoint", "Call it between steps");
  const OptimizerState& state = OptimizerState::of(optimizer);
  std::map<const TensorImpl*, std::string> names;
  for (const auto& [name, weight] : weights.named()) names[&impl_of(weight)] = name;
  const bool is_sgd = state.rule == UpdateRule::Sgd;
  const char* rule = is_sgd ? "sgd." : state.rule == UpdateRule::Adam ? "adam." : "adamw.";
  NamedTensors all = with_prefix("weight.", weights.named());
  for (size_t i = 0; i < state.parameters.size(); ++i) {
    const auto name = names.find(&impl_of(state.parameters[i]));
    if (name == names.end())
      fail(op, "the optimizer's parameter ", i, ", of shape ", state.parameters[i].shape(),
           ", is not among the weights; make it with their add()");
    for (const auto& [part, tensor] :
         {std::pair{"step.", state.steps[i]},
          {"settings.", state.own_settings[i]},
          {is_sgd ? "momentum_buffer." : "exp_avg.", state.averages[0][i]},
          {"exp_avg_sq.", state.averages[1][i]}}) {
      if (tensor.defined()) all[join(rule, part, name->second)] = tensor;
    }
  }
  // Where both are one generator, the later name wins.
  all["generator.cpu"] = generator_state(Device::cpu());
  all["generator.weights"] = generator_state(weights.options().device);
  return all;
}

NamedTensors without_any_of(NamedTensors tensors, const NamedTensors& others) {
  std::erase_if(tensors, [&](const auto& each) { return others.contains(each.first); });
  return tensors;
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const nn::Parameters& weights,
                     const Optimizer& optimizer, const NamedTensors& extra) {
  NamedTensors all = all_of_run("save_checkpoint", weights, optimizer);
  for (const auto& [name, tensor] : extra) {
    if (!tensor.defined()) fail("save_checkpoint", "extra \"", name, "\" is an undefined tensor");
    all[kExtraPrefix + name] = tensor;
  }
  all[kFormatName] = full({}, kFormat, {DType::Int64});
  save_safetensors(path, all);
}

NamedTensors load_checkpoint(const std::filesystem::path& path, const nn::Parameters& weights,
                             Optimizer& optimizer) {
  const NamedTensors run = all_of_run("load_checkpoint", weights, optimizer);
  const auto refuse = [&](const auto&... cause) {
    fail("load_checkpoint", path.string(), cause...);
  };
  NamedTensors saved = load_safetensors(path);
  const auto format = saved.extract(kFormatName);
  if (format.empty() || format.mapped().numel() != 1 || format.mapped().dtype() != DType::Int64)
    refuse(
        " was not written by save_checkpoint. Open it with load_safetensors, assign and "
        "load_state");
  if (format.mapped().item<int64_t>() != kFormat)
    refuse(" has format ", format.mapped().item<int64_t>(), ", which needs a newer reel");
  NamedTensors extra = strip_prefix(kExtraPrefix, saved);
  saved = without_any_of(std::move(saved), with_prefix(kExtraPrefix, extra));

  // In reverse, the weights come before the optimizer's state, whose faults would follow from
  // theirs.
  const NamedTensors missing = without_any_of(run, saved), unknown = without_any_of(saved, run);
  if (!missing.empty())
    refuse(" lacks \"", missing.rbegin()->first, '"',
           offer_nearest(missing.rbegin()->first, unknown));
  if (!unknown.empty()) refuse(" has \"", unknown.rbegin()->first, "\", which this run lacks");
  std::map<const TensorImpl*, std::string> first_names;
  for (auto each = run.rbegin(); each != run.rend(); ++each) {
    const auto& [name, tensor] = *each;
    const Tensor& values = saved.at(name);
    if (values.shape() != tensor.shape() || values.dtype() != tensor.dtype())
      refuse(" has \"", name, "\" as ", values.dtype(), " of shape ", values.shape(),
             ", and this run as ", tensor.dtype(), " of shape ", tensor.shape());
    const auto [first, is_new] = first_names.try_emplace(&impl_of(tensor), name);
    if (!is_new && is_floating(values.dtype()) &&
        values.to_vector<double>() != saved.at(first->second).to_vector<double>())
      refuse(" has other values for \"", name, "\" than for \"", first->second,
             "\", which this optimizer keeps in one group");
  }
  for (auto& [name, tensor] : extra) tensor = to(tensor, weights.options().device);
  assign(run, saved);
  return extra;
}

}  // namespace reel
