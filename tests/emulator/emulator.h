// How tests steer and watch the emulated GPU. A fault that CUDA would report is returned as its
// error code; one that CUDA would let pass prints "emulator: ..." and aborts.
#pragma once

#include <cstdint>
#include <vector>

namespace emulator {

/// Launches take turns at ascending, descending and shuffled orders of blocks, warps and lanes.
/// This restarts that sequence; REEL_EMULATOR_SEED gives the first seed.
void set_seed(uint64_t seed);

/// Makes the n-th runtime call from now fail, counting from 1; 0 for none. Calls that release
/// something are not counted.
void fail_call(int64_t n);
/// Whether the failure asked for is still to come.
bool is_failure_pending();

/// As in CUDA 12, setting a device makes its context, which then stays.
bool has_primary_context(int device);
/// Each has 90 at first, and kernels run on no lower one.
void set_capability(int device, int capability);

/// What the stand-in for NVRTC is like.
enum class Nvrtc { Working, Missing, Newer, Refusing };
extern Nvrtc nvrtc;

/// For tensors too large to emulate: runs only each launch's first and last block, and leaves
/// fresh memory untouched.
void run_edge_blocks_only(bool enabled);

/// A kernel, a copy or a library's call. Bytes count 32-byte sectors: the distinct ones that it
/// reads and that it writes, and those that the accesses of each warp request.
struct Launch {
  const void* kernel;  ///< null unless it is one; then the bytes are those of its operands
  int64_t distinct_bytes = 0, requested_bytes = 0;
  int64_t longest_thread =
      0;  ///< the most loads from global or shared memory that one thread makes
  const char* source = nullptr;  ///< of a generated kernel, after a line with NVRTC's options
  std::vector<uintptr_t> arguments = {};
};
/// With Launches, the work is listed and not done.
enum class Tracing { Off, Launches, Accesses };
/// A trace holds the work that runs between these, so synchronise before each.
void start_trace(Tracing mode);
std::vector<Launch> finish_trace();

struct Counters {
  int64_t launches, copies, graph_launches, synchronisations, allocations;
  int64_t graph_nodes;  ///< of the graph instantiated last
  int64_t live_allocations, live_streams, live_graphs;
};
Counters counters();
int64_t live_fft_plans();

}  // namespace emulator
