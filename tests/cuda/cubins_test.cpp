// NVRTC and its cache need no GPU, so a CUDA build tests the real one anywhere.
#include "core/cuda/cubins.h"

#include <fstream>
#include <random>
#include <thread>

#include "kernels/array/generated/generated.h"
#include "tests/cuda/kernel_cache.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

using detail::cuda::cubin_of;

std::string source_of_a_sum(DType dtype = DType::Float32) {
  detail::Fused program;
  detail::Sum{{1, 100, 1, 100}, 1, dtype, dtype}.write_program(program, true);
  return detail::GeneratedLoop{program}.source();
}

TEST(Cubins, ComeFromTheCacheOnlyForTheSameSourceAndGpu) {
  const FreshKernelCache cache;
  const auto first = cubin_of(source_of_a_sum(), 90), again = cubin_of(source_of_a_sum(), 90);
  EXPECT_FALSE(first.is_from_cache);
  EXPECT_TRUE(again.is_from_cache);
  EXPECT_TRUE(first.bytes == again.bytes);
  EXPECT_FALSE(cubin_of(source_of_a_sum(), 75).is_from_cache);
  EXPECT_FALSE(cubin_of(source_of_a_sum(DType::Float64), 90).is_from_cache);
  EXPECT_ERROR("cannot compile a kernel", cubin_of("nonsense", 90));
}

TEST(Cubins, ADamagedCacheIsMendedWithOneWarning) {
  EXPECT_PRINTS("^reel: warning: graphed: the kernel cache at [^\n]* was damaged[^\n]*\n$", {
    const FreshKernelCache cache;
    cubin_of(source_of_a_sum(), 90);
    const std::filesystem::path file = *std::filesystem::directory_iterator(cache.folder);
    const auto size = static_cast<int64_t>(file_size(file));
    const std::vector<std::function<void()>> damages{
        [&] { resize_file(file, 0); }, [&] { resize_file(file, size / 2); },
        [&] { std::fstream(file).seekp(size - 100) << "rubbish"; },
        [&] { std::fstream(file) << "rubbish"; }};
    for (const auto& damage : damages) {
      damage();
      if (cubin_of(source_of_a_sum(), 90).is_from_cache ||
          !cubin_of(source_of_a_sum(), 90).is_from_cache)
        std::abort();
    }
  });
}

TEST(Cubins, AnUnwritableCacheCostsOneWarning) {
  EXPECT_PRINTS("^reel: warning: [^\n]* cannot be written [^\n]*REEL_CUDA_CACHE\n$", {
    const FreshKernelCache cache;
    std::ofstream(cache.folder) << "a file is in the way";
    for (int time = 0; time < 2; ++time) {
      if (cubin_of(source_of_a_sum(), 90).bytes.empty()) std::abort();
    }
  });
}

// The cache keeps nothing in memory, so threads meet in it just as processes do.
TEST(Cubins, SeveralWritersShareACache) {
  EXPECT_PRINTS("^$", {
    const FreshKernelCache cache;
    std::vector<std::jthread> writers(4);
    for (auto& writer : writers) writer = std::jthread([] { cubin_of(source_of_a_sum(), 90); });
    writers.clear();
    const auto files = std::distance(std::filesystem::directory_iterator(cache.folder), {});
    if (files != 1 || !cubin_of(source_of_a_sum(), 90).is_from_cache) std::abort();
  });
}

TEST(Dividers, AgreeWithDivision) {
  std::mt19937_64 engine(0);
  for (int trial = 0; trial < 20000; ++trial) {
    const auto divisor =
        static_cast<int64_t>(trial < 100 ? trial + 1 : 1 + (engine() >> (30 + trial % 34)));
    const auto divider = detail::Divider::by(divisor);
    const int64_t last_multiple = INT32_MAX / divisor * divisor;
    for (const int64_t number :
         {int64_t{0}, divisor - 1, divisor, last_multiple, std::abs(last_multiple - 1),
          int64_t{INT32_MAX}, static_cast<int64_t>(engine() >> (24 + trial % 40))})
      ASSERT_EQ(divider.divide(number), number / divisor) << number << " / " << divisor;
  }
}

}  // namespace
}  // namespace reel::test
