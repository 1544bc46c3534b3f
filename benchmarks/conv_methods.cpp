// How near Auto comes to the best method. A method that is already far behind, and can only fall
// further with more taps, is left out.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "workloads.h"

namespace {

constexpr reel::Method kMethods[] = {reel::Method::Direct, reel::Method::Gemm, reel::Method::Fft};
constexpr double kFarBehind = 4;
constexpr int64_t kMostWeights = 1 << 24;

double worst_ratio_over_taps(int64_t channels, int64_t groups) {
  const reel::Options options{.device = reel::Device::best()};
  const int64_t batch = 4, count = std::max<int64_t>(2048, 65536 / channels);
  bool is_out[std::size(kMethods)] = {};
  double worst = 0;
  for (const int64_t taps : {3, 7, 15, 31, 63, 128, 256, 512, 1024, 4096, 16384, 65536}) {
    if (channels * channels / groups * taps > kMostWeights) break;
    const auto x = reel::randn({batch, channels, count + taps - 1}, options);
    const auto weight = reel::randn({channels, channels / groups, taps}, options);
    const reel::Method chosen = reel::conv1d_method(x, weight, {.groups = groups});
    double times[std::size(kMethods)], of_auto = 0;
    for (size_t i = 0; i < std::size(kMethods); ++i) {
      const auto work = [&] { reel::conv1d(x, weight, {.groups = groups, .method = kMethods[i]}); };
      times[i] = is_out[i] && kMethods[i] != chosen ? INFINITY : median_microseconds(work, 0.05);
      if (kMethods[i] == chosen) of_auto = times[i];
    }
    const double best = std::ranges::min(times);
    for (int i = 0; i < 2; ++i) is_out[i] = times[i] > kFarBehind * times[2];
    std::ostringstream name;
    name << chosen;
    std::printf("| %ld | %ld | %ld | %.0f | %.0f | %.0f | %s | %.2f |\n", channels, groups, taps,
                times[0], times[1], times[2], name.str().c_str(), of_auto / best);
    worst = std::max(worst, of_auto / best);
  }
  return worst;
}

}  // namespace

void compare_conv_methods() {
  std::printf(
      "| Channels | Groups | Taps | Direct us | Gemm us | Fft us | Auto | Auto / best "
      "|\n|--:|--:|--:|--:|--:|--:|---|--:|\n");
  double worst = 0;
  for (const int64_t channels : {1, 2, 4, 16, 64, 256}) {
    worst = std::max(worst, worst_ratio_over_taps(channels, 1));
    if (channels > 1) worst = std::max(worst, worst_ratio_over_taps(channels, channels));
  }
  std::printf("\nAuto takes at most %.2f times the best method's time.\n", worst);
}
