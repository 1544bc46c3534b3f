// How a cascade is laid over a GPU's threads and memory. One thread runs one lane; lanes are
// numbered as [outer, chunks, inner]. The number of lanes follows from the shape, while a row's
// chunk length is chosen on the device, and lanes past the end of their row stay idle.
#pragma once

#include "kernels/recursive/iir/iir.h"

namespace reel::detail {

inline constexpr int kIirThreads = 128;
/// Each level of the scan over chunks joins this many states.
inline constexpr int kCarryRadix = 16;

template <class Wide>
struct GpuIir {
  static constexpr int kTileSteps = kIsComplex<Wide> ? 8 : 16;

  Iir iir;
  int64_t chunks = 1, shortest_chunk = 0, lanes = 0, levels = 0;
  bool warps_share_a_row = false;
  /// One block does every phase for one row, in a single launch. Each row then has its own plan;
  /// otherwise each filter has.
  bool is_fused = false;
  int64_t plans = 0;

  int64_t* chunk_lengths = nullptr;  // [plan]
  Wide* taps = nullptr;              // [plan][section][tap]
  Wide* powers = nullptr;            // [plan][level][j][from][to]: P^((j + 1) * radix^level)
  Wide* scanned[2] = {};             // [entry][lane], written by turns
  Wide* working = nullptr;           // [entry][lane]
  Wide* replayed = nullptr;          // [entry][lane]
  Wide* signals = nullptr;           // [section][step][lane]
  Wide* lane_gradients = nullptr;    // [section][tap][lane]
  Wide* filter_gradients = nullptr;  // [filter][section][tap]
  IirSizes sizes{};

  /// With null buffers it only measures them.
  GpuIir(const Iir& problem, bool is_backward, void* plan, void* scratch) : iir(problem) {
    choose_chunks();
    const int64_t states = iir.states(), section_taps = iir.sections * iir.taps();
    Carver kept(plan);
    chunk_lengths = kept.take<int64_t>(plans);
    taps = kept.take<Wide>(plans * iir.sections * iir.tap_stride());
    powers = kept.take<Wide>(plans * power_entries());
    Carver spare(scratch);
    for (Wide*& array : scanned) array = spare.take<Wide>(chunks > 1 ? states * lanes : 0);
    working = spare.take<Wide>(states * lanes);
    if (is_backward) {
      replayed = spare.take<Wide>(iir.order * lanes);
      signals = spare.take<Wide>(iir.sections > 1 ? iir.sections * kTileSteps * lanes : 0);
      lane_gradients = spare.take<Wide>(section_taps * lanes);
      filter_gradients = spare.take<Wide>(section_taps * iir.filters.count);
    }
    sizes = {kept.bytes(), iir.rows() * tiles() * states * int64_t{sizeof(Wide)}, spare.bytes()};
  }

  REEL_HD int64_t tiles() const { return ceil_div(iir.length, kTileSteps); }
  REEL_HD int64_t power_entries() const {
    return levels * kCarryRadix * iir.states() * iir.states();
  }

 private:
  void choose_chunks() {
    // Half the threads that a large GPU holds, which is all that fit with these kernels' registers.
    constexpr int64_t kWantedLanes = int64_t{1} << 17;
    // A level of the carry costs states^2 a chunk for each of its terms, and a step costs states,
    // so shorter chunks would spend more on carrying than on running.
    constexpr int64_t kFewestSteps = 32, kStepsForState = 8;
    // Every chunk is run twice, so fewer than four gain too little.
    constexpr int64_t kFewestChunks = 4;
    // One block makes the transition matrix, with a thread for each state.
    constexpr int64_t kMostSplitStates = kIirThreads, kWarp = 32;
    const int64_t rows = iir.rows(), length = iir.length, states = iir.states();
    const int64_t wanted = rows > 0
                               ? std::min(kWantedLanes / rows,
                                          length / std::max(kFewestSteps, kStepsForState * states))
                               : 1;
    if (wanted >= kFewestChunks && states <= kMostSplitStates) {
      shortest_chunk = round_up(ceil_div(length, wanted), kTileSteps);
      chunks = ceil_div(length, shortest_chunk);
      for (int64_t reach = 1; reach < chunks; reach *= kCarryRadix) ++levels;
      // The powers of P must not outgrow the signal.
      const int64_t affordable = 4 * rows * length + (int64_t{1} << 18);
      if (iir.filters.count * power_entries() > affordable) {
        chunks = 1;
        levels = 0;
      } else if (iir.inner == 1 && chunks >= kWarp / 2) {
        chunks = round_up(chunks, kWarp);
        warps_share_a_row = true;
        is_fused = chunks <= kIirThreads && rows * power_entries() <= affordable;
      }
    }
    lanes = rows * chunks;
    plans = is_fused ? rows : iir.filters.count;
  }
};

}  // namespace reel::detail
