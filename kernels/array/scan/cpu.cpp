// Runs one group of rows through all of time, in one worker's memory.
#include <utility>

#include "core/launch/parallel.h"
#include "core/platform/flush_subnormals.h"
#include "kernels/array/scan/cpu_plan.h"

namespace reel::detail {
namespace {

class GroupRun {
 public:
  GroupRun(const CellPlan& plan, std::span<void* const> addresses, int64_t group, char* memory)
      : plan_(plan), code_(plan.code), addresses_(addresses), group_(group), memory_(memory) {}

  void run() {
    for (const auto& [offset, width] : plan_.offsets_and_widths)
      std::fill_n(doubles_at(offset), width, 0.0);
    for (const auto [value, port] : plan_.once) {
      const bool is_state = code_.values[value].kind == CellValue::Kind::State;
      const auto& places = is_state ? plan_.in_loop : plan_.outside;
      compute(value, places, 0, places[value].stride != 0 ? plan_.stretch : 1);
    }
    for (; begin_ < code_.steps; begin_ += plan_.stretch) {
      const int64_t steps = std::min(plan_.stretch, code_.steps - begin_);
      do_jobs(plan_.before, steps);
      plan_.loops.run_tasks(
          plan_, memory_, steps,
          [](const void* context, int value, int64_t t) {
            const auto& self = *static_cast<const GroupRun*>(context);
            self.compute(value, self.plan_.in_loop, t, 1);
          },
          this);
      do_jobs(plan_.after, steps);
    }
    for (int port = 0; port < std::ssize(code_.ports); ++port) {
      const CellPort& own = code_.ports[port];
      if (own.role == CellPort::Role::FinalState)
        exchange(port, memory_ + plan_.in_loop[own.value].offset, 1);
      if (own.role != CellPort::Role::Total) continue;
      const auto [offset, width] = plan_.offsets_and_widths[port];
      sums_of(DType::Float64)
          .put(static_cast<double*>(addresses_[port]) + group_ * own.group_step, doubles_at(offset),
               width, own.layout.count, 1);
    }
  }

 private:
  using Places = std::vector<CellPlace>;

  static SumLoops sums_of(DType dtype) {
    return find_sum_loops({Opcode::Sum, DType::Float64, dtype});
  }
  double* doubles_at(int64_t offset) const { return reinterpret_cast<double*>(memory_ + offset); }
  char* address_of(int value, const Places& places, int64_t t) const {
    return memory_ + places[value].offset + t * places[value].stride;
  }

  void do_jobs(const std::vector<CellPlan::Job>& jobs, int64_t steps) const {
    for (const auto [value, port] : jobs) {
      const CellValue& own = code_.values[value];
      char* array = address_of(value, plan_.outside, 0);
      if (port == CellValue::kNone) {
        compute(value, plan_.outside, 0, steps);
      } else if (code_.ports[port].role == CellPort::Role::Output) {
        exchange(port, array, steps);
      } else {
        const auto [offset, width] = plan_.offsets_and_widths[port];
        sums_of(own.dtype).add_in_rounds(doubles_at(offset), width, 0, array,
                                         own.count * (own.is_summed != 0 ? 1 : steps));
      }
    }
  }

  // Between a dense array [steps, count] and the port's tensor.
  void exchange(int port, char* array, int64_t steps) const {
    const CellPort& own = code_.ports[port];
    const int64_t bytes = size_of(code_.values[own.value].dtype), count = own.layout.count;
    char* first = static_cast<char*>(addresses_[port]) +
                  (group_ * own.group_step + begin_ * own.step) * bytes;
    own.layout.for_each_run(0, count, [&](const auto& at, int64_t width) {
      char* outside = first + at[0] * bytes;
      const int64_t stride = own.layout.inner_stride(0);
      plan_.tools[own.value].move(
          own.role == CellPort::Role::Input
              ? RowMove{array, outside, steps, width, count, 1, own.step, stride}
              : RowMove{outside, array, steps, width, own.step, stride, count, 1});
      array += width * bytes;
      // Short rows that lie far apart are more streams than the processor follows by itself.
      const int64_t coming =
          stride == 1 && own.step != 0 ? std::min(steps, code_.steps - begin_ - steps) : 0;
      for (int64_t t = steps; t < steps + coming && width * bytes >= 32; ++t) {
        for (int64_t line = 0; line < width * bytes; line += 64)
          REEL_PREFETCH(outside + t * own.step * bytes + line);
      }
    });
  }

