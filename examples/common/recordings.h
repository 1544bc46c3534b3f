#pragma once

#include <reel/audio.h>
#include <reel/reel.h>

using reel::Audio;

inline int64_t channels_of(const Audio& audio) { return audio.samples.shape()[0]; }
inline int64_t frames_of(const Audio& audio) { return audio.samples.shape()[1]; }

/// Throws, naming the cause, for a file without samples or with some that are not finite.
Audio read_recording(const std::filesystem::path& path);

/// The sound before and after an effect, with one sample rate and channel count.
struct Recordings {
  Audio input, target;
};

/// A mono input feeds each channel of the target that is not silent, and for a mono target the
/// input is mixed down. Throws, naming the file and the cause, if the two cannot be compared.
Recordings read_recordings(const std::filesystem::path& input_path,
                           const std::filesystem::path& target_path);
