// Each thread interprets the program for a few indices at a time, with its values in shared memory,
// which unlike registers can be indexed. A team of threads walks one part of a few adjacent
// columns: neighbouring threads take neighbouring indices, and a tree joins the totals of those
// that share a column. Like the maps, this is built without contraction, so the two round alike.
#include "core/cuda/launch.cuh"
#include "kernels/array/fused/fused.h"

namespace reel::detail {
namespace {

constexpr int kFusedThreads = 128, kMostPerThread = 4;

struct Walk {
  SumShape shape;
  int columns, depth;  // a team's threads across columns and along the summed axis
  int per_thread, slot_bytes;
  const void* addresses[2 * Fused::kMostOperands];

  REEL_HD int64_t strips() const { return ceil_div(shape.inner, columns); }
};

// Complex128 is never fused on a GPU, where it would double every slot.
template <class Visit>
__device__ __forceinline__ void with_slot_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::Bool: return visit.template operator()<bool>();
    case DType::Int32: return visit.template operator()<int32_t>();
    case DType::Int64: return visit.template operator()<int64_t>();
    case DType::Float32: return visit.template operator()<float>();
    case DType::Float64: return visit.template operator()<double>();
    default: return visit.template operator()<Complex<float>>();
  }
}

// One thread's indices first, first + stride, and so on, and its places in the slots.
struct Lane {
  const Fused& program;
  const Walk& walk;
  char* slots;
  int64_t first, stride;
  int count;

  template <class T>
  __device__ T& value(const Instruction& instruction, int i) const {
    return *reinterpret_cast<T*>(slots + (instruction.slot * walk.per_thread + i) * kFusedThreads *
                                             walk.slot_bytes);
  }
  template <class T>
  __device__ T input(const Instruction& instruction, int k, int i) const {
    return value<T>(program.instructions[instruction.inputs[k]], i);
  }

  template <class T>
  __device__ T* element(const Instruction& instruction, int i) const {
    const Fused::Axis* axes = program.axes + instruction.first_axis;
    int64_t index = first + i * stride, offset = 0;
    REEL_UNROLL_BY(1)
    for (int axis = instruction.rank - 1; axis > 0; --axis) {
      // A 64-bit division costs several 32-bit ones.
      const int64_t rest =
          program.count <= int64_t{UINT32_MAX}
              ? static_cast<uint32_t>(index) / static_cast<uint32_t>(axes[axis].size)
              : index / axes[axis].size;
      offset += (index - rest * axes[axis].size) * axes[axis].stride;
      index = rest;
    }
    return static_cast<T*>(const_cast<void*>(walk.addresses[instruction.operand])) + offset +
           index * axes[0].stride;
  }

  // The loads are all issued before any is used, to keep the memory busy.
  template <class T>
  __device__ void load(const Instruction& each) const {
    T loaded[kMostPerThread] = {};
    REEL_UNROLL
    for (int i = 0; i < kMostPerThread; ++i) {
      if (i < count) loaded[i] = *element<T>(each, i);
    }
    REEL_UNROLL
    for (int i = 0; i < kMostPerThread; ++i) {
      if (i < count) value<T>(each, i) = loaded[i];
    }
  }

  template <class Function, class T, size_t... kInput>
  __device__ void map(const Instruction& each, std::index_sequence<kInput...> /*inputs*/) const {
    using Types = Signature<Function, T>;
    if constexpr (sizeof(typename Types::Result) <= 8 &&
                  ((sizeof(typename Types::template Input<kInput>) <= 8) && ...)) {
      REEL_UNROLL_BY(1)
      for (int i = 0; i < count; ++i) {
        value<typename Types::Result>(each, i) = Function::template value<T>(
            input<typename Types::template Input<kInput>>(each, kInput, i)...);
      }
    }
  }

  template <class T>
  __device__ void run(const Instruction& each, double* totals) const {
    if (each.opcode == Opcode::Load) return load<T>(each);
    if (each.opcode == Opcode::Map) {
      return MapFunctions::with_function(each.function, [&]<class Function>() {
        if constexpr (Accepts<Function, T>)
          map<Function, T>(each, std::make_index_sequence<Signature<Function, T>::kInputs>());
      });
    }
    REEL_UNROLL_BY(1)
    for (int i = 0; i < count; ++i) {
      if (each.opcode == Opcode::Constant) {
        value<T>(each, i) = program.constants[each.function].template as<T>();
      } else if (each.opcode == Opcode::Store) {
        *element<T>(each, i) = input<T>(each, 0, i);
      } else if (each.opcode == Opcode::Cast) {
        with_slot_type(each.result(),
                       [&]<class To>() { value<To>(each, i) = convert<To>(input<T>(each, 0, i)); });
      } else if constexpr (std::is_floating_point_v<T>) {
        const double term = input<T>(each, 0, i);
        totals[each.slot * kFusedThreads] += each.opcode == Opcode::Sum ? term : term * term;
      }
    }
  }
};

