#include <numbers>
#include <set>

#include "tests/support/fixtures.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Fits);

// Of the parameters and the predictors.
using Model = Tensor (*)(const Tensors& b, const Tensor& x);

Tensor ratio_of_polynomials(const Tensors& b, const Tensor& x) {
  const size_t degree = b.size() / 2;
  Tensor top = b[degree], bottom = b.back();
  for (size_t k = degree; k-- > 0;) {
    top = top * x + b[k];
    bottom = k > 0 ? bottom * x + b[degree + k] : bottom * x + 1;
  }
  return top / bottom;
}

const std::map<std::string, Model>& nist_models() {
#define MODEL(...) [](const Tensors& b, const Tensor& x) { return __VA_ARGS__; }
  constexpr double kPi = std::numbers::pi;
  constexpr Model kRise = MODEL(b[0] * (1 - exp(-b[1] * x)));
  constexpr Model kChwirut = MODEL(exp(-b[0] * x) / (b[1] + b[2] * x));
  constexpr Model kGauss = MODEL(b[0] * exp(-b[1] * x) + b[2] * exp(-square((x - b[3]) / b[4])) +
                                 b[5] * exp(-square((x - b[6]) / b[7])));
  constexpr Model kLanczos =
      MODEL(b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x));
  static const std::map<std::string, Model> models{
      {"Bennett5", MODEL(b[0] * pow(b[1] + x, -1 / b[2]))},
      {"BoxBOD", kRise},
      {"Chwirut1", kChwirut},
      {"Chwirut2", kChwirut},
      {"DanWood", MODEL(b[0] * pow(x, b[1]))},
      {"ENSO", MODEL(b[0] + b[1] * cos(kPi * x / 6) + b[2] * sin(kPi * x / 6) +
                     b[4] * cos(2 * kPi * x / b[3]) + b[5] * sin(2 * kPi * x / b[3]) +
                     b[7] * cos(2 * kPi * x / b[6]) + b[8] * sin(2 * kPi * x / b[6]))},
      {"Eckerle4", MODEL(b[0] / b[1] * exp(square((x - b[2]) / b[1]) / -2))},
      {"Gauss1", kGauss},
      {"Gauss2", kGauss},
      {"Gauss3", kGauss},
      {"Hahn1", ratio_of_polynomials},
      {"Kirby2", ratio_of_polynomials},
      {"Lanczos1", kLanczos},
      {"Lanczos2", kLanczos},
      {"Lanczos3", kLanczos},
      {"MGH09", MODEL(b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]))},
      {"MGH10", MODEL(b[0] * exp(b[1] / (x + b[2])))},
      {"MGH17", MODEL(b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]))},
      {"Misra1a", kRise},
      {"Misra1b", MODEL(b[0] * (1 - pow(1 + b[1] * x / 2, -2)))},
      {"Misra1c", MODEL(b[0] * (1 - 1 / sqrt(1 + 2 * b[1] * x)))},
      {"Misra1d", MODEL(b[0] * b[1] * x / (1 + b[1] * x))},
      {"Nelson", MODEL(b[0] - b[1] * select(x, 0, 0) * exp(-b[2] * select(x, 0, 1)))},
      {"Rat42", MODEL(b[0] / (1 + exp(b[1] - b[2] * x)))},
      {"Rat43", MODEL(b[0] / pow(1 + exp(b[1] - b[2] * x), 1 / b[3]))},
      {"Roszman1", MODEL(b[0] - b[1] * x - atan(b[2] / (x - b[3])) / kPi)},
      {"Thurber", ratio_of_polynomials}};
#undef MODEL
  return models;
}

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = slice(x, 0, 0, -1);
  return sum(100 * square(slice(x, 0, 1, x.numel()) - square(head)) + square(1 - head));
}

