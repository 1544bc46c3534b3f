// Counts the memory that kernels move. They are compiled with ThreadSanitizer's instrumentation,
// and the hooks at the end of this file stand in for its runtime, so each load and store reports
// here.
#include <algorithm>
#include <bitset>
#include <unordered_map>
#include <utility>

#include "tests/emulator/machine.h"

namespace emulator {
namespace {

constexpr uintptr_t kSectorBytes = 32, kSectorsInPage = 1 << 15;

struct Trace {
  Tracing mode = Tracing::Off;
  std::vector<Launch> launches;
  std::unordered_map<uintptr_t, std::bitset<kSectorsInPage>>
      touched;  // pages of reads and of writes
  // The n-th time that each lane of a warp comes to one place in the code is one request.
  std::vector<std::pair<uintptr_t, uintptr_t>> visits;    // of the running lane: place, count
  std::vector<std::pair<uintptr_t, uintptr_t>> requests;  // of the running warp: request, sector
};

Trace& trace() {
  static auto* const instance = new Trace();
  return *instance;
}

bool is_counting = false;
int64_t loads_of_thread[1024] = {};

[[gnu::noinline]] void count(const void* address, size_t bytes, bool is_write, const void* code) {
  const bool is_global = is_device_address(address);
  if (!is_write && (is_global || is_shared_address(address))) ++loads_of_thread[threadIdx.x];
  if (!is_global || bytes == 0) return;
  is_counting = false;  // The linker may have given the containers' code from a kernel's file.
  Trace& all = trace();
  const auto place = reinterpret_cast<uintptr_t>(code),
             first = reinterpret_cast<uintptr_t>(address);
  auto visit = std::ranges::find(all.visits, place, &std::pair<uintptr_t, uintptr_t>::first);
  if (visit == all.visits.end()) visit = all.visits.emplace(visit, place, 0);
  const uintptr_t request = place << 32 | visit->second++;
  for (uintptr_t sector = first / kSectorBytes; sector * kSectorBytes < first + bytes; ++sector) {
    all.requests.emplace_back(request, sector);
    all.touched[sector / kSectorsInPage * 2 + (is_write ? 1 : 0)].set(sector % kSectorsInPage);
  }
  is_counting = true;
}

}  // namespace

void start_trace(Tracing mode) { trace().mode = mode; }

std::vector<Launch> finish_trace() {
  trace().mode = Tracing::Off;
  return std::exchange(trace().launches, {});
}

void run_traced(const Launch& launch, const std::function<void()>& work) {
  Trace& all = trace();
  if (all.mode == Tracing::Off) return work();
  all.launches.push_back(launch);
  if (all.mode == Tracing::Launches) return;
  is_counting = launch.kernel != nullptr;
  work();
  is_counting = false;
  for (const auto& [page, sectors] : std::exchange(all.touched, {}))
    all.launches.back().distinct_bytes += static_cast<int64_t>(sectors.count() * kSectorBytes);
}

void note_lane_switch() {
  if (is_counting) trace().visits.clear();
}

void note_warp_switch() {
  if (!is_counting) return;
  auto& requests = trace().requests;
  std::ranges::sort(requests);
  const auto repeats = std::ranges::unique(requests);
  trace().launches.back().requested_bytes +=
      (repeats.begin() - requests.begin()) * int64_t{kSectorBytes};
  requests.clear();
}

void note_block_end() {
  if (!is_counting) return;
  int64_t& longest = trace().launches.back().longest_thread;
  for (unsigned thread = 0; thread < blockDim.x; ++thread)
    longest = std::max(longest, std::exchange(loads_of_thread[thread], 0));
}

}  // namespace emulator

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-non-const-parameter)
#define REEL_COUNT(bytes, is_write) \
  if (emulator::is_counting) emulator::count(address, bytes, is_write, __builtin_return_address(0))
#define REEL_HOOKS(bytes)                                              \
  void __tsan_read##bytes(void* address) { REEL_COUNT(bytes, false); } \
  void __tsan_write##bytes(void* address) { REEL_COUNT(bytes, true); }
// Host code in the kernels' files has static variables, reference counts and locks.
#define REEL_ATOMIC_HOOKS(bits)                                                                \
  using Word##bits = uint##bits##_t;                                                           \
  Word##bits __tsan_atomic##bits##_load(const volatile Word##bits* address, int order) {       \
    return __atomic_load_n(address, order);                                                    \
  }                                                                                            \
  Word##bits __tsan_atomic##bits##_fetch_add(volatile Word##bits* address, Word##bits addend,  \
                                             int order) {                                      \
    return __atomic_fetch_add(address, addend, order);                                         \
  }                                                                                            \
  Word##bits __tsan_atomic##bits##_fetch_sub(volatile Word##bits* address, Word##bits less,    \
                                             int order) {                                      \
    return __atomic_fetch_sub(address, less, order);                                           \
  }                                                                                            \
  int __tsan_atomic##bits##_compare_exchange_weak(volatile Word##bits* address,                \
                                                  Word##bits* expected, Word##bits wanted,     \
                                                  int order, int failure_order) {              \
    return __atomic_compare_exchange_n(address, expected, wanted, true, order, failure_order); \
  }

extern "C" {
REEL_HOOKS(1)
REEL_HOOKS(2)
REEL_HOOKS(4)
REEL_HOOKS(8)
REEL_HOOKS(16)
REEL_ATOMIC_HOOKS(8)
REEL_ATOMIC_HOOKS(32)
REEL_ATOMIC_HOOKS(64)
void __tsan_read_range(void* address, size_t bytes) { REEL_COUNT(bytes, false); }
void __tsan_write_range(void* address, size_t bytes) { REEL_COUNT(bytes, true); }
void __tsan_vptr_update(void* /*address*/, void* /*table*/) {}
void __tsan_init() {}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-non-const-parameter)
