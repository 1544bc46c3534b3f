#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "core/number.h"
#include "core/platform/widest_float.h"

namespace reel::detail {

/// exp(-2 pi i k / n), or its conjugate, as a product from two short tables. They have more
/// precision than T where the processor has such numbers, and are good to about one ulp otherwise.
template <class T>
class UnitRoots {
  using Exact = std::conditional_t<std::is_same_v<T, float>, double, WidestFloat>;

 public:
  UnitRoots(int64_t n, bool is_inverse) : n_(n), sign_(is_inverse ? 1 : -1) {
    while (n >> shift_ > std::max<int64_t>(64, int64_t{1} << shift_)) ++shift_;
    for (int64_t k = 0; k < int64_t{1} << shift_; ++k) fine_.push_back(step(k));
    for (int64_t k = 0; k < n; k += int64_t{1} << shift_) coarse_.push_back(root(k));
  }

  /// For k below n.
  Complex<T> operator[](int64_t k) const {
    const Root a = coarse_[k >> shift_], b = fine_[k & (std::ssize(fine_) - 1)];
    return {static_cast<T>(a.re + (a.re * b.re - a.im * b.im)),
            static_cast<T>(sign_ * (a.im + (a.re * b.im + a.im * b.re)))};
  }

 private:
  struct Root {
    Exact re, im;
  };

  // The nearest quarter turn is taken out first, which makes those exact and the angle small.
  Root root(int64_t k) const {
    const int64_t quarters = (8 * k + n_) / (2 * n_);
    const Exact angle =
        std::numbers::pi_v<Exact> / 2 * static_cast<Exact>(4 * k - quarters * n_) / n_;
    Root turned{std::cos(angle), std::sin(angle)};
    for (int64_t quarter = 0; quarter < quarters; ++quarter) turned = {-turned.im, turned.re};
    return turned;
  }

  // A root minus 1, whose rounding is then small beside the product's.
  Root step(int64_t k) const {
    const Exact half = std::sin(std::numbers::pi_v<Exact> * static_cast<Exact>(k) / n_);
    return {-2 * half * half, root(k).im};
  }

  int64_t n_;
  int sign_, shift_ = 0;
  std::vector<Root> fine_, coarse_;
};

}  // namespace reel::detail
