// A libFuzzer target for both file readers. CONTRIBUTING.md says how to run it.
#include <reel/reel.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) < 0) std::abort();
  try {
    if (size > 1 && data[1] == 'N') {
      reel::load_npy(path);
    } else {
      reel::load_safetensors(path);
    }
  } catch (const reel::Error&) {
    return 0;
  }
  return 0;
}
