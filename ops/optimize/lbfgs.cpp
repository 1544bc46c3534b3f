// Limited-memory BFGS, as in Nocedal and Wright's Numerical Optimization, chapters 3 and 7. Vectors
// stay on the parameters' device, in double.
//
// The method alone stalls where parameters differ much in scale. So where it slows down, each
// parameter is tried by itself. That finds its scale, and is the test of convergence.
#include <reel/core/host_data.h>
#include <reel/ops/fitting.h>
#include <reel/ops/indexing.h>
#include <reel/ops/reductions.h>

#include <deque>
#include <limits>
#include <numeric>
#include <set>

#include "core/program/recorder.h"
#include "ops/array/conform.h"
#include "ops/optimize/derivatives.h"
#include "ops/optimize/objective.h"

namespace reel {

using namespace detail;

namespace {

Tensor dot(const Tensor& a, const Tensor& b) { return sum(a * b); }

Tensor as_vector(const Tensors& tensors) {
  Tensors rows;
  for (const Tensor& each : tensors) rows.push_back(real_numbers_of(each));
  return concat(rows, 0);
}

void assign_vector(const Tensors& parameters, const Tensor& x) {
  int64_t end = 0;
  for (const Tensor& each : parameters) {
    const auto next = [&] {
      end += each.numel();
      return reshape(slice(x, 0, end - each.numel(), end), each.shape());
    };
    const Tensor first = next();
    assign(each, is_complex(each.dtype()) ? complex(first, next()) : first);
  }
}

// A place on the line that is being searched.
struct Probe {
  double distance = 0, loss = NAN, slope = NAN;
  Tensor x = {}, gradient = {};

  bool is_usable() const { return std::isfinite(loss) && std::isfinite(slope); }
};

// The least of the cubic through both, kept away from them.
double distance_between(const Probe& low, const Probe& high) {
  const double width = high.distance - low.distance;
  const double bend = low.slope + high.slope - 3 * (high.loss - low.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - low.slope * high.slope), width);
  const double share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root);
  return low.distance + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.3);
}

// The last steps and the changes of the gradient along them, which model the inverse Hessian.
class Curvature {
 public:
  explicit Curvature(int64_t history) : history_(history) {}

  bool is_empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  void add(const Probe& from, const Probe& to) {
    const Tensor step = to.x - from.x, change = to.gradient - from.gradient;
    const Tensor product = dot(step, change);
    if (!(product.item<double>() > 0)) return;
    pairs_.push_back({step, change, product});
    if (std::ssize(pairs_) > history_) pairs_.pop_front();
  }

  // The inverse Hessian's diagonal, up to a factor, that the pairs start from. At first it is even.
  Tensor scales;

  Tensor diagonal(const Tensor& gradient) const {
    if (!pairs_.empty()) {
      const auto& [step, change, product] = pairs_.back();
      const Tensor shape = scales.defined() ? scales : ones_like(step);
      return shape * (product / dot(change, shape * change));
    }
    if (scales.defined()) return scales;
    // This makes a first step of length 1.
    const Tensor peak = max(abs(gradient)), unit = gradient / peak;
    return ones_like(gradient) / peak / sqrt(dot(unit, unit));
  }

  Tensor descent(const Tensor& gradient) const {
    Tensor q = -gradient;
    Tensors shares(pairs_.size());
    for (size_t i = pairs_.size(); i-- > 0;) {
      shares[i] = dot(pairs_[i].step, q) / pairs_[i].product;
      q = q - shares[i] * pairs_[i].change;
    }
    q = q * diagonal(gradient);
    for (size_t i = 0; i < pairs_.size(); ++i)
      q = q + (shares[i] - dot(pairs_[i].change, q) / pairs_[i].product) * pairs_[i].step;
    return q;
  }

 private:
  struct Pair {
    Tensor step, change, product;
  };
  int64_t history_;
  std::deque<Pair> pairs_;
};

