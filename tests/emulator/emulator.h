// How tests steer and watch the emulated GPU. A fault that CUDA would report is returned as its
// error code; one that CUDA would let pass prints "emulator: ..." and aborts.
#pragma once

#include <cstdint>

namespace emulator {

/// Launches take turns at ascending, descending and shuffled orders of blocks, warps and lanes.
/// This restarts that sequence; REEL_EMULATOR_SEED gives the first seed.
void set_seed(uint64_t seed);

/// Makes the n-th runtime call from now fail, counting from 1; 0 for none. Calls that release
/// something are not counted.
void fail_call(int64_t n);
/// Whether the failure asked for is still to come.
bool is_failure_pending();

/// For tensors too large to emulate: runs only each launch's first and last block, and leaves
/// fresh memory untouched.
void run_edge_blocks_only(bool enabled);

struct Counters {
  int64_t launches, copies, graph_launches, synchronisations, allocations;
  int64_t graph_nodes;  ///< of the graph instantiated last
  int64_t live_allocations, live_streams, live_graphs;
};
Counters counters();
int64_t live_fft_plans();

}  // namespace emulator
