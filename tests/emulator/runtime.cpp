// The runtime calls that reel makes, defined against the real headers. Work waits in its stream's
// queue for as long as CUDA allows, so that a missing synchronisation shows.
#include <cuda.h>

#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "tests/emulator/machine.h"

struct Work {
  std::function<void()> run;
  std::vector<const void*> workspaces = {};  // lent to a library for as long as this takes
  int64_t serial = 0;
  bool is_awaited = false;  // by another process, so it cannot stay in the queue
};

// NOLINTBEGIN(readability-identifier-naming): CUDA's own names
struct CUgraph_st {
  std::deque<Work> nodes;
};
struct CUgraphExec_st {
  std::shared_ptr<const std::deque<Work>> nodes;
};
struct CUstream_st {
  int device = 0;
  std::deque<Work> queue;
  std::unique_ptr<CUgraph_st> capture;
  std::thread::id capturer;
  bool is_invalidated = false;
};
struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::shared_ptr<bool> has_passed;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

constexpr int kDevices = 2;

struct Runtime {
  std::mutex mutex;
  std::list<CUstream_st> streams;
  CUstream_st legacy_streams[kDevices];
  int64_t last_serial = 0;
  Counters counters{};
  int64_t calls_to_failure = 0;
  bool has_context[kDevices] = {};
  int capabilities[kDevices] = {90, 90};
};

Runtime& runtime() {
  static auto* const instance = new Runtime();
  return *instance;
}

thread_local cudaError_t last_error = cudaSuccess;
thread_local int current = 0;
thread_local bool has_context = false;
thread_local bool is_in_host_function = false;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

template <class Body>
cudaError_t releasing_call(Body body) {
  if (is_in_host_function) fault("a host function called CUDA");
  const std::scoped_lock lock(runtime().mutex);
  const cudaError_t status = body();
  if (status != cudaSuccess) last_error = status;
  return status;
}

bool is_chosen_to_fail() {
  if (runtime().calls_to_failure == 0) return false;
  return --runtime().calls_to_failure == 0;
}

template <class Body>
cudaError_t call(Body body) {
  return releasing_call([&] { return is_chosen_to_fail() ? cudaErrorUnknown : body(); });
}

CUstream_st& checked(cudaStream_t stream) {
  if (stream == cudaStreamLegacy) return runtime().legacy_streams[current];
  const auto is_it = [&](const CUstream_st& each) { return &each == stream; };
  if (std::ranges::none_of(runtime().streams, is_it))
    fault("work on the default stream, or on a destroyed one");
  return *stream;
}

CUstream_st* own_capture() {
  for (CUstream_st& stream : runtime().streams) {
    if (stream.capture && stream.capturer == std::this_thread::get_id()) return &stream;
  }
  return nullptr;
}

cudaError_t invalidate(CUstream_st& stream) {
  stream.is_invalidated = true;
  return cudaErrorStreamCaptureUnsupported;
}

// The capture that forbids this thread's unsafe calls.
CUstream_st* strict_capture() {
  return capture_mode == cudaStreamCaptureModeRelaxed ? nullptr : own_capture();
}

// A call that needs a context makes one on the current device.
void use_context() { runtime().has_context[current] = true; }

void run_next(CUstream_st& stream) {
  const Work work = std::move(stream.queue.front());
  stream.queue.pop_front();
  for (const void* workspace : work.workspaces) {
    // Earlier work that is still queued elsewhere was not waited for, so the two may run at once.
    for (const CUstream_st& other : runtime().streams) {
      for (const Work& earlier : other.queue) {
        if (earlier.serial < work.serial && std::ranges::count(earlier.workspaces, workspace) > 0)
          fault("two streams may use one workspace at once");
      }
    }
  }
  work.run();
}

void drain(CUstream_st& stream) {
  while (!stream.queue.empty()) run_next(stream);
}

cudaError_t enqueue(cudaStream_t handle, Work work) {
  constexpr size_t kQueueDepth = 1024;
  CUstream_st& stream = checked(handle);
  if (!stream.capture && own_capture() != nullptr)
    fault("work escaped a capture: it went to another stream");
  if (stream.is_invalidated) return cudaErrorStreamCaptureInvalidated;
  if (stream.queue.size() == kQueueDepth) drain(stream);
  work.serial = ++runtime().last_serial;
  const bool starts_now = work.is_awaited && !stream.capture;
  (stream.capture ? stream.capture->nodes : stream.queue).push_back(std::move(work));
  if (starts_now) drain(stream);
  return cudaSuccess;
}

