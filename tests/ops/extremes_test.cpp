// Results that fit their dtype, where the obvious way to them has a step that does not.
#include <numbers>

#include "tests/support/array.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Extremes);

Tensor single(const Tensor& x) { return cast(x, DType::Float32); }

TEST_P(Extremes, TangentsAgreeWithGradients) {
  const Tensor tiny = single(make({1e-20}));
  EXPECT_TRUE(close(jvp([](const Tensor& x) { return 1 / x; }, tiny, tiny), -1 / tiny, 1e-6));

  const std::vector<std::pair<const char*, UnaryFunction>> functions{
      {"reciprocal", [](const Tensor& x) { return 1 / x; }},
      {"quotient", [](const Tensor& x) { return x / (3 * x + 1e-30); }},
      {"log", [](const Tensor& x) { return log(x); }},
      {"log10", [](const Tensor& x) { return log10(x); }},
      {"log1p", [](const Tensor& x) { return log1p(x); }},
      {"sqrt", [](const Tensor& x) { return sqrt(x); }},
      {"atan", [](const Tensor& x) { return atan(x); }},
      {"atan2", [](const Tensor& x) { return atan2(x, detach(x)); }},
      {"angle", [](const Tensor& x) { return angle(complex(x, detach(x))); }},
      {"abs", [](const Tensor& x) { return abs(complex(x, detach(x))); }},
      {"pow", [](const Tensor& x) { return pow(x, 0.25); }}};
  // A step in proportion to x keeps each true tangent in range.
  const Tensor x = single(make({1e-37, 1e-30, 1e-20, 1, 1e20, 1e30, 1e37}));
  for (const auto& [name, f] : functions) {
    const Tensor wide = cast(x, DType::Float64), expected = jvp(f, wide, wide);
    const Tensor gradient =
        gradients_of_sum([&](const Tensors& in) { return f(in[0]) * detach(in[0]); }, {x})[0];
    for (const Tensor& found : {jvp(f, x, x), gradient})
      EXPECT_LT(
          max(abs(found - expected) / (abs(expected) + 1e-30 + (name == std::string("quotient"))))
              .item<double>(),
          1e-5)
          << name << ": " << found << " is not " << expected;
  }
}

TEST_P(Extremes, SquaresOfMagnitudesKeepTheirCurvatureAtZero) {
  const std::vector<UnaryFunction> squarings{
      [](const Tensor& m) { return square(m); }, [](const Tensor& m) { return pow(m, 2); },
      [](const Tensor& m) { return m * m; },
      [](const Tensor& m) { return mse_loss(m, zeros_like(m)); }};
  for (const UnaryFunction& squared : squarings) {
    for (const double at : {0.0, 0.3}) {
      const auto of_complex = [&](const Tensor& x) { return sum(squared(abs(complex(x, 2 * x)))); };
      EXPECT_TRUE(holds(hessian(of_complex, make({at})), {10}, 1e-12));
      EXPECT_TRUE(
          holds(hessian([&](const Tensor& x) { return sum(squared(abs(3 * x))); }, make({at})),
                {18}, 1e-12));
    }
  }
}

TEST_P(Extremes, ACustomGradientHasAHessianNearOverflow) {
  const auto own_exp = [](const Tensor& x) {
    return sum(custom_gradient(
        {x}, [](const Tensors& in) { return Tensors{exp(in[0])}; },
        [](const Tensors& in, const Tensors&, const Tensors& g) {
          return Tensors{g[0] * exp(in[0])};
        })[0]);
  };
  for (const double at : {80.0, 88.0, -80.0})
    EXPECT_TRUE(holds(hessian(own_exp, single(make({at}))), {std::exp(at)}, 1e-6 * std::exp(at)));
}

TEST_P(Extremes, GradientsAreClippedWhateverTheirSize) {
  for (const auto& [dtype, size] : {std::pair(DType::Float32, 1.8e38),
                                    {DType::Float32, 1e20},
                                    {DType::Float64, 1e200},
                                    {DType::Float64, 1e308}}) {
    const Tensor weight = parameter(zeros({2}, {dtype, device}));
    Tape tape;
    tape.backward(sum(weight * size));
    const auto norm = clip_grad_norm({weight}, 1).item<double>();
    EXPECT_NEAR(norm / size, std::numbers::sqrt2, 1e-6) << size;
    EXPECT_TRUE(holds(weight.grad(), {std::sqrt(0.5), std::sqrt(0.5)}, 1e-6)) << size;
  }
}

TEST_P(Extremes, ScaleFreeOpsIgnoreAHugeScale) {
  const Tensor x = randn({3, 50}, f32()), y = x + 0.1 * randn({3, 50}, f32());
  const double scale = std::ldexp(1.0, 70);
  EXPECT_TRUE(close(layer_norm(x * scale), layer_norm(x), 1e-4));
  EXPECT_TRUE(close(esr_loss(x * scale, y * scale), esr_loss(x, y), 1e-5));
  EXPECT_TRUE(close(si_sdr(x * scale, y * scale), si_sdr(x, y), 1e-5));
}

TEST_P(Extremes, WindowsHaveSquareRoots) {
  for (int64_t length = 2; length < 40; ++length) {
    for (const Options options : {f32(), f64()}) {
      for (const auto window : {hann_window, blackman_window}) {
        const auto symmetric = window(length, options, false).to_vector<double>();
        EXPECT_EQ(std::ranges::min(symmetric), 0);
        EXPECT_EQ(symmetric.front(), 0);
        EXPECT_EQ(symmetric.back(), 0);
        EXPECT_EQ(min(window(length, options, true)).item<double>(), 0);
      }
    }
  }
}

// SciPy's resample_poly by its definition: a Kaiser-windowed sinc of ten lobes a side, with a gain
// of `up` at 0 Hz.
std::vector<double> resampled(const std::vector<double>& x, int64_t up, int64_t down) {
  const int64_t rate = std::max(up, down), half = 10 * rate;
  const auto tap = [&](int64_t k) {
    const double angle = std::numbers::pi * k / rate, place = 1.0 * k / half;
    return (k == 0 ? 1 : std::sin(angle) / angle) *
           static_cast<double>(bessel_i0(5 * std::sqrt(1 - place * place)));
  };
  double total = tap(0);
  for (int64_t k = 1; k <= half; ++k) total += 2 * tap(k);
  std::vector<double> y((std::ssize(x) * up + down - 1) / down);
  for (int64_t t = 0; t < std::ssize(y); ++t) {
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (std::abs(t * down - i * up) <= half) y[t] += x[i] * tap(t * down - i * up) * up / total;
    }
  }
  return y;
}

TEST_P(Extremes, ResamplingTakesFineRatios) {
  const Tensor x = randn({700}, f64());
  for (const auto& [up, down] : {std::pair(16000, 16951), {48001, 48000}, {2000, 2119}})
    EXPECT_TRUE(holds(resample(x, up, down), resampled(x.to_vector<double>(), up, down), 1e-10))
        << up;
}

}  // namespace
}  // namespace reel::test
