#pragma once

#include <reel/reel.h>

#include <filesystem>

struct Audio {
  reel::Tensor samples;  // Float32 [channels, frames], on the CPU
  int sample_rate = 0;

  int64_t channels() const { return samples.shape()[0]; }
  int64_t frames() const { return samples.shape()[1]; }
};

/// Throws, naming the cause, for a file that is missing, empty, truncated or not audio.
Audio read_audio(const std::filesystem::path& path);

/// As 32-bit float, so nothing clips.
void write_wav(const std::filesystem::path& path, const Audio& audio);
