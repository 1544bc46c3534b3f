// The usual answer is that all is well, so the first pass asks only whether, and not where.
#include <atomic>

#include "core/launch/parallel.h"
#include "core/launch/solo.h"
#include "kernels/array/check/check.h"

namespace reel::detail {

void CheckValues::cpu(const Operands& operands, FaultReport* /*report*/) const {
  with_type(dtype, [&]<class T>() {
    const auto* x = operands.x.as<T>();
    std::atomic<bool> is_refused = false;
    parallel_for(count, 2 * kGrainElements, [&](Range range) {
      bool found = false;
      if constexpr (std::is_same_v<T, int64_t>) {
        // Indices are many, and quicker to compare as they are.
        if (rule == Rule::Within && stride == 1 && low == 0 && high >= 0 && high < 0x1p53) {
          const auto limit = static_cast<uint64_t>(high);
          uint64_t signs = 0;
          for (; range.begin < range.end; ++range.begin)
            signs |= x[first + range.begin] | (limit - x[first + range.begin]);
          found = signs >> 63 != 0;
        }
      }
      for (int64_t i = range.begin; i < range.end; ++i) found |= refuses(x, i);
      if (found) is_refused = true;
    });
    for (int64_t i = 0; is_refused; ++i) {
      if (refuses(x, i)) return report(fault_at(x, i));
    }
  });
}

}  // namespace reel::detail
