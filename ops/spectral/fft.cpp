#include <reel/ops/creation.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "ops/array/conform.h"
#include "ops/spectral/transforms.h"

namespace reel {

using namespace detail;

Tensor detail::run_fft(Fft kernel, const Tensor& input, const Shape& result_shape) {
  if (kernel.size > kLargestFft) fail(kernel.name(), "sizes go up to 2^29, got ", kernel.size);
  kernel.dtype = real_dtype(input.dtype());
  const DType dtype = kernel.kind == FftKind::ToReal ? kernel.dtype : complex_dtype(kernel.dtype);
  Tensor result = allocate(kernel.name(), result_shape, {dtype, input.device()});
  launch(kernel, {.output = result, .input = input});
  return result;
}

namespace {

// Along the last axis. `length` samples lie on the signal's side, of which `size` at most are used.
Tensor transformed(FftKind kind, const Tensor& x, int64_t size, int64_t length, double scale,
                   double edge_scale) {
  const Shape& shape = x.shape();
  const int64_t take = std::min(size, length);
  const Fft kernel{size,       product(shape, 0, shape.size() - 1),
                   length,     1,
                   0,          std::max<int64_t>(take, 1),
                   take,       scale,
                   edge_scale, kind,
                   {}};
  const DType dtype =
      kind == FftKind::FromReal ? inexact_dtype(x.dtype()) : complex_dtype(x.dtype());
  Tensor y = run_fft(kernel, dense(x, dtype),
                     resized(shape, -1, kind == FftKind::ToReal ? length : kernel.bins()));
  return tape_linear(
      kernel.name(), x, y,
      [=](const Tensor& g) {
        // An inner bin of a real signal stands for two.
        if (kind == FftKind::ToReal)
          return transformed(FftKind::FromReal, g, size, size, 2 * scale, edge_scale);
        const FftKind back = kind == FftKind::FromReal  ? FftKind::ToReal
                             : kind == FftKind::Forward ? FftKind::Inverse
                                                        : FftKind::Forward;
        const Tensor whole = transformed(back, g, size, size,
                                         kind == FftKind::FromReal ? scale / 2 : scale, edge_scale);
        return length == size ? whole : fitted_to(whole, -1, length);
      },
      [=](const Tensor& dx) { return transformed(kind, dx, size, length, scale, edge_scale); });
}

Tensor along(const char* op, FftKind kind, const Tensor& x, int64_t n, Axis axis) {
  const int at = resolve_axis(op, axis, x.shape()), last = x.shape().size() - 1;
  const int64_t length = x.shape()[at];
  const int64_t size = n != -1 ? n : kind == FftKind::ToReal ? 2 * (length - 1) : length;
  if (size < 1 || size > kLargestFft)
    fail(op, "n must be in [1, 2^29], got ", size, " for x ", x.shape());
  if (kind == FftKind::FromReal && is_complex(x.dtype()))
    fail(op, "x must be real, got ", x.dtype(), "; use fft");
  Tensor rows = at == last ? x : transpose(x, at, last);
  if (kind == FftKind::ToReal && length != size / 2 + 1) rows = fitted_to(rows, -1, size / 2 + 1);
  const bool is_inverse = kind == FftKind::Inverse || kind == FftKind::ToReal;
  const double scale = is_inverse ? 1 / static_cast<double>(size) : 1;
  const Tensor y =
      transformed(kind, rows, size, kind == FftKind::ToReal ? size : length, scale, scale);
  return at == last ? y : contiguous(transpose(y, at, last));
}

}  // namespace

Tensor fft(const Tensor& x, int64_t n, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return along("fft", FftKind::Forward, x, n, axis);
}
Tensor ifft(const Tensor& x, int64_t n, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return along("ifft", FftKind::Inverse, x, n, axis);
}
Tensor rfft(const Tensor& x, int64_t n, Axis axis) {
  REEL_REQUIRE_DEFINED(x);
  return along("rfft", FftKind::FromReal, x, n, axis);
}
Tensor irfft(const Tensor& spectrum, int64_t n, Axis axis) {
  REEL_REQUIRE_DEFINED(spectrum);
  return along("irfft", FftKind::ToReal, spectrum, n, axis);
}

}  // namespace reel
