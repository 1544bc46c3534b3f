#include "common/resume.h"

reel::NamedTensors resume_from(const std::filesystem::path& path,
                               const reel::nn::Parameters& weights, reel::Optimizer& optimizer,
                               const std::string& old_prefix,
                               const std::vector<std::string>& extras) {
  reel::NamedTensors saved = reel::load_safetensors(path);
  const bool is_old = saved.contains("rng");
  for (const std::string& name : extras) {
    if (!saved.contains(is_old ? name : "extra." + name))
      throw std::runtime_error(path.string() + " is not a checkpoint of this program: it has no '" +
                               name + "'");
  }
  if (!is_old) return reel::load_checkpoint(path, weights, optimizer);
  reel::NamedTensors numbered;
  for (const reel::Tensor& weight : reel::Tensors(weights))
    numbered.emplace(std::to_string(numbered.size()), weight);
  reel::assign(saved.contains(old_prefix + "0") ? numbered : weights.named(),
               reel::strip_prefix(old_prefix, saved));
  optimizer.load_state(reel::strip_prefix("adam.", saved));
  reel::set_rng_state(saved.at("rng"), weights.options().device);
  return saved;
}
