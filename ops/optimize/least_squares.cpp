// Levenberg-Marquardt with a trust region, after More (1978). The residuals and their Jacobian stay
// on the device. Only a triangle, with a row for each parameter, comes to the host. A move that
// falls short of its promise is tried again with Transtrum and Sethna's geodesic correction.
// A parameter that presses against a bound is held out of the model until it is drawn away again.
#include <reel/core/host_data.h>
#include <reel/ops/fitting.h>
#include <reel/ops/indexing.h>
#include <reel/ops/matrices.h>
#include <reel/ops/reductions.h>
#include <reel/ops/roll.h>

#include "core/program/recorder.h"
#include "ops/array/conform.h"
#include "ops/optimize/box.h"
#include "ops/optimize/derivatives.h"
#include "ops/optimize/linear_model.h"
#include "ops/optimize/objective.h"

namespace reel {

using namespace detail;

namespace {

constexpr const char* kLeastSquares = "least_squares";

struct Trial {
  Tensor x, residuals;
  double sum_of_squares = NAN;
};

class Fitter {
 public:
  Fitter(const UnaryFunction& function, const Tensor& start, Box box)
      : function_(function),
        box_(std::move(box)),
        residuals_([this](const Tensors& x) {
          const Tensor all = checked_residuals(x[0]);
          // An x that is not finite gives NaN.
          return Tensors{all, sum(square(all)) + sum(0 * x[0])};
        }),
        slopes_([this](const Tensors& x) { return Tensors{some_columns(x[0], x[1])}; }),
        best_(evaluate(clone(start))) {
    if (!std::isfinite(best_.sum_of_squares))
      fail(kLeastSquares, "the start and its residuals must be finite, got a sum of squares of ",
           best_.sum_of_squares);
  }

  // The first moves may be as long as the residuals. If that ends badly, as when a parameter has
  // been thrown to where it does nothing, the fit starts again with moves that are short beside x.
  Fit run(const LeastSquaresOptions& options) {
    constexpr double kCaution = 0.1;
    const Trial start = best_;
    restart_at(start);
    const double cautious = model_ ? kCaution * length_of_x() : 0;
    bool has_converged = descend(options);
    if (!has_converged && cautious > 0 && iterations_ < options.max_iterations) {
      const Trial first_end = best_;
      restart_at(start);
      radius_ = cautious;
      has_converged = descend(options);
      if (first_end.sum_of_squares < best_.sum_of_squares) {
        restart_at(first_end);
        has_converged = false;
      }
    }
    if (model_) fit_model(std::vector<bool>(best_.x.numel()));
    const int64_t size = best_.x.numel();
    const bool is_regular = model_ && !model_->is_singular();
    const Tensor covariance = is_regular && count_ > size
                                  ? model_->inverse_gram(best_.x.device()) *
                                        (best_.sum_of_squares / static_cast<double>(count_ - size))
                                  : reel::full({size, size}, INFINITY, best_.x.options());
    return {best_.x, cast(covariance, best_.x.dtype()), best_.sum_of_squares, iterations_,
            has_converged};
  }

 private:
  void restart_at(const Trial& trial) {
    best_ = trial;
    scales_.assign(trial.x.numel(), 0);
    linearize_here();
    if (model_) radius_ = std::max(length_of_x(), std::sqrt(best_.sum_of_squares));
  }

  // Returns whether it has converged.
  bool descend(const LeastSquaresOptions& options) {
    while (model_) {
      const Move full = model_->move_within(INFINITY);
      const bool is_settled = is_negligible(full, options.tolerance),
                 may_move = iterations_ < options.max_iterations;
      if (!is_settled && !may_move) return false;
      if (!is_settled && find_move(full)) {
        ++iterations_;
        linearize_here();
      } else if (const auto lower = find_plain_step(options.tolerance)) {
        if (!may_move) return false;
        ++iterations_;
        restart_at(*lower);
      } else {
        const bool is_near = is_settled || is_negligible(full, std::sqrt(epsilon_));
        // The last full step doubles the correct digits, and is too short to change the model.
        if (is_settled && may_move && take(try_change(full.change))) ++iterations_;
        return is_near && !model_->is_singular();
      }
    }
    return false;
  }

  Tensor checked_residuals(const Tensor& x) {
    const Tensor found = function_(x);
    require_defined(kLeastSquares, "the function's result", found);
    Tensor all = real_numbers_of(found);
    count_ = all.numel();
    epsilon_ = std::max(epsilon_of(x.dtype()), epsilon_of(found.dtype()));
    if (count_ < x.numel())
      fail(kLeastSquares, x.numel(), " parameters need at least as many residuals, got ", count_);
    return all;
  }

