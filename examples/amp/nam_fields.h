// Reading the fields of a .nam file. Each refusal is a std::invalid_argument that names the cause.
#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "network.h"

using Json = nlohmann::json;

inline constexpr int64_t kMostChannels = 256, kMostLayers = 256, kMostReach = 1 << 18;

[[noreturn]] inline void refuse_as_broken(const std::string& cause) {
  throw std::invalid_argument("the file is broken: " + cause);
}
[[noreturn]] inline void refuse_as_other(const std::string& cause) {
  throw std::invalid_argument("this network cannot be played: " + cause);
}

// A field that is not understood may change the sound, so it is never passed over.
inline void allow_only(const Json& object, const std::set<std::string>& names,
                       const std::string& place) {
  for (const auto& [name, value] : object.items()) {
    if (!names.contains(name) && !value.is_null())
      refuse_as_other("its " + place + " has the unknown field " + Json(name).dump());
  }
}

inline int64_t size_from(const Json& value, const std::string& name, int64_t most) {
  if (!value.is_number_integer() || value < 1 || value > most)
    refuse_as_broken(name + " must be a whole number from 1 to " + std::to_string(most));
  return value;
}

/// What newer WaveNets may vary and these do not, by JSON pointer.
std::map<std::string, Json> fixed_settings();

/// The stacks that a WaveNet's config describes.
std::vector<StackShape> wavenet_of(const Json& config);
