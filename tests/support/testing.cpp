#include "tests/support/testing.h"
#include "core/program/passes.h"

#include <bit>
#include <cmath>
#include <cstdlib>

namespace reel::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// Every program that any test compiles is verified.
[[maybe_unused]] const bool verifies = detail::compiler_settings().verifies = true;

void DeviceTest::choose_device(const std::string& name) {
  try {
    if (name == "cuda") device = Device::cuda();
  } catch (const Error& error) {
    if (std::getenv("REEL_REQUIRE_GPU") != nullptr) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
  manual_seed(0);
}

AssertionResult holds(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  const auto values = actual.to_vector<double>();
  if (values.size() != expected.size())
    return AssertionFailure() << actual << " does not have " << expected.size() << " elements";
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || std::abs(values[i] - expected[i]) <= tolerance ||
        (std::isnan(values[i]) && std::isnan(expected[i])))
      continue;
    return AssertionFailure() << "element " << i << " is " << values[i] << ", not " << expected[i];
  }
  return AssertionSuccess();
}

AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape())
    return AssertionFailure() << "shape " << actual.shape() << " is not " << expected.shape();
  const auto got = actual.to_vector<std::complex<double>>(),
             wanted = expected.to_vector<std::complex<double>>();
  const auto has_nan = [](std::complex<double> z) {
    return std::isnan(z.real()) || std::isnan(z.imag());
  };
  double peak = 0;
  for (const auto value : wanted)
    peak = std::isfinite(std::abs(value)) ? std::max(peak, std::abs(value)) : peak;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool are_nan = has_nan(got[i]) && has_nan(wanted[i]);
    if (are_nan || got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance * peak)
      continue;
    return AssertionFailure() << "element " << i << " of " << actual.shape() << " is " << got[i]
                              << ", not " << wanted[i] << ": off by "
                              << std::abs(got[i] - wanted[i]) / peak << " of the peak";
  }
  return AssertionSuccess();
}

AssertionResult identical(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype())
    return AssertionFailure() << actual.dtype() << " is not " << expected.dtype();
  if (actual.shape() != expected.shape()) return close(actual, expected, 0);
  const auto bits_of = [](const Tensor& x) {
    if (!is_floating(x.dtype()) && !is_complex(x.dtype())) return x.to_vector<int64_t>();
    // Widening keeps every value, and the sign of a zero.
    std::vector<int64_t> bits;
    for (const auto value : x.to_vector<std::complex<double>>()) {
      for (const double part : {value.real(), value.imag()})
        bits.push_back(std::isnan(part) ? -1 : std::bit_cast<int64_t>(part));
    }
    return bits;
  };
  const auto got = bits_of(actual), wanted = bits_of(expected);
  const auto first = std::ranges::mismatch(got, wanted).in1;
  if (first == got.end()) return AssertionSuccess();
  const auto element = [&, word = first - got.begin()](const Tensor& x) {
    return select(reshape(x, {-1}), 0, word * x.numel() / std::ssize(got));
  };
  return AssertionFailure() << "the bits differ at word " << first - got.begin() << " of "
                            << actual.shape() << ": " << element(actual) << " is not "
                            << element(expected);
}

AssertionResult throws(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string(error.what()).find(text) != std::string::npos) return AssertionSuccess();
    return AssertionFailure() << '"' << error.what() << "\" lacks \"" << text << '"';
  }
  return AssertionFailure() << "nothing was thrown; expected \"" << text << '"';
}

Tensor gradient_of(const std::function<Tensor(const Tensor&)>& op, const Tensor& x,
                   const Tensor& g) {
  Tape tape;
  const Tensor leaf = tape.watch(x), y = op(leaf);
  return tape.grad(y, {leaf}, g.defined() ? g : ones_like(y))[0];
}

Tensors gradients_of_sum(const Function& f, Tensors inputs) {
  Tape tape;
  for (Tensor& input : inputs) input = tape.watch(input);
  return tape.grad(sum(f(inputs)), inputs);
}

void set_environment(const char* name, const char* value) {
#ifdef _WIN32
  _putenv_s(name, value != nullptr ? value : "");
#else
  value != nullptr ? setenv(name, value, 1) : unsetenv(name);
#endif
}

}  // namespace reel::test
