// Runs a step in an audio callback. docs/real_time.md shows how.
#pragma once

#include <reel/core/tensor.h>

#include <functional>
#include <memory>

namespace reel {

struct ProcessorOptions {
  int64_t channels = 1;      ///< up to 1,024
  int64_t max_block = 2048;  ///< up to 2^20; longer calls are cut into blocks
  /// Up to 2^20. The step gets only whole hops, and at least one, whatever max_block is.
  int64_t hop = 1;
};

/// The step takes a Float32 block [channels, n] on the CPU and returns real [any channels, n]. It
/// keeps its state in tensors, with assign(), and its output must not depend on how the signal is
/// cut into blocks. The tensors that it captures stay live between calls.
class Processor {
 public:
  /// Does all that is slow or can fail, and changes no tensor. It throws, naming the op, for work
  /// that could lock or allocate.
  explicit Processor(std::function<Tensor(const Tensor&)> step, ProcessorOptions options = {});
  Processor(Processor&& other) noexcept;
  Processor& operator=(Processor&& other) noexcept;
  ~Processor();

  int64_t output_channels() const;
  /// The frames by which gathering whole hops delays the output: hop - 1.
  int64_t latency() const;

  /// Takes any number of frames, and `in` may be `out`. It never allocates, locks, waits, makes a
  /// system call or runs the step's body. No other thread may use the step's tensors meanwhile,
  /// except through a Control. A block in which an op refuses a value comes out silent. So does one
  /// that ends in a NaN or an infinity, and the states then go back to their values at
  /// construction.
  void process(const float* const* in, float* const* out, int64_t frames) noexcept;

  /// Puts the states back to their values at construction, and drops a part of a hop. Call it where
  /// you call process(), whose promises it keeps. Controls and the random generator stay as they
  /// are.
  void reset() noexcept;

  /// Throws the first such failure since the last call, if there was one. One other thread may call
  /// it while process() runs.
  void throw_any_error();

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace reel
