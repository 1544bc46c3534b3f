// Stands for NVRTC and for CUDA's libraries of kernels. The host compiler makes a shared library of
// the same text, and a "cubin" is that library's size, its bytes, and then the options and the
// text.
#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/fail.h"
#include "tests/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming): CUDA's own names
struct _nvrtcProgram {
  std::string text, log, cubin;
};
struct CUkern_st {
  void (*call)(const void* parameter);
  size_t parameter_bytes;
  std::string source;
};
struct CUlib_st {
  CUkern_st kernel;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

using reel::detail::join;

constexpr const char* kExports = R"(
using Parameter = decltype(parameter_of(reel::detail::generated));
#pragma GCC visibility push(default)
extern "C" const unsigned long parameter_bytes = sizeof(Parameter);
extern "C" void call(const void* parameter) { reel::detail::generated(*static_cast<const Parameter*>(parameter)); }
)";

// These cubins must never get into the cache that a real GPU uses.
[[maybe_unused]] const int cache_is_set = setenv("REEL_CUDA_CACHE", KERNEL_CACHE, 1);

std::string contents_of(const std::filesystem::path& path) {
  return join(std::ifstream(path, std::ios::binary).rdbuf());
}

nvrtcResult copy_out(const std::string& bytes, char* destination) {
  std::ranges::copy(bytes, destination);
  return NVRTC_SUCCESS;
}

}  // namespace

Nvrtc nvrtc = Nvrtc::Working;

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "emulated error"; }

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = CUDART_VERSION / 1000;
  *minor = CUDART_VERSION % 1000 / 10 + (nvrtc == Nvrtc::Newer ? 1 : 0);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* text, const char* /*name*/,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*names*/) {
  if (header_count != 0) fault("NVRTC's headers are not modelled");
  *program = new _nvrtcProgram{text};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::string first_line = "//";
  for (const char* option : std::span(options, count)) first_line += join(' ', option);
  if (first_line.find(" --fmad=false") == std::string::npos)
    fault("NVRTC would contract, as the eager maps do not");
  if (first_line.find("architecture=sm_") == std::string::npos)
    fault("NVRTC makes a cubin only for a real architecture");

  std::string folder = std::filesystem::temp_directory_path() / "reel-kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  std::ofstream(folder + "/generated.cpp")
      << (nvrtc == Nvrtc::Refusing ? "#error planted\n" : "") << program->text << kExports;
  // NOLINTNEXTLINE(bugprone-command-processor)
  const int status = std::system(
      join("cd '", folder, "' && " COMPILE_KERNEL " generated.cpp -o generated.so 2>log").c_str());
  program->log = contents_of(folder + "/log") + '\0';
  const std::string library = contents_of(folder + "/generated.so");
  program->cubin = join(library.size(), ' ', library, first_line, '\n', program->text, '\0');
  std::filesystem::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return *size = program->log.size(), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return copy_out(program->log, log);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return *size = program->cubin.size(), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return copy_out(program->cubin, cubin);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*options*/, void** /*values*/, unsigned /*count*/,
                                cudaLibraryOption* /*own_options*/, void** /*own_values*/,
                                unsigned /*own_count*/) {
  if (is_capturing_strictly()) fault("a library was loaded inside a capture");
  if (library_call_fails()) return cudaErrorUnknown;
  char* bytes = nullptr;
  const ssize_t size = std::strtol(static_cast<const char*>(code), &bytes, 10);
  // The file stays open, since the loader tells libraries apart by their names.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (write(file, ++bytes, size) != size) return cudaErrorMemoryAllocation;
  void* loaded = dlopen(join("/proc/self/fd/", file).c_str(), RTLD_NOW);
  if (loaded == nullptr) fault(dlerror());
  *library =
      new CUlib_st{{reinterpret_cast<void (*)(const void*)>(dlsym(loaded, "call")),
                    *static_cast<const size_t*>(dlsym(loaded, "parameter_bytes")), bytes + size}};
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = &library->kernel;
  return std::string_view(name) == "generated" ? cudaSuccess : cudaErrorSymbolNotFound;
}

// Compiled kernels take the overload in device.h.
cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto* kernel = static_cast<const CUkern_st*>(function);
  const auto* first = static_cast<const uintptr_t*>(arguments[0]);
  const std::vector<uintptr_t> words(first, first + kernel->parameter_bytes / sizeof(uintptr_t));
  return launch(
      function, [kernel, words] { kernel->call(words.data()); }, words, grid, block, shared_bytes,
      stream, kernel->source.c_str());
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
