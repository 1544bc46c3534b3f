// An LV2 plug-in that plays a fitted ladder filter. To make your own, change the ports and step(),
// and describe the ports in make_bundle.cpp.
#include <lv2/core/lv2.h>

#include <cstdio>

#include "ladder.h"

namespace {

using reel::Tensor;
using reel::Tensors;

enum Port : uint32_t { In, Out, Drive, Cutoff, Resonance, PortCount };

class Plugin {
 public:
  Plugin(double sample_rate, const std::filesystem::path& bundle)
      : sample_rate_(sample_rate),
        fitted_(load_ladder(bundle / "ladder.safetensors")),
        processor_([this](const Tensor& block) { return step(block); }, {.max_block = 256}) {}

  void connect(uint32_t port, void* data) {
    if (port < PortCount) ports_[port] = static_cast<float*>(data);
  }

  void activate() {
    processor_.reset();
    has_played_ = false;
  }

  void run(uint32_t frames) {
    constexpr double kGlideSeconds = 0.005;
    drive_.set(knob(Drive, fitted_.drive, 1e6));
    cutoff_.set(cutoff_of(knob(Cutoff, fitted_.hertz, 1e9), sample_rate_));
    resonance_.set(knob(Resonance, fitted_.resonance, 4));
    // The first block starts at the knobs, and later ones glide to them.
    decay_.set(has_played_ ? std::exp(-1 / (kGlideSeconds * sample_rate_)) : 0);
    has_played_ |= frames > 0;
    processor_.process(&ports_[In], &ports_[Out], frames);
  }

 private:
  double knob(Port port, double otherwise, double highest) const {
    if (ports_[port] == nullptr || std::isnan(*ports_[port])) return otherwise;
    return std::clamp<double>(*ports_[port], 0, highest);
  }

  Tensor step(const Tensor& block) const {
    const Tensor knobs = reel::concat({drive_.value(), cutoff_.value(), resonance_.value()}, 0);
    const reel::Filtered smooth =
        reel::ema(reel::broadcast_to(knobs, {3, block.shape()[1]}), decay_.value(), glided_);
    reel::assign(glided_, smooth.state);
    const Tensors now = reel::chunk(smooth.y, 3, 0);
    const auto cell = [](const Tensors& x, const Tensors& s) {
      return ladder_step(x[0], x[1], x[2], s);
    };
    const reel::Scanned result =
        reel::scan(cell, {block * now[0], now[1], now[2]}, reel::unbind(stages_));
    reel::assign(stages_, reel::stack(result.state, 0));
    return result.y[0];
  }

  double sample_rate_;
  LadderSettings fitted_;
  float* ports_[PortCount] = {};
  bool has_played_ = false;
  reel::Control drive_{reel::zeros({1, 1})}, cutoff_{reel::zeros({1, 1})},
      resonance_{reel::zeros({1, 1})}, decay_{reel::zeros({})};
  Tensor glided_ = reel::zeros({3, 1}, {reel::DType::Float64}), stages_ = reel::zeros({8, 1});
  reel::Processor processor_;  // last, as its step uses all of the above
};

Plugin& plugin(LV2_Handle handle) { return *static_cast<Plugin*>(handle); }

LV2_Handle instantiate(const LV2_Descriptor* /*descriptor*/, double sample_rate, const char* bundle,
                       const LV2_Feature* const* /*features*/) try {
  return new Plugin(sample_rate, bundle);
} catch (const std::exception& error) {
  std::fprintf(stderr, "reel-ladder: %s\n", error.what());
  return nullptr;
}

}  // namespace

LV2_SYMBOL_EXPORT const LV2_Descriptor* lv2_descriptor(uint32_t index) {
  static constexpr LV2_Descriptor kLadder{
      .URI = "urn:reel:ladder",
      .instantiate = instantiate,
      .connect_port = [](LV2_Handle handle, uint32_t port,
                         void* data) { plugin(handle).connect(port, data); },
      .activate = [](LV2_Handle handle) { plugin(handle).activate(); },
      .run = [](LV2_Handle handle, uint32_t frames) { plugin(handle).run(frames); },
      .cleanup = [](LV2_Handle handle) { delete &plugin(handle); }};
  return index == 0 ? &kLadder : nullptr;
}
