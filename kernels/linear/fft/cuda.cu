// One batched cuFFT call. Frames are gathered into scratch first unless the rows are the frames,
// and a spectrum always is before ToReal, which destroys its input and needs real edge bins.
#include <cufft.h>

#include <tuple>

#include "core/cuda/launch.cuh"
#include "core/cuda/libraries.h"
#include "core/cuda/runtime.h"
#include "kernels/linear/fft/fft.h"
#include "kernels/linear/fft/plan_cache.h"

namespace reel::detail {
namespace {

void check(cufftResult status, const char* call) {
  if (status != CUFFT_SUCCESS)
    fail("cuda", call, " failed with cuFFT error ", static_cast<int>(status));
}

struct Cufft {
  static constexpr cuda::Library kLibrary{"cufft", CUFFT_VER_MAJOR};

  decltype(&cufftCreate) create = REEL_CUDA_FUNCTION(kLibrary, cufftCreate);
  decltype(&cufftDestroy) destroy = REEL_CUDA_FUNCTION(kLibrary, cufftDestroy);
  decltype(&cufftSetAutoAllocation) set_auto_allocation =
      REEL_CUDA_FUNCTION(kLibrary, cufftSetAutoAllocation);
  decltype(&cufftMakePlanMany64) make_plan = REEL_CUDA_FUNCTION(kLibrary, cufftMakePlanMany64);
  decltype(&cufftSetStream) set_stream = REEL_CUDA_FUNCTION(kLibrary, cufftSetStream);
  decltype(&cufftSetWorkArea) set_work_area = REEL_CUDA_FUNCTION(kLibrary, cufftSetWorkArea);
  decltype(&cufftExecR2C) r2c = REEL_CUDA_FUNCTION(kLibrary, cufftExecR2C);
  decltype(&cufftExecD2Z) d2z = REEL_CUDA_FUNCTION(kLibrary, cufftExecD2Z);
  decltype(&cufftExecC2R) c2r = REEL_CUDA_FUNCTION(kLibrary, cufftExecC2R);
  decltype(&cufftExecZ2D) z2d = REEL_CUDA_FUNCTION(kLibrary, cufftExecZ2D);
  decltype(&cufftExecC2C) c2c = REEL_CUDA_FUNCTION(kLibrary, cufftExecC2C);
  decltype(&cufftExecZ2Z) z2z = REEL_CUDA_FUNCTION(kLibrary, cufftExecZ2Z);
};

const Cufft& cufft() {
  static const Cufft functions{};
  return functions;
}

// Its work area is the command's scratch, so it holds only tables.
class GpuPlan : public FftPlan {
 public:
  explicit GpuPlan(int device) : device_(device) { check(cufft().create(&handle_), "cufftCreate"); }
  GpuPlan(const GpuPlan&) = delete;
  GpuPlan& operator=(const GpuPlan&) = delete;
  ~GpuPlan() {
    cuda::drain(device_);
    const cuda::SoftDeviceScope scope(device_);
    cufft().destroy(handle_);
  }

  void make(const Fft& kernel) {
    const bool is_single = kernel.dtype == DType::Float32;
    type_ = kernel.kind == FftKind::FromReal ? (is_single ? CUFFT_R2C : CUFFT_D2Z)
            : kernel.kind == FftKind::ToReal ? (is_single ? CUFFT_C2R : CUFFT_Z2D)
                                             : (is_single ? CUFFT_C2C : CUFFT_Z2Z);
    long long size = kernel.size;
    check(cufft().set_auto_allocation(handle_, 0), "cufftSetAutoAllocation");
    check(cufft().make_plan(handle_, 1, &size, nullptr, 1, 0, nullptr, 1, 0, type_,
                            kernel.transforms(), &work_bytes_),
          "cufftMakePlanMany64");
  }

  int64_t work_bytes() const { return static_cast<int64_t>(work_bytes_); }

  void run(const void* input, void* output, void* work, bool is_inverse, Stream stream) const {
    const std::scoped_lock lock(mutex_);
    check(cufft().set_stream(handle_, stream), "cufftSetStream");
    if (work_bytes_ > 0)
      check(cufft().set_work_area(handle_, work_area_in(work)), "cufftSetWorkArea");
    const auto call = [&]<class In, class Out, class... Direction>(
                          cufftResult (*execute)(cufftHandle, In*, Out*, Direction...)) {
      check(execute(handle_, static_cast<In*>(const_cast<void*>(input)), static_cast<Out*>(output),
                    Direction(is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD)...),
            "cufftExec");
    };
    switch (type_) {
      case CUFFT_R2C: return call(cufft().r2c);
      case CUFFT_D2Z: return call(cufft().d2z);
      case CUFFT_C2R: return call(cufft().c2r);
      case CUFFT_Z2D: return call(cufft().z2d);
      case CUFFT_C2C: return call(cufft().c2c);
      default: return call(cufft().z2z);
    }
  }

 private:
  int device_;
  cufftHandle handle_ = 0;
  cufftType type_ = CUFFT_C2C;
  size_t work_bytes_ = 0;
  mutable std::mutex mutex_;
};

struct Buffers {
  char *work, *frames, *spectra;
  int64_t bytes;

