#pragma once

#include <limits>
#include <type_traits>

namespace reel::detail {

/// The widest type that the processor and the C library compute in. Elsewhere than on x86, and on
/// Windows, long double is double under another name, or is done in software.
#ifdef _WIN32
using WidestFloat = double;
#else
using WidestFloat =
    std::conditional_t<std::numeric_limits<long double>::digits == 64, long double, double>;
#endif

}  // namespace reel::detail
