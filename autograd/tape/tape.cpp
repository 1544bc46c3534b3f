#include <reel/autograd/tape.h>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/transpose.h"
#include "core/fail.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/geometry.h"

namespace reel {

using namespace detail;

namespace {

void require_given(const char* op, const char* name, const Tensor& x) {
  if (!x.defined()) fail(op, name, " is an undefined tensor");
}

void require_inexact(const char* op, const Tensor& x) {
  require_given(op, "its argument", x);
  if (!is_inexact(x.dtype())) {
    fail(op, "only floating and complex tensors have gradients, got ", x.dtype(), "; cast() it");
  }
}

Tensor seed_for(const char* op, const Tensor& y, const char* remedy) {
  if (y.numel() != 1 || !is_floating(y.dtype())) {
    fail(op, "the loss must be a real scalar, got ", y.dtype(), " of shape ", y.shape(), "; ",
         remedy);
  }
  return filled(op, y.shape(), 1, y.options());
}

}  // namespace

Tensor Tensor::grad() const {
  const Tensor& gathered = impl_of(*this).slot.gathered;
  if (!gathered.defined()) {
    fail("grad", "this tensor is not a parameter; use parameter(), or Tape::watch and Tape::grad");
  }
  if (Recorder* recorder = Recorder::current()) recorder->note_use(*this);
  return gathered;
}

Tensor parameter(const Tensor& initial) {
  require_inexact("parameter", initial);
  Tensor result = copy_of(initial);
  const Tensor gradient = filled("parameter", initial.shape(), 0, initial.options());
  impl_of(gradient).storage->has_gradient =
      filled("parameter", {}, false, {DType::Bool, initial.device()});
  impl_of(result).slot.gathered = gradient;
  return result;
}

Tensor detach(const Tensor& x) {
  require_given("detach", "x", x);
  return alias(x);
}

NoGrad::NoGrad() { TapeEntries::open_scope(this, nullptr); }
NoGrad::~NoGrad() { TapeEntries::close_scope(this); }

Tape::Tape() : entries_(TapeEntries::share_current()), recorder_(Recorder::current()) {
  is_outermost_ = entries_ == nullptr;
  if (is_outermost_) entries_ = std::make_shared<TapeEntries>();
  first_entry_ = entries_->size();
  if (!is_outermost_) ++entries_->path_users;
  TapeEntries::open_scope(this, entries_);
}

Tape::~Tape() {
  if (!is_outermost_ && !is_used_) --entries_->path_users;
  TapeEntries::close_scope(this);
}

void Tape::finish() {
  is_used_ = true;
  entries_->is_closed = is_outermost_;
  if (!is_outermost_) --entries_->path_users;
}

void Tape::require_unused(const char* op) const {
  if (is_used_ || entries_->is_closed) {
    fail(op, "this tape has already given its gradients; make a new Tape for each step");
  }
  if (recorder_ != Recorder::current()) {
    fail(op, "a graphed step cannot use a Tape from outside; make the Tape inside the step");
  }
}

Tensor Tape::watch(const Tensor& x) {
  require_unused("watch");
  require_inexact("watch", x);
  Tensor leaf = alias(x);
  if (entries_->knows(impl_of(x))) {
    entries_->add_entry("watch", {x}, {leaf}, to_each_input, sum_of_tangents);
  } else {
    entries_->add_leaf(leaf);
  }
  return leaf;
}

void Tape::backward(const Tensor& loss) {
  constexpr const char* kNoParameter =
      "the loss depends on no parameter. Make the Tape before computing the loss, and the weights "
      "with parameter()";
  require_unused("backward");
  require_given("backward", "the loss", loss);
  const Tensor seed = seed_for("backward", loss, "reduce it with sum() or mean()");
  const int64_t y = entries_->variable_of("backward", loss);
  warn_if_cut("backward", loss, *entries_);
  if (y == TapeEntries::kConstant) fail("backward", kNoParameter);
  Route route{first_entry_, entries_->size(), {}, {y}};
  for (const auto& [tensor, variable] : entries_->parameters()) route.sources.push_back(variable);

  finish();
  Tensors gradients = entries_->walk_back(route, {seed}, is_outermost_), totals, addends;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    totals.push_back(entries_->parameters()[i].first.grad());
    gradients[i] = is_outermost_ ? dense(gradients[i]) : copy_of(gradients[i]);
    addends.push_back(gradients[i]);
  }
  if (totals.empty()) fail("backward", kNoParameter);
  if (is_outermost_) return update_gradients(GradientRule::Accumulate, totals, addends);
  std::vector<int64_t> befores;
  for (const Tensor& total : totals) befores.push_back(entries_->variable_of("backward", total));
  update_gradients(GradientRule::Accumulate, totals, addends);
  tape_gradients(*entries_, route, {seed}, gradients);
  for (size_t i = 0; i < totals.size(); ++i)
    entries_->add_gathered(totals[i], befores[i], addends[i]);
}

Tensors Tape::grad(const Tensor& y, const Tensors& leaves, const Tensor& dy) {
  require_unused("grad");
  require_given("grad", "y", y);
  for (const Tensor& leaf : leaves) require_given("grad", "a leaf", leaf);
  if (dy.defined() && !broadcasts_to(dy.shape(), y.shape())) {
    fail("grad", "dy must have y's shape ", y.shape(), ", got ", dy.shape());
  }
  if (dy.defined() && dy.device() != y.device()) {
    fail("grad", "y and dy are on different devices, ", y.device(), " and ", dy.device());
  }
  const int64_t start = entries_->variable_of("grad", y);
  warn_if_cut("grad", y, *entries_);
  if (start == TapeEntries::kConstant) {
    fail("grad", "y depends on no parameter or watched tensor; compute it while the Tape lives");
  }
  std::vector<int64_t> targets;
  for (const Tensor& leaf : leaves) {
    targets.push_back(entries_->variable_of("grad", leaf));
    if (targets.back() == TapeEntries::kConstant) {
      fail("grad", "leaf ", targets.size() - 1, " is not on this tape; use what watch() returns");
    }
  }
  const Tensors seeds{dy.defined() ? dy : seed_for("grad", y, "pass dy")};
  const Route route{first_entry_, entries_->size(), std::move(targets), {start}};

  finish();
  Tensors gradients = entries_->walk_back(route, seeds, is_outermost_);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined())
      gradients[i] = filled("grad", leaves[i].shape(), 0, leaves[i].options());
    if (!is_sole_owner(gradients[i])) gradients[i] = copy_of(gradients[i]);
  }
  if (!is_outermost_) tape_gradients(*entries_, route, seeds, gradients);
  return gradients;
}

}  // namespace reel
