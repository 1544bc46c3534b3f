#include "core/cuda/cubins.h"

#include <cuda_runtime_api.h>

#include <fstream>
#include <optional>

#include "core/cuda/generated.h"
#include "core/cuda/libraries.h"
#include "core/platform/system.h"

// NVRTC's header is a package of its own in most distributions.
#if __has_include(<nvrtc.h>)
#include <nvrtc.h>

namespace reel::detail::cuda {
namespace {

constexpr int kMajor = CUDART_VERSION / 1000, kMinor = CUDART_VERSION % 1000 / 10;

#define REEL_NVRTC(function) REEL_CUDA_FUNCTION((Library{"nvrtc", kMajor}), function)

void require_success(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC", REEL_NVRTC(nvrtcGetErrorString)(status));
}

std::string compiled(const std::string& source, const std::vector<std::string>& options) {
  // NVRTC brings its own maths library, and another release of that may round otherwise.
  int major = 0, minor = 0;
  require_success(REEL_NVRTC(nvrtcVersion)(&major, &minor));
  if (major != kMajor || minor != kMinor) {
    fail("NVRTC", "version ", major, '.', minor, " may round otherwise than CUDA ", kMajor, '.',
         kMinor, ", which built reel; put that toolkit's lib folder first in LD_LIBRARY_PATH");
  }

  const std::string text = join(kernel_preamble(), source);
  nvrtcProgram program = nullptr;
  require_success(
      REEL_NVRTC(nvrtcCreateProgram)(&program, text.c_str(), "generated.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, REEL_NVRTC(nvrtcDestroyProgram));
  const auto fetched = [&](auto get_size, auto get) {
    size_t size = 0;
    require_success(get_size(program, &size));
    std::string bytes(size, '\0');
    require_success(get(program, bytes.data()));
    return bytes;
  };
  std::vector<const char*> flags;
  for (const std::string& option : options) flags.push_back(option.c_str());
  if (REEL_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(flags.size()), flags.data()) !=
      NVRTC_SUCCESS) {
    const std::string log =
        fetched(REEL_NVRTC(nvrtcGetProgramLogSize), REEL_NVRTC(nvrtcGetProgramLog));
    fail("NVRTC", "cannot compile a kernel: ", log.substr(0, log.find_first_of({'\n', '\0'})));
  }
  return fetched(REEL_NVRTC(nvrtcGetCUBINSize), REEL_NVRTC(nvrtcGetCUBIN));
}

std::string digest_of(std::string_view bytes) {
  return join(std::hex, std::hash<std::string_view>()(bytes));
}

std::filesystem::path cache_folder() {
  const char* chosen = std::getenv("REEL_CUDA_CACHE");
  return chosen != nullptr ? chosen : system::user_cache_folder() / "reel" / "cuda";
}

void warn_of_cache(const std::filesystem::path& path, const std::string& problem) {
  static std::once_flag once;
  warn(once, "graphed", join("the kernel cache at ", path.string(), ' ', problem).c_str());
}

// A file holds the whole key, a line with the cubin's digest, and the cubin.
std::optional<std::string> cached(const std::filesystem::path& path, const std::string& key) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return {};
  const std::string text = join(file.rdbuf());
  const size_t line_end = text.find('\n', key.size());
  if (text.starts_with(key) && line_end != std::string::npos) {
    std::string cubin = text.substr(line_end + 1);
    if (text.substr(key.size(), line_end - key.size()) == digest_of(cubin)) return cubin;
  }
  warn_of_cache(path, "was damaged, so that kernel is compiled again");
  return {};
}

void store(const std::filesystem::path& path, const std::string& key, const std::string& cubin) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  const std::string head = key + digest_of(cubin) + '\n';
  if (!error) error = system::replace_file(path, std::array<std::string_view, 2>{head, cubin});
  if (error) {
    warn_of_cache(
        path.parent_path(),
        join("cannot be written (", error.message(),
             "), so each process compiles again; name another folder in REEL_CUDA_CACHE"));
  }
}

}  // namespace

Cubin cubin_of(const std::string& source, int capability) {
  // Without contraction, as the eager maps are built.
  const std::vector<std::string> options{join("--gpu-architecture=sm_", capability), "--std=c++20",
                                         "--fmad=false", "--device-as-default-execution-space"};
  static const std::string preamble_digest = digest_of(kernel_preamble());
  std::string key = join("// NVRTC ", kMajor, '.', kMinor, ", preamble ", preamble_digest);
  for (const std::string& option : options) key += ' ' + option;
  key += join('\n', source, '\n');

  const std::filesystem::path path = cache_folder() / (digest_of(key) + ".kernel");
  if (std::optional<std::string> bytes = cached(path, key)) return {std::move(*bytes), true};
  std::string bytes = compiled(source, options);
  store(path, key, bytes);
  return {std::move(bytes), false};
}

}  // namespace reel::detail::cuda

#else

reel::detail::cuda::Cubin reel::detail::cuda::cubin_of(const std::string& /*source*/,
                                                       int /*capability*/) {
  fail("NVRTC", "its header was missing when reel was built");
}

#endif
