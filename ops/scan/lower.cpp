// Runs the commands on symbols: each element of a buffer holds the name of an element of a value.
// So views, slices and joins cost nothing until some arithmetic reads them, and then one move.
#include <map>

#include "core/launch/copy_kernel.h"
#include "core/program/uses.h"
#include "core/tensor/copy.h"
#include "kernels/array/fused/fused.h"
#include "kernels/linear/gemm/gemm.h"
#include "ops/arguments.h"
#include "ops/scan/graph.h"
#include "ops/scan/steps.h"

namespace reel::detail {
namespace {

struct CannotLower {};

class Lowering {
 public:
  explicit Lowering(const Steps& steps) : steps_(steps), buffers_(steps.program.buffers.size()) {
    const LoopTensors& given = steps.tensors;
    for (size_t i = 0; i < given.inputs.size(); ++i)
      define(steps.program.arguments[i], add_input(Kind::Input, given.inputs[i], true));
    std::vector<int> states;
    for (size_t i = 0; i < given.states.size(); ++i)
      define(steps.state(i), states.emplace_back(add_input(Kind::State, given.states[i], false)));
    for (const Command* command : steps.commands) add_command(*command);

    for (size_t i = 0; i < given.outputs.size(); ++i)
      add_port(CellPort::Role::Output, read(steps.program.results[i]), given.outputs[i], true);
    for (size_t i = 0; i < states.size(); ++i) {
      int next = read(steps.next_state(i));
      // States advance one after another, so none may take another's place directly.
      if (graph.values[next].kind == Kind::State) next = add_move(all_of(next));
      graph.values[states[i]].inputs[0] = next;
      add_port(CellPort::Role::FinalState, states[i], given.final_states[i], false);
    }
    for (const BufferAccess& term : steps.terms) {
      int value = read(term);
      if (CellValue product = graph.values[value];
          product.is_transposed != 0 && product.outer == 1) {
        product.is_summed = 1;
        value = add(product);
      }
      graph.add_port({CellPort::Role::Total, value, layout_of(term)}, {});
    }
  }

  CellGraph graph;

 private:
  using Kind = CellValue::Kind;
  // A command on more than this is not worth taking apart.
  static constexpr int64_t kMostElements = 1 << 18;

  struct Contents {
    DType dtype = DType::Bool;
    CellElements elements;
  };

  static void require(bool condition) {
    if (!condition) throw CannotLower();
  }

  int add(const CellValue& value, CellElements picked = {}) {
    require(value.count > 0 && value.count <= kMostElements && !is_complex(value.dtype));
    bool is_recurrent = value.kind == Kind::State;
    for (const int input : value.inputs)
      is_recurrent |= input != CellValue::kNone && is_recurrent_[input];
    for (const CellElement element : picked) is_recurrent |= is_recurrent_[element.value];
    is_recurrent_.push_back(is_recurrent);
    return graph.add(value, std::move(picked));
  }

  int add_port(CellPort::Role role, int value, const Tensor& tensor, bool is_sequence) {
    if (!is_sequence)
      return graph.add_port({role, value, {tensor.shape(), {tensor.strides()}}}, tensor);
    return graph.add_port({role,
                           value,
                           {without_axis(tensor.shape(), 0), {without_axis(tensor.strides(), 0)}},
                           tensor.strides()[0]},
                          tensor);
  }

  int add_input(Kind kind, const Tensor& tensor, bool is_sequence) {
    const int port =
        add_port(CellPort::Role::Input, static_cast<int>(graph.values.size()), tensor, is_sequence);
    return add({.kind = kind,
                .dtype = tensor.dtype(),
                .count = graph.ports[port].layout.count,
                .port = port});
  }

  int add_number(DType dtype, int64_t count, const Constant& number) {
    const auto [known, is_new] = numbers_.try_emplace({dtype, count, number.bits[0]});
    if (is_new)
      known->second = add({.kind = Kind::Number, .dtype = dtype, .count = count, .number = number});
    return known->second;
  }

  int add_move(const CellElements& elements) {
    const auto [known, is_new] = moves_.try_emplace(elements);
    if (is_new)
      known->second = add({.kind = Kind::Move,
                           .dtype = graph.values[elements[0].value].dtype,
                           .count = std::ssize(elements)},
                          elements);
    return known->second;
  }

  CellElements all_of(int value) const {
    CellElements elements(graph.values[value].count);
    for (int i = 0; i < std::ssize(elements); ++i) elements[i] = {value, i};
    return elements;
  }

