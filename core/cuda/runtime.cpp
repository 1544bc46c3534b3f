#include "core/cuda/runtime.h"

#include <cuda.h>

#include <optional>

#include "core/cuda/libraries.h"
#include "core/cuda/status.h"
#include "core/fail.h"

namespace reel::detail::cuda {
namespace {

std::string describe(cudaError_t status) {
  return join(cudaGetErrorString(status), " (CUDA error ", static_cast<int>(status), ")");
}

int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

// The runtime has no such question, since asking it would make the context.
bool has_context(int device) {
  constexpr Library kDriver{"cuda", 1};
  static const auto get_device = REEL_CUDA_FUNCTION(kDriver, cuDeviceGet);
  static const auto get_state = REEL_CUDA_FUNCTION(kDriver, cuDevicePrimaryCtxGetState);
  CUdevice handle = 0;
  unsigned flags = 0;
  int is_active = 0;
  return get_device(&handle, device) == CUDA_SUCCESS &&
         get_state(handle, &flags, &is_active) == CUDA_SUCCESS && is_active != 0;
}

}  // namespace

cudaError_t tolerate(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

// Non-blocking, so that the legacy stream neither waits for it nor breaks its captures.
Stream create_stream() {
  Stream stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return stream;
}

void check(cudaError_t status, const char* call) {
  if (tolerate(status) != cudaSuccess) fail("cuda", call, " failed: ", describe(status));
}

int device_count() {
  int count = 0;
  return tolerate(cudaGetDeviceCount(&count)) == cudaSuccess ? std::min(count, kMaxDevices) : 0;
}

int capability_of(int device) {
  return 10 * attribute_of(device, cudaDevAttrComputeCapabilityMajor) +
         attribute_of(device, cudaDevAttrComputeCapabilityMinor);
}

std::string why_unusable(int device) {
  int count = 0;
  if (const cudaError_t status = tolerate(cudaGetDeviceCount(&count)); status != cudaSuccess) {
    int driver = 0;
    tolerate(cudaDriverGetVersion(&driver));
    return driver == 0 ? "no NVIDIA driver is installed" : describe(status);
  }
  if (device < 0 || device >= std::min(count, kMaxDevices)) {
    return join("this machine has ", count, count == 1 ? " GPU" : " GPUs");
  }
  try {
    const int capability = capability_of(device);
    // A context takes hundreds of megabytes, so one is made only where the answer is in doubt.
    if (is_built_for(capability) &&
        attribute_of(device, cudaDevAttrComputeMode) == cudaComputeModeDefault)
      return {};
    const DeviceScope scope(device);
    if (const cudaError_t status = tolerate(probe_kernel_image()); status != cudaSuccess) {
      return join(describe(status),
                  "; see that CMAKE_CUDA_ARCHITECTURES covers its compute capability, ",
                  capability / 10, '.', capability % 10);
    }
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

// The device is set even if it is current: a new thread reports device 0 without having its
// context, which cuBLAS and cuFFT need, and the program may have made a context of its own current.
DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current), "cudaGetDevice");
  // Going back to a GPU that nobody has used would make a context there.
  const int previous = current != device && has_context(current) ? current : -1;
  check(cudaSetDevice(device), "cudaSetDevice");
  previous_ = previous;
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) tolerate(cudaSetDevice(previous_));
}

void* allocate(int device, int64_t bytes) {
  const DeviceScope scope(device);
  std::optional<RelaxedCapture> relaxed;
  if (is_in_callers_capture(device)) relaxed.emplace();
  void* data = nullptr;
  const cudaError_t status = tolerate(cudaMalloc(&data, bytes));
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "cudaMalloc");
  return data;
}

// cudaFree waits for queued work. It finds the GPU from the address, but would make a context on
// the current one.
void release(int device, void* data) noexcept {
  const SoftDeviceScope scope(device);
  tolerate(cudaFree(data));
}

void transfer(int device, void* destination, const void* source, int64_t bytes,
              Direction direction) {
  if (bytes == 0) return;
  refuse_in_callers_capture(device, "to", "copy to or from the host");
  const DeviceScope scope(device);
  const auto kind =
      direction == Direction::ToDevice ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
  Stream stream = stream_of(device);
  check(cudaMemcpyAsync(destination, source, bytes, kind, stream), "cudaMemcpyAsync");
  const cudaError_t status = cudaStreamSynchronize(stream);
  // The host memory is about to be given up, so a copy that may still be pending gets another wait.
  if (status != cudaSuccess) tolerate(cudaStreamSynchronize(stream));
  check(status, "cudaStreamSynchronize");
  if (direction == Direction::ToHost) raise_reported_fault(device);
}

Graph capture(int device, const std::function<void(Stream)>& enqueue) {
  using Recorded = std::unique_ptr<CUgraph_st, Destroy<cudaGraphDestroy>>;
  const DeviceScope scope(device);
  const std::unique_ptr<CUstream_st, Destroy<cudaStreamDestroy>> stream(create_stream());
  // Thread-local mode leaves other threads free to allocate meanwhile.
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  cudaGraph_t graph = nullptr;
  try {
    enqueue(stream.get());
  } catch (...) {
    tolerate(cudaStreamEndCapture(stream.get(), &graph));
    const Recorded discarded(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream.get(), &graph), "cudaStreamEndCapture");
  const Recorded recorded(graph);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  return {executable, [device](cudaGraphExec_t done) {
            const SoftDeviceScope own(device);
            tolerate(cudaGraphExecDestroy(done));
          }};
}

void launch(int device, const Graph& graph) {
  const DeviceScope scope(device);
  check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph.get()), stream_of(device)),
        "cudaGraphLaunch");
}

}  // namespace reel::detail::cuda
