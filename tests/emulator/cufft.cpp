// A stand-in for the cuFFT calls that reel makes: unnormalised, and as destructive as cuFFT may be.
// cuFFT may transform two real rows as one complex row, so here a NaN in one spoils its neighbour.
#include <cufft.h>

#include <algorithm>
#include <complex>
#include <map>
#include <mutex>
#include <numbers>

#include "tests/emulator/machine.h"

using namespace emulator;

namespace {

using Numbers = std::vector<std::complex<double>>;

struct Plan {
  int device = 0;
  int64_t size = 0, batch = 0;
  cufftType type = CUFFT_C2C;
  bool owns_work_area = true;
  void* work_area = nullptr;
  cudaStream_t stream = nullptr;
};

constexpr size_t kWorkBytes = 512;

// Never destroyed, since static graphs give their plans back at exit.
struct Plans {
  std::mutex mutex;
  std::map<cufftHandle, Plan> live;
  cufftHandle last = 0;
};
Plans& plans() {
  static auto* const all = new Plans();
  return *all;
}

Plan& plan_of(cufftHandle handle) {
  const std::scoped_lock lock(plans().mutex);
  const auto found = plans().live.find(handle);
  if (found == plans().live.end()) fault("a destroyed cuFFT plan was used");
  return found->second;
}

// Splits by the smallest factor; a prime size is summed by the definition.
Numbers transformed(const Numbers& x, const Numbers& roots) {
  const size_t size = x.size();
  if (size == 1) return x;
  size_t factor = 2;
  while (size % factor != 0) ++factor;
  Numbers y(size), part(size / factor);
  for (size_t first = 0; first < factor; ++first) {
    for (size_t i = 0; i < part.size(); ++i) part[i] = x[first + i * factor];
    const Numbers spectrum = transformed(part, roots);
    for (size_t k = 0; k < size; ++k)
      y[k] += spectrum[k % part.size()] * roots[first * k % size * (roots.size() / size)];
  }
  return y;
}

template <class T>
void run(const Plan& plan, T* in, T* out, int sign) {
  const bool from_real = plan.type == CUFFT_R2C || plan.type == CUFFT_D2Z;
  const bool to_real = plan.type == CUFFT_C2R || plan.type == CUFFT_Z2D;
  const int64_t size = plan.size, bins = from_real || to_real ? size / 2 + 1 : size;
  Numbers x(size), roots(size);
  for (int64_t i = 0; i < size; ++i)
    roots[i] = std::polar(
        1.0, sign * 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(size));
  const int64_t row_words = from_real ? size : 2 * bins;
  bool is_spoilt = false;
  for (int64_t row = 0; row < plan.batch; ++row) {
    if ((from_real || to_real) && row % 2 == 0) {
      is_spoilt = std::any_of(in, in + std::min<int64_t>(2, plan.batch - row) * row_words,
                              [](T word) { return std::isnan(word); });
    }
    for (int64_t i = 0; i < size; ++i) {
      if (!from_real && i >= bins) {
        x[i] = std::conj(x[size - i]);
        continue;
      }
      x[i] = from_real ? in[0] : std::complex<T>(in[0], in[1]);
      if (to_real && (i == 0 || 2 * i == size) && in[1] != 0)
        fault("cuFFT's input is not Hermitian");
      if (to_real) in[0] = in[1] = NAN;
      in += from_real ? 1 : 2;
    }
    if (is_spoilt) x[0] = NAN;
    const Numbers y = transformed(x, roots);
    for (int64_t k = 0; k < (to_real ? size : bins); ++k) {
      *out++ = static_cast<T>(y[k].real());
      if (!to_real) *out++ = from_real && 2 * k % size == 0 ? 0 : static_cast<T>(y[k].imag());
    }
  }
}

template <class T>
cufftResult execute(cufftHandle handle, cufftType type, void* in, void* out, int sign) {
  const Plan plan = plan_of(handle);
  if (plan.device != library_device()) fault("a cuFFT plan was used on another device");
  if (plan.type != type || plan.size == 0) return CUFFT_INVALID_PLAN;
  if ((reinterpret_cast<uintptr_t>(in) | reinterpret_cast<uintptr_t>(out)) % (2 * sizeof(T)) != 0)
    return CUFFT_INVALID_VALUE;
  if (!plan.owns_work_area && plan.work_area == nullptr) return CUFFT_NO_WORKSPACE;
  const auto work = [=] {
    plan_of(handle);
    if (!plan.owns_work_area) std::memset(plan.work_area, kPoison, kWorkBytes);
    run(plan, static_cast<T*>(in), static_cast<T*>(out), sign);
  };
  const int64_t words = plan.batch * plan.size * (type == CUFFT_C2C || type == CUFFT_Z2Z ? 4 : 2);
  return enqueue_library_work(plan.stream, {in, out}, plan.work_area, words * sizeof(T), work)
             ? CUFFT_SUCCESS
             : CUFFT_EXEC_FAILED;
}

}  // namespace

int64_t emulator::live_fft_plans() { return std::ssize(plans().live); }

// NOLINTBEGIN(readability-identifier-naming)
cufftResult cufftCreate(cufftHandle* handle) {
  if (library_call_fails()) return CUFFT_ALLOC_FAILED;
  const std::scoped_lock lock(plans().mutex);
  plans().live[*handle = ++plans().last] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  if (is_capturing()) fault("a cuFFT plan was destroyed inside a capture");
  const std::scoped_lock lock(plans().mutex);
  return plans().live.erase(handle) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
  return plan_of(handle).owns_work_area = allocates != 0, CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* sizes, long long* inembed,
                                long long /*istride*/, long long /*idist*/, long long* onembed,
                                long long /*ostride*/, long long /*odist*/, cufftType type,
                                long long batch, size_t* work_bytes) {
  if (is_capturing()) fault("cuFFT planned inside a capture");
  if (rank != 1 || inembed != nullptr || onembed != nullptr)
    fault("only plain cuFFT rows are modelled");
  if (*sizes < 1 || batch < 1) return CUFFT_INVALID_SIZE;
  if (library_call_fails()) return CUFFT_ALLOC_FAILED;
  Plan& plan = plan_of(handle);
  plan = {library_device(), *sizes, batch, type, plan.owns_work_area};
  *work_bytes = kWorkBytes;
  return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return plan_of(handle).stream = stream, CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* area) {
  if (reinterpret_cast<uintptr_t>(area) % 256 != 0) return CUFFT_INVALID_VALUE;
  return plan_of(handle).work_area = area, CUFFT_SUCCESS;
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal* in, cufftComplex* out) {
  return execute<float>(plan, CUFFT_R2C, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out) {
  return execute<double>(plan, CUFFT_D2Z, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* in, cufftReal* out) {
  return execute<float>(plan, CUFFT_C2R, in, out, CUFFT_INVERSE);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleReal* out) {
  return execute<double>(plan, CUFFT_Z2D, in, out, CUFFT_INVERSE);
}
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* in, cufftComplex* out, int sign) {
  return execute<float>(plan, CUFFT_C2C, in, out, sign);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out,
                         int sign) {
  return execute<double>(plan, CUFFT_Z2Z, in, out, sign);
}
// NOLINTEND(readability-identifier-naming)
