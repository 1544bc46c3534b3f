// Neural Amp Modeler's files: JSON with a description of the network and its weights in one list.
#pragma once

#include <filesystem>

#include "network.h"

struct NamModel {
  /// Makes a step for a Processor with that many channels, as if silence had come before.
  std::function<std::function<reel::Tensor(const reel::Tensor&)>(int64_t channels)> streaming;
  int sample_rate;
};

/// A WaveNet or an LSTM. Of a container, it takes the largest network. A file that states no sample
/// rate has 48 kHz. Throws, naming the cause, for a broken file or a field that it cannot play.
NamModel read_nam(const std::filesystem::path& path);

/// An A2 network, with the loudness and the gain by which players level it.
void write_nam(const std::filesystem::path& path, const Amp& amp, int sample_rate);
