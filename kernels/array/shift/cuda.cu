// Threads write the result in order, in the widest words that the cells and addresses allow.
#include "core/cuda/launch.cuh"
#include "kernels/array/shift/shift.h"

namespace reel::detail {
namespace {

constexpr int kWordsPerThread = 2;

// Index is 32 bits wide where that is enough, since a 64-bit division costs several times more.
template <class Word, class Index>
__global__ void __launch_bounds__(kThreads)
    move_words(const __grid_constant__ Shift kernel,
               const __grid_constant__ Shift::Operands operands, int64_t count) {
  const auto words = static_cast<Index>(kernel.cell_bytes / sizeof(Word));
  const auto inner = static_cast<Index>(kernel.slabs.inner);
  const auto length = static_cast<Index>(kernel.result_length);
  cuda::for_each_item<kWordsPerThread>(count, [&](int64_t index) {
    const Index step = static_cast<Index>(index) / (inner * words), slab = step / length;
    const Index within = static_cast<Index>(index) - step * inner * words;
    const Index column = inner > 1 ? within / words : 0;
    const int64_t lane = slab * inner + column;
    const int64_t source = kernel.source_of(step - slab * length, kernel.shift_of(operands, lane));
    const int64_t cell = kernel.start_of_lane.offsets(lane)[0] + source * kernel.source_step;
    const int64_t at = cell * words + (within - column * words);
    operands.y.as<Word>()[index] = source >= 0 ? operands.x.as<Word>()[at] : Word{};
  });
}

template <class Word>
void move(const Shift& kernel, const Shift::Operands& operands, Stream stream) {
  const int64_t count =
      kernel.slabs.lanes() * kernel.result_length * (kernel.cell_bytes / int64_t{sizeof(Word)});
  cuda::start(count <= INT32_MAX ? move_words<Word, uint32_t> : move_words<Word, int64_t>,
              cuda::grid_for(count, kThreads, kWordsPerThread), stream, kernel, operands, count);
}

}  // namespace

void Shift::cuda(const Operands& operands, Stream stream) const {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(operands.x.as<char>()) |
                         reinterpret_cast<uintptr_t>(operands.y.as<char>()) | cell_bytes;
  if (bits % 16 == 0) return move<uint4>(*this, operands, stream);
  if (bits % 8 == 0) return move<uint2>(*this, operands, stream);
  (bits % 4 == 0 ? move<uint32_t> : move<uint8_t>)(*this, operands, stream);
}

}  // namespace reel::detail
