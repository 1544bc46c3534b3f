// Without feedback a thread takes a sample, and the gradient is scattered in fixed point. With
// feedback a block walks a row, a window at a time. Samples that are closer together than the
// window's shortest lag do not depend on each other, so they are computed in one round.
#include "kernels/recursive/delay_line/delay_line.h"
#include "kernels/support/chain.h"
#include "kernels/support/gpu/each_item.cuh"
#include "kernels/support/gpu/exact_scatter.cuh"

namespace reel::detail {
namespace {

constexpr int kWindow = 256;

// How one sample reads the line.
struct Reading {
  int64_t index;           // in the signal
  int64_t nearest, reach;  // the index of the first tap, and how many taps the row has from there
  DelayTaps taps;
  double gain;

  __device__ Reading(const DelayLine& line, const void* delays, const void* gains, int64_t row,
                     int64_t t)
      : index(row * line.length + t) {
    const auto value_of = [&](const Control& control, const void* array) {
      return load_as<double>(array, control.dtype,
                             control.of_row.offsets(row)[0] + (t - line.past) * control.step);
    };
    const bool is_read = t >= line.past && t < line.length;
    taps = is_read ? line.taps_for(value_of(line.delay, delays)) : DelayTaps{kWindow, {}, {}};
    gain = !is_read ? 0 : gains != nullptr ? value_of(line.gain, gains) : 1;
    nearest = index - taps.lag;
    reach = is_read ? t - taps.lag + 1 : 0;
  }

  __device__ double weighed(const double (&by)[4], const void* samples, DType dtype) const {
    double total = 0;
    REEL_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      if (tap < reach && by[tap] != 0)
        total += by[tap] * load_as<double>(samples, dtype, nearest - tap);
    }
    return total;
  }
};

__device__ int shortest_in_block(int64_t lag, int* room) {
  const int least = cuda::reduce_block(
      static_cast<int>(std::min<int64_t>(lag, int64_t{kWindow})),
      [](int a, int b) { return b < a ? b : a; }, room + 1);
  if (cuda::thread_in_block() == 0) room[0] = least;
  __syncthreads();
  return room[0];
}

struct EachSample {
  DelayLine line;

  template <class T>
  __device__ void run(const Delay::Operands& operands, int64_t index) const {
    const int64_t steps = line.length - line.past;
    const Reading reading(line, operands.delays, nullptr, index / steps, line.past + index % steps);
    operands.y.as<T>()[index] =
        static_cast<T>(reading.weighed(reading.taps.weights, operands.x, line.dtype));
  }

  // The gradients of the controls.
  template <class T>
  __device__ void run(const DelayBackward::Operands& operands, int64_t index) const {
    const int64_t row = index / (line.length - line.past);
    const Reading reading(line, operands.delays, operands.gains, row,
                          line.past + index % (line.length - line.past));
    const double g = line.feeds_back != 0 ? operands.scratch.as<double>()[reading.index]
                                          : operands.dy.as<T>()[reading.index];
    if (operands.by_delay != nullptr) {
      store_as(operands.by_delay, line.delay.dtype, index,
               chain(chain(g, reading.gain),
                     reading.weighed(reading.taps.slopes, operands.samples, line.line_dtype())));
    }
    if (operands.by_gain != nullptr)
      store_as(
          operands.by_gain, line.gain.dtype, index,
          chain(g, reading.weighed(reading.taps.weights, operands.samples, line.line_dtype())));
  }
};

template <class T>
struct TappedTerms {
  DelayLine line;
  const T* dy;
  const void* delays;

  template <class Add>
  __device__ void for_each(int64_t index, Add add) const {
    if (index % line.length < line.past) return add(index, dy[index]);
    const Reading reading(line, delays, nullptr, index / line.length, index % line.length);
    REEL_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      if (tap < reading.reach && reading.taps.weights[tap] != 0)
        add(reading.nearest - tap, chain<double>(dy[index], reading.taps.weights[tap]));
    }
  }
};

