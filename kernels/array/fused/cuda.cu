// Each thread interprets the program for a few indices at a time, with its values in shared memory,
// which unlike registers can be indexed. Like the maps, this is built without contraction, so the
// two round alike.
#include "core/cuda/launch.cuh"
#include "kernels/array/fused/fused.h"
#include "kernels/array/fused/gpu_walk.cuh"

namespace reel::detail {
namespace {

constexpr int kFusedThreads = Walk::kThreads, kMostPerThread = 4;

struct Interpreting {
  Walk walk;
  int per_thread, slot_bytes;
  const void* addresses[2 * Fused::kMostOperands];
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
  const Interpreting& job;
  char* slots;
  int64_t first, stride;
  int count;

  template <class T>
  __device__ T& value(const Instruction& instruction, int i) const {
    return *reinterpret_cast<T*>(slots + (instruction.slot * job.per_thread + i) * kFusedThreads *
                                             job.slot_bytes);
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
    return static_cast<T*>(const_cast<void*>(job.addresses[instruction.operand])) + offset +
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
    interpret(const __grid_constant__ Fused program, const __grid_constant__ Interpreting job) {
  const Walker walker = Walker::of(job.walk, cuda::block_index());
  const int thread = cuda::thread_in_block();
  double* totals = cuda::shared<double>() + thread;
  for (int sum = 0; sum < program.sums; ++sum) totals[sum * kFusedThreads] = 0;
  char* slots = cuda::shared<char>() + program.sums * kFusedThreads * sizeof(double);
  Lane lane{program, job, slots + thread * job.slot_bytes, walker.first, walker.stride, 0};
  for (int left = walker.steps; left > 0; left -= lane.count) {
    lane.count = std::min(left, job.per_thread);
    for (int i = 0; i < program.size; ++i) {
      const Instruction& each = program.instructions[i];
      with_slot_type(each.dtype(), [&]<class T>() { lane.run<T>(each, totals); });
    }
    lane.first += lane.count * lane.stride;
  }
  // Joining overwrites the first sum's totals, which come first.
  for (int i = 0; i < program.size && program.sums > 0; ++i) {
    const Instruction& each = program.instructions[i];
    if (!each.is_sum()) continue;
    walker.put_sum(job.walk, totals[each.slot * kFusedThreads],
                   program.constants[each.function].as<double>(),
                   const_cast<void*>(job.addresses[each.operand]), each.result());
  }
}

}  // namespace

void Fused::run_on_gpu(std::span<const void* const> addresses, Stream stream) const {
  Interpreting job{.per_thread = kMostPerThread, .slot_bytes = std::max(slot_bytes, 4)};
  std::ranges::copy(addresses, job.addresses);
  const auto shared_bytes = [&] {
    return kFusedThreads *
           (sums * int64_t{sizeof(double)} + slots * job.per_thread * job.slot_bytes);
  };
  // Half of what a block may have leaves room for several blocks on each multiprocessor.
  while (job.per_thread > 1 && shared_bytes() > cuda::kMostSharedBytes / 2) job.per_thread /= 2;
  job.walk = walk_on_gpu(job.per_thread);
  cuda::Grid grid = cuda::grid_for(job.walk.threads(), kFusedThreads);
  grid.shared_bytes = shared_bytes();
  cuda::start(interpret, grid, stream, *this, job);
}

}  // namespace reel::detail
