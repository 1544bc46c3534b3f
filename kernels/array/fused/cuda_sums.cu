// Plain sums need no interpreter. The blocks of one launch are dealt out among several of them.
#include "core/cuda/launch.cuh"
#include "kernels/array/fused/fused.h"
#include "kernels/array/fused/gpu_walk.cuh"

namespace reel::detail {
namespace {

struct SumsLaunch {
  struct {
    Walk walk;
    double divisor;
    void* result;
    const void* x;
    int first_block;
    bool gives_floats, takes_floats;
  } sums[PlainSums::kMost];
  int size;
};

template <class T>
__device__ double total_of(const Walker& walker, const void* array) {
  constexpr int kAtOnce = 4;
  double total = 0;
  walker.for_each<int64_t, kAtOnce>([&](int64_t i) { return static_cast<const T*>(array)[i]; },
                                    [&](int64_t /*i*/, T term) { total += term; });
  return total;
}

__global__ void __launch_bounds__(Walk::kThreads)
    add_up_parts(const __grid_constant__ SumsLaunch all) {
  int index = all.size - 1;
  while (all.sums[index].first_block > cuda::block_index()) --index;
  const auto& own = all.sums[index];
  const Walker walker = Walker::of(own.walk, cuda::block_index() - own.first_block);
  const double total =
      own.takes_floats ? total_of<float>(walker, own.x) : total_of<double>(walker, own.x);
  walker.put_sum(own.walk, total, own.divisor, own.result,
                 own.gives_floats ? DType::Float32 : DType::Float64);
}

// The addresses are each sum's result and then its x.
void start_plain_sums(std::span<const Sum> sums, const void* const* addresses, Stream stream) {
  SumsLaunch all{.size = static_cast<int>(sums.size())};
  int64_t blocks = 0;
  for (int i = 0; i < all.size; ++i, addresses += 2) {
    all.sums[i] = {.walk = sums[i].shape.simplest().walk_on_gpu(),
                   .divisor = sums[i].divisor,
                   .result = const_cast<void*>(addresses[0]),
                   .x = addresses[1],
                   .first_block = static_cast<int>(blocks),
                   .gives_floats = sums[i].to == DType::Float32,
                   .takes_floats = sums[i].from == DType::Float32};
    blocks += ceil_div(all.sums[i].walk.threads(), Walk::kThreads);
  }
  cuda::start(add_up_parts, {blocks, Walk::kThreads, Walk::kThreads * sizeof(double)}, stream, all);
}

}  // namespace

void PlainSums::cuda(const Operands& /*operands*/, Rows<Row> rows, Stream stream) const {
  start_plain_sums(std::span(sums, rows.size()), rows.list.addresses, stream);
}

void Sum::cuda(const Operands& operands, Stream stream) const {
  const void* const addresses[] = {operands.result, operands.x, operands.other};
  if (is_plain()) return start_plain_sums({this, 1}, addresses, stream);
  Fused program{};
  write_program(program, true);
  program.run_on_gpu(addresses, stream);
}

}  // namespace reel::detail
