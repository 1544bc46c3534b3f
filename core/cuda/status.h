#pragma once

#include <cuda_runtime_api.h>

namespace reel::detail::cuda {

/// Throws Error unless `status` is success, and clears the runtime's last-error slot.
void check(cudaError_t status, const char* call);

/// Clears that slot after a failure which is dealt with, so that the caller does not find it there.
cudaError_t tolerate(cudaError_t status);

cudaStream_t create_stream();

template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    tolerate(destroy(handle));
  }
};

/// Lets this thread allocate, or wait for another stream, while a capture is open.
class RelaxedCapture {
 public:
  RelaxedCapture() { tolerate(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { tolerate(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Whether the kernels were compiled for just this compute capability, such as 86.
bool is_built_for(int capability);
/// Whether the current GPU can run them, which takes a context there.
cudaError_t probe_kernel_image();

}  // namespace reel::detail::cuda
