// Stands for the back end in a build without CUDA, where no CUDA Device can be made.
#include "core/cuda/generated.h"
#include "core/cuda/runtime.h"
#include "core/fail.h"

namespace reel::detail::cuda {
namespace {

[[noreturn]] void unreachable() { fail("cuda", why_unusable(0)); }

}  // namespace

int device_count() { return 0; }

std::string why_unusable(int /*device*/) {
  return "reel was built without CUDA (configure it with -DREEL_CUDA=ON)";
}

DeviceScope::DeviceScope(int /*device*/) { unreachable(); }
DeviceScope::~DeviceScope() = default;
Stream stream_of(int /*device*/) { unreachable(); }
void synchronize(int /*device*/) { unreachable(); }
void drain(int /*device*/) noexcept {}
// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one moves it
void release_after_work(int /*device*/, Resource /*resource*/) noexcept {}
FaultReport* fault_report(int /*device*/) { unreachable(); }
void raise_reported_fault(int /*device*/) {}
Stream borrow_stream(int /*device*/, Stream /*stream*/) { unreachable(); }
void return_stream(int /*device*/, Stream /*previous*/) noexcept {}
bool has_borrowed_stream(int /*device*/) { return false; }
bool is_in_callers_capture(int /*device*/) noexcept { return false; }
void refuse_in_callers_capture(int /*device*/, const char* /*op*/, const char* /*action*/) {}
// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one moves it
void keep_for_capture(int /*device*/, Resource /*resource*/) { unreachable(); }
void release_kept(int /*device*/) { unreachable(); }
void* allocate(int /*device*/, int64_t /*bytes*/) { unreachable(); }
void release(int /*device*/, void* /*data*/) noexcept {}
void transfer(int /*device*/, void* /*destination*/, const void* /*source*/, int64_t /*bytes*/,
              Direction /*direction*/) {
  unreachable();
}
Graph capture(int /*device*/, const std::function<void(Stream)>& /*enqueue*/) { unreachable(); }
std::vector<GeneratedKernel> generate_kernels(int /*device*/,
                                              std::span<const std::string> /*sources*/) {
  unreachable();
}
void forget_generated_kernels() {}
void start_generated(uintptr_t /*handle*/, Grid /*grid*/, Stream /*stream*/,
                     const void* /*parameter*/) {
  unreachable();
}
void copy_together(int /*device*/, std::span<const ByteCopy> /*copies*/) { unreachable(); }
void launch(int /*device*/, const Graph& /*graph*/) { unreachable(); }

}  // namespace reel::detail::cuda
