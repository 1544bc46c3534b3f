#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/layers.h>
#include <reel/ops/random.h>
#include <reel/ops/reductions.h>

#include <reel/ops/resampling.h>
#include <reel/ops/running.h>
#include <reel/ops/views.h>
#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/tensor/copy.h"
#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

Tensor real_floating(const char* op, const Tensor& x) {
  if (is_complex(x.dtype())) fail(op, "is not defined for ", x.dtype());
  return cast(x, inexact_dtype(x.dtype()));
}

// What both softmaxes start from, untaped. kernels/array/map/softmax_functions.h explains the
// terms.
struct Exponentials {
  int axis;
  Tensor peak, powers, total;

  Exponentials(const Tensor& logits, int along)
      : axis(along),
        peak(max(detach(logits), axis, true)),
        powers(map<fn::PowerBelowPeak>(logits.dtype(), {logits, peak})),
        total(sum(powers, axis, true)) {}

  Tensor rest() const {
    return map<fn::RestOfTotal>(total.dtype(), {total, sum_of<fn::BelowOne>(axis, powers)});
  }
};

template <template <bool> class Terms>
Tensor pulls_of(const Tensor& g, const Tensor& y, int axis, const Tensor& rest,
                const Term& divisor) {
  const Tensor upstream = dense(g), others = sum_of<Terms<false>>(axis, upstream, y);
  return map<fn::Pulls>(g.dtype(), {others, sum_of<Terms<true>>(axis, upstream, y), rest, divisor});
}

// A confident class is the origin, or its own difference from the mean would cancel.
Tensor less_its_mean(const Tensor& x, const Tensor& probabilities, int axis) {
  const Tensor shifted = x - sum(where(probabilities > 0.6, x, 0), axis, true);
  return shifted - sum(shifted * probabilities, axis, true);
}

// sqrt(mean(x^2) + eps) along the last axis, which stays. The squares are summed in double, and
// neither derivative forms one, so nothing leaves the range.
Tensor root_mean_square(const Tensor& x, double eps) {
  const Tensor y = cast(sqrt(mean_of_squares(x) + eps), x.dtype());
  if (!is_taped(x)) return y;
  tape_unary(
      "layer_norm", x, y,
      [saved = Saved(x), root = Saved(y)](const Tensor& g) {
        return chain(g / (*saved).shape()[-1], *saved * (1 / *root));
      },
      [](const Motion& m) { return mean(chain_tangent(m.dx(), m.x() / m.y()), -1, true); });
  return y;
}

void check_pooling(const char* op, const Tensor& x, int64_t size, int64_t stride) {
  const int64_t length = x.shape()[resolve_axis(op, -1, x.shape())];
  if (is_complex(x.dtype())) fail(op, "is not defined for ", x.dtype());
  if (size < 1 || size > length || stride < 1) {
    fail(op, "size must be from 1 to x's length and stride at least 1, got size ", size,
         " and stride ", stride, " for x ", x.shape());
  }
}

Tensor every(int64_t stride, const Tensor& x) {
  return contiguous(slice(x, -1, 0, x.shape()[-1], stride));
}

}  // namespace

Tensor softmax(const Tensor& x, Axis along) {
  const int axis = resolve_axis("softmax", along, x.shape());
  const Tensor logits = real_floating("softmax", x);
  if (logits.numel() == 0) return clone(logits);
  const Exponentials parts(logits, axis);
  Tensor y = parts.powers / parts.total;
  if (is_taped(logits)) {
    tape_unary(
        "softmax", logits, y,
        [axis, saved = Saved(y), rest = parts.rest()](const Tensor& g) {
          const Tensor pulls = pulls_of<fn::SoftmaxTerms>(g, *saved, axis, rest, 1);
          return map<fn::SoftmaxGradient>(g.dtype(), {g, *saved, real(pulls), imag(pulls)});
        },
        [axis](const Motion& m) { return m.y() * less_its_mean(m.dx(), m.y(), axis); });
  }
  return y;
}

Tensor log_softmax(const Tensor& x, Axis along) {
  const int axis = resolve_axis("log_softmax", along, x.shape());
  const Tensor logits = real_floating("log_softmax", x);
  if (logits.numel() == 0) return clone(logits);
  const Exponentials parts(logits, axis);
  const Tensor rest = parts.rest();
  Tensor y = map<fn::LogSoftmax>(logits.dtype(), {logits, complex(parts.peak, log1p(rest))});
  if (is_taped(logits)) {
    tape_unary(
        "log_softmax", logits, y,
        [axis, saved = Saved(y), parts, rest](const Tensor& g) {
          const Tensor pulls = pulls_of<fn::LogSoftmaxTerms>(g, *saved, axis, rest, parts.total);
          return map<fn::LogSoftmaxGradient>(g.dtype(), {g, *saved, parts.powers, pulls});
        },
        [axis](const Motion& m) { return less_its_mean(m.dx(), exp(m.y()), axis); });
  }
  return y;
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const int axis = resolve_axis("layer_norm", -1, x.shape());
  if (!(eps >= 0)) fail("layer_norm", "eps must not be negative, got ", eps);
  for (const auto& [name, each] : {std::pair("weight", weight), {"bias", bias}}) {
    if (!each.defined()) continue;
    require_same_device("layer_norm", x, each);
    if (each.shape() != Shape{x.shape()[axis]})
      fail("layer_norm", name, " must have shape [", x.shape()[axis], "] for x ", x.shape(),
           ", got ", each.shape());
  }
  const Tensor values = real_floating("layer_norm", x), centred = values - mean(values, axis, true);
  Tensor y = centred * (1 / root_mean_square(centred, eps));
  if (weight.defined()) y = y * weight;
  return bias.defined() ? y + bias : y;
}

Tensor avg_pool1d(const Tensor& x, int64_t size, int64_t stride) {
  check_pooling("avg_pool1d", x, size, stride);
  // Frames that overlap much would cost more than a running mean at every sample.
  if (size / 2 <= stride) return mean(frame(x, size, stride), -1);
  return every(stride, running_mean(x, size, {.window = Window::Valid}));
}

Tensor max_pool1d(const Tensor& x, int64_t size, int64_t stride) {
  check_pooling("max_pool1d", x, size, stride);
  return every(stride, running_max(x, size, {.window = Window::Valid}));
}

Tensor dropout(const Tensor& x, double p, bool training) {
  require_defined("dropout", "x", x);
  if (!(p >= 0 && p <= 1)) fail("dropout", "p must be in [0, 1], got ", p);
  if (!training || p == 0) return x;
  const Tensor dropped = rand(x.shape(), {DType::Float32, x.device()}) < p;
  // Zeroing comes first in both passes, so a dropped element cannot overflow.
  const auto drop = [dropped, scale = p < 1 ? 1 / (1 - p) : 0](const Tensor& values) {
    return where(dropped, 0, values) * scale;
  };
  return tape_linear("dropout", x, drop(detach(x)), drop, drop);
}

}  // namespace reel
