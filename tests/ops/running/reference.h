// The running statistics by their definitions.
#pragma once

#include <algorithm>
#include <numeric>

#include "tests/support/array.h"

namespace reel::test {

struct RunningOp {
  const char* name;
  Tensor (*op)(const Tensor&, int64_t, RunningOptions);
  Real (*of)(std::vector<Real>& window);
};

inline Real total_of(std::vector<Real>& x) { return std::accumulate(x.begin(), x.end(), 0.0_r); }
inline Real mean_of(std::vector<Real>& x) { return total_of(x) / static_cast<Real>(x.size()); }
inline Real mean_square_about(std::vector<Real>& x, Real centre) {
  for (Real& value : x) value = (value - centre) * (value - centre);
  return mean_of(x);
}

inline const RunningOp running_ops[] = {
    {"running_sum", running_sum, total_of},
    {"running_mean", running_mean, mean_of},
    {"running_var", running_var, [](auto& x) { return mean_square_about(x, mean_of(x)); }},
    {"running_std", running_std,
     [](auto& x) { return std::sqrt(mean_square_about(x, mean_of(x))); }},
    {"running_rms", running_rms, [](auto& x) { return std::sqrt(mean_square_about(x, 0)); }},
    {"running_min", running_min, [](auto& x) { return std::ranges::min(x); }},
    {"running_max", running_max, [](auto& x) { return std::ranges::max(x); }},
    {"running_median", running_median,
     [](auto& x) {
       std::ranges::sort(x);
       return (x[(x.size() - 1) / 2] + x[x.size() / 2]) / 2;
     }},
};

inline Array running_reference(const RunningOp& op, const Array& x, int64_t size,
                               RunningOptions options) {
  const int axis = static_cast<int>(options.axis.value);
  const int64_t length = x.shape[axis];
  const bool is_valid = options.window == Window::Valid;
  const int64_t before = is_valid ? 0 : options.window == Window::Causal ? size - 1 : size / 2;
  const int64_t count = is_valid ? std::max<int64_t>(0, length - size + 1) : length;
  return Array(with(x.shape, axis, count), [&](Index at) -> Number {
    std::vector<Real> window;
    const int64_t first = at[axis] - before;
    for (at[axis] = std::max<int64_t>(0, first); at[axis] < std::min(length, first + size);
         ++at[axis]) {
      const Real value = x(at).real();
      if (!std::isnan(value)) window.push_back(value);
      if (std::isnan(value) && !options.skip_nan) return NAN;
    }
    return window.empty() && op.of != total_of ? NAN : op.of(window);
  });
}

}  // namespace reel::test