  // Columns from `first` on, going round, and then the residuals. A recording holds only as many as
  // keep it small, and is replayed for the others.
  Tensor some_columns(const Tensor& x, const Tensor& first) {
    constexpr int64_t kMostCommands = 5000;
    Linearized at_x = linearize(
        kLeastSquares, [this](const Tensor& at) { return checked_residuals(at); }, x,
        Linearized::Use::PushOrPull);
    if (!at_x.moving()[0])
      fail(kLeastSquares,
           "the residuals do not depend on x; compute them from the function's argument");
    const Tensor& residuals = at_x.outputs()[0];
    const Recorder* recorder = Recorder::current();
    const int64_t most = recorder != nullptr ? kMostCommands + 2 * recorder->command_count() : 0;
    Tensors rows;
    for (const Tensor& unit : unbind(roll(eye(x.numel(), x.options()), first, 1))) {
      const Tensor column = at_x.push({reshape(unit, x.shape())})[0];
      rows.push_back(column.defined() ? column : zeros_like(residuals));
      if (recorder != nullptr && recorder->command_count() > most) break;
    }
    rows.push_back(residuals);
    return stack(rows, 0);
  }

  // There is no model where the Jacobian is not finite.
  void linearize_here() {
    model_.reset();
    rows_ = gram_ = jacobian_ = {};
    const int64_t size = best_.x.numel();
    const auto from = [&](int64_t first) {
      return slopes_({best_.x, full({}, first, {DType::Int64, best_.x.device()})})[0];
    };
    Tensor rows = from(0);
    if (const int64_t batch = rows.shape()[0] - 1; batch < size) {
      Tensors parts;
      for (int64_t first = 0; first < size; first += batch)
        parts.push_back(
            slice(first == 0 ? rows : from(first), 0, 0, std::min(batch, size - first)));
      parts.push_back(slice(rows, 0, batch, batch + 1));
      rows = concat(parts, 0);
    }
    rows_ = rows;
    gram_ = matmul(rows, transpose(rows, 0, 1));
    if (std::isfinite(sum(gram_).item<double>())) hold_at_bounds();
  }

  // First those that the gradient presses outwards, and then those that the model's step does.
  void hold_at_bounds() {
    const Numbers x = best_.x.to_vector<double>();
    Numbers change = (-select(gram_, 0, -1)).to_vector<double>();
    std::vector<bool> is_held(x.size());
    for (bool is_first = true;; is_first = false) {
      bool holds_more = false, may_hold_more = false;
      for (size_t j = 0; j < x.size(); ++j) {
        if (!is_held[j] && box_.blocks(x, j, change[j])) is_held[j] = holds_more = true;
        may_hold_more |= !is_held[j] && box_.is_at_bound(x, j);
      }
      if (is_first || holds_more) fit_model(is_held);
      if (!may_hold_more || (!is_first && !holds_more)) return;
      change = model_->move_within(INFINITY).change;
    }
  }

  // A held parameter keeps its column's length, but acts on a residual of its own, which is zero.
  void fit_model(const std::vector<bool>& is_held) {
    Tensor rows = rows_, gram = gram_;
    if (std::ranges::count(is_held, true) > 0) {
      const auto size = std::ssize(is_held);
      const Tensor held =
          pad(tensor(Numbers(is_held.begin(), is_held.end()), {size, 1}, rows.device()), 0, 1,
              PadMode::Zeros, 0);
      const Tensor lengths = sqrt(sum(square(rows), 1, true));
      rows = concat({where(held > 0, 0, rows),
                     held * where(lengths > 0, lengths, 1) * eye(size + 1, rows.options())},
                    1);
      gram = matmul(rows, transpose(rows, 0, 1));
    }
    model_.emplace(Triangle::of_rows(rows, gram), scales_, epsilon_);
    jacobian_ = slice(slice(rows, 0, 0, -1), 1, 0, count_);
  }

  double length_of_x() const { return model_->length_of(best_.x.to_vector<double>()); }

  bool is_negligible(const Move& move, double share) const {
    return move.promised <= share * best_.sum_of_squares ||
           model_->effect_of(move.change) <= share * model_->effect_of(best_.x.to_vector<double>());
  }

  Trial evaluate(const Tensor& x) {
    const Tensors found = residuals_({x});
    return {x, found[0], found[1].item<double>()};
  }

