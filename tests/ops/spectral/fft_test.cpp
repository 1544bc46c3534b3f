#ifdef __linux__
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <fstream>
#include <numbers>
#include <thread>

#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Transforms);

TEST_P(Transforms, AGraphKeepsItsPlansPastTheCache) {
  auto step = graphed([](const Tensor& x) { return irfft(rfft(x), 131); }, {.audit = Audit::Never});
  const Tensor x = randn({131}, f64());
  EXPECT_TRUE(close(step(x), x, 1e-13));
  for (int n = 1; n < 80; ++n) EXPECT_EQ(fft(x, n).numel(), n);
  EXPECT_TRUE(close(step(x * 2), x * 2, 1e-13));
}

// Some bins of the first and the last row, by the definition.
void expect_transform(const Tensor& x, int64_t size, double tolerance) {
  const auto samples = x.to_vector<std::complex<double>>(),
             bins = fft(x).to_vector<std::complex<double>>();
  for (const int64_t row : {int64_t{0}, x.numel() - size}) {
    for (int64_t bin = size - 1; bin >= 0; bin -= 1 + size / 7) {
      std::complex<double> expected = 0;
      for (int64_t t = 0; t < size; ++t)
        expected +=
            samples[row + t] *
            std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(bin * t % size) / size);
      ASSERT_LT(std::abs(bins[row + bin] - expected), tolerance * std::sqrt(size)) << "bin " << bin;
    }
  }
  EXPECT_TRUE(close(ifft(fft(x)), x, tolerance));
  EXPECT_TRUE(close(rfft(real(x)), slice(fft(real(x)), 1, 0, size / 2 + 1), tolerance));
  EXPECT_TRUE(close(irfft(rfft(real(x)), size), real(x), tolerance));
}

TEST(HostTransforms, EveryKindOfSizeMatchesTheDefinition) {
  std::vector<int64_t> sizes{127,  128,  131,  240,  256,  289,  305,   512,
                             1000, 1009, 1024, 2310, 4096, 8820, 10403, 32768};
  for (int64_t size = 1; size < 36; ++size) sizes.push_back(size);
  for_each_simd_target(Device::cpu(), [&] {
    for (const int64_t size : sizes) {
      SCOPED_TRACE(size);
      const Shape shape{size < 1000 ? 19 : 1, size};
      expect_transform(randn(shape, {DType::Complex64}), size, 2e-6);
      expect_transform(randn(shape, {DType::Complex128}), size, 5e-14);
    }
  });
}

TEST(HostTransforms, ANaNStaysInItsOwnRow) {
  const Tensor x = randn({5, 64}), clean = rfft(x);
  assign(slice(select(x, 0, 2), 0, 7, 8), full({1}, NAN));
  for (const int row : {0, 1, 3, 4})
    EXPECT_TRUE(identical(select(rfft(x), 0, row), select(clean, 0, row)));
}

TEST(HostTransforms, ThreadsPlanAtOnce) {
  const Tensor x = randn({300}, {DType::Float64});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int n = 300; n < 380; ++n)
        EXPECT_TRUE(close(slice(irfft(rfft(x, n), n), 0, 0, 300), x, 1e-13));
    });
  }
}

// Sanitizers and QEMU need address space of their own.
#if defined(__linux__) && !defined(REEL_TEST_SANITIZED) && !defined(REEL_TEST_ON_QEMU)
TEST(HostTransforms, AnFftThatRunsOutOfMemoryThrows) {
  const auto transform_with_more_and_more_room = [](int64_t size) {
    set_num_threads(1);
    const Tensor x = zeros({size}, {DType::Complex128});
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    limit.rlim_cur = pages * getpagesize();
    Tensor spectrum;
    do {
      limit.rlim_cur += size * 4;
      setrlimit(RLIMIT_AS, &limit);
    } while (throws([&] { spectrum = fft(x); }, "out of memory"));
    std::cerr << spectrum.numel();
  };
  EXPECT_PRINTS("^100003$", transform_with_more_and_more_room(100003));
  EXPECT_PRINTS("^200006$", transform_with_more_and_more_room(200006));
  EXPECT_PRINTS("^393216$", transform_with_more_and_more_room(393216));
}
#endif

}  // namespace
}  // namespace reel::test
