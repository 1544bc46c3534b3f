// The recursion is parallel in time too. Each chunk of a row is run from every unit state, a thread
// for each, which gives its transition matrix; a block carries the row's state through those; and
// each chunk is then run from its true state. A row whose matrices are too large to carry through
// accurately is run by one thread instead.
#include "core/cuda/launch.cuh"
#include "kernels/recursive/time_varying/gpu_chunks.h"

namespace reel::detail {
namespace {

constexpr int kVaryingThreads = 128;
constexpr double kLargestSafeEntry = 16;

constexpr int kSteps = 16;
constexpr int64_t kStagedBytes = 40 << 10;

// A few steps of one chunk, which the whole block loads and stores.
template <class Wide, int kOrder>
struct Stage {
  Wide weights[kSteps][kOrder], signal[kSteps];
  int64_t row, first_coefficient, begin, end;
  int64_t unused;  // An odd size keeps the chunks in different banks.
};

template <class Wide, int kOrder>
__device__ void load_stages(const VaryingShape& shape, const AllPole::Operands& operands,
                            Stage<Wide, kOrder>* stages, int count, int64_t done) {
  REEL_UNROLL_BY(4)
  for (int i = cuda::thread_in_block(); i < count * kSteps * kOrder; i += kVaryingThreads) {
    Stage<Wide, kOrder>& stage = stages[i / (kSteps * kOrder)];
    const int step = i / kOrder % kSteps, k = i % kOrder;
    const int64_t s = stage.begin + done + step;
    stage.weights[step][k] =
        s < stage.end && k < shape.order && (k < s || shape.form == Form::Lattice)
            ? shape.weight<Wide>(operands.coefficients, stage.first_coefficient, s, k)
            : Wide(0);
  }
  for (int i = cuda::thread_in_block(); i < count * kSteps; i += kVaryingThreads) {
    Stage<Wide, kOrder>& stage = stages[i / kSteps];
    const int64_t s = stage.begin + done + i % kSteps;
    stage.signal[i % kSteps] = s < stage.end ? load_as<Wide>(operands.input, shape.input_dtype,
                                                             shape.position(stage.row, s))
                                             : Wide(0);
  }
}

template <class Wide, int kOrder>
__device__ void store_stages(const VaryingShape& shape, void* output,
                             const Stage<Wide, kOrder>* stages, int count, int64_t done) {
  for (int i = cuda::thread_in_block(); i < count * kSteps; i += kVaryingThreads) {
    const Stage<Wide, kOrder>& stage = stages[i / kSteps];
    const int64_t s = stage.begin + done + i % kSteps;
    if (s < stage.end)
      store_as(output, shape.output_dtype, shape.position(stage.row, s), stage.signal[i % kSteps]);
  }
}

// One step, from its input to its output. Sections past the order have zero weights.
template <Form kForm, bool kBackward, class Wide, int kOrder>
__device__ Wide advance(Wide (&past)[kOrder], const Wide (&weights)[kOrder], Wide value) {
  if constexpr (kForm == Form::Lattice && kBackward) {
    value += past[0];
    REEL_UNROLL
    for (int m = 0; m < kOrder; ++m) {
      const Wide later = m + 1 < kOrder ? past[m + 1] : 0;
      if (!(later == Wide(0))) value += weights[m] * later;
      past[m] = value == Wide(0) ? later : later - weights[m] * value;
    }
  } else {
    REEL_UNROLL
    for (int k = kOrder - 1; k >= 0; --k) {
      if (!kBackward || !(past[k] == Wide(0))) value = value - weights[k] * past[k];
      if (k + 1 < kOrder)
        past[k + 1] = kForm == Form::Lattice ? past[k] + weights[k] * value : past[k];
    }
    past[0] = value;
  }
  return value;
}

// A block takes `count` chunks, with a thread for each response or else one for the outputs.
template <class Wide, int kOrder, Form kForm, bool kBackward>
__global__ void __launch_bounds__(kVaryingThreads, 1)
    run_chunks(const __grid_constant__ AllPoleChunks<Wide> cut,
               const __grid_constant__ AllPole::Operands operands, int count,
               bool finds_responses) {
  const VaryingShape& shape = cut.shape;
  const int order = static_cast<int>(shape.order),
            threads_in_chunk = finds_responses ? order + 1 : 1;
  const int own = cuda::thread_in_block() / threads_in_chunk,
            unit = cuda::thread_in_block() % threads_in_chunk;
  const int64_t lane = cuda::block_index() * count + own, row = lane / cut.chunks,
                chunk = lane % cut.chunks;
  const bool exists = own < count && lane < cut.lanes();
  const bool is_serial =
      exists && !finds_responses && (cut.chunks == 1 || cut.needs_serial[row] != 0);
  const bool is_active =
      exists && (finds_responses ? chunk + 1 < cut.chunks : !is_serial || chunk == 0);
  const int64_t begin = chunk * cut.chunk_length;
  const int64_t end = !is_active  ? 0
                      : is_serial ? shape.length
                                  : std::min(shape.length, begin + cut.chunk_length);
  auto* stages = cuda::shared<Stage<Wide, kOrder>>();
  if (own < count && unit == 0) {
    stages[own].row = row;
    stages[own].first_coefficient = is_active ? shape.coefficients_of_row.offsets(row)[0] : 0;
    stages[own].begin = begin;
    stages[own].end = end;
  }

  Wide past[kOrder];
  REEL_UNROLL
  for (int k = 0; k < kOrder; ++k) {
    past[k] = finds_responses && k == unit && k < order ? 1 : 0;
    if (is_active && !finds_responses && chunk > 0 && k < order)
      past[k] = cut.states[lane * order + k];
  }
  for (int64_t done = 0; __syncthreads_or(begin + done < end ? 1 : 0) != 0; done += kSteps) {
    load_stages(shape, operands, stages, count, done);
    __syncthreads();
    REEL_UNROLL_BY(4)
    for (int step = 0; step < kSteps && begin + done < end; ++step) {
      const Wide input = !finds_responses || unit == order ? stages[own].signal[step] : Wide(0);
      const Wide value = advance<kForm, kBackward>(past, stages[own].weights[step], input);
      if (!finds_responses) stages[own].signal[step] = value;
    }
    if (finds_responses) continue;
    __syncthreads();
    store_stages(shape, operands.output, stages, count, done);
  }
  REEL_UNROLL
  for (int k = 0; k < kOrder; ++k) {
    if (is_active && finds_responses && k < order)
      cut.ends[(lane * cut.responses + unit) * order + k] = past[k];
  }
}

// One block for each row. It stages the responses of `count` chunks at a time, and then a thread
// carries each entry of the state through them.
template <class Wide>
__global__ void __launch_bounds__(kVaryingThreads, 1)
    join_chunks(const __grid_constant__ AllPoleChunks<Wide> cut, int count) {
  const int order = static_cast<int>(cut.shape.order), size = (order + 1) * order,
            k = cuda::thread_in_block();
  const int64_t first_lane = cuda::block_index() * cut.chunks;
  Wide *states = cuda::shared<Wide>(), *staged = states + 2 * order;
  bool is_unsafe = false;
  for (int64_t chunk = 0; chunk + 1 < cut.chunks; ++chunk) {
    if (chunk % count == 0) {
      const int64_t words = std::min<int64_t>(count, cut.chunks - 1 - chunk) * size;
      REEL_UNROLL_BY(4)
      for (int i = k; i < words; i += kVaryingThreads)
        staged[i] = cut.ends[(first_lane + chunk) * size + i];
      __syncthreads();
    }
    if (k < order) {
      const Wide *responses = staged + chunk % count * size + k,
                 *before = states + chunk % 2 * order;
      Wide total = responses[order * order];
      for (int unit = 0; unit < order && chunk > 0; ++unit) {
        is_unsafe |= !(magnitude(responses[unit * order]) <= kLargestSafeEntry);
        total += responses[unit * order] * before[unit];
      }
      states[(chunk + 1) % 2 * order + k] = cut.states[(first_lane + chunk + 1) * order + k] =
          total;
    }
    __syncthreads();
  }
  const int any_is_unsafe = __syncthreads_or(is_unsafe);
  if (k == 0) cut.needs_serial[cuda::block_index()] = any_is_unsafe;
}

template <class Wide, Form kForm, int kOrder = 4>
void start_chunks(const AllPoleChunks<Wide>& cut, const AllPole::Operands& operands,
                  Stream stream) {
  const int64_t order = cut.shape.order;
  if constexpr (kOrder < AllPoleChunks<Wide>::kMostHeld) {
    if (order > kOrder) return start_chunks<Wide, kForm, 2 * kOrder>(cut, operands, stream);
  }
  const auto start = [&](int64_t wanted, bool finds_responses) {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Stage<Wide, kOrder>));
    const int64_t count = std::min({wanted, kStagedBytes / kBytes, int64_t{kVaryingThreads}});
    cuda::start(cut.shape.is_backward != 0 ? run_chunks<Wide, kOrder, kForm, true>
                                           : run_chunks<Wide, kOrder, kForm, false>,
                {ceil_div(cut.lanes(), count), kVaryingThreads, count * kBytes}, stream, cut,
                operands, static_cast<int>(count), finds_responses);
  };
  if (cut.chunks > 1) {
    start(kVaryingThreads / cut.responses, true);
    const auto bytes = static_cast<int64_t>(cut.responses * order * sizeof(Wide));
    const int64_t count = std::min(cut.chunks, kStagedBytes / bytes);
    cuda::start(
        join_chunks<Wide>,
        {cut.shape.rows, kVaryingThreads, count * bytes + 2 * order * int64_t{sizeof(Wide)}},
        stream, cut, static_cast<int>(count));
  }
  start(std::max<int64_t>(4, cut.lanes() / cuda::filling_blocks), false);
}