__global__ void __launch_bounds__(kFusedThreads, 1)
    interpret(const __grid_constant__ Fused program, const __grid_constant__ Walk walk) {
  const SumShape& shape = walk.shape;
  const int thread = cuda::thread_in_block(), team_size = walk.columns * walk.depth;
  const int64_t team = cuda::thread_index() / team_size, part = team / walk.strips();
  const int layer = thread % team_size / walk.columns;
  const int64_t column = team % walk.strips() * walk.columns + thread % walk.columns;
  const int64_t slab = part / shape.parts(), begin = part % shape.parts() * shape.part_length;
  const bool is_active = slab < shape.outer && column < shape.inner;

  double* totals = cuda::shared<double>() + thread;
  for (int sum = 0; sum < program.sums; ++sum) totals[sum * kFusedThreads] = 0;
  Lane lane{program,
            walk,
            cuda::shared<char>() + program.sums * kFusedThreads * sizeof(double) +
                thread * walk.slot_bytes,
            (slab * shape.length + begin + layer) * shape.inner + column,
            walk.depth * shape.inner,
            0};
  const int64_t steps = std::min(shape.part_length, shape.length - begin) - layer;
  for (int64_t left = is_active ? ceil_div(steps, walk.depth) : 0; left > 0; left -= lane.count) {
    lane.count = static_cast<int>(std::min<int64_t>(left, walk.per_thread));
    for (int i = 0; i < program.size; ++i) {
      const Instruction& each = program.instructions[i];
      with_slot_type(each.dtype(), [&]<class T>() { lane.run<T>(each, totals); });
    }
    lane.first += lane.count * lane.stride;
  }
  if (program.sums == 0) return;

  for (int half = walk.depth / 2; half > 0; half /= 2) {
    __syncthreads();
    for (int sum = 0; sum < program.sums && layer < half; ++sum)
      totals[sum * kFusedThreads] += totals[sum * kFusedThreads + half * walk.columns];
  }
  for (int i = 0; i < program.size && is_active && layer == 0; ++i) {
    const Instruction& each = program.instructions[i];
    if (!each.is_sum()) continue;
    store_as(const_cast<void*>(walk.addresses[each.operand]), each.result(),
             part * shape.inner + column,
             totals[each.slot * kFusedThreads] / program.constants[each.function].as<double>());
  }
}

int threads_for(int64_t count, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, most))));
}

}  // namespace

void Fused::run_on_gpu(std::span<const void* const> addresses, Stream stream) const {
  Walk walk{sum_shape, 1, kFusedThreads, kMostPerThread, std::max(slot_bytes, 4), {}};
  std::ranges::copy(addresses, walk.addresses);
  const auto shared_bytes = [&] {
    return kFusedThreads *
           (sums * int64_t{sizeof(double)} + slots * walk.per_thread * walk.slot_bytes);
  };
  // Half of what a block may have leaves room for several blocks on each multiprocessor.
  while (walk.per_thread > 1 && shared_bytes() > cuda::kMostSharedBytes / 2) walk.per_thread /= 2;
  if (sums == 0) {
    walk.shape = {1, count, 1, kFusedThreads * walk.per_thread};
  } else {
    walk.columns = threads_for(sum_shape.inner, cuda::kWarp);
    walk.depth = threads_for(sum_shape.part_length / kMostPerThread, kFusedThreads / walk.columns);
  }
  const int64_t teams = walk.shape.outer * walk.shape.parts() * walk.strips();
  cuda::Grid grid = cuda::grid_for(teams * walk.columns * walk.depth, kFusedThreads);
  grid.shared_bytes = shared_bytes();
  cuda::start(interpret, grid, stream, *this, walk);
}

void Sum::cuda(const Operands& operands, Stream stream) const {
  Fused program{};
  write_program(program, true);
  const void* const addresses[] = {operands.result, operands.x, operands.other};
  program.run_on_gpu(addresses, stream);
}

}  // namespace reel::detail
