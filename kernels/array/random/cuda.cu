// A thread takes one counter of a draw.
#include "core/cuda/launch.cuh"
#include "kernels/array/random/random.h"

namespace reel::detail {
namespace {

__global__ void take_ticket(RandomState* ticket, RandomState* state) {
  *ticket = *state;
  ++state->draws;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    draw_elements(const Draw draw, T* result, const RandomState* ticket) {
  constexpr int64_t kPerCounter = Draw::kPerCounter<T>;
  const int64_t first = cuda::thread_index() * kPerCounter;
  const RandomBits bits = philox(*ticket, cuda::thread_index());
  REEL_UNROLL
  for (int64_t which = 0; which < kPerCounter; which += 2) {
    T even, odd;
    if constexpr (std::is_integral_v<T>) {
      even = draw.integer<T>(bits, which);
      odd = draw.integer<T>(bits, which + 1);
    } else {
      even = uniform<T>(bits, which);
      odd = uniform<T>(bits, which + 1);
      if (draw.distribution == Draw::Distribution::Normal) {
        const T scale =
            static_cast<T>(draw.deviation) * std::sqrt(std::fabs(2 * std::log(1 - even)));
        const T angle = static_cast<T>(kTwoPi) * odd;
        even = scale * std::cos(angle);
        odd = scale * std::sin(angle);
      }
    }
    if (first + which < draw.count) result[first + which] = even;
    if (first + which + 1 < draw.count) result[first + which + 1] = odd;
  }
}

}  // namespace

void TakeTicket::cuda(const Operands& operands, Stream stream) const {
  cuda::start(take_ticket, {1, 1}, stream, operands.ticket.as<RandomState>(),
              operands.state.as<RandomState>());
}

void Draw::cuda(const Operands& operands, Stream stream) const {
  with_type(dtype, [&]<class T>() {
    if constexpr (!kIsComplex<T> && !std::is_same_v<T, bool>) {
      cuda::start(draw_elements<T>, cuda::grid_for(count, kThreads, kPerCounter<T>), stream, *this,
                  operands.result.as<T>(), operands.ticket.as<RandomState>());
    }
  });
}

}  // namespace reel::detail
