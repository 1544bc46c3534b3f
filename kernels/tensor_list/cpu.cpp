// One vectorised loop for each tensor in turn; large ones are shared among threads.
#include "core/parallel.h"
#include "kernels/simd/flush_subnormals.h"
#include "kernels/simd/targets.h"
#include "kernels/tensor_list/tensor_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor_list/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

template <class T, class Rule>
void update_range(const Rule rule, const ListEntry<T, Rule> entry, Range range) {
  // The running averages of a weight whose gradient stays zero decay into subnormals.
  const FlushSubnormals flush;
  for (int64_t i = range.begin; i < range.end; ++i) rule.apply(entry.arrays, i);
}

}  // namespace

void update_list(const UpdateList& kernel, const OperandList& operands) {
  auto* steps = static_cast<int64_t*>(operands.addresses[0]);
  const int64_t step = steps != nullptr ? ++*steps : 0;
  with_rule(kernel, [&]<class T, class Rule>() {
    using Entry = ListEntry<T, Rule>;
    for (int64_t index = 0; index < Entry::entries(operands); ++index) {
      const Entry entry = Entry::at(kernel, operands, index);
      const Rule rule(entry.settings, step);
      parallel_for(entry.count, kGrainElements,
                   [&](Range range) { update_range(rule, entry, range); });
    }
  });
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(update_list);

void UpdateList::cpu(const Operands& operands) const {
  HWY_DYNAMIC_DISPATCH(update_list)(*this, operands);
}

}  // namespace reel::detail
#endif