// A kernel can only be launched on a stream of the current device.
cudaError_t enqueue_kernel(cudaStream_t handle, Work work) {
  if (handle != cudaStreamLegacy && checked(handle).device != current)
    return cudaErrorInvalidResourceHandle;
  ++runtime().counters.launches;
  return enqueue(handle, std::move(work));
}

}  // namespace

int library_device() {
  if (!has_context) fault("a library was called on a thread with no current context");
  return current;
}

bool has_primary_context(int device) { return runtime().has_context[device]; }
void set_capability(int device, int capability) { runtime().capabilities[device] = capability; }

void fail_call(int64_t n) { runtime().calls_to_failure = n; }
bool is_failure_pending() { return runtime().calls_to_failure > 0; }

Counters counters() {
  const std::scoped_lock lock(runtime().mutex);
  Counters now = runtime().counters;
  now.live_streams = std::ssize(runtime().streams);
  return now;
}

bool library_call_fails() {
  return call([] { return cudaSuccess; }) != cudaSuccess;
}

bool is_capturing() {
  const std::scoped_lock lock(runtime().mutex);
  return own_capture() != nullptr;
}

bool is_capturing_strictly() {
  return capture_mode != cudaStreamCaptureModeRelaxed && is_capturing();
}

bool enqueue_library_work(cudaStream_t stream, const std::vector<const void*>& addresses,
                          const void* workspace, int64_t bytes, std::function<void()> work,
                          bool is_awaited) {
  std::vector<uintptr_t> words{reinterpret_cast<uintptr_t>(workspace)};
  for (const void* address : addresses) words.push_back(reinterpret_cast<uintptr_t>(address));
  Work queued{[words, bytes, body = std::move(work)] {
    run_traced({nullptr, bytes, bytes}, [&] { with_device_access(words, body); });
  }};
  queued.is_awaited = is_awaited;
  if (workspace != nullptr) queued.workspaces = {workspace};
  return call([&] { return enqueue_kernel(stream, queued); }) == cudaSuccess;
}

cudaError_t launch(const void* function, std::function<void()> kernel, std::vector<uintptr_t> words,
                   dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                   const char* source) {
  return call([&] {
    const uint64_t threads = uint64_t{block.x} * block.y * block.z;
    if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > INT32_MAX || grid.y > 65535 ||
        grid.z > 65535 || threads == 0 || threads > 1024 || block.z > 64) {
      return cudaErrorInvalidConfiguration;
    }
    if (shared_bytes > kMaxSharedBytes) return cudaErrorInvalidValue;
    return enqueue_kernel(
        stream, {[=, body = std::move(kernel), arguments = std::move(words)] {
          run_traced({.kernel = function, .source = source, .arguments = arguments}, [&] {
            with_device_access(arguments, [&] { run_grid(body, grid, block, shared_bytes); });
          });
        }});
  });
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t /*error*/) { return "emulated error"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  const auto run = [=] {
    is_in_host_function = true;
    function(argument);
    is_in_host_function = false;
  };
  return call([&] { return enqueue(stream, {run}); });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { return *count = kDevices, cudaSuccess; });
}

cudaError_t cudaGetDevice(int* device) {
  return call([&] { return *device = current, cudaSuccess; });
}

