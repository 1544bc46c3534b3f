#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/views.h>

#include <limits>
#include "autograd/tape/linearized.h"

#include "autograd/tape/arithmetic.h"
#include "core/tensor/impl.h"
#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

// The slopes on tensors. They carry tangents, so nothing is conjugated.
namespace on_tensors {

template <class T>
double number(double value) {
  return value;
}
Tensor chain(const Tensor& g, const Tensor& slope) { return chain_tangent(g, slope); }
Tensor chain_divided(const Tensor& g, const Tensor& divisor) {
  return chain_tangent_divided(g, divisor);
}
Tensor decay(const Tensor& square) { return exp(-square); }
Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }
Tensor normal_share_below(const Tensor& x) { return (1 + erf(x * fn::kRootOfHalf)) / 2; }
Tensor size_from_one(const Tensor& x) {
  return clamp(abs(detach(x)), 1,
               x.dtype() == DType::Float32 ? std::numeric_limits<float>::max()
                                           : std::numeric_limits<double>::max());
}

#include "kernels/array/map/slopes-inl.h"

}  // namespace on_tensors

// The gradient's own kernel gives the tangent, so the two cannot disagree.
template <class Function>
Tensor tangent_of(const Motion& m) {
  const Tensor &dx = m.dx(), &point = fn::kSlopeOfResult<Function> ? m.y() : m.x();
  const Tensor dy = conj(map<fn::Gradient<Function>>(point.dtype(), {conj(detach(dx)), point}));
  return tape_as(Function::kName, {dx, point}, dy, [](const Tensors& in) {
    return Tensors{on_tensors::gradient(Function(), in[0], in[1])};
  });
}

template <class Function>
Tensor sloped(const Tensor& x, DType dtype) {
  Tensor y = map<Function>(dtype, {x});
  if (is_taped(x)) {
    tape_unary(
        Function::kName, x, y,
        [point = Saved(fn::kSlopeOfResult<Function> ? y : x)](const Tensor& g) {
          return map<fn::Gradient<Function>>(g.dtype(), {g, *point});
        },
        tangent_of<Function>);
  }
  return y;
}

template <class Function>
Tensor sloped(const Tensor& x) {
  return sloped<Function>(x, inexact_dtype(x.dtype()));
}

Tensor times_twice_conjugate(const Tensor& g, const Tensor& x) {
  return map<fn::Gradient<fn::Square>>(g.dtype(), {g, x});
}

// The tangent of a square, in one pass each way, since most losses end in one.
Tensor twice_product(const Tensor& a, const Tensor& b) {
  Tensor y = times_twice_conjugate(a, conj(detach(b)));
  if (!is_taped(a, b)) return y;
  tape(
      "square", {a, b}, {y},
      [first = Saved(a), second = Saved(b)](const Tensors& g, const Needs& needs) -> Tensors {
        return {needs[0] ? times_twice_conjugate(g[0], *second) : Tensor(),
                needs[1] ? times_twice_conjugate(g[0], *first) : Tensor()};
      },
      bilinear_tangent(twice_product));
  return y;
}

uint64_t version_of(const Tensor& x) { return impl_of(x).storage->version; }

// A function that flattens out, so that only the argument gives its slope in full. As in PyTorch,
// the argument may still be overwritten before the backward pass, and then the result serves.
template <class Function>
Tensor saturating(const Tensor& x, Tensor (*slope_of_result)(const Tensor&)) {
  Tensor y = map<Function>(inexact_dtype(x.dtype()), {x});
  if (is_taped(x)) {
    tape_unary(
        Function::kName, x, y,
        [slope_of_result, x, version = version_of(x), result = Saved(y)](const Tensor& g) {
          if (version_of(x) != version) return chain(g, slope_of_result(*result));
          return map<fn::Gradient<Function>>(g.dtype(), {g, x});
        },
        tangent_of<Function>);
  }
  return y;
}

// A real function of a complex number.
template <class Function, class Gradient>
Tensor of_complex(const Tensor& z, Tensor (*tangent)(const Motion&)) {
  Tensor y = map<Function>(z.dtype(), {z});
  if (is_taped(z)) {
    tape_unary(
        Function::kName, z, y,
        [saved = Saved(z)](const Tensor& g) {
          return map<Gradient>(complex_dtype(g.dtype()), {g, *saved});
        },
        tangent);
  }
  return y;
}

template <class Function>
Tensor stepped(const Tensor& x) {
  if (!is_inexact(x.dtype()) && !std::is_same_v<Function, fn::Sign>) return clone(x);
  Tensor y = map<Function>(x.dtype(), {x});
  if (is_taped(x))
    tape_unary(Function::kName, x, y, zeros_like, [](const Motion&) { return Tensor(); });
  return y;
}

// sin(a + ib), given sin(a) and its slope; likewise cos.
Tensor wave_of_complex(const Tensor& wave, const Tensor& slope, const Tensor& b) {
  return complex(wave * ((exp(b) + exp(-b)) / 2), slope * ((expm1(b) - expm1(-b)) / 2));
}

// In this form nothing overflows or cancels.
Tensor tanh_of_complex(const Tensor& a, const Tensor& b) {
  const Tensor real_tanh = tanh(a), slope = 4 * sigmoid(2 * a) * sigmoid(-2 * a), cosine = cos(b);
  const Tensor divisor = square(real_tanh) + slope * square(cosine);
  return complex(real_tanh / divisor, slope * sin(b) * cosine / divisor);
}

}  // namespace

