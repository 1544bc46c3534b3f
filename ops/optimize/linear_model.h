// A fit's residuals as a linear function of the parameters' change, and the moves that it suggests.
#pragma once

#include <reel/ops/matrices.h>
#include <reel/ops/views.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "ops/optimize/triangle.h"

namespace reel::detail {

inline double squared_length(const Numbers& x) {
  return std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
}

inline Numbers each_times(Numbers x, const Numbers& factors) {
  std::ranges::transform(x, factors, x.begin(), std::multiplies());
  return x;
}

struct Move {
  Numbers change;
  double length;    // in the parameters' scales
  double promised;  // decrease of the sum of squares
  Triangle damped;
};

class LinearModel {
 public:
  /// `factor` is of the Jacobian, with the residuals as one more column. Each scale grows to its
  /// column's length, so that the parameters' units do not matter.
  LinearModel(Triangle factor, Numbers& scales, double epsilon) : factor_(std::move(factor)) {
    constexpr double kRoundings = 64;
    for (int64_t j = 0; j < count(); ++j) {
      double length = 0;
      for (int64_t i = 0; i <= j; ++i) length = std::hypot(length, factor_(i, j));
      const bool is_idle = length < 2 * std::sqrt(std::numeric_limits<double>::min());
      is_singular_ |= is_idle || factor_(j, j) <= kRoundings * epsilon * length;
      if (!is_idle) scales[j] = std::max(scales[j], length);
      scales_.push_back(scales[j] > 0 ? scales[j] : 1);
      lengths_.push_back(length);
    }
    // This keeps a step out of the directions that only rounding defines.
    if (is_singular_) least_damping_ = epsilon;
  }

  bool is_singular() const { return is_singular_; }
  double length_of(const Numbers& x) const {
    return std::sqrt(squared_length(each_times(x, scales_)));
  }

  /// The same by the columns' present lengths, which may have become much shorter.
  double effect_of(const Numbers& x) const {
    return std::sqrt(squared_length(each_times(x, lengths_)));
  }

  /// The best change of one parameter alone, and the decrease that it promises.
  std::pair<double, double> plain_step(int64_t j) const {
    double along = 0;
    for (int64_t i = 0; i <= j; ++i) along += factor_(i, j) / lengths_[j] * factor_(i, count());
    return {-along / lengths_[j], along * along};
  }

  /// The best that is not much longer than `radius`. Newton's method finds the damping for that.
  Move move_within(double radius) const {
    constexpr int kMostTries = 30;
    double damping = least_damping_;
    for (int tries = 1;; ++tries) {
      const Triangle damped =
          factor_.stacked_on(each_times(Numbers(count(), std::sqrt(damping)), scales_));
      Numbers change(count());
      for (int64_t i = 0; i < count(); ++i) change[i] = -damped(i, count());
      change = damped.solve(std::move(change));
      const double length = length_of(change);
      if (!(length > 1.1 * radius) || tries == kMostTries)
        return {change, length,
                squared_length(factor_.times(change)) + 2 * damping * length * length, damped};
      const double rate =
          squared_length(damped.solve_transposed(each_times(each_times(change, scales_), scales_)));
      damping += (length / radius - 1) * length * length / rate;
    }
  }

  /// The change that follows a curved valley where `move` went straight on: it is corrected for how
  /// the residuals there differ from the model's. `pull` is J' times those residuals.
  std::optional<Numbers> bent(const Move& move, Numbers pull) const {
    constexpr double kLongestCorrection = 0.5, kLeastGain = 0.05;
    const Numbers moved = factor_.times(move.change);
    for (int64_t j = 0; j < count(); ++j) {
      for (int64_t i = 0; i <= j; ++i) pull[j] -= factor_(i, j) * (factor_(i, count()) + moved[i]);
    }
    pull = move.damped.solve_transposed(std::move(pull));
    // A correction that promises little is not worth an evaluation.
    if (squared_length(pull) < kLeastGain * move.promised) return {};
    Numbers change = move.damped.solve(std::move(pull));
    if (!(length_of(change) <= kLongestCorrection * move.length)) return {};
    std::ranges::transform(move.change, change, change.begin(), std::minus());
    return change;
  }

  /// The inverse of J'J.
  Tensor inverse_gram(Device device) const {
    const Tensor inverse = factor_.inverse(count(), device);
    return matmul(inverse, transpose(inverse, 0, 1));
  }

 private:
  int64_t count() const { return factor_.size() - 1; }

  Triangle factor_;
  Numbers scales_, lengths_;
  bool is_singular_ = false;
  double least_damping_ = 0;
};

}  // namespace reel::detail