// For an order that is not held. The last outputs lie in memory, newest first.
template <class Wide>
__global__ void __launch_bounds__(kVaryingThreads, 1)
    run_rows(const __grid_constant__ AllPoleChunks<Wide> cut,
             const __grid_constant__ AllPole::Operands operands) {
  const VaryingShape& shape = cut.shape;
  const int64_t row = cuda::thread_index();
  if (row >= shape.rows) return;
  const int64_t first = shape.coefficients_of_row.offsets(row)[0];
  Wide* history = cut.states + row;
  for (int64_t s = 0; s < shape.length; ++s) {
    auto value = load_as<Wide>(operands.input, shape.input_dtype, shape.position(row, s));
    for (int64_t k = std::min(shape.order, s) - 1; k >= 0; --k) {
      const Wide past = history[k * shape.rows];
      if (k + 1 < shape.order) history[(k + 1) * shape.rows] = past;
      if (shape.is_backward == 0 || !(past == Wide(0)))
        value = value - shape.weight<Wide>(operands.coefficients, first, s, k) * past;
    }
    store_as(operands.output, shape.output_dtype, shape.position(row, s), history[0] = value);
  }
}

template <class Wide>
__global__ void __launch_bounds__(kVaryingThreads, 1)
    apply_taps(const __grid_constant__ VaryingTaps kernel,
               const __grid_constant__ VaryingTaps::Operands operands) {
  const int64_t row = cuda::thread_index() / kernel.shape.length;
  if (row >= kernel.shape.rows) return;
  kernel.run<Wide>(operands, row, kernel.shape.coefficients_of_row.offsets(row)[0],
                   cuda::thread_index() % kernel.shape.length);
}

