// A ladder filter, as fit_ladder learns it and the plug-in plays it.
#pragma once

#include <reel/reel.h>

#include <cmath>
#include <numbers>

/// One step of Huovilainen's model of the Moog filter. The state is four stages, and then the tanh
/// of each. The cutoff is the share of the way that a stage goes in one sample.
inline reel::Scanned ladder_step(const reel::Tensor& x, const reel::Tensor& cutoff,
                                 const reel::Tensor& resonance, reel::Tensors s) {
  reel::Tensor in = reel::tanh(x - resonance * s[3]);
  for (int i = 0; i < 4; ++i) {
    s[i] = s[i] + cutoff * (in - s[4 + i]);
    in = s[4 + i] = reel::tanh(s[i]);
  }
  return {{s[3]}, s};
}

inline double hertz_of(double cutoff, double sample_rate) {
  return -std::log1p(-cutoff) * sample_rate / (2 * std::numbers::pi);
}
inline double cutoff_of(double hertz, double sample_rate) {
  return -std::expm1(-2 * std::numbers::pi * hertz / sample_rate);
}

struct LadderSettings {
  double drive, hertz, resonance;
};

/// From what fit_ladder saves. Throws, naming the cause, for any other file.
inline LadderSettings load_ladder(const std::filesystem::path& path) {
  const reel::NamedTensors saved = reel::load_safetensors(path);
  const auto number = [&](const std::string& name, double lowest, double highest) {
    const auto found = saved.find(name);
    const double value =
        found != saved.end() && found->second.numel() == 1 ? found->second.item<double>() : NAN;
    if (value >= lowest && value <= highest) return value;
    throw std::runtime_error(path.string() + " is not a model from fit_ladder: its \"" + name +
                             "\" is missing or out of range");
  };
  return {number("drive", 0, 1e6),
          hertz_of(number("cutoff", 0, 1 - 1e-9), number("sample_rate", 1, 1e7)),
          number("resonance", 0, 4)};
}
