// Audio files, through libsndfile. This is an optional component: link reel::audio.
#pragma once

#include <reel/core/tensor.h>

#include <filesystem>

namespace reel {

struct Audio {
  Tensor samples;  ///< Float32 [channels, T], where full scale is 1
  int sample_rate = 0;
};

/// Reads whatever libsndfile does, such as WAV, AIFF, FLAC, Ogg and MP3, whatever the file's name.
/// It throws, naming the cause, for a file that is missing, empty, truncated, unfinished or not
/// audio.
Audio load_audio(const std::filesystem::path& path, Device device = Device::cpu());

/// The samples may be [T] too, of any real dtype and on any device. The extension chooses the
/// format: 32-bit float for wav, w64, rf64, aif, aiff, aifc, caf and au; 24 bits for flac; and the
/// lossy ogg, opus and mp3. Nothing clips, so flac refuses a sample beyond full scale. After any
/// failure, an existing file is whole.
void save_audio(const std::filesystem::path& path, const Audio& audio);

}  // namespace reel