__global__ void __launch_bounds__(kWindow, 1)
    comb_forward(const __grid_constant__ DelayLine line,
                 const __grid_constant__ Delay::Operands operands) {
  double* fed = operands.wide_y != nullptr ? operands.wide_y.as<double>() : operands.y.as<double>();
  const int own = cuda::thread_in_block();
  for (int64_t t = own; t - own < line.length; t += kWindow) {
    const Reading reading(line, operands.delays, operands.gains, cuda::block_index(), t);
    double value = t < line.length ? load_as<double>(operands.x, line.dtype, reading.index) : 0;
    const int round = shortest_in_block(reading.taps.lag, cuda::shared<int>());
    for (int done = 0; done < kWindow && t - own + done < line.length; done += round) {
      if (own >= done && own < done + round && t < line.length)
        fed[reading.index] = value +=
            chain(reading.gain, reading.weighed(reading.taps.weights, fed, DType::Float64));
      __syncthreads();
    }
    if (t < line.length && operands.wide_y != nullptr)
      operands.y.as<float>()[reading.index] = static_cast<float>(value);
  }
}

// How many threads before this one, from `first` on, have the same place. Places seldom fall back.
__device__ int rank_among(const int64_t* places, int first, bool are_sorted) {
  const int own = cuda::thread_in_block();
  int rank = 0;
  for (int other = own - 1; other >= first && (!are_sorted || places[other] == places[own]);
       --other)
    rank += places[other] == places[own] ? 1 : 0;
  return rank;
}

// Leaves y's whole gradient in the scratch. Samples that add to the same place take turns.
__global__ void __launch_bounds__(kWindow, 1)
    comb_backward(const __grid_constant__ DelayLine line,
                  const __grid_constant__ DelayBackward::Operands operands) {
  const int own = cuda::thread_in_block();
  const int64_t row = cuda::block_index();
  double* sums = operands.scratch.as<double>();
  int64_t* places = cuda::shared<int64_t>();
  for (int64_t at = row * line.length + own; at < (row + 1) * line.length; at += kWindow)
    sums[at] = load_as<double>(operands.dy, line.dtype, at);
  for (int64_t start = (line.length - 1) / kWindow * kWindow; start >= 0; start -= kWindow) {
    const Reading reading(line, operands.delays, operands.gains, row, start + own);
    places[own] = reading.nearest;
    const int round = shortest_in_block(reading.taps.lag, reinterpret_cast<int*>(places + kWindow));
    const bool are_sorted = __syncthreads_or(own > 0 && places[own - 1] > reading.nearest) == 0;
    const int rank = rank_among(places, own / round * round, are_sorted);
    for (int number = static_cast<int>(std::min(line.length - start, int64_t{kWindow}) - 1) / round;
         number >= 0; --number) {
      const bool takes_part = own / round == number && reading.reach > 0;
      const double read = takes_part ? chain(sums[reading.index], reading.gain) : 0;
      for (int turn = 0; __syncthreads_or(read != 0 && rank >= turn) != 0; ++turn) {
        REEL_UNROLL
        for (int tap = 0; tap < 4; ++tap) {
          if (tap >= line.taps) break;
          if (read != 0 && rank == turn && tap < reading.reach)
            sums[reading.nearest - tap] += read * reading.taps.weights[tap];
          __syncthreads();
        }
      }
    }
    if (start + own < line.length && operands.dx != nullptr)
      store_as(operands.dx, line.dtype, reading.index, sums[reading.index]);
  }
}

}  // namespace

void Delay::cuda(const Operands& operands, Stream stream) const {
  if (line.feeds_back != 0)
    return cuda::start(comb_forward, {line.count() > 0 ? line.rows : 0, kWindow, 64}, stream, line,
                       operands);
  with_floating_type(line.dtype, [&]<class T>() {
    cuda::start_items<T>(EachSample{line}, operands, line.rows * (line.length - line.past), stream);
  });
}

void DelayBackward::cuda(const Operands& operands, Stream stream) const {
  if (line.count() == 0) return;
  with_floating_type(line.dtype, [&]<class T>() {
    if (line.feeds_back != 0) {
      cuda::start(comb_backward, {line.rows, kWindow, kWindow * 8 + 64}, stream, line, operands);
    } else if (operands.dx != nullptr) {
      cuda::scatter_exactly(TappedTerms<T>{line, operands.dy.as<T>(), operands.delays},
                            line.count(), std::min(line.length, line.max_delay + 4),
                            operands.dx.as<T>(), line.count(), operands.scratch, stream);
    }
    if (operands.by_delay != nullptr || operands.by_gain != nullptr)
      cuda::start_items<T>(EachSample{line}, operands, line.rows * (line.length - line.past),
                           stream);
  });
}

}  // namespace reel::detail
