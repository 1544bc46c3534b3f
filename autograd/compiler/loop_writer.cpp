// Writes a loop as a fused command. Each output follows its value at once, so that the CPU can
// compute the value in place; the loads that an output would overwrite therefore come first.
#include "autograd/compiler/loop.h"
#include "core/tensor/geometry.h"

namespace reel::detail {

struct Loop::Writer {
  const Loop& loop;
  Fused& program;
  std::vector<const View*> operands;  // inputs and outputs in turn, as Fused::Row has them
  std::vector<uint8_t> numbers;       // by node
  int inputs = 0, outputs = 0;

  Writer(const Loop& source, Fused& target)
      : loop(source), program(target), numbers(source.nodes_.size(), Instruction::kNone) {}

  bool is_within_limits() const {
    int64_t instructions = 0, views = 0, axes = 0, constants = 0, sums = 0;
    for (const Node& node : loop.nodes_) {
      instructions += needs_expanding(node) ? 2 : 1;
      views += node.view != kNone ? 1 : 0;
      axes += node.view != kNone ? loop.view_of(node).layout.rank : 0;
      constants += node.opcode == Opcode::Constant || node.opcode >= Opcode::Sum ? 1 : 0;
      sums += node.opcode >= Opcode::Sum ? 1 : 0;
    }
    return instructions <= Fused::kMostInstructions && views <= Fused::kMostOperands &&
           axes <= Fused::kMostAxes && constants <= Fused::kMostConstants &&
           sums <= Fused::kMostSums;
  }

  bool needs_expanding(const Node& node) const {
    return node.is_output() && loop.nodes_[node.inputs[0]].opcode == Opcode::Constant;
  }

  bool is_overwritten(const Node& load) const {
    return load.opcode == Opcode::Load && std::ranges::any_of(loop.nodes_, [&](const Node& each) {
             return each.opcode == Opcode::Store && each.view == load.view;
           });
  }

  bool write(Device device) {
    if (!is_within_limits()) return false;
    program.start(loop.count_);
    program.sum_shape = loop.sum_shape_.value_or(SumShape());
    std::vector<std::pair<int, const Node*>> waiting;  // the outputs, by their values
    for (size_t i = 0; i < numbers.size(); ++i) {
      const Node& node = loop.nodes_[i];
      if (node.is_output()) waiting.emplace_back(node.inputs[0], &node);
      if (!is_overwritten(node)) continue;
      numbers[i] = add_value(node);
      program.instructions[numbers[i]].is_overwritten = 1;
    }
    std::ranges::sort(waiting);
    auto next = waiting.begin();
    for (int i = 0; i < std::ssize(numbers); ++i) {
      const Node& node = loop.nodes_[i];
      if (!node.is_output() && numbers[i] == Instruction::kNone) numbers[i] = add_value(node);
      for (; next != waiting.end() && next->first == i; ++next) add_output(*next->second);
    }
    return program.finish(device.is_cuda());
  }

  int add_operand(const Node& node) {
    const int operand = node.is_output() ? 2 * outputs++ + 1 : 2 * inputs++;
    operands.resize(2 * std::max(inputs, outputs));
    operands[operand] = &loop.view_of(node);
    return operand;
  }

  uint8_t add_value(const Node& node) {
    if (node.opcode == Opcode::Load)
      return program.add_load(node.result, add_operand(node), loop.view_of(node).layout);
    if (node.opcode == Opcode::Constant)
      return program.add_constant(node.result, {{node.constant[0], node.constant[1]}});
    Instruction instruction(node.opcode, node.result, node.dtype, node.function);
    for (int k = 0; k < kMaxMapInputs && node.inputs[k] != kNone; ++k)
      instruction.inputs[k] = numbers[node.inputs[k]];
    return program.add(instruction);
  }

  void add_output(const Node& node) {
    uint8_t value = numbers[node.inputs[0]];
    if (needs_expanding(node)) {
      Instruction expand(Opcode::Cast, node.dtype, node.dtype);
      expand.inputs[0] = value;
      value = program.add(expand);
    }
    if (node.opcode == Opcode::Store)
      return program.add_store(value, add_operand(node), loop.view_of(node).layout);
    program.add_sum(node.opcode, value, add_operand(node), node.result,
                    std::bit_cast<double>(node.constant[0]));
  }
};

namespace {

// Null for a node that only feeds or saves what the user's ops do.
const char* op_name_of(const Loop& loop, const Loop::Node& node) {
  if (node.opcode == Opcode::Map) return MapFunctions::kNames[node.function];
  if (node.opcode == Opcode::Cast) return node.result != node.dtype ? "cast" : nullptr;
  if (node.opcode == Opcode::SumOfSquares) return "mean_square";
  if (node.opcode == Opcode::Sum)
    return std::bit_cast<double>(node.constant[0]) != 1 ? "mean" : "sum";
  if (node.opcode != Opcode::Store) return nullptr;
  const Loop::Node& value = loop.nodes()[node.inputs[0]];
  if (value.opcode == Opcode::Load) return "copy";
  return op_name_of(loop, value) == nullptr ? "fill" : nullptr;
}

}  // namespace

bool Loop::fits(Device device) const {
  Fused program;
  return Writer(*this, program).write(device);
}

Command Loop::command(Device device) const {
  Command command{&kTypeOf<Fused>, nullptr, std::vector<uint64_t>(ceil_div(sizeof(Fused), 8)), {}};
  Writer writer(*this, *reinterpret_cast<Fused*>(command.parameters.data()));
  writer.write(device);
  command.label = label_;
  command.accesses.resize(writer.operands.size());
  for (size_t i = 0; i < writer.operands.size(); ++i) {
    const View* view = writer.operands[i];
    if (view == nullptr) continue;
    BufferAccess& use = command.accesses[i];
    use = {view->buffer, i % 2 == 0 ? Access::Read : Access::Write, view->dtype, view->byte_offset};
    if (is_dense(view->layout) && view->layout.count == product(shape_, 0, shape_.size())) {
      use.shape = shape_;
      use.strides = contiguous_strides(shape_);
      continue;
    }
    use.shape = view->layout.shape();
    use.strides = view->layout.strides_of(0);
  }

  for (const Node& node : nodes_) {
    const char* name = op_name_of(*this, node);
    if (name == nullptr) continue;
    command.fused_names += (command.name != nullptr ? ", " : "") + std::string(name);
    command.name = command.name != nullptr ? Fused::name() : name;
  }
  if (command.fused_names == command.name) command.fused_names.clear();
  return command;
}

}  // namespace reel::detail