TEST_P(Fits, ReachNistsCertifiedValuesFromBothStarts) {
  const NamedTensors data = fixture_tensors("nist.safetensors", device);
  for (const auto& [name, model] : nist_models()) {
    const NamedTensors own = strip_prefix(name + ".", data);
    // The emulator is slow, so it takes only the nearer start.
    for (int start = device.is_cuda() ? 1 : 0; start < 2; ++start) {
      SCOPED_TRACE(name + " from start " + std::to_string(start + 1));
      const Fit fit = least_squares(
          [&](const Tensor& b) { return model(unbind(b), own.at("x")) - own.at("y"); },
          select(own.at("starts"), 0, start));
      const Tensor ones = ones_like(fit.x),
                   errors = sqrt(sum(fit.covariance * eye(ones.numel(), f64()), 0));
      EXPECT_TRUE(fit.converged);
      EXPECT_TRUE(close(fit.x / own.at("values"), ones, 1e-5));
      // Lanczos1's residuals are no larger than the rounding of its data.
      EXPECT_TRUE(close(errors / own.at("errors"), ones, name == "Lanczos1" ? 1e-2 : 1e-5));
      EXPECT_LE(fit.iterations, 2 * own.at("scipy").to_vector<int64_t>()[start]);
    }
  }
}

// Like SciPy's, this count leaves out the Jacobians and takes in rejected trials.
TEST(NistFits, TakeAtMostTwiceSciPysEvaluations) {
  const NamedTensors data = fixture_tensors("nist.safetensors", Device::cpu());
  for (const auto& [name, model] : nist_models()) {
    const NamedTensors own = strip_prefix(name + ".", data);
    for (int start = 0; start < 2; ++start) {
      std::set<std::vector<double>> points;
      const auto residuals = [&](const Tensor& b) {
        points.insert(b.to_vector<double>());
        return model(unbind(b), own.at("x")) - own.at("y");
      };
      least_squares(residuals, select(own.at("starts"), 0, start));
      EXPECT_LE(std::ssize(points), 2 * own.at("scipy").to_vector<int64_t>()[start])
          << name << " from start " << start + 1;
    }
  }
}

TEST_P(Fits, FindAFilterPastUnstableTrials) {
  const Tensor x = randn({2000}, f64()), truth = make({0.01, -1.9, 0.95});
  int calls = 0;
  const UnaryFunction filtered = [&](const Tensor& p) {
    return lfilter(slice(p, 0, 0, 1), pad_constant(slice(p, 0, 1, 3), 1, 0, 1), x);
  };
  const Tensor y = filtered(truth), start = make({0.1, -0.5, 0});
  const Fit fit = least_squares([&](const Tensor& p) { return ++calls, filtered(p) - y; }, start);
  EXPECT_TRUE(fit.converged);
  EXPECT_TRUE(close(fit.x, truth, 1e-10));
  EXPECT_EQ(calls, 2);

  const Tensor p = parameter(start);
  EXPECT_TRUE(lbfgs({p}, [&] { return ++calls, mse_loss(filtered(p), y); }).converged);
  EXPECT_TRUE(close(p, truth, 1e-6));
  EXPECT_EQ(calls, 3);
  EXPECT_TRUE(holds(p.grad(), {0, 0, 0}));
}

TEST_P(Fits, KeepTheDigitsOfAnIllConditionedJacobian) {
  const Tensor powers = pow(unsqueeze(linspace(1, 2, 50, f64()), 1), arange(9, f64()));
  const Tensor y = sum(powers, 1);  // the condition number is 1e10
  const Fit fit =
      least_squares([&](const Tensor& c) { return matmul(powers, c) - y; }, zeros({9}, f64()));
  EXPECT_TRUE(fit.converged);
  EXPECT_TRUE(close(fit.x, ones({9}, f64()), 1e-4));
}

TEST_P(Fits, WorkInSinglePrecisionAndOnComplexNumbers) {
  const Tensor t = linspace(0, 3, 40, f32());
  const UnaryFunction wave = [&](const Tensor& p) {
    return exp(complex(select(p, 0, 0), select(p, 0, 1)) * t);
  };
  const Tensor y = wave(cast(make({-0.5, 2}), DType::Float32)) + 1e-4 * sin(50 * t);
  const Fit fit = least_squares([&](const Tensor& p) { return wave(p) - y; },
                                cast(make({-1, 1.5}, {2, 1}), DType::Float32));
  EXPECT_TRUE(fit.converged);
  EXPECT_TRUE(holds(fit.x, {-0.5, 2}, 1e-4));
  EXPECT_EQ(fit.x.shape(), Shape({2, 1}));
  EXPECT_EQ(fit.covariance.dtype(), DType::Float32);

  const Tensor rate =
                   parameter(full({}, std::complex<double>(-1, 1.5), {DType::Complex64, device})),
               gain = parameter(make({2}));
  EXPECT_TRUE(lbfgs({rate, gain}, [&] { return mse_loss(gain * exp(rate * t), y); }).converged);
  EXPECT_TRUE(holds(stack({real(rate), imag(rate), sum(gain)}, 0), {-0.5, 2, 1}, 1e-3));
}

