// All that reel asks of the CUDA runtime, without its headers. Each GPU has one stream at a time,
// reel's own or the caller's, which orders the work of all threads. A failed call throws Error.
#pragma once

#include <reel/core/error.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/launch/fault.h"
#include "core/launch/kernel.h"

namespace reel::detail::cuda {

inline constexpr int kMaxDevices = 32;

/// 0 where there is no driver.
int device_count();
/// Empty if the GPU exists and can run this build's kernels.
std::string why_unusable(int device);
/// Such as 86 for 8.6.
int capability_of(int device);

/// Makes a GPU current, and puts the caller's choice back afterwards, if that GPU is in use.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): only so without CUDA

 private:
  [[maybe_unused]] int previous_ = -1;
};

/// The same for a destructor, which goes on if the GPU cannot be set.
class SoftDeviceScope {
 public:
  explicit SoftDeviceScope(int device) noexcept {
    try {
      scope_.emplace(device);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait reports a lasting error
    }
  }

 private:
  std::optional<DeviceScope> scope_;
};

Stream stream_of(int device);
/// Also throws the fault that a kernel has reported, if any.
void synchronize(int device);
/// Only waits, for a destructor.
void drain(int device) noexcept;
/// Drops `resource`, which may be null, once no queued or captured work can be using it.
void release_after_work(int device, Resource resource) noexcept;

/// Host memory that the GPU's kernels can write.
FaultReport* fault_report(int device);
void raise_reported_fault(int device);

/// Returns what return_stream() takes.
Stream borrow_stream(int device, Stream stream);
void return_stream(int device, Stream previous) noexcept;
bool has_borrowed_stream(int device);
bool is_in_callers_capture(int device) noexcept;
void refuse_in_callers_capture(int device, const char* op, const char* action);
/// The caller's graph may run at any later time, so what it uses is kept until release_kept().
void keep_for_capture(int device, Resource resource);
void release_kept(int device);

/// Null if the GPU is out of memory.
void* allocate(int device, int64_t bytes);
void release(int device, void* data) noexcept;

enum class Direction { ToDevice, ToHost };
/// Copies in stream order, and waits for the copy.
void transfer(int device, void* destination, const void* source, int64_t bytes,
              Direction direction);

struct ByteCopy {
  void* destination;
  const void* source;
  int64_t bytes;
};
/// On one GPU, between memory that does not overlap. Dozens take a single launch.
void copy_together(int device, std::span<const ByteCopy> copies);

/// An instantiated CUDA graph.
using Graph = std::shared_ptr<void>;
/// Runs `enqueue` once under stream capture, on a stream that nothing else uses.
Graph capture(int device, const std::function<void(Stream)>& enqueue);
void launch(int device, const Graph& graph);

}  // namespace reel::detail::cuda
