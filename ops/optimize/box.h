// The bounds of a fit's parameters.
#pragma once

#include "ops/array/conform.h"
#include "ops/optimize/triangle.h"

namespace reel::detail {

class Box {
 public:
  Box(const char* op, const Tensor& start, const Tensor& low, const Tensor& high)
      : low_(side(op, "low", low, start, -HUGE_VAL)),
        high_(side(op, "high", high, start, HUGE_VAL)) {
    const Numbers x = start.to_vector<double>();
    for (size_t j = 0; j < x.size(); ++j) {
      if (!(low_[j] <= high_[j]) || x[j] < low_[j] || x[j] > high_[j])
        fail(op, "the start must lie within its bounds, but element ", j, " is ", x[j], ", for [",
             low_[j], ", ", high_[j], "]");
    }
  }

  bool is_at_bound(const Numbers& x, size_t j) const { return x[j] <= low_[j] || x[j] >= high_[j]; }
  bool blocks(const Numbers& x, size_t j, double change) const {
    return (x[j] <= low_[j] && change <= 0) || (x[j] >= high_[j] && change >= 0);
  }

  /// x + change, with each element stopped at its bound.
  Numbers moved(Numbers x, const Numbers& change) const {
    for (size_t j = 0; j < x.size(); ++j) x[j] = std::clamp(x[j] + change[j], low_[j], high_[j]);
    return x;
  }

  /// The share of the change that brings x to its first bound, or 1.
  double share_inside(const Numbers& x, const Numbers& change) const {
    double share = 1;
    for (size_t j = 0; j < x.size(); ++j) {
      const double room = (change[j] < 0 ? low_[j] : high_[j]) - x[j];
      if (change[j] != 0 && room != 0) share = std::min(share, room / change[j]);
    }
    return share;
  }

 private:
  static Numbers side(const char* op, const char* name, const Tensor& bound, const Tensor& start,
                      double otherwise) {
    if (!bound.defined()) return Numbers(start.numel(), otherwise);
    if (is_complex(bound.dtype()) || !broadcasts_to(bound.shape(), start.shape()))
      fail(op, name, " must be real and broadcast to the start's shape ", start.shape(), ", got ",
           bound.dtype(), " of shape ", bound.shape());
    return broadcast_to(cast(bound, start.dtype()), start.shape()).to_vector<double>();
  }

  Numbers low_, high_;
};

}  // namespace reel::detail
