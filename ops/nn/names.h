#pragma once

#include <reel/core/tensor.h>

namespace reel::detail {

/// `; the nearest is "NAME"`, to end an error's message with, or nothing if there are no names.
std::string offer_nearest(const std::string& name, const NamedTensors& known);

}  // namespace reel::detail
