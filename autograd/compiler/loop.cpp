// Reading commands as loops, and editing those.
#include "autograd/compiler/loop.h"

#include "core/launch/copy_kernel.h"

namespace reel::detail {
namespace {

View view_in(const BufferAccess& use, DType dtype, const Layout<1>& layout) {
  return {use.buffer, dtype, use.byte_offset, layout.count == 1 ? Layout<1>::dense(1) : layout};
}

// A copy of its own goes through a large transpose in tiles, which a loop cannot.
bool is_transpose(const Copy& copy) {
  return copy.layout.count > 4096 &&
         std::max(std::abs(copy.layout.inner_stride(0)), std::abs(copy.layout.inner_stride(1))) > 4;
}

// As a list, which stops growing once it is long.
LabelPath both_labels(const LabelPath& first, const LabelPath& second) {
  constexpr size_t kLongest = 80;
  if (!first || !second) return first ? first : second;
  if (first->size() > kLongest ||
      (", " + *first + ", ").find(", " + *second + ", ") != std::string::npos)
    return first;
  return std::make_shared<const std::string>(*first + ", " + *second);
}

}  // namespace

std::optional<Loop> Loop::of(const Command& command, Device device) {
  const std::vector<BufferAccess>& uses = command.accesses;
  Loop loop;
  loop.label_ = command.label;
  if (const Fused* fused = command.as<Fused>()) return of_program(*fused, command);
  if (const Sum* sum = command.as<Sum>()) {
    Fused program;
    sum->write_program(program, device.is_cuda());
    loop = of_program(program, command);
  } else if (const Map* map = command.as<Map>()) {
    const MapTypes& types = map_types(map->function, map->dtype);
    Node node{Opcode::Map, types.result, map->dtype, map->function};
    for (int k = 0; k < types.inputs; ++k) {
      node.inputs[k] = uses[1 + k].buffer != kNoBuffer
                           ? loop.add_load(uses[1 + k], types.input[k], map->layout.of(k))
                           : loop.add_constant(types.input[k], map->constants[k]);
    }
    loop.add_store(loop.add(node, nullptr), uses[0], Layout<1>::dense(map->layout.count));
  } else if (const Copy* copy = command.as<Copy>(); copy != nullptr && !is_transpose(*copy)) {
    Node cast{Opcode::Cast, copy->to, copy->from};
    cast.inputs[0] = loop.add_load(uses[1], copy->from, copy->layout.of(1));
    loop.add_store(copy->to == copy->from ? cast.inputs[0] : loop.add(cast, nullptr), uses[0],
                   copy->layout.of(0));
  } else if (const Fill* fill = command.as<Fill>()) {
    loop.add_store(loop.add_constant(uses[0].dtype, fill->value), uses[0], fill->layout);
  }
  const auto is_too_wide = [&](const Node& node) {
    return device.is_cuda() && node.result == DType::Complex128;
  };
  if (loop.count_ == 0 || std::ranges::any_of(loop.nodes_, is_too_wide)) return {};
  return loop;
}

Loop Loop::of_program(const Fused& program, const Command& command) {
  Loop loop;
  loop.count_ = program.count;
  loop.shape_ = {program.count};
  loop.label_ = command.label;
  if (program.sums > 0) loop.sum_shape_ = program.sum_shape;
  int numbers[Fused::kMostInstructions];
  for (int i = 0; i < program.size; ++i) {
    const Instruction& each = program.instructions[i];
    Node node{each.opcode, each.result(), each.dtype(),
              each.opcode == Opcode::Map ? each.function : 0};
    for (int k = 0; k < kMaxMapInputs && each.inputs[k] != Instruction::kNone; ++k)
      node.inputs[k] = numbers[each.inputs[k]];
    if (each.opcode == Opcode::Constant || each.is_sum())
      node.constant = std::to_array(program.constants[each.function].bits);
    if (each.opcode != Opcode::Load && !each.is_output()) {
      numbers[i] = loop.add(node, nullptr);
      continue;
    }
    const BufferAccess& use = command.accesses[each.operand];
    const View view = view_in(
        use, each.result(),
        each.is_sum() ? Layout<1>::dense(program.sum_shape.sums()) : program.layout_of(each));
    if (each.opcode == Opcode::Store) loop.shape_ = use.shape;
    numbers[i] = loop.add(node, &view);
  }
  return loop;
}

Loop Loop::blank() const {
  Loop loop;
  loop.count_ = count_;
  loop.shape_ = shape_;
  loop.label_ = label_;
  loop.sum_shape_ = sum_shape_;
  return loop;
}

int Loop::add(Node node, const View* view) {
  if (view != nullptr) {
    node.view = static_cast<int>(std::ranges::find(views_, *view) - views_.begin());
    if (node.view == std::ssize(views_)) views_.push_back(*view);
    const auto store = std::ranges::find_if(nodes_, [&](const Node& each) {
      return each.opcode == Opcode::Store && each.view == node.view;
    });
    if (store != nodes_.end() && node.opcode == Opcode::Load) return store->inputs[0];
    if (store != nodes_.end()) store->inputs[0] = node.inputs[0];
  }
  const auto known = std::ranges::find(nodes_, node);
  if (known != nodes_.end()) return static_cast<int>(known - nodes_.begin());
  nodes_.push_back(node);
  return static_cast<int>(nodes_.size()) - 1;
}

int Loop::add(Node node, const Loop& source) {
  return add(node, node.view != kNone ? &source.view_of(node) : nullptr);
}

int Loop::add_load(const BufferAccess& use, DType dtype, const Layout<1>& layout) {
  const View view = view_in(use, dtype, layout);
  return add({Opcode::Load, dtype, dtype}, &view);
}

int Loop::add_constant(DType dtype, const Constant& value) {
  Node node{Opcode::Constant, dtype, dtype};
  node.constant = std::to_array(value.bits);
  return add(node, nullptr);
}

void Loop::add_store(int value, const BufferAccess& use, const Layout<1>& layout) {
  const View view = view_in(use, use.dtype, layout);
  Node store{Opcode::Store, use.dtype, use.dtype};
  store.inputs[0] = value;
  add(store, &view);
  count_ = layout.count;
  shape_ = use.shape;
}

bool Loop::append(const Loop& later) {
  if (count_ != later.count_ || (sum_shape_ && later.sum_shape_ && sum_shape_ != later.sum_shape_))
    return false;
  for (const Node& second : later.nodes_) {
    if (second.view == kNone) continue;
    const View& view = later.view_of(second);
    for (const Node& first : nodes_) {
      if (first.view == kNone || (!first.is_output() && !second.is_output())) continue;
      const bool has_sum = std::max(first.opcode, second.opcode) >= Opcode::Sum;
      if (view.may_overlap(view_of(first)) && (has_sum || view != view_of(first))) return false;
    }
  }
  if (later.sum_shape_) sum_shape_ = later.sum_shape_;
  label_ = both_labels(label_, later.label_);
  // Values come before outputs, so that no load of the later loop meets one of its own stores.
  std::vector<int> numbers(later.nodes_.size());
  for (const bool takes_outputs : {false, true}) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      Node node = later.nodes_[i];
      if (node.is_output() != takes_outputs) continue;
      for (int& input : node.inputs) input = input != kNone ? numbers[input] : kNone;
      numbers[i] = add(node, later);
    }
  }
  return true;
}