class Descent {
 public:
  Descent(const Tensors& parameters, const std::function<Tensor()>& loss)
      : objective_([&, this](const Tensors& x) {
          assign_vector(parameters, x[0]);
          const Tensor rounded = as_vector(parameters);
          Tape tape;
          const Tensor value = loss();
          require_one_number("lbfgs", value);
          if (!is_taped(value))
            fail("lbfgs", "the loss depends on no parameter; compute it inside the function");
          epsilon_ = epsilon_of(value.dtype());
          return Tensors{value, rounded, as_vector(tape.grad(value, parameters))};
        }) {
    const Tensors found = objective_({as_vector(parameters)});
    best_ = {0, found[0].item<double>(), 0, found[1], found[2]};
    if (!std::isfinite(best_.loss) || !std::isfinite(steepness()))
      fail("lbfgs", "the loss and its gradient must be finite at the start, got a loss of ",
           best_.loss);
  }

  const Probe& best() const { return best_; }

  Minimum run(LbfgsOptions options) {
    constexpr double kSlow = 1e-3;
    // A loss that tends to zero keeps losing a large share of itself.
    const double nothing = std::pow(options.tolerance, 2) * std::min(1.0, std::abs(best_.loss));
    const auto least_gain = [&] {
      return std::max(nothing, least_progress(options.tolerance, epsilon_) * std::abs(best_.loss));
    };
    const int64_t swept = std::min(best_.x.numel(), kMostSwept);
    Curvature curvature(options.history);
    int64_t iterations = 0, next_sweep = 2 * swept;
    bool has_swept_in_vain = false, no_search_was_blocked = true;  // of the last iteration
    while (steepness() > 0) {
      if (iterations == options.max_iterations) return {best_.loss, iterations, false};
      const Probe from = best_;
      search(curvature.descent(from.gradient), epsilon_ * std::abs(from.loss));
      const double gain = from.loss - best_.loss;
      if (gain == 0 && !curvature.is_empty() && !has_swept_in_vain) {
        curvature.scales = curvature.diagonal(from.gradient);
        curvature.clear();
        continue;
      }
      ++iterations;
      curvature.add(from, best_);
      const bool has_stalled = gain <= least_gain();
      if (has_stalled && has_swept_in_vain) return {best_.loss, iterations, no_search_was_blocked};
      has_swept_in_vain = false;
      if (!has_stalled && (gain > kSlow * std::abs(best_.loss) || iterations < next_sweep))
        continue;
      const double before = best_.loss;
      no_search_was_blocked = sweep(curvature, std::max(gain, least_gain()), least_gain());
      has_swept_in_vain = has_stalled && before - best_.loss <= least_gain();
      next_sweep = iterations + 10 * swept;
    }
    return {best_.loss, iterations, true};
  }

 private:
  static constexpr int64_t kMostSwept = 64;

  double steepness() const {
    return best_.x.numel() == 0 ? 0 : max(abs(best_.gradient)).item<double>();
  }

  Probe probe(const Tensor& from, const Tensor& direction, double distance) {
    try {
      const Tensors found = objective_({from + distance * direction});
      // An x that has overflowed gives a NaN slope.
      const Tensor slope = dot(found[2] + 0 * found[1], direction);
      return {distance, found[0].item<double>(), slope.item<double>(), found[1], found[2]};
    } catch (const RefusedValue&) {
      return {distance};
    }
  }