Tensor detail::curvature_of_square(const Tensor& y) {
  const Tensor& z = impl_of(y).slot.under_abs;
  if (!z.defined() || !keeps_tangents()) return {};
  const Tensor at_zero = where(y == 0, z, 0);
  return real(at_zero * conj(at_zero));
}

Tensor detail::squared_magnitude(const Tensor& z) {
  if (!is_complex(z.dtype())) return square(z);
  Tensor y = map<fn::SquaredMagnitude>(z.dtype(), {z});
  if (is_taped(z)) {
    tape_unary(
        "power", z, y,
        [saved = Saved(z)](const Tensor& g) {
          return map<fn::SquaredMagnitudeGradient>(complex_dtype(g.dtype()), {g, *saved});
        },
        [](const Motion& m) { return 2 * real(chain_tangent(m.dx(), conj(m.x()))); });
  }
  return y;
}

Tensor detail::cube(const Tensor& x) { return sloped<fn::Cube>(x); }

Tensor square(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  Tensor y = map<fn::Square>(x.dtype(), {x});
  if (!is_taped(x)) return y;
  tape_unary(
      "square", x, y,
      [saved = Saved(x)](const Tensor& g) { return times_twice_conjugate(g, *saved); },
      [](const Motion& m) { return twice_product(m.dx(), m.x()); });
  return added(y, curvature_of_square(x));
}
Tensor relu(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Relu>(x, x.dtype());
}
Tensor sqrt(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Sqrt>(x);
}
Tensor exp(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Exp>(x);
}
Tensor log(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Log>(x);
}
Tensor log1p(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Log1p>(x);
}
Tensor log2(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Log2>(x);
}
Tensor log10(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Log10>(x);
}
Tensor softplus(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Softplus>(x);
}
Tensor silu(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Silu>(x);
}
Tensor gelu(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Gelu>(x);
}
Tensor erf(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Erf>(x);
}
Tensor tan(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Tan>(x);
}
Tensor atan(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return sloped<fn::Atan>(x);
}
Tensor expm1(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return saturating<fn::Expm1>(x, [](const Tensor& y) { return y + 1; });
}
Tensor tanh(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (is_complex(x.dtype())) return tanh_of_complex(real(x), imag(x));
  return saturating<fn::Tanh>(x, [](const Tensor& y) { return (1 - y) * (1 + y); });
}
Tensor sigmoid(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return saturating<fn::Sigmoid>(x, [](const Tensor& y) { return y * (1 - y); });
}
Tensor sin(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (is_complex(x.dtype())) return wave_of_complex(sin(real(x)), cos(real(x)), imag(x));
  return sloped<fn::Sin>(x);
}
Tensor cos(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (is_complex(x.dtype())) return wave_of_complex(cos(real(x)), -sin(real(x)), imag(x));
  return sloped<fn::Cos>(x);
}
Tensor sign(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return stepped<fn::Sign>(x);
}
Tensor floor(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return stepped<fn::Floor>(x);
}
Tensor ceil(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return stepped<fn::Ceil>(x);
}
Tensor round(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return stepped<fn::Round>(x);
}

Tensor leaky_relu(const Tensor& x, double slope) {
  REEL_REQUIRE_DEFINED(x);
  Tensor y = map<fn::LeakyRelu>(inexact_dtype(x.dtype()), {x, x, slope});
  if (is_taped(x)) {
    tape_unary(
        "leaky_relu", x, y,
        [slope, saved = Saved(x)](const Tensor& g) {
          return map<fn::LeakyRelu>(g.dtype(), {g, *saved, slope});
        },
        [slope](const Motion& m) { return where(m.x() > 0, m.dx(), m.dx() * slope); });
  }
  return y;
}

Tensor operator-(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return tape_linear("negate", x, map<fn::Negate>(x.dtype(), {x}), std::negate(), std::negate());
}

Tensor abs(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  const auto along_z = [](const Motion& m) {
    const Tensor unit = map<fn::MagnitudeGradient>(m.x().dtype(), {1, m.x()});
    const auto in_ops = [](const Tensors& z) {
      return Tensors{where(z[0] == 0, 0, z[0] / abs(z[0]))};
    };
    return real(chain_tangent(m.dx(), conj(tape_as("abs", {m.x()}, unit, in_ops))));
  };
  Tensor y = is_complex(x.dtype()) ? of_complex<fn::Magnitude, fn::MagnitudeGradient>(x, along_z)
                                   : sloped<fn::Abs>(x, x.dtype());
  if (keeps_tangents() && is_taped(x)) impl_of(y).slot.under_abs = x;
  return y;
}

Tensor angle(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return of_complex<fn::Angle, fn::AngleGradient>(
      cast(x, complex_dtype(x.dtype())), [](const Motion& m) {
        return imag(
            chain_tangent_divided(where(m.x() == 0, 0, m.dx()), where(m.x() == 0, 1, m.x())));
      });
}

Tensor conj(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  if (!is_complex(x.dtype())) return x;
  const auto again = [](const Tensor& z) { return conj(z); };
  return tape_linear("conj", x, map<fn::Conjugate>(x.dtype(), {x}), again, again);
}

Tensor isnan(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return map<fn::NotEqual>(x.dtype(), {x, x});
}
Tensor isfinite(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return map<fn::IsFinite>(inexact_dtype(x.dtype()), {x});
}
Tensor logical_not(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return map<fn::Equal>(x.dtype(), {x, 0});
}

}  // namespace reel
