#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/layers.h>
#include <reel/ops/random.h>
#include <reel/ops/reductions.h>

#include "autograd/arithmetic.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

namespace {

// Untaped.
Tensor below_peak(const char* op, const Tensor& x, Axis axis) {
  resolve_axis(op, axis, x.shape());
  if (is_complex(x.dtype())) fail(op, "is not defined for ", x.dtype());
  const Tensor values = cast(detach(x), inexact_dtype(x.dtype()));
  return x.numel() == 0 ? values : values - max(values, axis, true);
}

}  // namespace

Tensor softmax(const Tensor& x, Axis axis) {
  const Tensor powers = exp(below_peak("softmax", x, axis));
  Tensor y = powers / sum(powers, axis, true);
  if (is_taped(x)) {
    tape_unary("softmax", x, y, [axis, saved = Saved(y)](const Tensor& g) {
      return weighted(g - sum(weighted(g, *saved), axis, true), *saved);
    });
  }
  return y;
}

Tensor log_softmax(const Tensor& x, Axis axis) {
  const Tensor shifted = below_peak("log_softmax", x, axis);
  Tensor y = shifted - log(sum(exp(shifted), axis, true));
  if (is_taped(x)) {
    tape_unary("log_softmax", x, y, [axis, saved = Saved(y)](const Tensor& g) {
      return g - weighted(sum(g, axis, true), exp(*saved));
    });
  }
  return y;
}

Tensor dropout(const Tensor& x, double p, bool training) {
  require_defined("dropout", "x", x);
  if (!(p >= 0 && p <= 1)) fail("dropout", "p must be in [0, 1], got ", p);
  if (!training || p == 0) return x;
  return where(rand(x.shape(), {DType::Float32, x.device()}) < p, 0, x * (p < 1 ? 1 / (1 - p) : 0));
}

}  // namespace reel
