#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/layers.h>
#include <reel/ops/losses.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/tensor/copy.h"
#include "ops/array/conform.h"
#include "ops/spectral/transforms.h"

namespace reel {

using namespace detail;

namespace {

void check_pair(const char* op, const Tensor& prediction, const Tensor& target) {
  if (prediction.shape() != target.shape()) {
    fail(op, "prediction and target must have equal shapes, got ", prediction.shape(), " and ",
         target.shape());
  }
  require_same_device(op, prediction, target);
}

void check_real_rows(const char* op, const Tensor& prediction, const Tensor& target) {
  check_pair(op, prediction, target);
  if (is_complex(promote(prediction.dtype(), target.dtype())) || target.shape().empty())
    fail(op, "needs real signals of shape [..., T], got ", target.dtype(), " of shape ",
         target.shape());
}

double checked_eps(const char* op, double eps) {
  if (!(eps >= 0)) fail(op, "eps must not be negative, got ", eps);
  return eps;
}

Tensor floating(const Tensor& x) { return cast(x, inexact_dtype(x.dtype())); }

// In double, since the squares of Float32 samples may leave its range while their ratios do not.
Tensor energy_of(const Tensor& x) { return sum(squared_magnitude(widened(x)), -1); }

Tensor in_precision_of(const Tensor& ratio, const Tensor& a, const Tensor& b) {
  return cast(ratio, real_dtype(inexact_dtype(promote(a.dtype(), b.dtype()))));
}

}  // namespace

Tensor mse_loss(const Tensor& prediction, const Tensor& target) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("mse_loss", prediction, target);
  const DType dtype = inexact_dtype(promote(prediction.dtype(), target.dtype()));
  if (is_complex(dtype)) return mean(squared_magnitude(prediction - target));
  const auto count = static_cast<double>(prediction.numel());
  Tensor loss = mean_squared_difference(dense(prediction, dtype), dense(target, dtype));
  if (is_taped(prediction, target)) {
    tape(
        "mse_loss", {prediction, target}, {loss},
        [dtype, count, a = Saved(prediction), b = Saved(target)](const Tensors& g,
                                                                 const Needs& needs) {
          Tensors gradients(2);
          if (needs[0])
            gradients[0] = map<fn::SquaredErrorGradient>(dtype, {g[0], *a, *b, 2 / count});
          if (needs[1])
            gradients[1] = map<fn::SquaredErrorGradient>(dtype, {g[0], *b, *a, 2 / count});
          return gradients;
        },
        [dtype](const Motion& m) {
          const Tensor error = cast(m.x(0), dtype) - m.x(1);
          const Tensor change = added(m.tangents[0], m.moves(1) ? -m.dx(1) : Tensor());
          return Tensors{2 * mean(chain_tangent(change, error))};
        });
  }
  const Tensor curvature = added(curvature_of_square(prediction), curvature_of_square(target));
  return curvature.defined() ? loss + mean(curvature) : loss;
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("l1_loss", prediction, target);
  return mean(abs(floating(prediction) - target));
}

Tensor squared_error(const Tensor& prediction, const Tensor& target) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("squared_error", prediction, target);
  return added(squared_magnitude(floating(prediction) - target),
               added(curvature_of_square(prediction), curvature_of_square(target)));
}

Tensor absolute_error(const Tensor& prediction, const Tensor& target) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("absolute_error", prediction, target);
  return abs(floating(prediction) - target);
}

Tensor esr(const Tensor& prediction, const Tensor& target, double eps) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("esr", prediction, target);
  resolve_axis("esr", -1, target.shape());
  const Tensor ratio =
      energy_of(floating(prediction) - target) / (energy_of(target) + checked_eps("esr", eps));
  return in_precision_of(ratio, prediction, target);
}

Tensor esr_loss(const Tensor& prediction, const Tensor& target, double eps) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_pair("esr_loss", prediction, target);
  if (checked_eps("esr_loss", eps); target.numel() == 0)
    return sum(abs(floating(prediction) - target));
  return esr(reshape(prediction, {-1}), reshape(target, {-1}), eps);
}

