// How a GPU takes real sections of order one or two along contiguous time. A team of one warp or
// four walks a segment of a row a tile at a time, with 16 steps in each thread's registers. With
// enough rows a segment is a whole row, and the signal is read once. That is why there are two
// algorithms: the general one of gpu_plan.h reads it twice and needs several launches, while this
// one joins threads by shuffling their states, which pays only for a state of two numbers.

#pragma once

#include "core/cuda/grid.h"
#include "kernels/recursive/iir/iir.h"

namespace reel::detail {

/// A section's state, or its gradient.
struct alignas(16) StatePair {
  double first, second;
};

struct PairMatrix {
  StatePair top, bottom;
};

/// All but the taps is in the form that gpu_team.cuh describes.
struct BiquadSection {
  static constexpr int kSteps = 16;  // of a thread

  double b0, b1, b2, feedback1, feedback2;  // the last two are -a[1] and -a[2]
  double sign;              // of the end of the real axis that the poles are nearer to
  StatePair reach[kSteps];  // what each of a thread's inputs adds to its end state
  PairMatrix short_hops[8], long_hops[5];  // the transitions over k threads, and over 8 k
  int64_t memory;  // the steps in which a state fades; negative if it blows up

  REEL_HD const PairMatrix& hop_over(int threads) const {
    return threads < 8 ? short_hops[threads] : long_hops[threads / 8];
  }
};

struct GpuCheck;

struct GpuBiquads {
  static constexpr int kSteps = BiquadSection::kSteps, kThreads = 128,
                       kWarps = kThreads / cuda::kWarp, kTaps = 5;
  static constexpr int kStagedSteps = cuda::kWarp * kSteps + kSteps;
  /// Up to this many segments, each finds its own start from the ends of those before it.
  static constexpr int64_t kMostChained = 32;

  Iir iir;
  int team_threads = kThreads;
  int tiles = 0, tiles_in_segment = 0, segments = 1;

  double* taps = nullptr;         // [row][section][tap]
  double* transitions = nullptr;  // [filter][from][to], over one segment
  double* ends[2] = {};           // [row][turn][state]: from rest, and then scanned by turns
  double* true_ends = nullptr;    // likewise
  double* tap_sums = nullptr;     // [row][segment][section][tap]
  IirSizes sizes{};
  /// Where the arrays of a block's shared memory start, in bytes. The staged signal comes first.
  struct {
    int sections, carried, totals, starts, sums, end;
  } shared{};

  /// With null buffers it only measures them.
  GpuBiquads(const Iir& problem, bool is_backward, void* plan, void* scratch) : iir(problem) {
    const int64_t rows = std::max<int64_t>(1, iir.rows());
    // A lone warp needs no barrier, so it takes short rows, and any if they alone fill the GPU.
    if (iir.length <= 2 * cuda::kWarp * kSteps || rows >= kWarps * cuda::filling_blocks)
      team_threads = cuda::kWarp;
    tiles = static_cast<int>(ceil_div(iir.length, tile_steps()));
    const int64_t wanted = team_threads == kThreads && 2 * rows < cuda::filling_blocks
                               ? cuda::filling_blocks / rows
                               : 1;
    // Each state of each filter takes a block as well, which a few segments do not repay.
    tiles_in_segment = tiles > 2 && wanted > 2 ? static_cast<int>(ceil_div(tiles, wanted)) : tiles;
    segments = static_cast<int>(ceil_div(tiles, tiles_in_segment));

    const int64_t lane_states = segments > 1 ? items() * states() : 0;
    Carver kept(plan), spare(scratch);
    taps = kept.take<double>(rows * iir.sections * iir.tap_stride());
    transitions = kept.take<double>(segments > 1 ? iir.filters.count * states() * states() : 0);
    for (double** array : {&ends[0], &ends[1], &true_ends})
      *array = spare.take<double>(lane_states);
    tap_sums = spare.take<double>(is_backward ? items() * iir.sections * kTaps : 0);
    sizes = {kept.bytes(), rows * tiles * iir.sections * int64_t{sizeof(StatePair)}, spare.bytes()};

    const int count = static_cast<int>(iir.sections), pair = sizeof(StatePair);
    shared.sections = kWarps * kStagedSteps * static_cast<int>(size_of(iir.dtype));
    shared.carried =
        shared.sections + teams_in_block() * count * static_cast<int>(sizeof(BiquadSection));
    shared.totals = shared.carried + kWarps * count * pair;
    shared.starts = shared.totals + 2 * kWarps * pair;
    shared.sums = shared.starts + (is_backward ? count * kThreads * pair : 0);
    shared.end = shared.sums + (is_backward ? kWarps * count * kTaps * 8 : 0);
  }

  /// Other filters, and rows too short for a warp, take the kernel of gpu_plan.h.
  static bool suits(const Iir& iir) {
    // A shorter row would leave three quarters of a warp idle, the tiles of a longer one cannot be
    // counted in an int, and more sections never fit in shared memory.
    constexpr int64_t kLeastLength = 8 * kSteps, kMostLength = int64_t{1} << 38, kMostSections = 14;
    return iir.order <= 2 && !is_complex(iir.dtype) && iir.inner == 1 &&
           iir.length >= kLeastLength && iir.length <= kMostLength &&
           iir.sections <= kMostSections &&
           GpuBiquads(iir, true, nullptr, nullptr).shared.end <= cuda::kMostSharedBytes;
  }

  REEL_HD int states() const { return 2 * static_cast<int>(iir.sections); }
  REEL_HD int teams_in_block() const { return kThreads / team_threads; }
  REEL_HD int tile_steps() const { return team_threads * kSteps; }
  REEL_HD int64_t items() const { return iir.rows() * segments; }
  /// Of a long segment, only the part that its end state remembers is read twice.
  REEL_HD bool skips_faded_tiles() const { return segments > 1 && tiles_in_segment >= 8; }
  REEL_HD int scan_levels() const {
    int levels = 0;
    while (segments > kMostChained && int64_t{1} << levels < segments - 1) ++levels;
    return levels;
  }

  void start(const IirForward::Operands& operands, const GpuCheck& check, Stream stream) const;
  void start(const IirBackward::Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
