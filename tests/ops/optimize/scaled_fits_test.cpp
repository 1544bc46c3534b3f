// Seeded problems whose parameters differ in scale by up to 1e12. A fit may fail, but must not
// claim convergence where a plain step along one parameter still lowers the loss.
#include <random>

#include "tests/support/testing.h"

namespace reel::test {
namespace {

class ScaledProblem {
 public:
  ScaledProblem(unsigned seed, DType dtype) : engine_(seed), kind_(static_cast<int>(seed % 5)) {
    manual_seed(seed);
    std::vector<double> units, truth, first;
    const double spread = seed % 3 == 0 ? 0.8 : 0.3;
    for (int i = 0; i < 4; ++i) {
      units.push_back(std::pow(10, between(-6, 6)));
      truth.push_back(between(0.5, 2) * units.back());
      first.push_back(truth.back() * std::exp(between(-2, 2) * spread));
    }
    units_ = tensor(units, Options{dtype});
    t_ = linspace(0, 3, 40, {dtype});
    gain_ = std::pow(10, between(-4, 4));
    start = tensor(first, Options{dtype});
    y_ = model(tensor(truth, Options{dtype})) + (seed % 2 == 0 ? 0 : 0.02 * gain_) * randn_like(t_);
  }

  Tensor residuals(const Tensor& p) const { return model(p) - y_; }

  /// Whether a step of any relative size along one parameter gains more than rounding explains.
  bool can_be_lowered(const Tensor& p) const {
    const auto loss = [&](const Tensor& at) { return sum(square(residuals(at))).item<double>(); };
    const double epsilon = p.dtype() == DType::Float32 ? 1.2e-7 : 1e-10, here = loss(p);
    const double noise = std::pow(30 * epsilon, 2) *
                         std::max(sum(square(y_)).item<double>(), 1.0 * (epsilon < 1e-9));
    for (const Tensor& unit : unbind(eye(4, p.options()))) {
      // NOLINTNEXTLINE(bugprone-float-loop-counter)
      for (double share = 1e-2; share > epsilon; share /= 10) {
        for (const double step : {share, -share}) {
          if (loss(p + p * unit * step) < here * (1 - 1e-4) - noise) return true;
        }
      }
    }
    return false;
  }

  Tensor start;

 private:
  double between(double low, double high) { return low + (high - low) * (engine_() / 0x1p32); }

  Tensor model(const Tensor& p) const {
    const Tensors b = unbind(p / units_);
    switch (kind_) {
      case 0: return gain_ * (b[0] * exp(-b[1] * t_) + b[2] * t_ + b[3] * square(t_));
      case 1: return gain_ * (b[0] * exp(-square((t_ - b[1]) / b[2])) + b[3]);
      case 2: return gain_ * b[0] * exp(-b[1] * t_ / 2) * sin(2 * b[2] * t_ + b[3]);
      case 3: return gain_ * (b[0] * sigmoid(3 * b[1] * (t_ - b[2])) + b[3]);
      default: return gain_ * (b[0] + b[1] * square(t_)) / (1 + b[2] * t_ + b[3] * pow(t_, 3));
    }
  }

  std::mt19937 engine_;
  int kind_;
  double gain_ = 1;
  Tensor units_, t_, y_;
};

TEST(ScaledFits, NeverClaimConvergenceAboveAPlainStep) {
  constexpr unsigned kProblems = 150;
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    unsigned by_squares = 0, by_lbfgs = 0;
    for (unsigned seed = 0; seed < kProblems; ++seed) {
      const ScaledProblem problem(seed, dtype);
      const Fit fit =
          least_squares([&](const Tensor& p) { return problem.residuals(p); }, problem.start);
      EXPECT_FALSE(fit.converged && problem.can_be_lowered(fit.x))
          << dtype << " least_squares " << seed;
      const Tensor p = parameter(problem.start);
      const Minimum minimum = lbfgs({p}, [&] { return sum(square(problem.residuals(p))); });
      EXPECT_FALSE(minimum.converged && problem.can_be_lowered(p)) << dtype << " lbfgs " << seed;
      by_squares += fit.converged ? 1 : 0;
      by_lbfgs += minimum.converged ? 1 : 0;
    }
    EXPECT_GE(by_squares, kProblems * 9 / 10) << dtype;
    EXPECT_GE(by_lbfgs, kProblems * 9 / 10) << dtype;
  }
}

}  // namespace
}  // namespace reel::test
