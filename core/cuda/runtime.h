// All that reel asks of the CUDA runtime, without its headers. Each GPU has one stream of reel's
// own, which orders the work of all threads. A failed call throws Error.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/kernel.h"

namespace reel::detail::cuda {

inline constexpr int kMaxDevices = 32;

/// 0 where there is no driver.
int device_count();
/// Empty if the GPU exists and can run this build's kernels.
std::string why_unusable(int device);

/// Makes a GPU current, and puts the caller's choice back afterwards.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): only so without CUDA

 private:
  [[maybe_unused]] int previous_ = -1;
};

Stream stream_of(int device);
void synchronize(int device);

/// Null if the GPU is out of memory.
void* allocate(int device, int64_t bytes);
void release(void* data) noexcept;

enum class Direction { ToDevice, ToHost };
/// Copies in stream order, and waits for the copy.
void transfer(int device, void* destination, const void* source, int64_t bytes,
              Direction direction);

/// An instantiated CUDA graph.
using Graph = std::shared_ptr<void>;
/// Runs `enqueue` once under stream capture, on a stream that nothing else uses.
Graph capture(int device, const std::function<void(Stream)>& enqueue);
void launch(int device, const Graph& graph);

}  // namespace reel::detail::cuda
