// How an op puts its derivative on the tape:
//
//   Tensor y = ...;
//   if (is_taped(x)) {
//     tape_unary("exp", x, y, [y = Saved(y)](const Tensor& g) { return chain(g, *y); },
//                [](const Motion& m) { return chain_tangent(m.dx(), m.y()); });
//   }
//
// The first function takes a gradient back. It runs untaped, so it may launch any kernel. The
// second carries a tangent forward and is written in taped ops; all higher derivatives come from
// it. The tape fits what they return to the shape and dtype of the input, or of the output.
#pragma once

#include <reel/core/tensor.h>

#include <functional>
#include <span>

namespace reel::detail {

/// Thrown by Saved, for the tape to turn into an Error that names the op.
struct StaleValue {};

/// A tensor kept for the backward pass. Using it throws if it has been written to since.
class Saved {
 public:
  explicit Saved(Tensor tensor);
  const Tensor& operator*() const;
  /// For its shape and identity, but not its values.
  const Tensor& unchecked() const { return tensor_; }
  /// The same under another handle.
  Saved as(Tensor alias) const;

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
};

/// Which inputs need a gradient.
using Needs = std::vector<bool>;

/// From the outputs' gradients, undefined for unused outputs, to one for each input that needs it.
using Derivative = std::function<Tensors(const Tensors& gradients, const Needs& needs)>;

/// An op's operands, and how its inputs move. At least one of them does.
struct Motion {
  std::vector<Saved> inputs, outputs;
  Tensors tangents;  // undefined for an input at rest

  const Tensor& x(size_t input = 0) const { return *inputs[input]; }
  const Tensor& y(size_t output = 0) const { return *outputs[output]; }
  bool has_output(size_t output) const { return outputs[output].unchecked().defined(); }
  bool moves(size_t input) const { return tangents[input].defined(); }
  Needs moving() const;
  /// Zeros for an input at rest, unless it is undefined itself.
  Tensor dx(size_t input = 0) const;
  Tensors all_dx() const;
};

/// How each output moves: undefined, or missing at the end, for one that does not.
using Tangent = std::function<Tensors(const Motion& motion)>;

/// Whether a Tape is listening on this thread.
bool is_taping();
/// Whether a gradient that is being taped may itself be differentiated.
bool keeps_tangents();
/// Whether this thread has neither a Tape nor a NoGrad, while another has a Tape.
bool may_miss_a_tape();
/// Whether an op on this tensor must call tape(): it is a parameter, watched, or computed from one.
bool is_taped(const Tensor& tensor);
bool is_parameter(const Tensor& tensor);
/// For the tensor at that place in a list.
void require_parameter(const char* op, const Tensor& tensor, size_t place);

template <class... More>
bool is_taped(const Tensor& tensor, const More&... more) {
  return is_taped(tensor) || is_taped(more...);
}

/// The outputs must be new handles. Undefined tensors may stand among the inputs and outputs. A
/// view also counts for a Tape that is made after it.
void tape(const char* op, const Tensors& inputs, const Tensors& outputs, Derivative derivative,
          Tangent tangent, bool is_view = false);

/// For one input and one output: Tensor derivative(const Tensor& gradient), and
/// Tensor tangent(const Motion&).
template <class UnaryDerivative, class UnaryTangent>
void tape_unary(const char* op, const Tensor& input, const Tensor& output,
                UnaryDerivative derivative, UnaryTangent tangent, bool is_view = false) {
  tape(
      op, {input}, {output},
      [derivative = std::move(derivative)](const Tensors& gradients, const Needs&) -> Tensors {
        return {derivative(gradients[0])};
      },
      [tangent = std::move(tangent)](const Motion& m) -> Tensors { return {tangent(m)}; }, is_view);
}

/// Lets a view of a parameter remember it, so that it has a gradient on any later tape.
void link_view(const Tensor& x, const Tensor& view);

/// For a linear op, whose tangent is the op itself. Both functions take a Tensor. Returns y.
template <class Adjoint, class Op>
Tensor tape_linear(const char* name, const Tensor& x, Tensor y, Adjoint adjoint, Op op,
                   bool is_view = false) {
  if (is_view) link_view(x, y);
  if (is_taped(x))
    tape_unary(
        name, x, y, std::move(adjoint),
        [op = std::move(op)](const Motion& m) { return op(m.dx()); }, is_view);
  return y;
}

/// The same for an op that gives a view of `x`.
template <class Adjoint, class Op>
Tensor tape_view(const char* name, const Tensor& x, Tensor view, Adjoint adjoint, Op op) {
  return tape_linear(name, x, std::move(view), std::move(adjoint), std::move(op), true);
}

/// The taped sum of two tangents, of which either or both may be undefined.
Tensor added(const Tensor& a, const Tensor& b);
/// A taped cast and broadcast.
Tensor conformed(const Tensor& x, const Shape& shape, DType dtype);

/// Both derivatives of an op that adds up its inputs, or just copies or broadcasts one.
Tensors to_each_input(const Tensors& gradients, const Needs& needs);
Tensors sum_of_tangents(const Motion& motion);

/// For an op that is linear in each of its first two inputs.
template <class Product>
auto bilinear_tangent(Product product) {
  return [product](const Motion& m) {
    const Tensor of_first = m.moves(0) ? product(m.dx(0), m.x(1)) : Tensor();
    return Tensors{added(of_first, m.moves(1) ? product(m.x(0), m.dx(1)) : Tensor())};
  };
}

/// Every `step`-th position along one axis of a tensor, or the real or imaginary parts of its
/// elements.
struct Part {
  static constexpr int kComplexParts = -1;

  int axis;
  int64_t start, count = 1, step = 1;
  bool drops_axis = false;

  Tensor of(const Tensor& whole) const;
};

/// Returns that view of `x`, whose gradient is added to x's in place.
Tensor tape_part(const char* op, const Tensor& x, const Part& part);

/// Says that taped values were just written into `destination`, where their gradient ends.
void note_cut_gradient(const Tensor& destination);

/// Tapes `output` as a copy, cast or broadcast of `input`, and returns it.
Tensor tape_as_copy(const char* op, const Tensor& input, Tensor output);

}  // namespace reel::detail
