#include <reel/autograd/tape.h>

#include <algorithm>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/transpose.h"
#include "autograd/tape/value_checks.h"
#include "core/fail.h"
#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/outside_reads.h"

namespace reel {

using namespace detail;

namespace {

void check_gradients(const Tensors& inputs, const Tensors& gradients) {
  if (gradients.size() != inputs.size()) {
    fail("custom_gradient", "backward returned ", gradients.size(), " gradients for ",
         inputs.size(), " inputs");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !gradients[i].defined()) continue;
    if (gradients[i].shape() != inputs[i].shape() || gradients[i].device() != inputs[i].device()) {
      fail("custom_gradient", "gradient ", i, " must have shape ", inputs[i].shape(), " on ",
           inputs[i].device(), ", got ", gradients[i].shape(), " on ", gradients[i].device());
    }
  }
}

// The user's backward function. Its values are the op's inputs and then its outputs.
struct CustomBackward {
  Backward backward;
  std::vector<Saved> operands;
  std::ptrdiff_t input_count;

  Tensors values() const {
    Tensors all;
    for (const Saved& each : operands) all.push_back(each.unchecked());
    return all;
  }

  Tensors operator()(const Tensors& at, Tensors upstream) const {
    for (const Saved& each : operands) (void)*each;  // which throws if it has changed
    const Tensors xs(at.begin(), at.begin() + input_count), ys(at.begin() + input_count, at.end());
    for (size_t i = 0; i < ys.size(); ++i) {
      if (!upstream[i].defined())
        upstream[i] = filled("custom_gradient", ys[i].shape(), 0, ys[i].options());
    }
    Tensors gradients = backward(xs, ys, upstream);
    check_gradients(xs, gradients);
    return gradients;
  }
};

// Only a linear function has a transpose. One that clips, adds a constant or detaches its gradients
// does not follow them to another scale and sign, which a power of two makes exact. Where the scale
// overflows, the sign alone is tried.
void require_linear(const Motion& m, const CustomBackward& backward, const Linearized& linearized) {
  constexpr double kScale = -65536, kSubnormal = 1e-30;
  const Needs follows = linearized.moving();
  const Tensors& at_one = linearized.outputs();
  const Tensors at_scale = backward(backward.values(), filled_like_outputs(m, kScale)),
                negated = backward(backward.values(), filled_like_outputs(m, -1));
  for (size_t i = 0; i < at_one.size(); ++i) {
    if (!m.moves(i) || !at_one[i].defined()) continue;
    const auto where_finite = [](const Tensor& x, const Term& a, const Term& b) {
      return map<fn::Where>(DType::Float64, {map<fn::IsFinite>(DType::Complex128, {x}), a, b});
    };
    const auto gap = [&](const Tensor& found, double scale) {
      const Tensor expected =
          map<fn::Multiply>(DType::Complex128, {at_one[i], follows[i] ? scale : 0});
      const Tensor difference = map<fn::Subtract>(DType::Complex128, {found, expected});
      return where_finite(difference, map<fn::Magnitude>(DType::Complex128, {difference}),
                          HUGE_VAL);
    };
    const Tensor gaps = where_finite(at_scale[i], gap(at_scale[i], kScale), gap(negated[i], -1));
    refuse_outside("custom_gradient", where_finite(at_one[i], gaps, 0), {0, kSubnormal, 0},
                   "a higher derivative needs a backward that is linear in the gradients it is "
                   "given, and does not detach them");
  }
}

Tensors transposed(const Motion& m, const CustomBackward& backward) {
  const NoGrad untaped;
  const int64_t reads = outside_reads;
  Linearized linearized = linearize_over_outputs(
      m, [&](const Tensors& g) { return backward(backward.values(), g); }, 1);
  if (outside_reads != reads) {
    fail("custom_gradient",
         "a higher derivative needs a backward that is written in ops, but this one launches a "
         "kernel or reads values. Wrap that part in a custom_gradient of its own");
  }
  require_linear(m, backward, linearized);
  return linearized.pull(m.tangents);
}

Tensors tangents_of_custom(const Motion& m, const Backward& given) {
  CustomBackward backward{given, m.inputs, std::ssize(m.inputs)};
  backward.operands.insert(backward.operands.end(), m.outputs.begin(), m.outputs.end());
  return tape_transpose(backward, backward.values(), m.tangents, transposed(m, backward));
}

}  // namespace

Tensors custom_gradient(const Tensors& inputs,
                        const std::function<Tensors(const Tensors&)>& forward,
                        const Backward& backward) {
  if (!forward || !backward) fail("custom_gradient", "forward and backward must not be empty");
  Tensors outputs;
  {
    const NoGrad untaped;
    const int64_t reads = outside_reads;
    for (const Tensor& output : forward(inputs)) outputs.push_back(alias(output));
    outside_reads = reads;
  }
  if (std::ranges::none_of(inputs, [](const Tensor& input) { return is_taped(input); }))
    return outputs;
  CustomBackward saved{backward, std::vector<Saved>(inputs.begin(), inputs.end()),
                       std::ssize(inputs)};
  for (const Tensor& output : outputs) saved.operands.emplace_back(output);
  tape(
      "custom_gradient", inputs, outputs,
      [saved](const Tensors& g, const Needs&) { return saved(saved.values(), g); },
      [backward](const Motion& m) { return tangents_of_custom(m, backward); });
  return outputs;
}

}  // namespace reel
