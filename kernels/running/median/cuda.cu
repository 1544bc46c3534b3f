// A block stages a span of samples and their overlap, and builds their wavelet matrix: for each bit
// of the keys in turn, from the highest, it notes who has that bit and moves those behind the
// others. A window is a range at every level, so a median takes one step a bit, whatever the
// window's size. The moves keep equal samples in order of time. A span that is too long for shared
// memory lies in scratch.
#include "core/cuda/launch.cuh"
#include "kernels/running/median/gpu_spans.h"

namespace reel::detail {
namespace {

using cuda::kWarp;

constexpr int kMostThreads = 512;

template <class T>
class Span {
  using Key = typename Keys<T>::Key;
  static constexpr int kBits = 8 * sizeof(Key);

 public:
  __device__ Span(char* memory, const MedianSpans& spans, int count)
      : keys_(reinterpret_cast<Key*>(memory)),
        order_(reinterpret_cast<int*>(keys_ + spans.samples)),
        spare_(order_ + spans.samples),
        levels_(reinterpret_cast<BitWord*>(spare_ + spans.samples)),
        words_(spans.words),
        count_(count) {}

  __device__ Key key(int place) const { return keys_[place]; }

  __device__ void stage(const T* x, int64_t stride) const {
    for (int i = cuda::thread_in_block(); i < count_; i += cuda::threads_in_block())
      keys_[i] = Keys<T>::of(x[i * stride]);
    __syncthreads();
  }

  __device__ int count_numbers(int begin, int end) const {
    int numbers = 0;
    for (int i = begin; i < end; ++i) numbers += keys_[i] != Keys<T>::kAbsent ? 1 : 0;
    return numbers;
  }

  __device__ int count_to_rank(int begin, int end, int rank) const {
    int found = begin;
    for (int i = begin; i < end; ++i) {
      int below = 0;
      for (int other = begin; other < end; ++other)
        below += keys_[other] < keys_[i] || (keys_[other] == keys_[i] && other < i) ? 1 : 0;
      found = below == rank ? i : found;
    }
    return found;
  }

  /// Level 0 marks the NaNs, and moves nothing.
  __device__ void build_levels() {
    for (int i = cuda::thread_in_block(); i < count_; i += cuda::threads_in_block()) order_[i] = i;
    mark(0, [](Key key) { return key == Keys<T>::kAbsent; });
    for (int level = 1; level <= kBits; ++level) {
      // Negative keys come first.
      mark(level, [&](Key key) { return (key >> (kBits - level) & 1) != (level == 1 ? 1 : 0); });
      const int zeros = zeros_in(level);
      for (int i = cuda::thread_in_block(); i < count_; i += cuda::threads_in_block()) {
        const int ones = ones_before(level, i);
        spare_[(word(level, i).bits >> i % kWarp & 1) != 0 ? zeros + ones : i - ones] = order_[i];
      }
      int* moved = spare_;
      spare_ = order_;
      order_ = moved;
      __syncthreads();
    }
  }

  __device__ int find_numbers(int begin, int end) const {
    return end - begin - (ones_before(0, end) - ones_before(0, begin));
  }

  __device__ int descend_to_rank(int begin, int end, int rank) const {
    for (int level = 1; level <= kBits; ++level) {
      const int before_begin = ones_before(level, begin), before_end = ones_before(level, end);
      const int lower = end - begin - (before_end - before_begin), zeros = zeros_in(level);
      begin = rank < lower ? begin - before_begin : zeros + before_begin;
      end = rank < lower ? end - before_end : zeros + before_end;
      rank -= rank < lower ? 0 : lower;
    }
    return order_[begin + rank];
  }

 private:
  __device__ BitWord& word(int level, int place) const {
    return levels_[level * words_ + place / kWarp];
  }
  __device__ int& zeros_in(int level) const {
    return levels_[(level + 1) * words_ - 1].ones_before;
  }
  __device__ int ones_before(int level, int place) const {
    const BitWord own = word(level, place);
    return own.ones_before + __popc(own.bits & ((1U << place % kWarp) - 1));
  }

