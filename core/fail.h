#pragma once

#include <reel/core/error.h>

#include <cstdio>
#include <mutex>
#include <sstream>
#include <string>

#include "core/label.h"
#include "core/platform/compiler.h"

namespace reel::detail {

template <class Part>
void write_part(std::ostream& text, const Part& part) {
  if constexpr (requires { part.u8string(); }) {
    // Windows cannot write every path in its narrow encoding.
    const std::u8string name = part.u8string();
    text << '"' << std::string(name.begin(), name.end()) << '"';
  } else {
    text << part;
  }
}

template <class... Parts>
REEL_COLD std::string join(const Parts&... parts) {
  std::ostringstream text;
  (write_part(text, parts), ...);
  return text.str();
}

/// Throws "op: parts...", and the current Label.
template <class... Parts>
[[noreturn]] REEL_COLD void fail(const char* op, const Parts&... parts) {
  throw Error(with_label(join(op, ": ", parts...)));
}

/// Prints "op: text" to the standard error stream.
inline void warn(const char* op, const std::string& text) {
  std::fprintf(stderr, "reel: warning: %s: %s\n", op, text.c_str());
}

/// The same, the first time that it is called with `once`.
inline void warn(std::once_flag& once, const char* op, const char* text) {
  std::call_once(once, [&] { warn(op, text); });
}

}  // namespace reel::detail
