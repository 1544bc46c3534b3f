#include <reel/ops/filter_design.h>

#include <numbers>

#include "kernels/biquad/biquad.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

Tensor biquad(Biquad kind, const Tensor& frequency, const Tensor& q, const Tensor& gain_db,
              double sample_rate) {
  return biquad(std::vector{kind}, frequency, q, gain_db, sample_rate);
}

Tensor biquad(const std::vector<Biquad>& kinds, const Tensor& frequency, const Tensor& q,
              const Tensor& gain_db, double sample_rate) {
  if (!(sample_rate > 0) || !is_finite(sample_rate))
    fail("biquad", "sample_rate must be positive, got ", sample_rate);
  if (kinds.empty() || kinds.size() > DesignBiquads::kMaxKinds) {
    fail("biquad", "needs 1 to ", DesignBiquads::kMaxKinds, " kinds, got ", kinds.size());
  }
  const Tensors given{frequency, q, gain_db};
  Tensors inputs;
  Shape shape = kinds.size() > 1 ? Shape{std::ssize(kinds)} : Shape{};
  for (const Tensor& input : given) {
    if (is_complex(input.dtype())) fail("biquad", "is not defined for ", input.dtype());
    inputs.push_back(is_floating(input.dtype()) ? input : copy_of(input, DType::Float64));
    shape = broadcast_shapes("biquad", shape, input.shape());
  }

  DesignBiquads kernel{{}, 2 * std::numbers::pi / sample_rate, std::ssize(kinds), {}, {}, 0};
  std::array<Shape, 3> strides;
  for (int k = 0; k < 3; ++k) {
    strides[k] = broadcast_strides(inputs[k].shape(), inputs[k].strides(), shape);
    kernel.dtypes[k] = inputs[k].dtype();
  }
  kernel.layout = {shape, strides};
  std::ranges::transform(kinds, kernel.kinds,
                         [](Biquad kind) { return static_cast<SectionKind>(kind); });
  Tensor sections =
      allocate("biquad", with_axis(shape, shape.size(), 6), {DType::Float64, frequency.device()});
  launch(kernel, read(inputs[0]), read(inputs[1]), read(inputs[2]), write(sections), read({}),
         read({}), read({}), read({}));

  if (is_taped(frequency, q, gain_db)) {
    kernel.is_backward = 1;
    tape("biquad", given, {sections},
         [kernel, shape, saved = std::vector<Saved>(inputs.begin(), inputs.end())](
             const Tensors& g, const Needs& needs) {
           Tensors gradients(3);
           for (int k = 0; k < 3; ++k) {
             if (needs[k])
               gradients[k] = allocate("biquad", shape, {kernel.dtypes[k], g[0].device()});
           }
           launch(kernel, read(*saved[0]), read(*saved[1]), read(*saved[2]), read({}),
                  read(packed(g[0])), write(gradients[0]), write(gradients[1]),
                  write(gradients[2]));
           return gradients;
         });
  }
  return sections;
}

}  // namespace reel
