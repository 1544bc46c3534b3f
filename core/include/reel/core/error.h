#pragma once

#include <stdexcept>

namespace reel {

/// What every mistake throws, in every build type, before any tensor is changed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace reel