Tensor si_sdr(const Tensor& prediction, const Tensor& target, SiSdrOptions options) {
  REEL_REQUIRE_DEFINED(prediction, target);
  check_real_rows("si_sdr", prediction, target);
  const double eps = checked_eps("si_sdr", options.eps);
  const auto centred = [&](const Tensor& x) {
    return options.zero_mean ? x - mean(x, -1, true) : x;
  };
  const Tensor estimate = centred(widened(prediction)), wanted = centred(widened(target));
  const Tensor projection =
      wanted * unsqueeze(sum(estimate * wanted, -1) / (energy_of(wanted) + eps), -1);
  const Tensor ratio =
      log10(energy_of(projection) + eps) - log10(energy_of(estimate - projection) + eps);
  return in_precision_of(10 * ratio, prediction, target);
}

Tensor si_sdr_loss(const Tensor& prediction, const Tensor& target, SiSdrOptions options) {
  REEL_REQUIRE_DEFINED(prediction, target);
  return -mean(si_sdr(prediction, target, options));
}

Tensor multi_resolution_stft_loss(const Tensor& prediction, const Tensor& target,
                                  const StftLossOptions& options) {
  REEL_REQUIRE_DEFINED(prediction, target);
  constexpr const char* kOp = "multi_resolution_stft_loss";
  check_real_rows(kOp, prediction, target);
  if (options.resolutions.empty()) fail(kOp, "needs at least one resolution");
  const Options own{inexact_dtype(promote(prediction.dtype(), target.dtype())), target.device()};
  Tensor total;
  for (const StftResolution& resolution : options.resolutions) {
    const StftOptions framing{resolution.hop_length, hann_window(resolution.window_length, own)};
    const auto power_of = [&](const Tensor& x) {
      const Tensor spectra = spectra_of_frames(cast(x, own.dtype), resolution.n_fft, framing);
      return clamp(squared_magnitude(spectra), checked_eps(kOp, options.eps), std::nullopt);
    };
    const Tensor got = power_of(prediction), wanted = power_of(target);
    const auto average = [&](const Tensor& x) {
      return options.per_row ? mean(x, {-2, -1}) : mean(x);
    };
    const Tensor error = options.per_row ? average(squared_error(sqrt(got), sqrt(wanted)))
                                         : mse_loss(sqrt(got), sqrt(wanted));
    const Tensor loss = root_of(error / average(wanted)) + average(abs(log(got / wanted))) / 2;
    total = total.defined() ? total + loss : loss;
  }
  return total / options.resolutions.size();
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, CrossEntropyOptions options) {
  REEL_REQUIRE_DEFINED(logits, target);
  const double smoothing = options.label_smoothing;
  const int axis = logits.shape().size() > 1 ? 1 : 0;
  const bool has_classes = is_integer(target.dtype());
  if (logits.shape().empty() ||
      target.shape() != (has_classes ? without_axis(logits.shape(), axis) : logits.shape())) {
    fail("cross_entropy",
         "for logits [N, C, ...] the target must be integers [N, ...] or probabilities [N, C, "
         "...], got ",
         target.dtype(), " of shape ", target.shape(), " for logits ", logits.shape());
  }
  if (!(smoothing >= 0 && smoothing <= 1))
    fail("cross_entropy", "label_smoothing must be in [0, 1], got ", smoothing);
  require_same_device("cross_entropy", logits, target);
  const Tensor logs = log_softmax(logits, axis);
  const auto smoothed = [&](const Tensor& each) {
    return smoothing == 0 ? each : each * (1 - smoothing) + mean(logs, axis) * smoothing;
  };
  // A class that is ruled out, with no probability, adds nothing.
  if (!has_classes) {
    const Tensor each =
        smoothed(sum(where(logical_and(target == 0, logs == -INFINITY), 0, target * logs), axis));
    if (options.reduction == LossReduction::None) return -each;
    return options.reduction == LossReduction::Sum ? -sum(each) : -mean(each);
  }
  const Tensor counts = target != options.ignore_index;
  const Tensor classes = where(counts, target, 0);
  const auto size = static_cast<double>(logits.shape()[axis]);
  refuse_outside("cross_entropy", classes, {0, size - 1, size},
                 "class {value} is out of range for {limit} classes");
  const Tensor each = squeeze(gather(logs, axis, unsqueeze(classes, axis)), axis);
  Tensor losses = where(counts, -smoothed(each), 0);
  if (options.reduction == LossReduction::None) return losses;
  return options.reduction == LossReduction::Sum ? sum(losses)
                                                 : sum(losses) / maximum(sum(counts), 1);
}

}  // namespace reel