  // Searches along each parameter, or along those whose relative change promises most. A first step
  // aims at that gain. False if one of them is blocked.
  bool sweep(Curvature& curvature, double gain, double least_gain) {
    if (steepness() == 0) return true;
    const auto x = best_.x.to_vector<double>(), gradient = best_.gradient.to_vector<double>();
    const auto size_of_parameter = [&](int64_t i) { return x[i] != 0 ? std::abs(x[i]) : 1; };
    std::vector<int64_t> order(x.size());
    std::iota(order.begin(), order.end(), 0);
    const auto last = order.begin() + std::min<int64_t>(std::ssize(order), kMostSwept);
    std::ranges::partial_sort(order, last, std::greater(), [&](int64_t i) {
      return std::abs(gradient[i]) * size_of_parameter(i);
    });

    auto scales = curvature.diagonal(best_.gradient).to_vector<double>();
    bool no_search_was_blocked = true;
    for (const int64_t i : std::span(order.begin(), last)) {
      const auto slope = select(best_.gradient, 0, i).item<double>();
      if (slope == 0) continue;
      const double length = std::clamp(gain / std::abs(slope),
                                       std::numeric_limits<double>::epsilon() * std::abs(x[i]),
                                       size_of_parameter(i) / 100);
      const Tensor direction =
          pad(tensor({std::copysign(length, -slope)}, best_.x.device()), i, std::ssize(x) - 1 - i);
      const std::optional<Probe> flattened = search(direction, least_gain);
      no_search_was_blocked &= flattened.has_value();
      if (!flattened) continue;
      const double scale = (select(flattened->x, 0, i).item<double>() - x[i]) /
                           (select(flattened->gradient, 0, i).item<double>() - slope);
      if (scale > 0 && std::isfinite(scale)) scales[i] = scale;
    }
    curvature.scales = tensor(scales, best_.x.device());
    return no_search_was_blocked;
  }

  // Moves best_ along the direction, if possible until the strong Wolfe conditions hold, or until
  // no more than `least_gain` is left to find. Returns the last place where the slope had levelled
  // off. There is none if the search was blocked.
  std::optional<Probe> search(const Tensor& direction, double least_gain) {
    constexpr double kLeastDecrease = 1e-4, kMostSlope = 0.9, kGrowth = 4, kNoise = 64;
    constexpr int kMostProbes = 50;
    best_.distance = 0;
    best_.slope = dot(best_.gradient, direction).item<double>();
    const Probe start = best_;
    if (!(start.slope < 0)) return {};
    std::optional<Probe> beyond, flattened;
    double distance = 1 / kGrowth;
    for (int count = 0; count < kMostProbes; ++count) {
      distance = beyond ? distance_between(best_, *beyond) : kGrowth * distance;
      const Probe trial = probe(start.x, direction, distance);
      if (trial.is_usable() && trial.slope >= kMostSlope * start.slope) flattened = trial;
      // A step that rounding hides is too short, not too long.
      if (!beyond && !flattened && trial.loss >= best_.loss &&
          trial.loss - best_.loss <= kNoise * epsilon_ * std::abs(best_.loss))
        continue;
      if (!trial.is_usable() || trial.loss >= best_.loss ||
          trial.loss > start.loss + kLeastDecrease * trial.distance * start.slope) {
        beyond = trial;
      } else {
        if (trial.slope * (trial.distance - best_.distance) >= 0) beyond = best_;
        best_ = trial;
        if (std::abs(trial.slope) <= -kMostSlope * start.slope) break;
      }
      if (beyond && beyond->is_usable() &&
          std::abs((beyond->distance - best_.distance) * start.slope) <= least_gain)
        break;
    }
    return flattened;
  }

  double epsilon_ = 0;
  Objective objective_;
  Probe best_;
};

void check_fitted(const Tensors& parameters) {
  if (parameters.empty()) fail("lbfgs", "needs at least one parameter");
  std::set<const TensorImpl*> seen;
  for (const Tensor& each : parameters) {
    require_parameter("lbfgs", each, seen.size());
    if (!seen.insert(&impl_of(each)).second)
      fail("lbfgs", "parameter ", seen.size(), " is given twice");
    require_same_device("lbfgs", parameters[0], each);
  }
}

}  // namespace

Minimum lbfgs(const Tensors& parameters, const std::function<Tensor()>& loss,
              LbfgsOptions options) {
  refuse_while_recording("lbfgs", "run a fit", "Call it outside the step; it records its own");
  check_fitted(parameters);
  check_limits("lbfgs", options.max_iterations, options.tolerance);
  if (options.history < 1) fail("lbfgs", "history must be at least 1, got ", options.history);
  if (!loss) fail("lbfgs", "the function is empty");
  const NoGrad untaped;
  Descent descent(parameters, loss);
  try {
    const Minimum minimum = descent.run(options);
    assign_vector(parameters, descent.best().x);
    return minimum;
  } catch (...) {
    assign_vector(parameters, descent.best().x);
    throw;
  }
}

}  // namespace reel