template <class Wide>
__global__ void __launch_bounds__(kVaryingThreads, 1)
    find_gradients(const __grid_constant__ CoefficientGradient kernel,
                   const __grid_constant__ CoefficientGradient::Operands operands) {
  const int64_t step = cuda::thread_index() / kernel.shape.order;
  if (step >= kernel.shape.rows * kernel.shape.length) return;
  kernel.run<Wide>(operands, step, step % kernel.shape.length,
                   cuda::thread_index() % kernel.shape.order);
}

}  // namespace

void AllPole::cuda(const Operands& operands, Stream stream) const {
  with_wide_type(shape.output_dtype, [&]<class Wide>() {
    const AllPoleChunks<Wide> cut(shape, operands.scratch);
    if (shape.length == 0) return;
    if constexpr (!kIsComplex<Wide>) {
      if (shape.form == Form::Lattice)
        return start_chunks<Wide, Form::Lattice>(cut, operands, stream);
    }
    if (shape.order <= AllPoleChunks<Wide>::kMostHeld)
      return start_chunks<Wide, Form::Direct>(cut, operands, stream);
    cuda::start(run_rows<Wide>, cuda::grid_for(shape.rows, cuda::kWarp), stream, cut, operands);
  });
}

void VaryingTaps::cuda(const Operands& operands, Stream stream) const {
  with_wide_type(shape.output_dtype, [&]<class Wide>() {
    cuda::start(apply_taps<Wide>, cuda::grid_for(shape.rows * shape.length, kVaryingThreads),
                stream, *this, operands);
  });
}

void CoefficientGradient::cuda(const Operands& operands, Stream stream) const {
  with_wide_type(shape.output_dtype, [&]<class Wide>() {
    cuda::start(find_gradients<Wide>,
                cuda::grid_for(shape.rows * shape.length * shape.order, kVaryingThreads), stream,
                *this, operands);
  });
}

}  // namespace reel::detail