TEST_P(Fits, LbfgsFollowsRosenbrocksValleyAtAnyScale) {
  for (const double scale : {1e-12, 1.0, 1e12}) {
    const Tensor x = parameter(make({-1.2, 1}));
    int evaluations = 0;
    const Minimum minimum = lbfgs({x}, [&] {
      evaluations += x.to_vector<double>().empty() ? 0 : 1;  // which cannot be recorded
      return scale * rosenbrock(x);
    });
    EXPECT_TRUE(minimum.converged);
    EXPECT_TRUE(holds(x, {1, 1}, 1e-7));
    EXPECT_LE(evaluations, 2 * 44);  // SciPy's L-BFGS-B, which stops sooner
  }
}

TEST_P(Fits, LbfgsFindsAMinimumFarBeyondItsFirstStep) {
  const Tensor x = parameter(zeros({}, f32()));
  EXPECT_TRUE(lbfgs({x}, [&] { return square(x / 1e9 - 1); }).converged);
  EXPECT_TRUE(holds(x / 1e9, {1}, 1e-5));
}

TEST_P(Fits, StopAtTheBestPointWithoutConverging) {
  // The least lies beyond 1, where the function is NaN or is refused.
  const UnaryFunction walls[] = {[](const Tensor& x) { return where(x < 1, x - 2, NAN); },
                                 [&](const Tensor& x) { return x - 2 + 0 * sum(butter(1, x)); }};
  for (const UnaryFunction& wall : walls) {
    const Fit fit = least_squares(wall, make({0.5}));
    const Tensor x = parameter(make({0.5}));
    const Minimum minimum = lbfgs({x}, [&] { return square(wall(x)); });
    EXPECT_FALSE(fit.converged || minimum.converged);
    EXPECT_TRUE(holds(concat({fit.x, x}, 0), {1, 1}, 1e-6));
    EXPECT_EQ(fit.sum_of_squares, square(wall(fit.x)).item<double>());
    EXPECT_EQ(minimum.loss, square(wall(x)).item<double>());
  }
  const Tensor x = parameter(make({-1.2, 1}));
  const Minimum early = lbfgs({x}, [&] { return rosenbrock(x); }, {.max_iterations = 3});
  EXPECT_TRUE(early.iterations == 3 && !early.converged &&
              early.loss == rosenbrock(x).item<double>());
  EXPECT_FALSE(lbfgs({x}, [&] { return sum(x); }, {.max_iterations = 20}).converged);
  EXPECT_TRUE(holds(isfinite(x), {1, 1}));
  const Fit limited =
      least_squares([](const Tensor& p) { return exp(p) - 1; }, make({9}), {.max_iterations = 2});
  EXPECT_TRUE(limited.iterations == 2 && !limited.converged);
}

TEST_P(Fits, ReportASingularJacobian) {
  const Tensor t = make({1, 2, 3, 4}), y = make({2, 4, 6, 9});
  const UnaryFunction slopes[] = {[](const Tensor& p) { return sum(p); },
                                  [](const Tensor& p) { return select(p, 0, 0); }};
  for (const UnaryFunction& slope : slopes) {
    const Fit fit =
        least_squares([&](const Tensor& p) { return slope(p) * t - y; }, make({1, 0.5}));
    EXPECT_FALSE(fit.converged);
    EXPECT_TRUE(holds(slope(fit.x), {64.0 / 30}, 1e-9));
    EXPECT_LT(max(abs(fit.x)).item<double>(), 10);
    EXPECT_TRUE(holds(fit.covariance == INFINITY, {1, 1, 1, 1}));
  }
}

