// What this machine can do at best, measured on the spot.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "workloads.h"

#define HWY_TARGET_INCLUDE "benchmarks/limits.cpp"
#include "kernels/support/cpu/each_target.h"

HWY_BEFORE_NAMESPACE();
namespace limits::HWY_NAMESPACE {

// Returns how many multiply-adds of doubles it did.
double multiply_add(double factor) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr int kChains = 12, kTurns = 1 << 21;
  const hn::ScalableTag<double> d;
  hn::Vec<decltype(d)> chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = hn::Set(d, i);
  for (int turn = 0; turn < kTurns; ++turn) {
    REEL_SIMD_UNROLL
    for (auto& chain : chains) chain = hn::MulAdd(chain, hn::Set(d, factor), hn::Set(d, 1));
  }
  REEL_SIMD_UNROLL
  for (const auto& chain : chains) benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(d, chain)));
  return static_cast<double>(hn::Lanes(d)) * kChains * kTurns;
}

}  // namespace limits::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limits {

HWY_EXPORT(multiply_add);

double multiply_add_on_all_cores() {
  std::vector<std::jthread> others(reel::num_threads() - 1);
  for (std::jthread& other : others)
    other = std::jthread([] { HWY_DYNAMIC_DISPATCH(multiply_add)(0.5); });
  return HWY_DYNAMIC_DISPATCH(multiply_add)(0.5) * reel::num_threads();
}

}  // namespace limits

double median_microseconds(const std::function<void()>& work, double seconds) {
  using Clock = std::chrono::steady_clock;
  const reel::Device device = reel::Device::best();
  std::vector<double> times;
  double total = 0;
  while (times.size() < 3 || total < seconds * 1e6) {
    const auto start = Clock::now();
    work();
    reel::synchronize(device);
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double copy_microseconds(int64_t bytes) {
  const reel::Tensor source = reel::ones({bytes / 8}, {.device = reel::Device::best()});
  return median_microseconds([&] { reel::clone(source); }, 0.03);
}

double arithmetic_microseconds(double products, bool is_wide) {
  if (products == 0 || reel::Device::best().is_cuda()) return 0;
  double done = 0;
  const double time =
      median_microseconds([&] { done = limits::multiply_add_on_all_cores(); }, 0.02);
  return time * products / done / (is_wide ? 1 : 2);
}
#endif
