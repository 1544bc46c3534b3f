// Which stream a GPU's work goes to, and what a capture of the caller's asks of reel. A borrowed
// stream may be the legacy one, whose handle means that of the current GPU, so each use sets it.
#include <array>
#include <atomic>
#include <mutex>
#include <set>

#include "core/cuda/runtime.h"
#include "core/cuda/status.h"
#include "core/fail.h"

namespace reel::detail::cuda {
namespace {

struct Streams {
  std::atomic<Stream> own = nullptr, borrowed = nullptr;
  std::mutex mutex;
  std::set<Resource, std::owner_less<>> kept;
};

// Never destroyed: CUDA may be gone by the time static destructors run.
Streams& streams_of(int device) {
  static auto* const all = new std::array<Streams, kMaxDevices>();
  return (*all)[device];
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return tolerate(cudaStreamIsCapturing(stream, &status)) == cudaSuccess &&
         status != cudaStreamCaptureStatusNone;
}

// The allocator reuses memory in stream order, so the new stream must wait for the old.
void order(int device, Stream earlier, Stream later) {
  const DeviceScope scope(device);
  if (earlier == later || is_capturing(earlier)) return;
  if (is_capturing(later)) {
    const RelaxedCapture relaxed;
    return check(cudaStreamSynchronize(earlier), "cudaStreamSynchronize");
  }
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  const std::unique_ptr<CUevent_st, Destroy<cudaEventDestroy>> owner(event);
  check(cudaEventRecord(event, earlier), "cudaEventRecord");
  check(cudaStreamWaitEvent(later, event, 0), "cudaStreamWaitEvent");
}

// What the work uses is about to be destroyed or reused, so a failed wait is tried again.
void wait_for(int device, Stream stream) noexcept {
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      const DeviceScope scope(device);
      const RelaxedCapture relaxed;
      return check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait reports a lasting error
    }
  }
}

}  // namespace

Stream stream_of(int device) {
  Streams& streams = streams_of(device);
  if (Stream stream = streams.borrowed) return stream;
  if (Stream stream = streams.own) return stream;
  const std::scoped_lock lock(streams.mutex);
  const DeviceScope scope(device);
  if (streams.own == nullptr) streams.own = create_stream();
  return streams.own;
}

Stream borrow_stream(int device, Stream stream) {
  if (stream == nullptr) stream = cudaStreamLegacy;  // to a kernel, null means the CPU
  order(device, stream_of(device), stream);
  return streams_of(device).borrowed.exchange(stream);
}

void return_stream(int device, Stream previous) noexcept {
  Stream left = streams_of(device).borrowed.exchange(previous);
  try {
    order(device, left, stream_of(device));
  } catch (const Error&) {
    wait_for(device, left);
  }
}

bool has_borrowed_stream(int device) { return streams_of(device).borrowed != nullptr; }

bool is_in_callers_capture(int device) noexcept {
  Stream stream = streams_of(device).borrowed;
  // The legacy stream cannot be captured.
  return stream != nullptr && stream != cudaStreamLegacy && is_capturing(stream);
}

void refuse_in_callers_capture(int device, const char* op, const char* action) {
  if (is_in_callers_capture(device))
    fail(op, "cannot ", action, " while the stream is being captured; do that outside the capture");
}

void keep_for_capture(int device, Resource resource) {
  const std::scoped_lock lock(streams_of(device).mutex);
  streams_of(device).kept.insert(std::move(resource));
}

void release_kept(int device) {
  refuse_in_callers_capture(device, "release_captured", "release memory");
  std::set<Resource, std::owner_less<>> released;  // destroyed once the lock is released
  const std::scoped_lock lock(streams_of(device).mutex);
  released.swap(streams_of(device).kept);
}

void synchronize(int device) {
  refuse_in_callers_capture(device, "synchronize", "wait for the GPU");
  const DeviceScope scope(device);
  check(cudaStreamSynchronize(stream_of(device)), "cudaStreamSynchronize");
  raise_reported_fault(device);
}

void drain(int device) noexcept {
  const Streams& streams = streams_of(device);
  Stream stream = streams.borrowed != nullptr ? streams.borrowed : streams.own;
  if (stream != nullptr) wait_for(device, stream);
}

void release_after_work(int device, Resource resource) noexcept {
  if (is_in_callers_capture(device)) return keep_for_capture(device, std::move(resource));
  drain(device);
}

}  // namespace reel::detail::cuda
