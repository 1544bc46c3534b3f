// cuBLAS is column-major, so it computes the transposed product. Its default mode uses no TF32.
#include <cublas_v2.h>

#include <array>
#include <mutex>

#include "core/cuda/libraries.h"
#include "core/cuda/runtime.h"
#include "kernels/linear/gemm/gemm.h"
#include "kernels/support/gpu/rechain.cuh"

namespace reel::detail {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuda", call, " failed with cuBLAS error ", static_cast<int>(status));
}

template <class T, class Call>
void multiply(cublasHandle_t handle, const GemmShape& shape, const Gemm::Operands& operands,
              Call call) {
  const auto operation = [](MatrixStrides matrix) {
    return matrix.is_row_major() ? CUBLAS_OP_N : CUBLAS_OP_T;
  };
  const T one = 1, zero = 0;
  const Layout<3>& batches = shape.batches;
  batches.for_each_run(0, batches.count, [&](const auto& at, int64_t count) {
    check(
        call(handle, operation(shape.b), operation(shape.a), shape.columns, shape.rows, shape.depth,
             &one, operands.b.as<T>() + at[1], shape.b.leading(), batches.inner_stride(1),
             operands.a.as<T>() + at[0], shape.a.leading(), batches.inner_stride(0), &zero,
             operands.c.as<T>() + at[2], shape.c_row, batches.inner_stride(2), count),
        "cublasGemmStridedBatched");
  });
}

}  // namespace

// One for each GPU. Never destroyed.
struct Blas {
  static constexpr cuda::Library kLibrary{"cublas", CUBLAS_VER_MAJOR};

  decltype(&cublasCreate) create = REEL_CUDA_FUNCTION(kLibrary, cublasCreate);
  decltype(&cublasSetStream) set_stream = REEL_CUDA_FUNCTION(kLibrary, cublasSetStream);
  decltype(&cublasSetWorkspace) set_workspace = REEL_CUDA_FUNCTION(kLibrary, cublasSetWorkspace);
  decltype(&cublasSgemmStridedBatched_64) multiply_floats =
      REEL_CUDA_FUNCTION(kLibrary, cublasSgemmStridedBatched_64);
  decltype(&cublasDgemmStridedBatched_64) multiply_doubles =
      REEL_CUDA_FUNCTION(kLibrary, cublasDgemmStridedBatched_64);
  std::mutex mutex;
  cublasHandle_t handle = nullptr;
};

Blas* Gemm::prepare_on_gpu(int device) {
  static auto* const all = new std::array<Blas, cuda::kMaxDevices>();
  Blas& blas = (*all)[device];
  const std::scoped_lock lock(blas.mutex);
  if (blas.handle != nullptr) return &blas;
  cuda::refuse_in_callers_capture(device, "matmul", "set up cuBLAS");
  const cuda::DeviceScope scope(device);
  cublasHandle_t handle = nullptr;
  check(blas.create(&handle), "cublasCreate");
  blas.handle = handle;
  return &blas;
}

void Gemm::cuda(const Operands& operands, Blas* blas, Stream stream) const {
  if (shape.rows * shape.columns * shape.batches.count == 0) return;
  const std::scoped_lock lock(blas->mutex);
  // In this order, since setting the stream drops the workspace.
  check(blas->set_stream(blas->handle, stream), "cublasSetStream");
  check(blas->set_workspace(blas->handle, work_area_in(operands.scratch), workspace_bytes()),
        "cublasSetWorkspace");
  if (dtype == DType::Float32) {
    multiply<float>(blas->handle, shape, operands, blas->multiply_floats);
  } else {
    multiply<double>(blas->handle, shape, operands, blas->multiply_doubles);
  }
  if (gradient != GradientFactor::Neither) cuda::rechain(*this, operands, operands.c, stream);
}

}  // namespace reel::detail
