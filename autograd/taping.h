// How an op puts its derivative on the tape:
//
//   Tensor y = ...;
//   if (is_taped(x)) tape_unary("exp", x, y, [y = Saved(y)](const Tensor& g) { return ...; });
//
// A gradient may come back in the broadcast shape and any dtype: the tape fits it to its input.
#pragma once

#include <reel/core/tensor.h>

#include <functional>
#include <span>

namespace reel::detail {

/// A tensor kept for the backward pass. Using it throws if it has been written to since.
class Saved {
 public:
  explicit Saved(Tensor tensor);
  const Tensor& operator*() const;

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
};

/// Which inputs need a gradient.
using Needs = std::vector<bool>;

/// From the outputs' gradients, undefined for unused outputs, to one for each input that needs it.
using Derivative = std::function<Tensors(const Tensors& gradients, const Needs& needs)>;

/// Whether a Tape is listening on this thread.
bool is_taping();
/// Whether the tensor's gradient can be asked for: a parameter, watched, or computed from one.
bool is_taped(const Tensor& tensor);
bool is_parameter(const Tensor& tensor);

template <class... More>
bool is_taped(const Tensor& tensor, const More&... more) {
  return is_taped(tensor) || is_taped(more...);
}

/// The outputs must be new handles. Undefined tensors may stand among the inputs and outputs.
void tape(const char* op, const Tensors& inputs, const Tensors& outputs, Derivative derivative);

/// For one input and one output: Tensor derivative(const Tensor& gradient).
template <class UnaryDerivative>
void tape_unary(const char* op, const Tensor& input, const Tensor& output,
                UnaryDerivative derivative) {
  tape(op, {input}, {output},
       [derivative = std::move(derivative)](const Tensors& gradients, const Needs&) -> Tensors {
         return {derivative(gradients[0])};
       });
}

/// Tapes `output` as a copy, cast or broadcast of `input`, and returns it.
Tensor tape_as_copy(const char* op, const Tensor& input, Tensor output);

}  // namespace reel::detail