  template <class Visit>
  void for_each_element(const BufferAccess& use, const Layout<1>& layout, Visit visit) {
    Contents& contents = buffers_[use.buffer];
    const int64_t size = steps_.program.buffers[use.buffer].bytes / size_of(use.dtype);
    require(layout.count > 0 && std::max(layout.count, size) <= kMostElements &&
            (contents.elements.empty() || contents.dtype == use.dtype));
    contents.dtype = use.dtype;
    contents.elements.resize(size);
    CellElement* first = contents.elements.data() + use.byte_offset / size_of(use.dtype);
    layout.for_each_run(0, layout.count, [&](const auto& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) visit(first[at[0] + i * layout.inner_stride(0)]);
    });
  }

  void write(const BufferAccess& use, const Layout<1>& layout, const CellElements& elements) {
    for_each_element(use, layout,
                     [next = elements.begin()](CellElement& place) mutable { place = *next++; });
  }
  void define(const BufferAccess& use, int value) {
    write(use, Layout<1>::dense(graph.values[value].count), all_of(value));
  }

  bool is_constant(const BufferAccess& use) const { return steps_.memory[use.buffer].defined(); }

  Tensor constant_at(const BufferAccess& use, const Layout<1>& layout) const {
    return view_into(steps_.memory[use.buffer], layout.shape(), layout.strides_of(0),
                     use.byte_offset, use.dtype);
  }

  CellElements elements_at(const BufferAccess& use, const Layout<1>& layout) {
    if (is_constant(use)) return all_of(read(use, layout));
    CellElements elements;
    for_each_element(use, layout, [&](CellElement element) {
      require(element.value != CellValue::kNone);
      elements.push_back(element);
    });
    return elements;
  }

  int read(const BufferAccess& use) { return read(use, layout_of(use)); }
  int read(const BufferAccess& use, const Layout<1>& layout) {
    if (!is_constant(use)) {
      const CellElements elements = elements_at(use, layout);
      return elements == all_of(elements[0].value) ? elements[0].value : add_move(elements);
    }
    const auto key = std::tuple(use.buffer, use.byte_offset, use.dtype, layout);
    const auto known = std::ranges::find(constants_, key, &decltype(constants_)::value_type::first);
    if (known != constants_.end()) return known->second;
    return constants_.emplace_back(key, add_input(Kind::Input, constant_at(use, layout), false))
        .second;
  }

  int add_map(int function, DType dtype, std::array<int, kMaxMapInputs> inputs) {
    require(!is_complex(dtype));
    CellValue value{.kind = Kind::Map,
                    .dtype = map_types(function, dtype).result,
                    .count = graph.values[inputs[0]].count,
                    .function = function,
                    .own_type = dtype};
    // A slope that does not depend on the state can leave the loop.
    if (is_gradient_times_slope(function) && is_recurrent_[inputs[0]] &&
        !is_recurrent_[inputs[1]]) {
      inputs[1] = add_map(function, dtype,
                          {add_number(dtype, value.count, make_constant("scan", 1, dtype)),
                           inputs[1], CellValue::kNone, CellValue::kNone});
      value.function = MapFunctions::index_of<fn::Chain>();
    }
    std::ranges::copy(inputs, value.inputs);
    return add(value);
  }

  // The others divide or choose, which keeps them in range where their slope alone is not.
  static bool is_gradient_times_slope(int function) {
    const auto is_of = [&]<class... Functions>(FunctionList<Functions...>) {
      return ((function == MapFunctions::index_of<fn::Gradient<Functions>>()) || ...);
    };
    return is_unary_gradient(function) &&
           !is_of(FunctionList<fn::Relu, fn::Log, fn::Log10, fn::Log2, fn::Log1p, fn::Atan>());
  }

