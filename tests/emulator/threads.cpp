// One block lives at a time, with a fiber for each thread. A warp runs as far as it can before the
// next one starts, and each lane as far as it can before the next: the widest skew that CUDA
// allows, so a missing barrier shows in one order or another.
#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>

#include "tests/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming): CUDA's own names
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
// NOLINTEND(readability-identifier-naming)

namespace reel::detail::cuda {
alignas(16) unsigned char shared_memory[emulator::kMaxSharedBytes + 1024];
}

namespace emulator {
namespace {

namespace context = boost::context;
using reel::detail::cuda::shared_memory;

constexpr int kWarp = 32, kMaxThreads = 1024;
constexpr size_t kStackBytes = size_t{64} * 1024 + 256;  // off a power of two, for the cache's sake

struct Thread {
  enum class State { Ready, InWarpCall, AtBarrier, Done } state = State::Done;
  context::fiber fiber, scheduler;
  int line = 0, source = 0;
  unsigned mask = 0, votes = 0;
  uint64_t given = 0, received = 0;
};
using State = Thread::State;

struct ReusedStack {
  int thread;
  context::stack_context allocate() const {
    static char* const stacks = new char[kMaxThreads * kStackBytes];
    context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = stacks + (thread + 1) * kStackBytes;
    return stack;
  }
  void deallocate(context::stack_context& /*stack*/) const {}
};

// Never destroyed, because static tensors still cause launches to run at exit.
Thread* const threads = new Thread[kMaxThreads];
bool edge_blocks_only = false;

uint64_t& next_seed() {
  static uint64_t seed = [] {
    const char* text = std::getenv("REEL_EMULATOR_SEED");
    return text != nullptr ? std::strtoull(text, nullptr, 10) : 0;
  }();
  return seed;
}

std::vector<unsigned> make_order(unsigned count, uint64_t seed) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (seed % 3 == 1) std::ranges::reverse(order);
  if (seed % 3 == 2) std::ranges::shuffle(order, std::minstd_rand(seed));
  return order;
}

uint64_t wait_in(State state, uint64_t given, int line) {
  Thread& self = threads[threadIdx.x];
  self.state = state;
  self.given = given;
  self.line = line;
  self.scheduler = std::move(self.scheduler).resume();
  return self.received;
}

// Completes a shuffle or __syncwarp whose lanes have all arrived. False if no lane is in one.
bool complete_warp_call(std::span<Thread> warp) {
  const auto first = std::ranges::find(warp, State::InWarpCall, &Thread::state);
  if (first == warp.end()) return false;
  const unsigned mask = first->mask;
  const int line = first->line;
  unsigned votes = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) votes |= warp[lane].given != 0 ? 1U << lane : 0;
  for (size_t lane = 0; lane < kWarp; ++lane) {
    if ((mask >> lane & 1) == 0) continue;
    if (lane >= warp.size() || warp[lane].state != State::InWarpCall || warp[lane].mask != mask ||
        warp[lane].line != line) {
      fault("bad shuffle mask: it names a lane that does not make the same call");
    }
    warp[lane].state = State::Ready;
    warp[lane].votes = votes & mask;
    warp[lane].received = warp[std::min<size_t>(warp[lane].source, warp.size() - 1)].given;
  }
  return true;
}

// Releases a barrier. False if every thread has finished.
bool complete_barrier(std::span<Thread> block) {
  if (std::ranges::all_of(block, [](const Thread& thread) { return thread.state == State::Done; }))
    return false;
  const bool any =
      std::ranges::any_of(block, [](const Thread& thread) { return thread.given != 0; });
  for (Thread& thread : block) {
    if (thread.state != State::AtBarrier || thread.line != block[0].line) {
      fault("divergent barrier: not every thread of the block reached it");
    }
    thread.state = State::Ready;
    thread.received = any ? 1 : 0;
  }
  return true;
}

void run_block(const std::function<void()>& kernel, const std::vector<unsigned>& warp_order,
               const std::vector<unsigned>& lane_order) {
  const std::span<Thread> block(threads, blockDim.x);
  for (Thread& thread : block) {
    thread.state = State::Ready;
    thread.fiber =
        context::fiber(std::allocator_arg, ReusedStack{static_cast<int>(&thread - threads)},
                       [&thread, &kernel](context::fiber&& scheduler) {
                         thread.scheduler = std::move(scheduler);
                         kernel();
                         thread.state = State::Done;
                         return std::move(thread.scheduler);
                       });
  }
  do {
    for (const size_t index : warp_order) {
      const auto warp =
          block.subspan(index * kWarp, std::min<size_t>(kWarp, block.size() - index * kWarp));
      do {
        for (const unsigned lane : lane_order) {
          if (lane >= warp.size() || warp[lane].state != State::Ready) continue;
          threadIdx = {static_cast<unsigned>(index * kWarp + lane), 0, 0};
          warp[lane].fiber = std::move(warp[lane].fiber).resume();
          note_lane_switch();
        }
        note_warp_switch();
      } while (complete_warp_call(warp));
    }
  } while (complete_barrier(block));
}

}  // namespace

void set_seed(uint64_t seed) { next_seed() = seed; }
void run_edge_blocks_only(bool enabled) { edge_blocks_only = enabled; }
bool runs_edge_blocks_only() { return edge_blocks_only; }

bool is_shared_address(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(shared_memory) <
         sizeof(shared_memory);
}

bool block_barrier(bool predicate, int line) {
  return wait_in(State::AtBarrier, predicate ? 1 : 0, line) != 0;
}

uint64_t warp_exchange(unsigned mask, uint64_t value, int source, int line) {
  if ((mask >> lane() & 1) == 0 || (mask >> source & 1) == 0) {
    fault("bad shuffle mask: it leaves out the caller or its source");
  }
  threads[threadIdx.x].mask = mask;
  threads[threadIdx.x].source = source;
  return wait_in(State::InWarpCall, value, line);
}

unsigned warp_vote(unsigned mask, bool predicate, int line) {
  warp_exchange(mask, predicate ? 1 : 0, lane(), line);
  return threads[threadIdx.x].votes;
}

void run_grid(const std::function<void()>& kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  if (grid.y * grid.z * block.y * block.z != 1) fault("only the x dimension is modelled");
  gridDim = grid;
  blockDim = block;
  const uint64_t seed = next_seed()++;
  const auto warp_order = make_order((block.x + kWarp - 1) / kWarp, seed),
             lane_order = make_order(kWarp, seed);
  const std::span<unsigned char> beyond(shared_memory + shared_bytes,
                                        sizeof(shared_memory) - shared_bytes);
  std::ranges::fill(beyond, kPoison);
  for (const unsigned index :
       edge_blocks_only&& grid.x > 2 ? std::vector{0U, grid.x - 1} : make_order(grid.x, seed)) {
    blockIdx = {index, 0, 0};
    std::fill_n(shared_memory, shared_bytes, kPoison);
    run_block(kernel, warp_order, lane_order);
    note_block_end();
  }
  if (beyond[0] != kPoison || !std::equal(beyond.begin() + 1, beyond.end(), beyond.begin())) {
    fault("a kernel went out of bounds in shared memory");
  }
}

}  // namespace emulator
