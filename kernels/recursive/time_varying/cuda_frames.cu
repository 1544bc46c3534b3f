// The gradient of framed coefficients. A block owns a few frames of a row, and walks the steps that
// they reach, a tile at a time with a thread for each step. For a lattice, neighbouring threads
// pass on their states, and the tile has a margin of `order` steps on both sides.
#include "core/cuda/launch.cuh"
#include "kernels/recursive/time_varying/time_varying.h"
#include "kernels/support/chain.h"

namespace reel::detail {
namespace {

constexpr int kTile = 256;

struct Staged {
  double terms[kTile], passed[kTile];
  FrameGrid::Place places[kTile];
};

// The first step whose frame on the left is at least this one, or the length.
__device__ int64_t first_step_of(const VaryingShape& shape, int64_t frame) {
  int64_t low = 0, high = shape.length;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (shape.frames.place_of(middle).frame < frame) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

struct Tile {
  const VaryingShape& shape;
  void* result;
  int64_t row, first_frame, last_frame;
  int begin, end;  // the threads whose terms count
  Staged& staged = *cuda::shared<Staged>();

  // The value of the thread `by` further on.
  __device__ double neighbours(double value, int by) const {
    const int other = cuda::thread_in_block() + by;
    staged.passed[cuda::thread_in_block()] = value;
    __syncthreads();
    value = other >= 0 && other < kTile ? staged.passed[other] : 0;
    __syncthreads();
    return value;
  }

  // Takes each frame's share of the terms off its entry k. A long hop takes a warp for each frame.
  __device__ void subtract(int64_t k, double term) const {
    staged.terms[cuda::thread_in_block()] = term;
    __syncthreads();
    const FrameGrid& grid = shape.frames;
    const int team = 2 * grid.hop >= cuda::kWarp ? cuda::kWarp : 1,
              member = cuda::thread_in_block() % team;
    const int64_t lowest = staged.places[begin].frame,
                  highest = std::min(last_frame - 1, staged.places[end - 1].frame + 1);
    for (int64_t frame = std::max(first_frame, lowest) + cuda::thread_in_block() / team;
         frame <= highest; frame += kTile / team) {
      int i = begin;
      for (int jump = kTile / 2; jump > 0; jump /= 2)
        i += i + jump <= end && staged.places[i + jump - 1].frame + 1 < frame ? jump : 0;
      double total = 0;
      for (i += member; i < end && staged.places[i].frame <= frame; i += team) {
        const double share =
            staged.places[i].frame == frame ? 1 - staged.places[i].share : staged.places[i].share;
        if (share != 0) total += share * staged.terms[i];
      }
      if (team > 1) total = cuda::reduce_warp(total, [](double a, double b) { return a + b; });
      const int64_t at = (row * grid.count + frame) * shape.order + k;
      if (member == 0)
        store_as(result, shape.output_dtype, at,
                 load_as<double>(result, shape.output_dtype, at) - total);
    }
    __syncthreads();
  }
};

// Up through the inverse lattice, which gives the states, and down again with the gradient.
__device__ void subtract_lattice_terms(const Tile& tile, const void* coefficients, int64_t t,
                                       double f, double g) {
  const VaryingShape& shape = tile.shape;
  const int64_t first = shape.coefficients_of_row.offsets(tile.row)[0];
  const auto reflection = [&](int64_t m) {
    return t >= 0 && t < shape.length ? shape.coefficient<double>(coefficients, first, t, m) : 0;
  };
  double states[VaryingShape::kLongestLattice], next = f, above = 0;
  for (int64_t m = 0; m < shape.order; ++m) {
    const double k = reflection(m), held = states[m] = tile.neighbours(next, -1);
    next = held + k * f;
    f += k * held;
  }
  for (int64_t m = shape.order - 1; m >= 0; --m) {
    const double k = reflection(m);
    f -= k * states[m];
    tile.subtract(m, chain(g, states[m]) - chain(above, f));
    const double earlier = above - chain(g, k);
    g -= chain(above, k);
    above = tile.neighbours(earlier, 1);
  }
}

__global__ void __launch_bounds__(kTile, 1)
    sum_frames(const __grid_constant__ VaryingShape shape,
               const __grid_constant__ FrameGradient::Operands operands, int64_t frames_in_block) {
  const int64_t blocks = ceil_div(shape.frames.count, frames_in_block),
                row = cuda::block_index() / blocks;
  const int64_t first = cuda::block_index() % blocks * frames_in_block,
                last = std::min(shape.frames.count, first + frames_in_block);
  const int own = cuda::thread_in_block(),
            margin = shape.form == Form::Lattice ? static_cast<int>(shape.order) : 0;
  for (int64_t i = first * shape.order + own; i < last * shape.order; i += kTile)
    store_as(operands.result, shape.output_dtype, row * shape.frames.count * shape.order + i, 0.0);
  const double *y = operands.signal.as<double>() + row * shape.length,
               *gradient = operands.gradient.as<double>() + row * shape.length;
  const int64_t end = first_step_of(shape, last);
  for (int64_t start = first_step_of(shape, first - 1); start < end; start += kTile - 2 * margin) {
    const int64_t t = start - margin + own;
    const bool exists = t >= 0 && t < shape.length;
    const Tile tile{shape,
                    operands.result,
                    row,
                    first,
                    last,
                    margin,
                    margin + static_cast<int>(std::min<int64_t>(kTile - 2 * margin, end - start))};
    tile.staged.places[own] = shape.frames.place_of(t);
    const double g = exists ? gradient[t] : 0;
    if (shape.form == Form::Lattice)
      subtract_lattice_terms(tile, operands.coefficients, t, exists ? y[t] : 0, g);
    for (int64_t k = 0; k < shape.order && shape.form == Form::Direct; ++k)
      tile.subtract(k, exists && t > k ? chain(g, y[t - 1 - k]) : 0);
  }
}

}  // namespace

void FrameGradient::cuda(const Operands& operands, Stream stream) const {
  // The steps before a block's first frame are walked twice, so it takes at least four.
  const auto frames = std::max<int64_t>(4, static_cast<int64_t>(4 * kTile / shape.frames.hop));
  cuda::start(sum_frames,
              {shape.rows * ceil_div(shape.frames.count, frames), kTile, sizeof(Staged)}, stream,
              shape, operands, frames);
}

}  // namespace reel::detail
