#include "autograd/tape/other_threads.h"

#include "autograd/tape/entries.h"
#include "core/tensor/dtypes.h"

namespace reel::detail {
namespace {

Tensor root_of(const Tensor& tensor) {
  const Tensor& base = impl_of(tensor).slot.base;
  return base.defined() ? base : tensor;
}

bool is_source(const TensorImpl& view) {
  return view.slot.gathered.defined() || !view.slot.live_tape.expired();
}

}  // namespace

bool could_be_missed(const TensorImpl& view) {
  return is_source(view) || view.slot.base.defined() || view.slot.missed != nullptr;
}

void mark_as_missed(const Tensors& inputs, const Tensors& outputs) {
  std::map<const TensorImpl*, MissedInput> found;
  const auto add = [&](const Tensor& source, uint64_t newest_tape) {
    if (!is_source(*Handle::of(source))) return;
    MissedInput& missed = found[Handle::of(source).get()];
    missed = {source, std::max(missed.newest_tape, newest_tape)};
  };
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    add(root_of(input), TapeEntries::newest_id());
    if (const auto& earlier = impl_of(input).slot.missed) {
      for (const MissedInput& missed : *earlier) add(missed.tensor, missed.newest_tape);
    }
  }
  if (found.empty()) return;
  const auto list = std::make_shared<std::vector<MissedInput>>();
  for (const auto& [view, missed] : found) list->push_back(missed);
  for (const Tensor& output : outputs) {
    if (output.defined() && is_inexact(output.dtype())) impl_of(output).slot.missed = list;
  }
}

void UntapedParameters::note(const Tensor& tensor) {
  if (active == nullptr) return;
  const Tensor root = root_of(tensor);
  if (is_parameter(root) && impl_of(root).recording == 0) active->found.push_back(root);
}

}  // namespace reel::detail
