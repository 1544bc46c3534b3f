// The function that a fit evaluates again and again.
#pragma once

#include <reel/autograd/graphed.h>

#include <limits>
#include <utility>

#include "core/fail.h"
#include "core/launch/fault.h"
#include "core/tensor/dtypes.h"

namespace reel::detail {

/// It is replayed if it can be recorded. If not, it runs eagerly, which brings any real error out.
class Objective {
 public:
  using Body = std::function<Tensors(const Tensors&)>;

  explicit Objective(const Body& body) : body_(body), graph_(body, {.audit = Audit::Never}) {}

  Tensors operator()(const Tensors& x) {
    if (std::exchange(is_first_call_, false)) {
      try {
        return graph_(x);
      } catch (const RefusedValue&) {
        throw;
      } catch (const Error&) {
        is_eager_ = true;
      }
    }
    return is_eager_ ? body_(x) : graph_(x);
  }

 private:
  Body body_;
  Graphed<Body> graph_;
  bool is_first_call_ = true, is_eager_ = false;
};

inline double epsilon_of(DType dtype) {
  return real_dtype(dtype) == DType::Float32 ? std::numeric_limits<float>::epsilon()
                                             : std::numeric_limits<double>::epsilon();
}

/// The share of a loss that a step must remove to count as progress.
inline double least_progress(double tolerance, double epsilon) {
  return std::max(tolerance, 4 * epsilon);
}

inline void check_limits(const char* op, int64_t max_iterations, double tolerance) {
  if (max_iterations < 0) fail(op, "max_iterations must not be negative, got ", max_iterations);
  if (!(tolerance >= 0)) fail(op, "the tolerance must not be negative, got ", tolerance);
}

}  // namespace reel::detail
