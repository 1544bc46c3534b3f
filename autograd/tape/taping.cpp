#include "autograd/tape/taping.h"

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/entries.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/geometry.h"

namespace reel::detail {

Saved::Saved(Tensor tensor) : tensor_(std::move(tensor)) {
  if (tensor_.defined()) version_ = impl_of(tensor_).storage->version;
}

const Tensor& Saved::operator*() const {
  if (tensor_.defined() && impl_of(tensor_).storage->version != version_) throw StaleValue();
  return tensor_;
}

Saved Saved::as(Tensor alias) const {
  Saved same = *this;
  same.tensor_ = std::move(alias);
  return same;
}

Needs Motion::moving() const {
  Needs flags;
  for (const Tensor& tangent : tangents) flags.push_back(tangent.defined());
  return flags;
}

Tensor Motion::dx(size_t input) const {
  const Tensor& like = inputs[input].unchecked();
  if (moves(input) || !like.defined()) return tangents[input];
  return conformed(filled("tangent", {}, 0, like.options()), like.shape(), like.dtype());
}

Tensors Motion::all_dx() const {
  Tensors all;
  for (size_t input = 0; input < inputs.size(); ++input) all.push_back(dx(input));
  return all;
}

bool is_taping() { return TapeEntries::current() != nullptr; }

bool keeps_tangents() { return is_taping() && TapeEntries::current()->path_users > 0; }

bool may_miss_a_tape() { return !TapeEntries::has_scope() && TapeEntries::any_is_live(); }

bool is_taped(const Tensor& tensor) {
  if (!tensor.defined()) return false;
  if (const TapeEntries* entries = TapeEntries::current()) return entries->knows(impl_of(tensor));
  if (TapeEntries::has_scope()) return false;
  if (Recorder::current() == nullptr)
    return TapeEntries::any_is_live() && could_be_missed(impl_of(tensor));
  // What is recorded must not depend on what other threads are doing.
  UntapedParameters::note(tensor);
  return false;
}

bool is_parameter(const Tensor& tensor) { return impl_of(tensor).slot.gathered.defined(); }

void require_parameter(const char* op, const Tensor& tensor, size_t place) {
  if (!tensor.defined()) fail(op, "parameter ", place, " is an undefined tensor");
  if (!is_parameter(tensor))
    fail(op, "tensor ", place, " is not a parameter; make it with parameter()");
}

void tape(const char* op, const Tensors& inputs, const Tensors& outputs, Derivative derivative,
          Tangent tangent, bool is_view) {
  TapeEntries* entries = TapeEntries::current();
  if (entries == nullptr) return mark_as_missed(inputs, outputs);
  entries->add_entry(op, inputs, outputs, std::move(derivative), std::move(tangent), is_view);
}

Tensors to_each_input(const Tensors& gradients, const Needs& needs) {
  return Tensors(needs.size(), gradients[0]);
}

Tensors sum_of_tangents(const Motion& motion) {
  Tensor total;
  for (const Tensor& tangent : motion.tangents) total = added(total, tangent);
  return {total};
}

Tensor tape_as_copy(const char* op, const Tensor& input, Tensor output) {
  if (is_taped(input)) tape(op, {input}, {output}, to_each_input, sum_of_tangents);
  return output;
}

Tensor added(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  Tensor total = map<fn::Add>(promote(a.dtype(), b.dtype()), {a, b});
  if (is_taped(a, b)) tape("add", {a, b}, {total}, to_each_input, sum_of_tangents);
  return total;
}

Tensor conformed(const Tensor& x, const Shape& shape, DType dtype) {
  Tensor y = x.dtype() == dtype ? x : tape_as_copy("cast", x, copy_of(x, dtype));
  if (y.shape() == shape) return y;
  return tape_as_copy("broadcast_to", y,
                      view_into(y, shape, broadcast_strides(y.shape(), y.strides(), shape)));
}

void link_view(const Tensor& x, const Tensor& view) {
  if (TapeEntries::is_paused()) return;
  const TensorImpl& source = impl_of(x);
  if (source.slot.base.defined()) {
    impl_of(view).slot.base = source.slot.base;
  } else if (source.slot.gathered.defined() || source.storage->has_gradient.defined()) {
    impl_of(view).slot.base = x;
  }
}

Tensor tape_part(const char* op, const Tensor& x, const Part& part) {
  Tensor view = part.of(x);
  link_view(x, view);
  if (!is_taped(x)) return view;
  tape(op, {x}, {view}, to_each_input, {}, true);
  if (TapeEntries* entries = TapeEntries::current()) entries->confine_last_entry(part);
  return view;
}

void note_cut_gradient(const Tensor& destination) {
  if (const TapeEntries* entries = TapeEntries::current())
    impl_of(destination).storage->cut_tape = entries->id();
}

}  // namespace reel::detail
