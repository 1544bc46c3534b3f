// On a GPU a recursion gives each thread one sequence (a lane), and holds a tile of its steps in
// registers. Where time is contiguous, a warp moves its 32 tiles together through shared memory, so
// that its accesses are coalesced; otherwise neighbouring lanes are neighbours in memory already.
#pragma once

#include "core/cuda/launch.cuh"

namespace reel::detail::cuda {

template <class Wide, int kSteps>
class LaneTiles {
 public:
  struct WarpShared {
    Wide staged[kWarp][kSteps + 1];  // the extra column avoids bank conflicts
    int64_t first[kWarp], length[kWarp];
  };
  static constexpr int64_t shared_bytes(int threads) {
    return threads / kWarp * sizeof(WarpShared);
  }

  /// This thread's lane has `length` elements, from `first` on and `stride` apart; none if it is
  /// idle. All threads of a warp must make every call together, with the same stride.
  __device__ LaneTiles(int64_t first, int64_t stride, int64_t length)
      : shared_(shared<WarpShared>()[thread_in_block() / kWarp]),
        stride_(stride),
        lane_(thread_in_block() % kWarp) {
    __syncwarp();
    shared_.first[lane_] = first;
    shared_.length[lane_] = length;
    __syncwarp();
    for (int other = 0; other < kWarp; ++other)
      longest_ = std::max(longest_, shared_.length[other]);
  }

  /// The tiles of the warp's longest lane.
  __device__ int64_t count() const { return ceil_div(longest_, kSteps); }
  /// How many of a tile's steps this lane has.
  __device__ int steps_in(int64_t tile) const {
    return static_cast<int>(
        std::clamp<int64_t>(shared_.length[lane_] - tile * kSteps, 0, int64_t{kSteps}));
  }

  /// Steps past the lane's end read as zero.
  __device__ void load(const void* array, DType dtype, int64_t tile, Wide (&values)[kSteps]) const {
    if (dtype == DType::Float32 || dtype == DType::Complex64) {
      load(static_cast<const Single*>(array), tile, values);
    } else {
      load(static_cast<const Wide*>(array), tile, values);
    }
  }

  __device__ void store(void* array, DType dtype, int64_t tile,
                        const Wide (&values)[kSteps]) const {
    if (dtype == DType::Float32 || dtype == DType::Complex64) {
      store(static_cast<Single*>(array), tile, values);
    } else {
      store(static_cast<Wide*>(array), tile, values);
    }
  }

 private:
  using Single = std::conditional_t<kIsComplex<Wide>, Complex<float>, float>;
  static constexpr int kLanesAtOnce = kWarp / kSteps;

  // The element that this thread moves in turn i of a tile, or -1.
  __device__ int64_t element_of(int64_t tile, int i) const {
    const int owner = stride_ == 1 ? i * kLanesAtOnce + lane_ / kSteps : lane_;
    const int64_t step = tile * kSteps + (stride_ == 1 ? lane_ % kSteps : i);
    return step < shared_.length[owner] ? shared_.first[owner] + step * stride_ : -1;
  }
  __device__ Wide& staged_for(int i) const {
    return shared_.staged[i * kLanesAtOnce + lane_ / kSteps][lane_ % kSteps];
  }

  template <class T>
  __device__ void load(const T* array, int64_t tile, Wide (&values)[kSteps]) const {
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      const int64_t at = element_of(tile, i);
      values[i] = convert<Wide>(at >= 0 ? array[at] : T(0));
    }
    if (stride_ != 1) return;
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) staged_for(i) = values[i];
    __syncwarp();
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) values[i] = shared_.staged[lane_][i];
  }

  template <class T>
  __device__ void store(T* array, int64_t tile, const Wide (&values)[kSteps]) const {
    if (stride_ == 1) {
      __syncwarp();
      REEL_UNROLL
      for (int i = 0; i < kSteps; ++i) shared_.staged[lane_][i] = values[i];
      __syncwarp();
    }
    REEL_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      const int64_t at = element_of(tile, i);
      if (at >= 0) array[at] = convert<T>(stride_ == 1 ? Wide(staged_for(i)) : Wide(values[i]));
    }
  }

  WarpShared& shared_;
  int64_t stride_, longest_ = 0;
  int lane_;
};

}  // namespace reel::detail::cuda
