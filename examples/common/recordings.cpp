#include "common/recordings.h"

#include <algorithm>
#include <iostream>

namespace {

std::vector<double> channel_powers(const Audio& audio) {
  return reel::var(reel::cast(audio.samples, reel::DType::Float64), 1).to_vector<double>();
}

void require_sound(const Audio& audio, const std::string& name) {
  if (frames_of(audio) < 16)
    throw std::runtime_error(name + ": the recording is too short; 16 frames are the least");
  if (std::ranges::max(channel_powers(audio)) == 0)
    throw std::runtime_error(name + ": the recording is silent, so there is nothing to fit");
}

// One cable into a stereo interface leaves only hiss on the other channel.
void drop_silent_channels(Audio& audio, const std::filesystem::path& path) {
  const std::vector<double> powers = channel_powers(audio);
  const double least = 1e-4 * std::ranges::max(powers);
  reel::Tensors kept;
  for (int64_t channel = 0; channel < channels_of(audio); ++channel) {
    if (powers[channel] >= least) {
      kept.push_back(reel::select(audio.samples, 0, channel));
    } else {
      std::cout << "channels: leaving out silent channel " << channel + 1 << " of " << path.string()
                << '\n';
    }
  }
  audio.samples = reel::stack(kept, 0);
}

}  // namespace

Audio read_recording(const std::filesystem::path& path) {
  Audio audio = reel::load_audio(path);
  if (frames_of(audio) == 0)
    throw std::runtime_error(path.string() + ": the file is empty: it holds no samples");
  if (!reel::min(reel::isfinite(audio.samples)).item<bool>())
    throw std::runtime_error(path.string() + ": some samples are NaN or infinite");
  return audio;
}

Recordings read_recordings(const std::filesystem::path& input_path,
                           const std::filesystem::path& target_path) {
  Audio input = read_recording(input_path), target = read_recording(target_path);
  const auto contrast = [&](int64_t first, int64_t second) {
    return input_path.string() + " has " + std::to_string(first) + " and " + target_path.string() +
           " has " + std::to_string(second);
  };
  if (input.sample_rate != target.sample_rate) {
    throw std::runtime_error(
        "the sample rates differ: " + contrast(input.sample_rate, target.sample_rate) +
        " Hz; resample one of them");
  }
  require_sound(input, input_path.string());
  require_sound(target, target_path.string());
  if (channels_of(input) == channels_of(target)) return {input, target};

  if (channels_of(input) == 1) {
    drop_silent_channels(target, target_path);
    input.samples = reel::broadcast_to(input.samples, {channels_of(target), frames_of(input)});
    std::cout << "channels: the mono input feeds each channel of the target\n";
  } else if (channels_of(target) == 1) {
    drop_silent_channels(input, input_path);
    input.samples = reel::mean(input.samples, 0, true);
    require_sound(input, input_path.string() + ", mixed to mono");
    std::cout << "channels: the input is mixed to mono, like the target\n";
  } else {
    throw std::runtime_error("the channel counts differ, and neither is mono: " +
                             contrast(channels_of(input), channels_of(target)));
  }
  return {input, target};
}