// A store may have been given a value that comes after it, so the outputs are moved to the end.
void Loop::keep_with_inputs(std::vector<bool> is_kept) {
  const int size = static_cast<int>(nodes_.size());
  for (const bool takes_outputs : {true, false}) {
    for (int i = size - 1; i >= 0; --i) {
      if (!is_kept[i] || nodes_[i].is_output() != takes_outputs) continue;
      for (const int input : nodes_[i].inputs) {
        if (input != kNone) is_kept[input] = true;
      }
    }
  }
  std::vector<int> numbers(size), view_numbers(views_.size(), kNone);
  Loop kept = blank();
  kept.sum_shape_.reset();
  for (const bool takes_outputs : {false, true}) {
    for (int i = 0; i < size; ++i) {
      Node node = nodes_[i];
      if (!is_kept[i] || node.is_output() != takes_outputs) continue;
      for (int& input : node.inputs) input = input != kNone ? numbers[input] : kNone;
      if (node.view != kNone && view_numbers[node.view] == kNone) {
        view_numbers[node.view] = static_cast<int>(kept.views_.size());
        kept.views_.push_back(view_of(node));
      }
      if (node.view != kNone) node.view = view_numbers[node.view];
      if (node.opcode >= Opcode::Sum) kept.sum_shape_ = sum_shape_;
      numbers[i] = static_cast<int>(kept.nodes_.size());
      kept.nodes_.push_back(node);
    }
  }
  *this = std::move(kept);
}

}  // namespace reel::detail
