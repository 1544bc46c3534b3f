// libsndfile quietly reads whatever is left of a damaged file, so its container is checked apart.
#pragma once

#include <filesystem>

namespace reel::detail {

enum class Damage {
  None,
  Truncated,
  Unfinished,  ///< more samples follow than the header states, as a recorder that crashed leaves it
  Unstated,    ///< the same, where the header states none at all
};

/// Knows WAV, RF64, W64, AIFF, CAF, AU and Ogg.
Damage find_damage(const std::filesystem::path& path);

}  // namespace reel::detail
