// Elementwise functions that are made of others, in forms that neither cancel nor overflow early.
#include <reel/autograd/tape.h>

#include <numbers>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

// Of half the argument: twice its sinh, and its cosh.
struct HalfHyperbolic {
  Tensor twice_sinh, cosh;

  explicit HalfHyperbolic(const Tensor& x) {
    const Tensor half = detach(x) * 0.5, up = expm1(half), down = expm1(-half);
    twice_sinh = up - down;
    cosh = 1 + (up + down) * 0.5;
  }
};

Tensor with_slope(const char* op, const Tensor& x, Tensor y, Tensor (*slope)(const Tensor&)) {
  if (is_taped(x)) {
    tape_unary(
        op, x, y, [slope, saved = Saved(x)](const Tensor& g) { return chain(g, slope(*saved)); },
        [slope](const Motion& m) { return chain_tangent(m.dx(), slope(m.x())); });
  }
  return y;
}

}  // namespace

Tensor sinh(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (is_complex(x.dtype()))
    return complex(sinh(real(x)) * cos(imag(x)), cosh(real(x)) * sin(imag(x)));
  const HalfHyperbolic half(x);
  return with_slope("sinh", x, half.twice_sinh * half.cosh, cosh);
}

Tensor cosh(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (is_complex(x.dtype()))
    return complex(cosh(real(x)) * cos(imag(x)), sinh(real(x)) * sin(imag(x)));
  const HalfHyperbolic half(x);
  return with_slope("cosh", x, 1 + half.twice_sinh * (half.twice_sinh * 0.5), sinh);
}

Tensor asinh(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  constexpr double kLarge = 1e9;  // from here on, asinh is log(2 x)
  if (is_complex(x.dtype())) fail("asinh", "is not defined for ", x.dtype());
  const Tensor values = cast(detach(x), inexact_dtype(x.dtype()));
  const Tensor size = abs(values), inverse = 1 / size, is_large = size > kLarge;
  // sqrt(size^2 + 1) - 1
  const Tensor excess = size / (inverse + sqrt(square(inverse) + 1));
  const Tensor logarithm = log1p(where(is_large, size, size + excess));
  return with_slope("asinh", x,
                    sign(values) * where(is_large, logarithm + std::numbers::ln2, logarithm),
                    [](const Tensor& at) { return 1 / abs(complex(at, ones({}, at.options()))); });
}

Tensor rsqrt(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return 1 / sqrt(x);
}

Tensor polar(const Tensor& magnitude, const Tensor& angle) {
  REEL_REQUIRE_DEFINED(magnitude, angle);
  if (is_complex(magnitude.dtype()) || is_complex(angle.dtype()))
    fail("polar", "needs real tensors, got ", magnitude.dtype(), " and ", angle.dtype());
  require_same_device("polar", magnitude, angle);
  broadcast_shapes("polar", magnitude.shape(), angle.shape());
  const bool widens = magnitude.dtype() == DType::Float64 && !magnitude.shape().empty();
  const Tensor turn = widens ? widened(angle) : angle;
  return complex(magnitude * cos(turn), magnitude * sin(turn));
}

}  // namespace reel
