// Elementwise maths. Shapes broadcast as in NumPy and dtypes promote as in PyTorch: a number, or a
// tensor without axes, widens a result only if it is of a higher kind. Functions with fractional
// results take integers to Float32. A zero gradient stays zero, whatever the derivative.
#pragma once

#include <reel/core/scalar.h>
#include <reel/core/tensor.h>

#include <optional>

namespace reel {

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, Scalar b);
Tensor operator+(Scalar a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, Scalar b);
Tensor operator-(Scalar a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, Scalar b);
Tensor operator*(Scalar a, const Tensor& b);
/// True division, for integers too.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, Scalar b);
Tensor operator/(Scalar a, const Tensor& b);
Tensor operator-(const Tensor& x);

// Comparisons give Bool tensors.
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, Scalar b);
Tensor operator==(Scalar a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, Scalar b);
Tensor operator!=(Scalar a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, Scalar b);
Tensor operator<(Scalar a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, Scalar b);
Tensor operator<=(Scalar a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, Scalar b);
Tensor operator>(Scalar a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, Scalar b);
Tensor operator>=(Scalar a, const Tensor& b);
Tensor isnan(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);

// A NaN wins, and a tie shares the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, Scalar b);
Tensor maximum(Scalar a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, Scalar b);
Tensor minimum(Scalar a, const Tensor& b);
/// Either bound may be std::nullopt. The gradient passes where low <= x <= high. A NaN bound gives
/// NaN.
Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high);
/// A bound that replaces x gets its gradient. Where low > high the result is high.
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);
/// a where the Bool condition holds, else b.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, Scalar b);
Tensor where(const Tensor& condition, Scalar a, const Tensor& b);
Tensor where(const Tensor& condition, Scalar a, Scalar b);

// For real and complex tensors. The gradients of abs and angle are 0 at 0.
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
/// 1 / sqrt(x)
Tensor rsqrt(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor angle(const Tensor& x);
Tensor conj(const Tensor& x);
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, Scalar exponent);
Tensor pow(Scalar base, const Tensor& exponent);
Tensor complex(const Tensor& real_part, const Tensor& imaginary_part);
/// magnitude exp(i angle), from real tensors.
Tensor polar(const Tensor& magnitude, const Tensor& angle);

// For real tensors.
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor asinh(const Tensor& x);
/// The angle of the point (x, y). Its gradient is 0 at the origin.
Tensor atan2(const Tensor& y, const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
/// x where it is positive, else slope x.
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
Tensor softplus(const Tensor& x);
/// x sigmoid(x)
Tensor silu(const Tensor& x);
/// x (1 + erf(x / sqrt(2))) / 2
Tensor gelu(const Tensor& x);

// x - divisor floor(x / divisor), without that formula's rounding. It has the divisor's sign. A
// divisor of 0 gives NaN, and for integers it throws.
Tensor remainder(const Tensor& x, const Tensor& divisor);
Tensor remainder(const Tensor& x, Scalar divisor);
Tensor remainder(Scalar x, const Tensor& divisor);

// These have a zero gradient. round takes halves to the even number.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);

}  // namespace reel
