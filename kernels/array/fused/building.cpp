#include "core/cuda/warp.h"
#include "kernels/array/fused/cpu_workspace.h"

namespace reel::detail {
namespace {

void set_layout(Fused& program, Instruction& instruction, int operand, const Layout<1>& layout) {
  instruction.operand = static_cast<uint8_t>(operand);
  instruction.first_axis = static_cast<uint8_t>(program.axis_count);
  instruction.rank = static_cast<uint8_t>(layout.rank);
  for (int64_t axis = 0; axis < layout.rank; ++axis)
    program.axes[program.axis_count++] = {layout.sizes[axis], layout.strides[0][axis]};
}

// A cheap map with one user runs within that user's loop, where there is a loop for the pair.
void join_pairs(Fused& program) {
  const std::span instructions(program.instructions, program.size);
  uint8_t uses[Instruction::kNone + 1] = {};
  for (const Instruction& each : instructions) {
    for (const uint8_t input : each.inputs) ++uses[input];
  }
  for (Instruction& outer : instructions) {
    const bool commutes = outer.function == MapFunctions::index_of<fn::Add>() ||
                          outer.function == MapFunctions::index_of<fn::Multiply>();
    for (int k = 0; k < kMaxMapInputs && outer.opcode == Opcode::Map; ++k) {
      if (outer.inputs[k] == Instruction::kNone) break;
      Instruction& inner = instructions[outer.inputs[k]];
      const int place = commutes ? 0 : k;
      if (inner.opcode != Opcode::Map || uses[outer.inputs[k]] > 1 ||
          inner.joined != Instruction::kNone || inner.dtype() != outer.dtype() ||
          find_joined_loop(outer.function, place, inner.function, outer.dtype()) == nullptr)
        continue;
      std::swap(outer.inputs[place], outer.inputs[k]);
      outer.joined = static_cast<uint8_t>(place);
      inner.slot = Instruction::kNone;
      break;
    }
  }
}

}  // namespace

void Fused::start(int64_t indices) {
  count = indices;
  sum_shape = {};
  size = axis_count = constant_count = sums = slots = slot_bytes = 0;
}

uint8_t Fused::add(const Instruction& instruction) {
  instructions[size] = instruction;
  return static_cast<uint8_t>(size++);
}

uint8_t Fused::add_load(DType dtype, int operand, const Layout<1>& layout) {
  Instruction load(Opcode::Load, dtype, dtype);
  set_layout(*this, load, operand, layout);
  return add(load);
}

uint8_t Fused::add_constant(DType dtype, const Constant& value) {
  constants[constant_count] = value;
  return add({Opcode::Constant, dtype, dtype, constant_count++});
}

void Fused::add_store(uint8_t value, int operand, const Layout<1>& layout) {
  Instruction store(Opcode::Store, instructions[value].result(), instructions[value].result());
  store.inputs[0] = value;
  set_layout(*this, store, operand, layout);
  add(store);
}

void Fused::add_sum(Opcode opcode, uint8_t value, int operand, DType result, double divisor) {
  constants[constant_count] = {{std::bit_cast<uint64_t>(divisor), 0}};
  Instruction sum(opcode, result, instructions[value].result(), constant_count++);
  sum.inputs[0] = value;
  sum.operand = static_cast<uint8_t>(operand);
  sum.slot = static_cast<uint8_t>(sums++);
  add(sum);
}

// On the CPU, loads and constants have room of their own, where they stay from block to block.
bool Fused::finish(bool is_for_gpu) {
  // A short loop would not repay the search for its pair's code.
  constexpr int64_t kShortestJoined = 2048;
  if (!is_for_gpu && size > 3 && count >= kShortestJoined) join_pairs(*this);
  const auto takes_slot = [&](const Instruction& each) {
    return !each.is_output() && !each.runs_within_another() &&
           (is_for_gpu || each.opcode >= Opcode::Map);
  };
  uint8_t last_use[kMostInstructions];
  for (int i = 0; i < size; ++i) {
    last_use[i] = static_cast<uint8_t>(i);
    for (const uint8_t input : inputs_of_loop(instructions[i])) {
      if (input != Instruction::kNone) last_use[input] = last_use[i];
    }
  }
  uint64_t taken = 0;
  for (int i = 0; i < size; ++i) {
    Instruction& each = instructions[i];
    if (takes_slot(each)) {
      each.slot = static_cast<uint8_t>(std::countr_one(taken));
      if (each.slot == kMostSlots) return false;
      taken |= uint64_t{1} << each.slot;
      slots = std::max(slots, each.slot + 1);
      slot_bytes = std::max(slot_bytes, static_cast<int>(size_of(each.result())));
    }
    // These are freed last, since a loop's result must not share memory with its inputs.
    for (const uint8_t input : inputs_of_loop(each)) {
      if (input != Instruction::kNone && last_use[input] == i && takes_slot(instructions[input]))
        taken &= ~(uint64_t{1} << instructions[input].slot);
    }
  }
  return is_for_gpu || Workspace(*this).longest_block() >= Workspace::kShortestBlock;
}

std::array<uint8_t, kMaxMapInputs> Fused::inputs_of_loop(const Instruction& instruction) const {
  std::array inputs = std::to_array(instruction.inputs);
  if (instruction.joined == Instruction::kNone) return inputs;
  inputs = std::to_array(instructions[inputs[instruction.joined]].inputs);
  auto next = std::ranges::find(inputs, Instruction::kNone);
  for (int k = 0; k < kMaxMapInputs && instruction.inputs[k] != Instruction::kNone; ++k) {
    if (k != instruction.joined) *next++ = instruction.inputs[k];
  }
  return inputs;
}

Layout<1> Fused::layout_of(const Instruction& instruction) const {
  Layout<1> layout;
  layout.count = count;
  layout.rank = instruction.rank;
  for (int axis = 0; axis < instruction.rank; ++axis) {
    layout.sizes[axis] = axes[instruction.first_axis + axis].size;
    layout.strides[0][axis] = axes[instruction.first_axis + axis].stride;
  }
  return layout;
}

Walk SumShape::walk_on_gpu() const {
  constexpr int kFewestSteps = 4;
  const auto bits_for = [](int64_t threads, int most) {
    return static_cast<int>(std::bit_width<uint64_t>(std::clamp<int64_t>(threads, 1, most) - 1));
  };
  const int column_bits = bits_for(inner, cuda::kWarp);
  return {.outer = outer,
          .length = length,
          .inner = inner,
          .part_length = part_length,
          .strips = Divider::by(ceil_div(inner, 1 << column_bits)),
          .parts = Divider::by(parts()),
          .column_bits = column_bits,
          .depth_bits = bits_for(part_length / kFewestSteps, Walk::kThreads >> column_bits)};
}

Walk Fused::walk_on_gpu(int64_t steps) const {
  if (sums > 0) return sum_shape.walk_on_gpu();
  Walk walk = SumShape{1, count, 1, Walk::kThreads * steps}.walk_on_gpu();
  walk.depth_bits = std::countr_zero<unsigned>(Walk::kThreads);
  return walk;
}

void Sum::write_program(Fused& program, bool is_for_gpu) const {
  program.start(shape.outer * shape.length * shape.inner);
  program.sum_shape = shape.simplest();
  const Layout<1> dense = Layout<1>::dense(program.count);
  uint8_t terms = program.add_load(from, 1, dense);
  if (summand.function != Summand::kNoFunction) {
    Instruction map(Opcode::Map, from, from, summand.function);
    map.inputs[0] = terms;
    if (map_types(summand.function, from).inputs > 1)
      map.inputs[1] = program.add_load(from, 2, dense);
    terms = program.add(map);
  }
  program.add_sum(summand.squares != 0 ? Opcode::SumOfSquares : Opcode::Sum, terms, 0, to, divisor);
  program.finish(is_for_gpu);
}

}  // namespace reel::detail