  // For steps [t, t + steps) of the stretch.
  void compute(int number, const Places& places, int64_t t, int64_t steps) const {
    const CellValue& value = code_.values[number];
    const CellPlan::Tools& tools = plan_.tools[number];
    char* result = address_of(number, places, t);
    const int64_t count = value.count * steps;
    switch (value.kind) {
      case CellValue::Kind::Number:
        return tools.move({result, &value.number, 1, count, 0, 1, 0, 0});
      case CellValue::Kind::Input:
      case CellValue::Kind::State: return exchange(value.port, result, steps);
      case CellValue::Kind::Move: return move(number, places, t, steps);
      case CellValue::Kind::Product: return multiply(value, result, places, t, steps);
      case CellValue::Kind::Sum: {
        double* totals = doubles_at(plan_.spare_doubles);
        tools.sums.sum_slabs(totals, address_of(value.inputs[0], places, t), value.outer * steps,
                             value.length, value.inner);
        return tools.sums.put(result, totals, count, count, value.number.as<double>());
      }
      default: {
        MapInput inputs[kMaxMapInputs];
        const MapInput* const pointers[] = {inputs, inputs + 1, inputs + 2, inputs + 3};
        for (int k = 0; k < kMaxMapInputs && value.inputs[k] != CellValue::kNone; ++k)
          inputs[k] = {address_of(value.inputs[k], places, t), MapInput::kDense};
        // Only whole chunks go through vectors.
        tools.map(result, pointers, count <= 2 ? count : round_up(count, kMapChunk));
      }
    }
  }

  void move(int number, const Places& places, int64_t t, int64_t steps) const {
    const CellValue& value = code_.values[number];
    const MoveLoop loop = plan_.tools[number].move;
    const int64_t bytes = size_of(value.dtype);
    for (const MoveBlock& block : code_.blocks_of(value)) {
      char* to = address_of(number, places, t) + block.to * bytes;
      const char* from = address_of(block.source, places, t) + block.from * bytes;
      const int64_t from_time = places[block.source].stride;
      for (int64_t step = 0; step < steps && steps <= block.rows; ++step)
        loop({to + step * value.count * bytes, from + step * from_time, block.rows, block.width,
              block.to_row, 1, block.from_row, block.from_step});
      for (int64_t row = 0; row < block.rows && steps > block.rows; ++row)
        loop({to + row * block.to_row * bytes, from + row * block.from_row * bytes, steps,
              block.width, value.count, 1, from_time / bytes, block.from_step});
    }
  }

  void multiply(const CellValue& value, char* result, const Places& places, int64_t t,
                int64_t steps) const {
    const bool is_transposed = value.is_transposed != 0;
    SmallProduct product{.rows = value.rows,
                         .length = value.length,
                         .inner = value.inner,
                         .a_row = is_transposed ? 1 : value.length,
                         .a_step = is_transposed ? value.rows : 1};
    if (value.is_summed != 0) {
      product.length *= std::exchange(steps, 1);
    } else if (!is_transposed && value.outer == 1 && places[value.inputs[1]].stride == 0) {
      product.rows *= std::exchange(steps, 1);
    }
    const int64_t bytes = size_of(value.dtype);
    for (int64_t step = 0; step < steps; ++step) {
      for (int64_t matrix = 0; matrix < value.outer; ++matrix) {
        product.c = result + (step * value.count + matrix * value.rows * value.inner) * bytes;
        product.a = address_of(value.inputs[0], places, t + step) +
                    matrix * value.rows * value.length * bytes;
        product.b = address_of(value.inputs[1], places, t + step) +
                    matrix * value.length * value.inner * bytes;
        plan_.loops.multiply(product, value.dtype, value.gradient);
      }
    }
  }

  const CellPlan& plan_;
  const CellCode& code_;
  std::span<void* const> addresses_;
  int64_t group_;
  char* memory_;
  int64_t begin_ = 0;  // the stretch's first step
};

}  // namespace

void run_cell(const CellPlan& plan, std::span<void* const> addresses) {
  const CellCode& code = plan.code;
  int64_t cost = 0;
  for (const CellValue& value : code.values)
    cost += code.steps * std::max<int64_t>(value.count, 16) / 4;
  parallel_for(code.groups, grain_for(cost), [&](Range range) {
    // A state that dies away would otherwise slow every step.
    const FlushSubnormals flush;
    char* memory = static_cast<char*>(addresses.back()) + slot_of(range, code.groups) * plan.bytes;
    for (int64_t group = range.begin; group < range.end; ++group)
      GroupRun(plan, addresses, group, memory).run();
  });
}

}  // namespace reel::detail
