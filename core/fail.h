#pragma once

#include <reel/core/error.h>

#include <sstream>
#include <string>

namespace reel::detail {

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Throws "op: parts...".
template <class... Parts>
[[noreturn, gnu::cold]] void fail(const char* op, const Parts&... parts) {
  throw Error(join(op, ": ", parts...));
}

}  // namespace reel::detail