  Buffers(const Fft& kernel, const GpuPlan& plan, void* scratch) {
    const int64_t number_bytes = kernel.transforms() * size_of(kernel.dtype);
    Carver carver(scratch);
    work = carver.take<char>(round_up(plan.work_bytes(), 256) + kWorkAreaAlignment);
    frames =
        carver.take<char>(round_up(number_bytes * kernel.size * (kernel.is_real() ? 1 : 2), 256));
    spectra =
        carver.take<char>(kernel.kind == FftKind::ToReal ? number_bytes * 2 * kernel.bins() : 0);
    bytes = carver.bytes();
  }
};

template <class Sample>
__global__ void __launch_bounds__(kThreads)
    gather_frames(const __grid_constant__ Fft kernel, const Sample* signal, Sample* frames) {
  cuda::for_each_item<kPerThread>(kernel.transforms() * kernel.size, [&](int64_t index) {
    const int64_t frame = index / kernel.size, row = frame / kernel.frames;
    const int64_t i = index - frame * kernel.size;
    const int64_t t = kernel.first + (frame - row * kernel.frames) * kernel.hop + i;
    const bool exists = i < kernel.take && t >= 0 && t < kernel.length;
    frames[index] = exists ? signal[row * kernel.length + t] : Sample(0);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    join_frames(const __grid_constant__ Fft kernel, const T* frames, T* signal) {
  cuda::for_each_item<kPerThread>(kernel.rows * kernel.length, [&](int64_t index) {
    const int64_t row = index / kernel.length, t = index - row * kernel.length, f = t / kernel.hop;
    signal[index] = frames[(row * kernel.frames + f) * kernel.size + t - f * kernel.hop];
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    copy_scaled(const __grid_constant__ Fft kernel, const Complex<T>* from, Complex<T>* to) {
  cuda::for_each_item<kPerThread>(kernel.transforms() * kernel.bins(), [&](int64_t index) {
    to[index] = kernel.is_edge(index % kernel.bins())
                    ? Complex<T>(from[index].re * static_cast<T>(kernel.edge_scale))
                    : from[index] * static_cast<T>(kernel.scale);
  });
}

template <class T>
void transform(const Fft& kernel, const Fft::Operands& operands, const GpuPlan* plan,
               Stream stream) {
  const Buffers buffers(kernel, *plan, operands.scratch);
  const auto start = [&]<class From, class To>(void (*move)(Fft, const From*, To*), int64_t count,
                                               const void* from, void* to) {
    cuda::start(move, cuda::grid_for(count, kThreads, kPerThread), stream, kernel,
                static_cast<const From*>(from), static_cast<To*>(to));
  };
  const auto are_frames = [&](const void* rows) {
    return kernel.frames == 1 && kernel.first == 0 && kernel.take == kernel.size &&
           kernel.length == kernel.size && reinterpret_cast<uintptr_t>(rows) % 16 == 0;
  };
  const int64_t bins = kernel.transforms() * kernel.bins(),
                samples = kernel.transforms() * kernel.size;

  if (kernel.kind == FftKind::ToReal) {
    const bool is_direct = are_frames(operands.output);
    start(copy_scaled<T>, bins, operands.input, buffers.spectra);
    plan->run(buffers.spectra, is_direct ? operands.output.as<char>() : buffers.frames,
              buffers.work, true, stream);
    if (!is_direct)
      start(join_frames<T>, kernel.rows * kernel.length, buffers.frames, operands.output);
    return;
  }
  const bool is_direct = are_frames(operands.input);
  if (!is_direct && kernel.is_real())
    start(gather_frames<T>, samples, operands.input, buffers.frames);
  if (!is_direct && !kernel.is_real())
    start(gather_frames<Complex<T>>, samples, operands.input, buffers.frames);
  plan->run(is_direct ? operands.input.as<char>() : buffers.frames, operands.output, buffers.work,
            kernel.kind == FftKind::Inverse, stream);
  if (kernel.scales()) start(copy_scaled<T>, bins, operands.output, operands.output);
}

}  // namespace

Fft::Plan Fft::prepare_on_gpu(int device) const {
  using Key = std::tuple<int, FftKind, int64_t, int64_t, DType>;
  static auto* const cache = new PlanCache<Key, GpuPlan>();
  return cache->find({device, kind, size, transforms(), dtype}, [&] {
    cuda::refuse_in_callers_capture(device, name(), "plan a transform of a new shape");
    cufft();
    const cuda::DeviceScope scope(device);
    auto plan = std::make_shared<GpuPlan>(device);
    plan->make(*this);
    plan->gpu_scratch_bytes = Buffers(*this, *plan, nullptr).bytes;
    return plan;
  });
}

void Fft::cuda(const Operands& operands, const Plan& plan, Stream stream) const {
  if (transforms() == 0) return;
  (dtype == DType::Float32
       ? transform<float>
       : transform<double>)(*this, operands, static_cast<const GpuPlan*>(plan.get()), stream);
}

}  // namespace reel::detail