  void add_command(const Command& command) {
    const std::vector<BufferAccess>& uses = command.accesses;
    if (!command.must_run() && std::ranges::none_of(uses, [](const BufferAccess& use) {
          return use.writes() && layout_of(use).count > 0;
        }))
      return;
    std::array<int, kMaxMapInputs> inputs{CellValue::kNone, CellValue::kNone, CellValue::kNone,
                                          CellValue::kNone};
    if (const Map* map = command.as<Map>()) {
      const MapTypes& types = map_types(map->function, map->dtype);
      for (int k = 0; k < types.inputs; ++k) {
        inputs[k] = uses[1 + k].buffer != kNoBuffer
                        ? read(uses[1 + k], map->layout.of(k))
                        : add_number(types.input[k], map->layout.count, map->constants[k]);
      }
      define(uses[0], add_map(map->function, map->dtype, inputs));
    } else if (const Copy* copy = command.as<Copy>()) {
      require(copy->to == uses[0].dtype && copy->from == uses[1].dtype);
      if (copy->to == copy->from)
        return write(uses[0], copy->layout.of(0), elements_at(uses[1], copy->layout.of(1)));
      CellValue cast{.kind = Kind::Cast, .dtype = copy->to, .count = copy->layout.count};
      cast.inputs[0] = read(uses[1], copy->layout.of(1));
      write(uses[0], copy->layout.of(0), all_of(add(cast)));
    } else if (const Fill* fill = command.as<Fill>()) {
      write(uses[0], fill->layout,
            CellElements(std::min(fill->layout.count, kMostElements),
                         {add_number(uses[0].dtype, 1, fill->value), 0}));
    } else if (const Sum* sum = command.as<Sum>()) {
      const SumShape shape = sum->shape.simplest();
      require(shape.parts() == 1 && sum->from == uses[1].dtype);
      inputs[0] = read(uses[1]);
      if (uses[2].buffer != kNoBuffer) inputs[1] = read(uses[2]);
      int terms = sum->summand.function != Summand::kNoFunction
                      ? add_map(sum->summand.function, sum->from, inputs)
                      : inputs[0];
      if (sum->summand.squares != 0) terms = add_square_in_double(terms);
      CellValue total{.kind = Kind::Sum,
                      .dtype = sum->to,
                      .count = shape.sums(),
                      .outer = shape.outer,
                      .length = shape.length,
                      .inner = shape.inner,
                      .number = {{std::bit_cast<uint64_t>(sum->divisor), 0}}};
      total.inputs[0] = terms;
      define(uses[0], add(total));
    } else {
      require(command.as<Gemm>() != nullptr);
      add_product(*command.as<Gemm>(), uses);
    }
  }

  int add_square_in_double(int value) {
    CellValue wide{.kind = Kind::Cast, .dtype = DType::Float64, .count = graph.values[value].count};
    wide.inputs[0] = value;
    return add_map(MapFunctions::index_of<fn::Square>(), DType::Float64,
                   {add(wide), CellValue::kNone, CellValue::kNone, CellValue::kNone});
  }

  void add_product(const Gemm& gemm, const std::vector<BufferAccess>& uses) {
    const GemmShape& shape = gemm.shape;
    const auto matrices = [&](int operand, int64_t rows, int64_t row_stride, int64_t columns,
                              int64_t column_stride) {
      const Shape sizes = shape.batches.shape(), strides = shape.batches.strides_of(operand);
      return Layout<1>(with_axis(with_axis(sizes, -1, rows), -1, columns),
                       {with_axis(with_axis(strides, -1, row_stride), -1, column_stride)});
    };
    // That is how a weight's gradient comes. With one row or one column it is a matter of view.
    const bool is_transposed = !is_constant(uses[1]) && !is_constant(uses[2]) &&
                               (!shape.a.is_row_major() || shape.rows == 1 || shape.depth == 1);
    CellValue product{.kind = Kind::Product,
                      .dtype = gemm.dtype,
                      .count = gemm.count(),
                      .is_transposed = is_transposed ? 1 : 0,
                      .outer = shape.batches.count,
                      .rows = shape.rows,
                      .length = shape.depth,
                      .inner = shape.columns,
                      .gradient = gemm.gradient == GradientFactor::A ? CellValue::Gradient::First
                                  : gemm.gradient == GradientFactor::B
                                      ? CellValue::Gradient::Second
                                      : CellValue::Gradient::Neither};
    product.inputs[0] = read(
        uses[1], is_transposed ? matrices(0, shape.depth, shape.a.column, shape.rows, shape.a.row)
                               : matrices(0, shape.rows, shape.a.row, shape.depth, shape.a.column));
    const Layout<1> right = matrices(1, shape.depth, shape.b.row, shape.columns, shape.b.column);
    if (is_constant(uses[2]) && steps_.program.device.is_cuda()) {
      product.inputs[1] = add_input(Kind::Input, dense(constant_at(uses[2], right)), false);
      graph.values.back().stays_in_memory = 1;
    } else {
      product.inputs[1] = read(uses[2], right);
    }
    write(uses[0], matrices(2, shape.rows, shape.c_row, shape.columns, 1), all_of(add(product)));
  }

  const Steps& steps_;
  std::vector<Contents> buffers_;
  std::vector<bool> is_recurrent_;  // by value
  std::map<std::tuple<DType, int64_t, uint64_t>, int> numbers_;
  std::map<CellElements, int> moves_;
  std::vector<std::pair<std::tuple<int, int64_t, DType, Layout<1>>, int>> constants_;
};

}  // namespace

std::optional<CellGraph> lower(const Steps& steps) try {
  return Lowering(steps).graph;
} catch (const CannotLower&) {
  return {};
}

}  // namespace reel::detail
