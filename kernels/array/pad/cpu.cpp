// The steps that the padding does not touch are one block move.
#include "core/launch/parallel.h"
#include "core/platform/copy_bytes.h"
#include "kernels/array/pad/pad.h"

namespace reel::detail {
namespace {

// Output steps [low, high) are the input's, `shift` steps on.
struct Untouched {
  int64_t low, high, shift, input_length;
};

template <class T, class Kernel>
void pad_steps(const Kernel kernel, const Pad::Operands& operands, Untouched same) {
  const int64_t length = kernel.outputs().length, inner = kernel.outputs().inner;
  parallel_for(kernel.outputs().outer * length, grain_for(inner), [&](Range range) {
    for (int64_t slab = range.begin / length; slab * length < range.end; ++slab) {
      const int64_t begin = std::max<int64_t>(0, range.begin - slab * length);
      const int64_t end = std::min(length, range.end - slab * length);
      const int64_t low = std::clamp(same.low, begin, end), high = std::clamp(same.high, low, end);
      const T* input = operands.input.as<T>();
      T* output = operands.output.as<T>() + slab * length * inner;
      if (high > low) {
        copy_elements(output + low * inner,
                      input + (slab * same.input_length + low + same.shift) * inner,
                      (high - low) * inner);
      }
      for (const auto& [from, to] : {std::pair(begin, low), {high, end}}) {
        for (int64_t step = from; step < to; ++step) {
          for (int64_t i = 0; i < inner; ++i)
            output[step * inner + i] = kernel.output_at(input, {slab, step, i});
        }
      }
    }
  });
}

}  // namespace

void Pad::cpu(const Operands& operands) const {
  with_type(dtype, [&]<class T>() {
    pad_steps<T>(*this, operands, {left, left + slabs.length, -left, slabs.length});
  });
}

void PadBackward::cpu(const Operands& operands) const {
  const int64_t touched = std::max(forward.left, forward.right) + 1;
  const Untouched same{touched, forward.slabs.length - touched, forward.left,
                       forward.outputs().length};
  with_inexact_type(forward.dtype, [&]<class T>() { pad_steps<T>(*this, operands, same); });
}

}  // namespace reel::detail