  template <class HasBit>
  __device__ void mark(int level, HasBit has_bit) const {
    const int lane = cuda::thread_in_block() % kWarp;
    for (int i = cuda::thread_in_block(); i - lane <= count_; i += cuda::threads_in_block()) {
      const unsigned bits = __ballot_sync(cuda::kAllLanes, i < count_ && has_bit(keys_[order_[i]]));
      if (lane == 0) word(level, i).bits = bits;
    }
    __syncthreads();
    int ones = 0;
    for (int first = 0; first <= count_ / kWarp && cuda::thread_in_block() < kWarp;
         first += kWarp) {
      const bool has_word = first + lane <= count_ / kWarp;
      const int own = has_word ? __popc(word(level, (first + lane) * kWarp).bits) : 0;
      int total = own;
      REEL_UNROLL
      for (int distance = 1; distance < kWarp; distance *= 2) {
        const int earlier = cuda::shuffle_up(total, distance);
        total += lane >= distance ? earlier : 0;
      }
      if (has_word) word(level, (first + lane) * kWarp).ones_before = ones + total - own;
      ones += cuda::from_lane(total, kWarp - 1);
    }
    if (cuda::thread_in_block() == 0) zeros_in(level) = count_ - ones;
    __syncthreads();
  }

  Key* keys_;
  int *order_, *spare_;
  BitWord* levels_;
  int64_t words_;
  int count_;
};

// Neighbouring blocks take neighbouring lanes, which share their sectors if time is not contiguous.
template <class T, bool kFitsShared>
__global__ void __launch_bounds__(kMostThreads, 1)
    find_medians(const __grid_constant__ RunningMedian kernel,
                 const __grid_constant__ RunningMedian::Operands operands,
                 const __grid_constant__ MedianSpans spans) {
  const Windows& windows = kernel.windows;
  const int64_t inner = windows.slabs.inner;
  const auto [slab, number, column] =
      windows.slabs.with_length(spans.spans).place_of(cuda::block_index());
  const int64_t first = number * spans.results,
                last = std::min(windows.count, first + spans.results) - 1;
  const int64_t origin = windows.begin_of(first);
  Span<T> span(kFitsShared ? cuda::shared<char>()
                           : operands.scratch.as<char>() + cuda::block_index() * spans.bytes,
               spans, static_cast<int>(windows.end_of(last) - origin));
  span.stage(operands.x.as<T>() + windows.slabs.index_of({slab, origin, column}), inner);
  const bool counts = windows.size <= MedianSpans::kLargestCounted;
  if (!counts) span.build_levels();
  for (int64_t j = first + cuda::thread_in_block(); j <= last; j += cuda::threads_in_block()) {
    const auto begin = static_cast<int>(windows.begin_of(j) - origin),
               end = static_cast<int>(windows.end_of(j) - origin);
    const int numbers = counts ? span.count_numbers(begin, end) : span.find_numbers(begin, end);
    const int64_t at = windows.results().index_of({slab, j, column});
    if (!kernel.has_median(j, numbers)) {
      RunningMedian::put_nan<T>(operands, at);
      continue;
    }
    const auto find = [&](int rank) {
      return counts ? span.count_to_rank(begin, end, rank) : span.descend_to_rank(begin, end, rank);
    };
    const int low = find((numbers - 1) / 2), high = numbers % 2 == 1 ? low : find(numbers / 2);
    RunningMedian::put<T>(operands, at, span.key(low), span.key(high), origin + low, origin + high);
  }
}

}  // namespace

void RunningMedian::cuda(const Operands& operands, Stream stream) const {
  const MedianSpans spans(*this);
  const auto threads = static_cast<int>(
      std::clamp<int64_t>(round_up(spans.samples / 4, kWarp), kWarp, kMostThreads));
  with_floating_type(dtype, [&]<class T>() {
    cuda::start(spans.fits_shared ? find_medians<T, true> : find_medians<T, false>,
                {windows.slabs.lanes() * spans.spans, threads, spans.fits_shared ? spans.bytes : 0},
                stream, *this, operands, spans);
  });
}

}  // namespace reel::detail
