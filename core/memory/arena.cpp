#include "core/memory/arena.h"

#include <algorithm>
#include <map>

#include "core/number.h"

namespace reel::detail {
namespace {

int64_t padded(const Lifetime& lifetime) { return round_up(lifetime.bytes, kArenaAlignment); }

}  // namespace

// Largest first, each at the lowest offset that is free for its whole life. That is quadratic, so a
// very long program is planned in batches, each stacked on the one before.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes) {
  constexpr size_t kBatch = 2048;
  ArenaPlan plan{std::vector<int64_t>(lifetimes.size(), ArenaPlan::kElsewhere), 0};
  std::vector<size_t> order;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].first <= lifetimes[i].last) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-padded(lifetimes[i]), i); });

  std::vector<size_t> placed;  // by offset
  int64_t floor = 0;
  for (const size_t i : order) {
    if (placed.size() == kBatch) {
      placed.clear();
      floor = plan.bytes;
    }
    int64_t offset = floor;
    for (const size_t other : placed) {
      if (lifetimes[other].last < lifetimes[i].first || lifetimes[i].last < lifetimes[other].first)
        continue;
      if (offset + padded(lifetimes[i]) <= plan.offsets[other]) break;
      offset = std::max(offset, plan.offsets[other] + padded(lifetimes[other]));
    }
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + padded(lifetimes[i]));
    placed.insert(
        std::ranges::upper_bound(placed, offset, {}, [&](size_t k) { return plan.offsets[k]; }), i);
  }
  return plan;
}

int64_t peak_live_bytes(const std::vector<Lifetime>& lifetimes) {
  std::map<int64_t, int64_t> changes;
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.first > lifetime.last) continue;
    changes[lifetime.first] += padded(lifetime);
    changes[lifetime.last + 1] -= padded(lifetime);
  }
  int64_t live = 0, peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

}  // namespace reel::detail
