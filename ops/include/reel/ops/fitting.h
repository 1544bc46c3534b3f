// Minimising without a learning rate. Both fits record their function once and replay it, so it
// must depend only on tensors. One that cannot be recorded, as when it reads a value, runs eagerly.
//
// The start must give finite values. Later, a trial that gives NaN or infinity, or whose values an
// op refuses, is a step too long; any other error is thrown. Each fit ends at the best point that
// it has seen.
#pragma once

#include <reel/ops/derivatives.h>

namespace reel {

struct Minimum {
  double loss;
  int64_t iterations;
  bool converged;
};

/// The fit has converged once neither a full step nor one along a single parameter lowers the loss
/// by `tolerance` of itself, or by more than rounding. Near a loss of 0, a gain below tolerance^2
/// of both 1 and the first loss counts as none. Of more than 64 parameters, 64 are tried singly.
struct LbfgsOptions {
  int64_t max_iterations = 200, history = 20;
  double tolerance = 1e-10;
};

/// Moves the parameters to a minimum of loss(), with a strong-Wolfe line search. Their grad() is
/// left as it was.
Minimum lbfgs(const Tensors& parameters, const std::function<Tensor()>& loss,
              LbfgsOptions options = {});

struct Fit {
  Tensor x;  ///< in the start's shape and dtype
  /// [N, N], as scipy.optimize.curve_fit's: the inverse of J'J, times the residuals' variance. It
  /// is infinite if the Jacobian is singular or there are only N residuals.
  Tensor covariance;
  double sum_of_squares;
  int64_t iterations;
  bool converged;  ///< false for a singular Jacobian too
};

/// The fit has converged once a Gauss-Newton step would change the sum of squares or x by less than
/// `tolerance` of itself, or rounding hides any progress, and no step along one parameter does
/// more.
struct LeastSquaresOptions {
  int64_t max_iterations = 500;
  double tolerance = 1e-12;
  /// Bounds, which broadcast to the start and are rounded to its dtype. They may be infinite or
  /// undefined, and equal ones fix a parameter. The start must lie within them, and the residuals
  /// are never asked for outside. The covariance takes no account of them.
  Tensor low = {}, high = {};
};

/// Minimises the sum of squares of residuals(x) by Levenberg-Marquardt. x is real, with N elements,
/// up to 1,024. There must be at least N residuals, of which a complex one counts as two.
Fit least_squares(const UnaryFunction& residuals, const Tensor& start,
                  LeastSquaresOptions options = {});

}  // namespace reel
