#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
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
  const Tensor shifted = x - sum(where(probabilities > fn::kConfident, x, 0), axis, true);
  return shifted - sum(shifted * probabilities, axis, true);
}

// sqrt(mean(x^2) + eps) along the last axis, which stays. The squares are summed in double, and
// neither derivative forms one, so nothing leaves the range.
Tensor root_mean_square(const char* op, const Tensor& x, double eps) {
  const Tensor y = cast(sqrt(mean_of_squares(x) + eps), x.dtype());
  if (!is_taped(x)) return y;
  tape_unary(
      op, x, y,
      [saved = Saved(x), root = Saved(y)](const Tensor& g) {
        return chain(g / (*saved).shape()[-1], *saved * (1 / *root));
      },
      [](const Motion& m) { return mean(chain_tangent(m.dx(), m.x() / m.y()), -1, true); });
  return y;
}

// A norm's weight and bias have one element for each position of that axis.
void check_norm(const char* op, const Tensor& x, Axis along, const Tensor& weight,
                const Tensor& bias, double eps) {
  const int64_t size = x.shape()[resolve_axis(op, along, x.shape())];
  if (!(eps >= 0)) fail(op, "eps must not be negative, got ", eps);
  for (const auto& [name, each] : {std::pair("weight", weight), {"bias", bias}}) {
    if (!each.defined()) continue;
    require_same_device(op, x, each);
    if (each.shape() != Shape{size})
      fail(op, name, " must have shape [", size, "] for x ", x.shape(), ", got ", each.shape());
  }
}

// [C] as [C, 1, ...], for x [B, C, ...].
Tensor by_channel(Tensor values, const Tensor& x) {
  for (int axis = 2; axis < x.shape().size(); ++axis) values = unsqueeze(values, -1);
  return values;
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
  REEL_REQUIRE_DEFINED(x);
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
  REEL_REQUIRE_DEFINED(x);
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
  REEL_REQUIRE_DEFINED(x);
  check_norm("layer_norm", x, -1, weight, bias, eps);
  const Tensor values = real_floating("layer_norm", x), centred = values - mean(values, -1, true);
  Tensor y = centred * (1 / root_mean_square("layer_norm", centred, eps));
  if (weight.defined()) y = y * weight;
  return bias.defined() ? y + bias : y;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  REEL_REQUIRE_DEFINED(x);
  check_norm("rms_norm", x, -1, weight, {}, eps);
  const Tensor values = real_floating("rms_norm", x);
  const Tensor y = values * (1 / root_mean_square("rms_norm", values, eps));
  return weight.defined() ? y * weight : y;
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  REEL_REQUIRE_DEFINED(x);
  const Shape& shape = x.shape();
  if (shape.size() < 2 || groups < 1 || shape[1] % groups != 0)
    fail("group_norm", "x must be [B, C, ...] with C a multiple of the groups, got ", shape,
         " and ", groups, " groups");
  check_norm("group_norm", x, 1, weight, bias, eps);
  const Shape grouped{shape[0], groups, product(shape, 1, shape.size()) / groups};
  Tensor y =
      reshape(layer_norm(reshape(real_floating("group_norm", x), grouped), {}, {}, eps), shape);
  if (weight.defined()) y = y * by_channel(weight, x);
  return bias.defined() ? y + by_channel(bias, x) : y;
}

Tensor prelu(const Tensor& x, const Tensor& slope) {
  REEL_REQUIRE_DEFINED(x, slope);
  const int64_t channels = x.shape().size() > 1 ? x.shape()[1] : 1;
  if (slope.shape().size() > 1 || (slope.numel() != 1 && slope.numel() != channels))
    fail("prelu", "slope must have 1 or ", channels, " elements for x ", x.shape(), ", got shape ",
         slope.shape());
  require_same_device("prelu", x, slope);
  const Tensor values = real_floating("prelu", x), own = real_floating("prelu", slope);
  return where(values > 0, values, values * (own.numel() == 1 ? squeeze(own) : by_channel(own, x)));
}

Tensor glu(const Tensor& x, Axis along) {
  REEL_REQUIRE_DEFINED(x);
  const int axis = resolve_axis("glu", along, x.shape());
  const int64_t half = x.shape()[axis] / 2;
  if (x.shape()[axis] != 2 * half) fail("glu", "axis ", axis, " of x ", x.shape(), " must be even");
  const Tensors halves = split(real_floating("glu", x), {half, half}, axis);
  return halves[0] * sigmoid(halves[1]);
}

Tensor avg_pool1d(const Tensor& x, int64_t size, int64_t stride) {
  REEL_REQUIRE_DEFINED(x);
  check_pooling("avg_pool1d", x, size, stride);
  // Frames that overlap much would cost more than a running mean at every sample.
  if (size / 2 <= stride) return mean(frame(x, size, stride), -1);
  return every(stride, running_mean(x, size, {.window = Window::Valid}));
}

Tensor max_pool1d(const Tensor& x, int64_t size, int64_t stride) {
  REEL_REQUIRE_DEFINED(x);
  check_pooling("max_pool1d", x, size, stride);
  if (!is_taped(x) || size / 2 > stride)
    return every(stride, running_max(x, size, {.window = Window::Valid}));
  // The gradient of a running maximum would find a winner at every sample.
  const Tensor winners = argmax(frame(detach(x), size, stride), -1);
  return gather(x, -1, winners + arange(winners.shape()[-1], winners.options()) * stride);
}

Tensor dropout(const Tensor& x, double p, bool training) {
  REEL_REQUIRE_DEFINED(x);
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
