#pragma once

#include "tests/support/testing.h"

namespace reel::test {

/// Runs `work` in a copy of this process that ends at the first allocation, free, lock or system
/// call. QEMU hides the calls. Without glibc, and under the sanitizers, it only runs it.
::testing::AssertionResult is_real_time_safe(const std::function<void()>& work);

// Up to four channels, which are played in place.
struct Channels {
  static constexpr int64_t kChannels = 4;
  Tensor samples;
  float* first = samples.data<float>();
  int64_t length = samples.shape()[1];

  explicit Channels(const Tensor& x)
      : samples(pad(x, 0, kChannels - x.shape()[0], PadMode::Zeros, 0)) {}

  void play(Processor& processor, const std::vector<int64_t>& blocks) const {
    for (int64_t done = 0, turn = 0; done < length; ++turn) {
      float* const rows[] = {first + done, first + length + done, first + 2 * length + done,
                             first + 3 * length + done};
      const int64_t count = std::min(blocks[turn % std::ssize(blocks)], length - done);
      processor.process(rows, rows, count);
      done += count;
    }
  }
};

inline Tensor played(Processor& processor, const Tensor& x,
                     const std::vector<int64_t>& blocks = {INT64_MAX}) {
  const Channels signal(x);
  signal.play(processor, blocks);
  return slice(signal.samples, 0, 0, processor.output_channels());
}

}  // namespace reel::test
