// Counters are independent, so a batch of them is enciphered in vector lanes. Normal numbers then
// take their logarithms and sines from the vectorised elementwise loops.
#include <atomic>

#include "core/launch/parallel.h"
#include "kernels/array/map/map.h"
#include "kernels/array/random/random.h"

#define HWY_TARGET_INCLUDE "kernels/array/random/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

void encipher(RandomState ticket, int64_t first, int64_t count, RandomBits* HWY_RESTRICT bits) {
  for (int64_t i = 0; i < count; ++i) {
    const RandomBits words = philox(ticket, first + i);
    for (int word = 0; word < 4; ++word) bits[i][word] = words[word];
  }
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {
namespace {

HWY_EXPORT(encipher);

constexpr int64_t kBatch = 256;  // counters

template <class Function, class T>
void apply(T* result, const T* x, int64_t count) {
  const MapInput dense{x, MapInput::kDense}, *input = &dense;
  find_map_loop(MapFunctions::index_of<Function>(), kDTypeOf<T>)(result, &input, count);
}

template <class T>
void make_normal(T* values, int64_t pairs, T deviation) {
  T first[2 * kBatch], second[2 * kBatch], radius[2 * kBatch], sine[2 * kBatch];
  for (int64_t i = 0; i < pairs; ++i) {
    first[i] = 1 - values[2 * i];
    second[i] = static_cast<T>(kTwoPi) * values[2 * i + 1];
  }
  apply<fn::Log>(radius, first, pairs);
  apply<fn::Cos>(first, second, pairs);
  apply<fn::Sin>(sine, second, pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    const T scale = deviation * std::sqrt(std::fabs(2 * radius[i]));
    values[2 * i] = scale * first[i];
    values[2 * i + 1] = scale * sine[i];
  }
}

template <class T>
void draw(const Draw& kernel, T* result, RandomState ticket) {
  constexpr int64_t kPerCounter = Draw::kPerCounter<T>;
  parallel_for(ceil_div(kernel.count, kPerCounter), kGrainElements / 8, [&](Range range) {
    RandomBits bits[kBatch];
    T values[kBatch * kPerCounter];
    for (int64_t first = range.begin; first < range.end; first += kBatch) {
      const int64_t counters = std::min(kBatch, range.end - first);
      HWY_DYNAMIC_DISPATCH(encipher)(ticket, first, counters, bits);
      for (int64_t i = 0; i < counters; ++i) {
        for (int64_t which = 0; which < kPerCounter; ++which) {
          if constexpr (std::is_integral_v<T>) {
            values[i * kPerCounter + which] = kernel.integer<T>(bits[i], which);
          } else {
            values[i * kPerCounter + which] = uniform<T>(bits[i], which);
          }
        }
      }
      if constexpr (std::is_floating_point_v<T>) {
        if (kernel.distribution == Draw::Distribution::Normal) {
          make_normal(values, counters * kPerCounter / 2, static_cast<T>(kernel.deviation));
        }
      }
      const int64_t begin = first * kPerCounter;
      std::copy_n(values, std::min(counters * kPerCounter, kernel.count - begin), result + begin);
    }
  });
}

}  // namespace

void TakeTicket::cpu(const Operands& operands) const {
  // Threads that train their own models still share the generator.
  *operands.ticket.as<RandomState>() = {operands.state.as<RandomState>()->seed,
                                        std::atomic_ref(operands.state.as<RandomState>()->draws)++};
}

void Draw::cpu(const Operands& operands) const {
  with_type(dtype, [&]<class T>() {
    if constexpr (fn::RealNumber<T>)
      draw(*this, operands.result.as<T>(), *operands.ticket.as<RandomState>());
  });
}

}  // namespace reel::detail
#endif
