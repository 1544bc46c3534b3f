#pragma once

namespace reel::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

}  // namespace reel::detail::cuda
