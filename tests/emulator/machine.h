// The parts of the emulator, as they see each other.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "tests/emulator/device.h"
#include "tests/emulator/emulator.h"

namespace emulator {

/// Reads as NaN in every floating type.
inline constexpr unsigned char kPoison = 0xff;
inline constexpr size_t kMaxSharedBytes = size_t{48} * 1024;

[[noreturn]] void fault(const char* what);

bool runs_edge_blocks_only();

/// Null if the emulated card is too small.
void* allocate_device_memory(size_t bytes);
void free_device_memory(void* address);
bool is_device_address(const void* address);
/// Faults unless the range lies inside one live allocation.
void require_allocated(const void* address, size_t bytes);
/// Runs `work` with access to just the allocations that `words` point into.
void with_device_access(std::span<const uintptr_t> words, const std::function<void()>& work);

// For the libraries' stand-ins.

/// Counts as a runtime call, and says whether it is the one chosen to fail.
bool library_call_fails();
bool is_capturing();
/// And has not relaxed its mode.
bool is_capturing_strictly();
/// The current device. Faults if this thread has never set one.
int library_device();
/// Queues work that may touch the allocations which `addresses` and `workspace` point into.
bool enqueue_library_work(cudaStream_t stream, const std::vector<const void*>& addresses,
                          const void* workspace, int64_t bytes, std::function<void()> work,
                          bool is_awaited = false);

void run_traced(const Launch& launch, const std::function<void()>& work);
void note_lane_switch();
void note_warp_switch();
void note_block_end();
bool is_shared_address(const void* address);

/// Runs a kernel with one fiber for each thread.
void run_grid(const std::function<void()>& kernel, dim3 grid, dim3 block, size_t shared_bytes);

}  // namespace emulator
