// Each thread moves a few elements, with neighbouring threads on neighbouring destinations. A dense
// copy of one dtype is left to the runtime.
#include "core/cuda/launch.cuh"
#include "core/cuda/runtime.h"
#include "core/launch/copy_kernel.h"

namespace reel::detail {
namespace {

template <class To, class From>
__global__ void __launch_bounds__(kThreads)
    copy_elements(const __grid_constant__ Layout<2> layout, To* __restrict__ to,
                  const From* __restrict__ from) {
  cuda::for_each_item<kPerThread>(layout.count, [&](int64_t index) {
    const auto at = layout.offsets(index);
    to[at[0]] = convert<To>(from[at[1]]);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    fill_elements(const __grid_constant__ Layout<1> layout, T* to, T value) {
  cuda::for_each_item<kPerThread>(layout.count,
                                  [&](int64_t index) { to[layout.offsets(index)[0]] = value; });
}

__global__ void write_literal(const __grid_constant__ Literal literal, unsigned char* to) {
  const int64_t index = cuda::thread_index();
  if (index < literal.size) to[index] = literal.bytes[index];
}

struct CopyBatch {
  static constexpr int kMost = 64;
  static constexpr int64_t kBlockBytes = int64_t{kThreads} * kPerThread * sizeof(uint4);

  cuda::ByteCopy copies[kMost];
  int64_t first_block[kMost];
  int size;
};

template <class Word>
__device__ void copy_words(char* to, const char* from, int bytes) {
  REEL_UNROLL_BY(4)
  for (int i = cuda::thread_in_block(); i < bytes / static_cast<int>(sizeof(Word)); i += kThreads)
    reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
}

__global__ void __launch_bounds__(kThreads) copy_batch(const __grid_constant__ CopyBatch batch) {
  int index = batch.size - 1;
  while (batch.first_block[index] > cuda::block_index()) --index;
  const cuda::ByteCopy& copy = batch.copies[index];
  const int64_t done = (cuda::block_index() - batch.first_block[index]) * CopyBatch::kBlockBytes;
  const auto bytes = static_cast<int>(std::min(copy.bytes - done, int64_t{CopyBatch::kBlockBytes}));
  char* to = static_cast<char*>(copy.destination) + done;
  const char* from = static_cast<const char*>(copy.source) + done;
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | bytes;
  if (bits % 16 == 0) return copy_words<uint4>(to, from, bytes);
  if (bits % 4 == 0) return copy_words<uint32_t>(to, from, bytes);
  copy_words<char>(to, from, bytes);
}

}  // namespace

void cuda::copy_together(int device, std::span<const ByteCopy> copies) {
  const DeviceScope scope(device);
  for (size_t next = 0; next < copies.size();) {
    CopyBatch batch{};
    int64_t blocks = 0;
    for (; next < copies.size() && batch.size < CopyBatch::kMost; ++next, ++batch.size) {
      batch.copies[batch.size] = copies[next];
      batch.first_block[batch.size] = blocks;
      blocks += ceil_div(copies[next].bytes, CopyBatch::kBlockBytes);
    }
    start(copy_batch, {blocks, kThreads}, stream_of(device), batch);
  }
}

bool cuda::is_built_for(int capability) {
  constexpr int kBuilt[] = {__CUDA_ARCH_LIST__};
  return std::find(std::begin(kBuilt), std::end(kBuilt), 10 * capability) != std::end(kBuilt);
}

cudaError_t cuda::probe_kernel_image() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(&write_literal));
}

void Copy::cuda(const Operands& operands, Stream stream) const {
  if (layout.count == 0) return;
  const bool is_dense = layout.count == 1 || (layout.rank == 1 && layout.inner_stride(0) == 1 &&
                                              layout.inner_stride(1) == 1);
  if (is_dense && to == from) {
    return cuda::check(
        cudaMemcpyAsync(operands.destination, operands.source, layout.count * size_of(to),
                        cudaMemcpyDeviceToDevice, stream),
        "cudaMemcpyAsync");
  }
  with_type(to, [&]<class To>() {
    with_type(from, [&]<class From>() {
      cuda::start(copy_elements<To, From>, cuda::grid_for(layout.count, kThreads, kPerThread),
                  stream, layout, operands.destination.as<To>(), operands.source.as<From>());
    });
  });
}

void Fill::cuda(const Operands& operands, Stream stream) const {
  with_size(element_bytes, [&]<class T>() {
    cuda::start(fill_elements<T>, cuda::grid_for(layout.count, kThreads, kPerThread), stream,
                layout, operands.destination.as<T>(), value.as<T>());
  });
}

void Literal::cuda(const Operands& operands, Stream stream) const {
  cuda::start(write_literal, cuda::grid_for(size, kThreads), stream, *this,
              operands.destination.as<unsigned char>());
}

}  // namespace reel::detail