  Trial try_change(const Numbers& change) {
    const Tensor& x = best_.x;
    try {
      return evaluate(cast(tensor(box_.moved(x.to_vector<double>(), change), x.shape(), x.device()),
                           x.dtype()));
    } catch (const RefusedValue&) {
      return {};
    }
  }

  bool take(const Trial& trial) {
    if (!(trial.sum_of_squares < best_.sum_of_squares)) return false;
    best_ = trial;
    return true;
  }

  // A trust region in scales that no longer hold can hide progress that one parameter alone makes.
  std::optional<Trial> find_plain_step(double tolerance) {
    const double least = least_progress(tolerance, epsilon_) * best_.sum_of_squares;
    const Numbers x = best_.x.to_vector<double>();
    for (int64_t j = 0; j < std::ssize(x); ++j) {
      const double shortest = std::max(tolerance, epsilon_of(best_.x.dtype())) * std::abs(x[j]);
      auto [length, promised] = model_->plain_step(j);
      for (; promised > least && std::abs(length) > shortest; length /= 4, promised /= 4) {
        Numbers change(x.size());
        change[j] = length;
        Trial trial = try_change(change);
        if (trial.sum_of_squares < best_.sum_of_squares - least) return trial;
      }
    }
    return {};
  }

  // A move that a bound has clipped may be poor where its straight start is good.
  bool goes_to_bound(const Move& move, const Trial& clipped) {
    constexpr double kPastRounding = 1 + 1e-12;
    const double share = box_.share_inside(best_.x.to_vector<double>(), move.change);
    if (share == 1) return false;
    const Trial straight =
        try_change(each_times(move.change, Numbers(move.change.size(), share * kPastRounding)));
    return take(clipped.sum_of_squares < straight.sum_of_squares ? clipped : straight);
  }

  // Tries ever shorter moves, and fits the radius to how well the model foretold them.
  bool find_move(const Move& full) {
    constexpr double kPoor = 0.25, kGood = 0.75;
    const double before = best_.sum_of_squares;
    while (true) {
      const Move move = full.length <= radius_ ? full : model_->move_within(radius_);
      const auto share_kept = [&](const Trial& trial) {
        return (before - trial.sum_of_squares) / move.promised;
      };
      Trial trial = try_change(move.change);
      if (!(share_kept(trial) >= kPoor) && goes_to_bound(move, trial)) return true;
      if (share_kept(trial) < kGood) {
        if (const auto bent =
                model_->bent(move, matmul(jacobian_, trial.residuals).to_vector<double>())) {
          const Trial second = try_change(*bent);
          if (second.sum_of_squares < trial.sum_of_squares) trial = second;
        }
      }
      if (!(share_kept(trial) >= kPoor)) radius_ = std::min(radius_, move.length) / 4;
      if (share_kept(trial) >= kGood) radius_ = std::max(radius_, 2 * move.length);
      if (take(trial)) return true;
      if (is_negligible(move, epsilon_) || !(radius_ > 0)) return false;
    }
  }

  const UnaryFunction& function_;
  Box box_;
  int64_t count_ = 0;  // of residuals
  int64_t iterations_ = 0;
  double epsilon_ = 0, radius_ = 0;
  Objective residuals_, slopes_;
  Numbers scales_;
  Trial best_;
  Tensor rows_, gram_;  // the transposed Jacobian above the residuals, and their products
  Tensor jacobian_;     // transposed, without the held parameters
  std::optional<LinearModel> model_;
};

}  // namespace

Fit least_squares(
    const UnaryFunction& residuals, const Tensor& start,
    LeastSquaresOptions options) {  // NOLINT(performance-*): its signature is released
  REEL_REQUIRE_DEFINED(start);
  constexpr int64_t kMostParameters = 1024;
  refuse_while_recording(kLeastSquares, "run a fit",
                         "Call it outside the step; it records its own");
  require_real(kLeastSquares, "the start", start);
  check_limits(kLeastSquares, options.max_iterations, options.tolerance);
  if (!residuals) fail(kLeastSquares, "the function is empty");
  if (start.numel() < 1 || start.numel() > kMostParameters)
    fail(kLeastSquares, "takes 1 to ", kMostParameters, " parameters, got shape ", start.shape(),
         "; use lbfgs for more");
  const NoGrad untaped;
  const Tensor first = is_floating(start.dtype()) ? start : widened(start);
  return Fitter(residuals, first, {kLeastSquares, first, options.low, options.high}).run(options);
}

}  // namespace reel
