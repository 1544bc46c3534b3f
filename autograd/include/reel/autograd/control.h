#pragma once

#include <reel/core/tensor.h>

namespace reel {

namespace detail {
class Mailbox;
}

/// A tensor on the CPU that any thread may replace while Processors play: a knob, or a set of
/// weights. Each call of process() starts with the newest values, and keeps to them. Copies share
/// their values.
class Control {
 public:
  explicit Control(const Tensor& start);

  /// Every element. It is safe on any thread, the audio thread too.
  void set(double value) noexcept;
  /// As assign() would, from any device. It may allocate and wait, but never makes process() wait.
  void set(const Tensor& values);

  /// A read-only copy of the newest values. A Processor whose step uses one, or a view of one,
  /// follows the Control. A graphed step would not, so it refuses this call.
  Tensor value() const;

 private:
  std::shared_ptr<detail::Mailbox> mailbox_;
};

}  // namespace reel
