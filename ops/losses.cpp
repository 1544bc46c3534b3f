#include <reel/ops/elementwise.h>
#include <reel/ops/losses.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "autograd/arithmetic.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

Tensor mse_loss(const Tensor& prediction, const Tensor& target) {
  if (prediction.shape() != target.shape()) {
    fail("mse_loss", "prediction and target must have equal shapes, got ", prediction.shape(),
         " and ", target.shape());
  }
  require_same_device("mse_loss", prediction, target);
  const DType dtype = inexact_dtype(promote(prediction.dtype(), target.dtype()));
  if (is_complex(dtype)) {
    const Tensor error = prediction - target;
    return mean(real(error * conj(error)));
  }
  const auto count = static_cast<double>(prediction.numel());
  const Reduce kernel{1, prediction.numel(), 1, count, Reduction::SquaredError, dtype};
  Tensor loss = allocate("mse_loss", {}, {dtype, prediction.device()});
  launch(kernel, write(loss), read(packed(prediction, dtype)), read(packed(target, dtype)),
         scratch(kernel.scratch_bytes()));
  if (is_taped(prediction, target)) {
    tape("mse_loss", {prediction, target}, {loss},
         [dtype, count, a = Saved(prediction), b = Saved(target)](const Tensors& g,
                                                                  const Needs& needs) {
           Tensors gradients(2);
           if (needs[0])
             gradients[0] = map<fn::SquaredErrorGradient>(dtype, {g[0], *a, *b, 2 / count});
           if (needs[1])
             gradients[1] = map<fn::SquaredErrorGradient>(dtype, {g[0], *b, *a, 2 / count});
           return gradients;
         });
  }
  return loss;
}

}  // namespace reel
