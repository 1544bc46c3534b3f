// What every suite uses: the devices, and ways to compare tensors and errors.
#pragma once

#include <gtest/gtest.h>
#include <reel/reel.h>

#include <functional>

namespace reel::test {

/// Tests with "cuda" in their name run on the emulator in its build, and elsewhere on a real GPU.
/// Without one they are skipped with the reason, or fail if REEL_REQUIRE_GPU is set.
class DeviceTest : public ::testing::Test {
 protected:
  void choose_device(const std::string& name);

  Options f32() const { return {DType::Float32, device}; }
  Options f64() const { return {DType::Float64, device}; }
  /// A Float64 vector on the device.
  Tensor make(const std::vector<double>& values) const { return tensor(values, device); }
  Tensor make(const std::vector<double>& values, const Shape& shape) const {
    return tensor(values, shape, device);
  }

  Device device = Device::cpu();
};

class OnEachDevice : public DeviceTest, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { choose_device(GetParam()); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class
#define REEL_DEVICE_SUITE(Suite)                                      \
  class Suite : public ::reel::test::OnEachDevice {};                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& each) { return std::string(each.param); })
// NOLINTEND(bugprone-macro-parentheses)

/// Each element is within `tolerance`; NaN matches NaN.
::testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected,
                                 double tolerance = 0);
/// The same shape, dtype and values, to the bit but for NaN payloads.
::testing::AssertionResult identical(const Tensor& actual, const Tensor& expected);
/// The largest difference is within `tolerance` of the expected peak.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance);
/// Throws reel::Error with `text` in its message.
::testing::AssertionResult throws(const std::function<void()>& action, const std::string& text);

#define EXPECT_ERROR(text, ...) EXPECT_TRUE(::reel::test::throws([&] { __VA_ARGS__; }, text))

/// Runs `action` in a fresh process, since a warning comes once in each, and expects all that it
/// prints to match the pattern.
#define EXPECT_PRINTS(pattern, ...)               \
  GTEST_FLAG_SET(death_test_style, "threadsafe"); \
  EXPECT_EXIT(([&] { __VA_ARGS__; }(), std::_Exit(0)), ::testing::ExitedWithCode(0), pattern)

Tensors gradients_of_sum(const Function& f, Tensors inputs);
/// Without g, it is the gradient of the sum.
Tensor gradient_of(const std::function<Tensor(const Tensor&)>& op, const Tensor& x,
                   const Tensor& g = {});

#ifdef REEL_TEST_ON_QEMU
constexpr bool kIsOnQemu = true;
#else
constexpr bool kIsOnQemu = false;
#endif

/// For endurance tests, which a sanitizer makes thirty times slower.
#ifdef REEL_TEST_SANITIZED
constexpr int kManyTimes = 100'000;
#else
constexpr int kManyTimes = 1'000'000;
#endif

/// A null value removes it.
void set_environment(const char* name, const char* value);

// On Windows, GoogleTest has patterns of its own, whose dot stops at a line's end.
#ifdef _WIN32
#define IN_LINE ".*"
#else
#define IN_LINE "[^\n]*"
#endif

enum class BackEnd { None, Cuda, Emulated };
BackEnd back_end();

/// Calls `check` once for each instruction set that this CPU has and reel was built for; on a GPU,
/// just once.
void for_each_simd_target(Device device, const std::function<void()>& check);

}  // namespace reel::test