cudaError_t cudaSetDevice(int device) {
  return call([&] {
    if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
    current = device;
    has_context = runtime().has_context[device] = true;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call([&] {
    const int capability = runtime().capabilities[device];
    *value = attribute == cudaDevAttrComputeCapabilityMajor   ? capability / 10
             : attribute == cudaDevAttrComputeCapabilityMinor ? capability % 10
                                                              : cudaComputeModeDefault;
    return cudaSuccess;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  *flags = 0;
  *is_active = has_primary_context(device) ? 1 : 0;
  return CUDA_SUCCESS;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  return call([&] {
    *attributes = {};
    return runtime().capabilities[current] < 90 ? cudaErrorNoKernelImageForDevice : cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return call([&] {
    if (CUstream_st* capture = strict_capture()) return invalidate(*capture);
    use_context();
    *address = allocate_device_memory(bytes);
    if (*address == nullptr) return cudaErrorMemoryAllocation;
    ++runtime().counters.allocations;
    ++runtime().counters.live_allocations;
    return cudaSuccess;
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    if (CUstream_st* capture = strict_capture()) return invalidate(*capture);
    use_context();
    return *address = std::memset(std::malloc(bytes), kPoison, bytes), cudaSuccess;
  });
}

cudaError_t cudaFree(void* address) {
  return releasing_call([&] {
    if (CUstream_st* capture = own_capture()) return invalidate(*capture);
    for (CUstream_st& stream : runtime().streams) drain(stream);
    for (CUstream_st& stream : runtime().legacy_streams) drain(stream);
    use_context();
    free_device_memory(address);
    --runtime().counters.live_allocations;
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call([&] {
    const bool to_device = kind != cudaMemcpyDeviceToHost,
               from_device = kind != cudaMemcpyHostToDevice;
    if (is_device_address(to) != to_device || is_device_address(from) != from_device) {
      fault("a copy's direction does not match its pointers");
    }
    if (checked(stream).capture && !(to_device && from_device)) {
      fault("a captured copy uses host memory, which every replay would touch again");
    }
    ++runtime().counters.copies;
    return enqueue(stream, {[=] {
                     const uintptr_t words[] = {reinterpret_cast<uintptr_t>(to),
                                                reinterpret_cast<uintptr_t>(from)};
                     if (std::max(words[0], words[1]) - std::min(words[0], words[1]) < bytes)
                       fault("a copy overlaps itself");
                     if (to_device) require_allocated(to, bytes);
                     if (from_device) require_allocated(from, bytes);
                     const auto moved = static_cast<int64_t>(2 * bytes);
                     run_traced({nullptr, moved, moved}, [&] {
                       with_device_access(words, [&] { std::memcpy(to, from, bytes); });
                     });
                   }});
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags != cudaStreamNonBlocking) fault("only non-blocking streams are modelled");
  return call([&] {
    use_context();
    *stream = &runtime().streams.emplace_back();
    (*stream)->device = current;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return releasing_call([&] {
    if (checked(stream).capture) fault("a stream was destroyed while capturing");
    drain(*stream);
    runtime().streams.remove_if([&](const CUstream_st& each) { return &each == stream; });
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    if (checked(stream).capture) return invalidate(*stream);
    if (strict_capture() != nullptr) fault("synchronisation inside a capture");
    ++runtime().counters.synchronisations;
    drain(checked(stream));
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call([&] { return *event = new CUevent_st(), cudaSuccess; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    if (checked(stream).capture) fault("events inside a capture are not modelled");
    *event = {&checked(stream), std::make_shared<bool>(false)};
    return enqueue(stream, {[flag = event->has_passed] { *flag = true; }});
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call([&] {
    if (checked(stream).capture) return invalidate(*stream), cudaErrorStreamCaptureIsolation;
    return enqueue(stream, {[awaited = *event] {
                     while (!*awaited.has_passed) run_next(*awaited.stream);
                   }});
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return releasing_call([&] {
    *status = checked(stream).capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (mode != cudaStreamCaptureModeThreadLocal) fault("only thread-local capture is modelled");
  return call([&] {
    if (checked(stream).capture) return cudaErrorIllegalState;
    stream->capture = std::make_unique<CUgraph_st>();
    stream->capturer = std::this_thread::get_id();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return releasing_call([&] {
    *graph = nullptr;
    if (!checked(stream).capture) return cudaErrorIllegalState;
    if (stream->capturer != std::this_thread::get_id()) return cudaErrorStreamCaptureWrongThread;
    // Even a failing call ends the capture.
    std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
    if (std::exchange(stream->is_invalidated, false)) return cudaErrorStreamCaptureInvalidated;
    if (is_chosen_to_fail()) return cudaErrorUnknown;
    *graph = captured.release();
    ++runtime().counters.live_graphs;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call([&] {
    *executable = new CUgraphExec_st{std::make_shared<const std::deque<Work>>(graph->nodes)};
    runtime().counters.graph_nodes = std::ssize(graph->nodes);
    ++runtime().counters.live_graphs;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    if (checked(stream).capture) return invalidate(*stream);
    ++runtime().counters.graph_launches;
    Work whole{[nodes = executable->nodes] {
      for (const Work& node : *nodes) node.run();
    }};
    for (const Work& node : *executable->nodes) {
      whole.workspaces.insert(whole.workspaces.end(), node.workspaces.begin(),
                              node.workspaces.end());
      whole.is_awaited |= node.is_awaited;
    }
    return enqueue(stream, std::move(whole));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return releasing_call([] { return --runtime().counters.live_graphs, cudaSuccess; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  if (is_capturing()) fault("a graph was destroyed inside a capture");
  delete executable;
  return releasing_call([] { return --runtime().counters.live_graphs, cudaSuccess; });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
