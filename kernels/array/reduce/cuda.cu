// A team of threads reduces one part of a few adjacent columns: neighbouring threads read
// neighbouring addresses, and a tree in shared memory joins those that share a column. A second
// launch of the same kernel joins the parts.
#include <bit>

#include "core/cuda/launch.cuh"
#include "kernels/array/reduce/reduce.h"

namespace reel::detail {
namespace {

struct Pass {
  int64_t outer, length, inner, part_length, parts;
  int columns, depth;  // a team's threads across columns and along the reduced axis
  const void* x;
  const void* states_in;  // read in place of x if not null
  void* states_out;       // written in place of the result if not null
  void* result;

  REEL_HD int64_t strips() const { return ceil_div(inner, columns); }
};

template <class Reducer>
__global__ void __launch_bounds__(kThreads, 4) reduce_parts(const __grid_constant__ Pass pass) {
  using State = typename Reducer::State;
  using Element = typename Reducer::Element;
  const int thread = cuda::thread_in_block(), team_size = pass.columns * pass.depth;
  const int64_t team = cuda::thread_index() / team_size;
  const int layer = thread % team_size / pass.columns;
  const int64_t slab_part = team / pass.strips();
  const int64_t column = team % pass.strips() * pass.columns + thread % pass.columns;
  const int64_t slab = slab_part / pass.parts, begin = slab_part % pass.parts * pass.part_length;
  const bool is_active = slab < pass.outer && column < pass.inner;

  State state = Reducer::identity();
  const int64_t end = is_active ? std::min(pass.length, begin + pass.part_length) : 0;
  const int64_t first = slab * pass.length * pass.inner + column;
  if (pass.states_in != nullptr) {
    for (int64_t step = begin + layer; step < end; step += pass.depth) {
      state = Reducer::combine(
          state, static_cast<const State*>(pass.states_in)[first + step * pass.inner]);
    }
  } else {
    for (int64_t step = begin + layer; step < end; step += pass.depth) {
      state = Reducer::combine(
          state,
          Reducer::load(static_cast<const Element*>(pass.x)[first + step * pass.inner], step));
    }
  }

  auto* states = cuda::shared<State>();
  for (int half = pass.depth / 2; half > 0; half /= 2) {
    if (layer >= half && layer < 2 * half) states[thread] = state;
    __syncthreads();
    if (layer < half) state = Reducer::combine(state, states[thread + half * pass.columns]);
  }
  if (!is_active || layer != 0) return;
  const int64_t output = slab_part * pass.inner + column;
  if (pass.states_out != nullptr) {
    static_cast<State*>(pass.states_out)[output] = state;
  } else {
    static_cast<typename Reducer::Result*>(pass.result)[output] = Reducer::finish(state);
  }
}

int power_of_two_for(int64_t count, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, most))));
}

template <class Reducer>
void start_pass(Pass pass, Stream stream) {
  constexpr int kStepsPerThread = 4;
  pass.columns = power_of_two_for(pass.inner, cuda::kWarp);
  pass.depth = power_of_two_for(std::min(pass.length, pass.part_length) / kStepsPerThread,
                                kThreads / pass.columns);
  const int64_t threads = pass.outer * pass.parts * pass.strips() * pass.columns * pass.depth;
  cuda::Grid grid = cuda::grid_for(threads, kThreads);
  grid.shared_bytes = kThreads * sizeof(typename Reducer::State);
  cuda::start(reduce_parts<Reducer>, grid, stream, pass);
}

}  // namespace

void Reduce::cuda(const Operands& operands, Stream stream) const {
  with_reducer(*this, [&]<class Reducer>() {
    start_pass<Reducer>({outer, length, inner, part_length(), parts(), 0, 0, operands.x, nullptr,
                         operands.partials, operands.result},
                        stream);
    if (parts() == 1) return;
    start_pass<Reducer>({outer, parts(), inner, parts(), 1, 0, 0, nullptr, operands.partials,
                         nullptr, operands.result},
                        stream);
  });
}

}  // namespace reel::detail