TEST_P(Fits, RefuseBadInputAndChangeNothing) {
  const Tensor x = parameter(make({-1, 2}));
  const UnaryFunction root = sqrt;
  EXPECT_ERROR("finite at the start", lbfgs({x}, [&] { return sum(sqrt(x)); }));
  EXPECT_ERROR("lbfgs: the function must give one real number", lbfgs({x}, [&] { return x * x; }));
  EXPECT_ERROR("depends on no parameter", lbfgs({x}, [&] { return make({1}); }));
  EXPECT_ERROR("tensor 0 is not a parameter", lbfgs({make({1})}, [&] { return sum(x); }));
  EXPECT_ERROR("given twice", lbfgs({x, x}, [&] { return sum(x); }));
  EXPECT_ERROR("must be finite", least_squares(root, x));
  EXPECT_ERROR("at least as many residuals",
               least_squares([](const Tensor& p) { return sum(p); }, x));
  EXPECT_ERROR("do not depend on x", least_squares([&](const Tensor&) { return x * 2; }, x));
  EXPECT_ERROR("1 to 1024 parameters", least_squares(root, ones({1025}, f64())));
  EXPECT_ERROR("run a fit", graphed([&] { least_squares(root, x); })());
  EXPECT_TRUE(holds(x, {-1, 2}));

  const auto throws_past_zero = [&] {
    if (x.to_vector<double>()[0] > 0) throw std::range_error("past zero");
    return sum(square(x - 5));
  };
  EXPECT_THROW(lbfgs({x}, throws_past_zero), std::range_error);
  EXPECT_LE(x.to_vector<double>()[0], 0);
}

TEST_P(Fits, ThrowTheUsersMistakeInALaterTrial) {
  const auto breaks_later = [&](const Tensor& p) {
    return p.to_vector<double>()[0] > 1 ? p + ones({2, 3}, f64()) + ones({2}, f64()) : p - 5;
  };
  const Tensor x = parameter(make({0}));
  EXPECT_ERROR("broadcast", least_squares(breaks_later, x));
  EXPECT_ERROR("broadcast", lbfgs({x}, [&] { return sum(square(breaks_later(x))); }));
  EXPECT_LE(x.item<double>(), 1);
}

TEST(HostFits, TakeParametersInTheirOwnUnits) {
  manual_seed(0);
  const Tensor noise = randn({8000});
  const auto peak = [&](const Tensor& p) {
    const Tensors each = unbind(p);
    return sosfilt(unsqueeze(biquad(Biquad::Peak, each[0], each[1], each[2], 48000), 0), noise);
  };
  const Tensor truth = tensor({5000.0F, 1.5F, 6.0F}), target = peak(truth),
               p = parameter(tensor({2000.0F, 0.7F, 3.0F}));
  EXPECT_TRUE(lbfgs({p}, [&] { return mse_loss(peak(p), target); }).converged);
  EXPECT_TRUE(holds(p / truth, {1, 1, 1}, 1e-4));

  const auto fit_decay = [](double size, double rate, const Tensor& t) {
    return least_squares(
        [&](const Tensor& q) {
          return select(q, 0, 0) * exp(select(q, 0, 1) * t) - size * exp(rate * t);
        },
        tensor({1.0, rate < -1 ? -1.0 : 1.0}));
  };
  const Fit loud = fit_decay(32768, -1.5, linspace(0, 3, 40, {DType::Float64}));
  EXPECT_TRUE(loud.converged && holds(loud.x, {32768, -1.5}, 1e-8));
  const Fit steep = fit_decay(2, -0.05, linspace(0, 80, 20, {DType::Float64}));
  EXPECT_TRUE(!steep.converged || holds(steep.x, {2, -0.05}, 1e-8));
}

TEST(HostFits, TakeALongFunctionsJacobianInParts) {
  manual_seed(0);
  const Options wide{DType::Float64};
  const Tensor x = randn({1, 100, 1}, wide), truth = 0.5 * randn({80}, wide);
  const auto layer = [&](const Tensor& p) {
    return lstm(x, {reshape(slice(p, 0, 0, 16), {16, 1}), reshape(slice(p, 0, 16, 80), {16, 4})}).y;
  };
  const Tensor y = layer(truth);
  const Fit fit = least_squares([&](const Tensor& p) { return layer(p) - y; }, truth + 0.01,
                                {.max_iterations = 4});
  EXPECT_LT(fit.sum_of_squares, 1e-3 * sum(square(layer(truth + 0.01) - y)).item<double>());
}

}  // namespace
}  // namespace reel::test
