#include "core/launch/fault.h"

#include <bit>
#include <iomanip>

#include "core/fail.h"

namespace reel::detail {

void Fault::raise(const char* suffix) const {
  std::string text = std::bit_cast<const char*>(message);
  for (const auto& [name, number] : {std::pair<std::string, double>{"{value}", value},
                                     {"{position}", position},
                                     {"{limit}", limit}}) {
    if (const size_t at = text.find(name); at != std::string::npos)
      text.replace(at, name.size(), join(std::setprecision(15), number));
  }
  // A GPU's fault is found later, under whichever label is then open.
  throw RefusedValue(with_label(join(std::bit_cast<const char*>(op), ": ", text, suffix),
                                *suffix == '\0' ? current_label() : nullptr));
}

}  // namespace reel::detail
