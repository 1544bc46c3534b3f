// Sharing a GPU with your own CUDA code. This needs no CUDA header.
#pragma once

#include <reel/core/device.h>

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's name

namespace reel {

/// The same type as cudaStream_t.
using CudaStream = CUstream_st*;

/// The stream that all of reel's work on this GPU goes to at present.
CudaStream cuda_stream(Device device);

/// While one lives, reel's work on this GPU, from all threads, goes to `stream`. It is ordered
/// after reel's earlier work, and reel's later work after it. Make and destroy it while no other
/// thread uses reel on that GPU.
///
/// You may capture the stream. Ops and graphed steps then become part of your graph, and reel keeps
/// the memory and plans they use until release_captured(). What would wait for the GPU throws, and
/// so does a first use of cuBLAS, an FFT shape or random numbers: run the code once beforehand.
class UseCudaStream {
 public:
  UseCudaStream(Device device, CudaStream stream);
  UseCudaStream(const UseCudaStream&) = delete;
  UseCudaStream& operator=(const UseCudaStream&) = delete;
  ~UseCudaStream();

 private:
  Device device_;
  CudaStream previous_;
};

/// Call once the graphs that you captured on this GPU have finished and will not run again.
void release_captured(Device device);

}  // namespace reel
