#include "ops/optimize/triangle.h"

#include <reel/core/host_data.h>
#include <reel/ops/matrices.h>
#include <reel/ops/views.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

namespace reel::detail {

// Cholesky's method. Returns the least share of a row's squared length that the earlier rows leave
// unexplained, not counting the last row.
double Triangle::factor_in_place() {
  constexpr double kLeastShare = 1e-13;
  double least = 1;
  for (int64_t i = 0; i < size_; ++i) {
    double* own = row(i);
    const double whole = own[i] + std::numeric_limits<double>::min();
    for (int64_t k = 0; k < i; ++k) {
      const double* earlier = row(k);
      for (int64_t j = i; j < size_; ++j) own[j] -= earlier[i] * earlier[j];
    }
    const double left = std::max(own[i], kLeastShare * whole) + std::numeric_limits<double>::min();
    if (i + 1 < size_) least = std::min(least, left / whole);
    own[i] = std::sqrt(left);
    for (int64_t j = i + 1; j < size_; ++j) own[j] /= own[i];
  }
  return least;
}

void Triangle::multiply_by(const Triangle& left) {
  for (int64_t i = 0; i < size_; ++i) {
    for (int64_t j = i; j < size_; ++j) row(i)[j] *= left(i, i);
    for (int64_t k = i + 1; k < size_; ++k) {
      for (int64_t j = k; j < size_; ++j) row(i)[j] += left(i, k) * row(k)[j];
    }
  }
}

Triangle Triangle::of_rows(Tensor rows, Tensor gram) {
  constexpr double kSafeShare = 1e-6;
  constexpr int kMostPasses = 3;
  const int64_t size = gram.shape()[0];
  std::optional<Triangle> total;
  for (int pass = 1;; ++pass) {
    Triangle factor(size, gram.to_vector<double>());
    const double least_share = factor.factor_in_place();
    if (total) {
      total->multiply_by(factor);
    } else {
      total = factor;
    }
    if (least_share > kSafeShare || pass == kMostPasses) return *total;
    rows = matmul(transpose(factor.inverse(size, rows.device()), 0, 1), rows);
    gram = matmul(rows, transpose(rows, 0, 1));
  }
}

// Givens rotations fold each of the diagonal's rows in.
Triangle Triangle::stacked_on(const Numbers& diagonal) const {
  Triangle result = *this;
  for (int64_t first = 0; first < std::ssize(diagonal); ++first) {
    Numbers extra(size_);
    extra[first] = diagonal[first];
    for (int64_t i = first; i < size_; ++i) {
      if (extra[i] == 0) continue;
      double* own = result.row(i);
      const double length = std::hypot(own[i], extra[i]), cosine = own[i] / length,
                   sine = extra[i] / length;
      for (int64_t j = i; j < size_; ++j) {
        const double above = own[j];
        own[j] = cosine * above + sine * extra[j];
        extra[j] = cosine * extra[j] - sine * above;
      }
    }
  }
  return result;
}

Numbers Triangle::times(const Numbers& x) const {
  Numbers y;
  for (int64_t i = 0; i < std::ssize(x); ++i)
    y.push_back(std::inner_product(x.begin() + i, x.end(), &values_[i * size_ + i], 0.0));
  return y;
}

Numbers Triangle::solve(Numbers x) const {
  for (int64_t i = std::ssize(x); i-- > 0;) {
    const double known =
        std::inner_product(x.begin() + i + 1, x.end(), values_.begin() + i * size_ + i + 1, 0.0);
    x[i] = (x[i] - known) / (*this)(i, i);
  }
  return x;
}

Numbers Triangle::solve_transposed(Numbers x) const {
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    x[i] /= (*this)(i, i);
    for (int64_t j = i + 1; j < std::ssize(x); ++j) x[j] -= (*this)(i, j) * x[i];
  }
  return x;
}

Tensor Triangle::inverse(int64_t count, Device device) const {
  Numbers rows;
  for (int64_t i = 0; i < count; ++i) {
    Numbers unit(count);
    unit[i] = 1;
    std::ranges::copy(solve_transposed(std::move(unit)), std::back_inserter(rows));
  }
  return tensor(rows, {count, count}, device);
}

}  // namespace reel::detail
