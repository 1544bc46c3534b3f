#include "core/cuda/generated.h"

#include <map>
#include <utility>

#include "core/cuda/cubins.h"
#include "core/cuda/runtime.h"
#include "core/cuda/status.h"

namespace reel::detail::cuda {
namespace {

// A library belongs to no context, so one serves every GPU of its capability. None is unloaded,
// since a caller's graph may hold its kernel.
struct Loaded {
  std::mutex mutex;
  std::map<std::pair<int, std::string>, uintptr_t> handles;  // 0 for one that has failed
};

Loaded& loaded() {
  static auto* const all = new Loaded();
  return *all;
}

template <class Work>
void warning_on_failure(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    static std::once_flag once;
    warn(once, "graphed",
         join("fused kernels are interpreted, which gives the same results more slowly. ",
              error.what(), ". REEL_CUDA_JIT=0 chooses that without this warning")
             .c_str());
  }
}

#if CUDART_VERSION >= 12080

Cubin loadable_cubin_of(const std::string& source, int capability) {
  return cubin_of(source, capability);
}

uintptr_t load(const Cubin& cubin) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, cubin.bytes.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "cudaLibraryLoadData");
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryGetKernel(&kernel, library, "generated"), "cudaLibraryGetKernel");
  return reinterpret_cast<uintptr_t>(kernel);
}

#else

Cubin loadable_cubin_of(const std::string& /*source*/, int /*capability*/) {
  fail("cuda", "generating them takes a build with CUDA 12.8 or later");
}
uintptr_t load(const Cubin& /*cubin*/) { return 0; }

#endif

// NOLINTNEXTLINE(performance-no-int-to-ptr): a parameter block holds no pointer
const void* function_of(uintptr_t handle) { return reinterpret_cast<const void*>(handle); }

}  // namespace

std::vector<GeneratedKernel> generate_kernels(int device, std::span<const std::string> sources) {
  std::vector<GeneratedKernel> kernels(sources.size());
  if (sources.empty()) return kernels;
  const int capability = capability_of(device);
  std::vector<size_t> missing;
  {
    const std::scoped_lock lock(loaded().mutex);
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto known = loaded().handles.find({capability, sources[i]});
      if (known == loaded().handles.end()) missing.push_back(i);
      if (known != loaded().handles.end()) kernels[i] = {known->second, true};
    }
  }

  std::vector<Cubin> cubins(sources.size());
  parallel_for(std::ssize(missing), 1, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i)
      warning_on_failure(
          [&] { cubins[missing[i]] = loadable_cubin_of(sources[missing[i]], capability); });
  });

  const DeviceScope scope(device);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(loaded().mutex);
  for (const size_t i : missing) {
    uintptr_t& handle = loaded().handles[{capability, sources[i]}];
    if (handle == 0 && !cubins[i].bytes.empty())
      warning_on_failure([&] { handle = load(cubins[i]); });
    kernels[i] = {handle, cubins[i].is_from_cache};
  }
  // Code reaches a GPU only when it is first needed, which must not be inside a capture.
  for (GeneratedKernel& kernel : kernels) {
    const uintptr_t handle = std::exchange(kernel.handle, 0);
    warning_on_failure([&] {
      cudaFuncAttributes attributes{};
      if (handle != 0)
        check(cudaFuncGetAttributes(&attributes, function_of(handle)), "cudaFuncGetAttributes");
      kernel.handle = handle;
    });
  }
  return kernels;
}

void forget_generated_kernels() {
  const std::scoped_lock lock(loaded().mutex);
  loaded().handles.clear();
}

void start_generated(uintptr_t handle, Grid grid, Stream stream, const void* parameter) {
  void* parameters[] = {const_cast<void*>(parameter)};
  check(cudaLaunchKernel(function_of(handle), dim3(static_cast<unsigned>(grid.blocks)),
                         dim3(grid.threads), parameters, grid.shared_bytes, stream),
        "cudaLaunchKernel");
}

}  // namespace reel::detail::cuda
