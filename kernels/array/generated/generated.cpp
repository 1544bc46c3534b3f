// An operand's offset is linear in the index i and in its quotients by the sizes of the operand's
// trailing axes. So each distinct quotient is found once, and no remainder is needed:
//
//   [rows, n] with strides (p, 1):   i + (p - n) * (i / n)
#include "kernels/array/generated/generated.h"

#include "core/cuda/generated.h"

namespace reel::detail {
namespace {

// Writes the source and its parameter's words side by side, so that the two cannot disagree.
class LoopWriter {
 public:
  /// The addresses may be missing if only the source is wanted.
  LoopWriter(const GeneratedLoop& loop, std::span<void* const> addresses)
      : program_(loop.program), is_aligned_(loop.is_aligned != 0), addresses_(addresses) {
    index_type_ = is_small() ? "int32_t" : "int64_t";
    for (int i = 0; i < program_.size; ++i) add(program_.instructions[i], i);
  }

  const std::vector<uint64_t>& words() const { return words_; }

  // More loads in flight hide the memory's latency, but each copy of the body takes registers.
  int elements_at_once() const {
    constexpr int kLongProgram = 32;
    const int by_loads = loads_ <= 3 ? 4 : loads_ <= 6 ? 2 : 1;
    return program_.size > kLongProgram ? std::max(1, by_loads / 2) : by_loads;
  }

  std::string source() const {
    return join(
        "namespace reel::detail {\n"
        "extern \"C\" __global__ void __launch_bounds__(Walk::kThreads) generated(\n"
        "    const __grid_constant__ LoopParameter<",
        words_.size(),
        "> p) {\n"
        "using Index = ",
        index_type_,
        ";\n"
        "constexpr int kAtOnce = ",
        elements_at_once(),
        ";\n"
        "const Walker walker = Walker::",
        program_.sums > 0 ? "of(p.walk, cuda::block_index())" : "without_sums(p.walk)", ";\n",
        before_, "struct Loaded {", fields_,
        " };\n"
        "walker.for_each<Index, kAtOnce>([&](Index i) {\n",
        quotients_, "  Loaded loaded;\n", loading_,
        "  return loaded;\n"
        "}, [&](Index i, const Loaded& loaded) {\n",
        quotients_, body_, "});\n", after_, "}\n}\n");
  }

 private:
  // Whether every index and offset fits 32 bits, with room for a step past the end.
  bool is_small() const {
    constexpr int64_t kMost = Divider::kMostSmall / 8;
    for (int i = 0; i < program_.size; ++i) {
      const Instruction& each = program_.instructions[i];
      int64_t reach = 0;
      for (const auto [size, stride] : std::span(program_.axes + each.first_axis, each.rank))
        reach += (size - 1) * std::abs(stride);
      if (reach > kMost) return false;
    }
    return program_.count <= kMost;
  }

  template <class T>
  std::string argument(std::string_view type, const T& value) {
    const size_t first = words_.size();
    words_.resize(first + sizeof(T) / sizeof(uint64_t));
    std::memcpy(&words_[first], &value, sizeof(T));
    return join("p.get<", type, ">(", first, ')');
  }

  std::string address_of(const Instruction& each, std::string_view type) {
    const void* address = addresses_.empty() ? nullptr : addresses_[each.operand];
    return argument(join(type, '*'), reinterpret_cast<uintptr_t>(address));
  }

  std::string quotient_by(int64_t divisor) {
    if (divisor == 1) return "i";
    const auto number = std::ranges::find(divisors_, divisor) - divisors_.begin();
    if (number == std::ssize(divisors_)) {
      divisors_.push_back(divisor);
      quotients_ += join("  [[maybe_unused]] const Index q", number, " = ",
                         argument("Divider", Divider::by(divisor)), ".divide(i);\n");
    }
    return join('q', number);
  }

  // Empty if it is the same for all indices. Its terms may wrap around, though their sum cannot.
  std::string offset_of(const Instruction& each) {
    const std::string wrapping = join('u', index_type_);
    std::string terms;
    int64_t inner_count = 1, inner_reach = 0;
    for (int axis = each.rank - 1; axis >= 0; --axis) {
      const auto [size, stride] = program_.axes[each.first_axis + axis];
      if (each.rank == 1 && stride == 1) return "i";
      if (const int64_t factor = stride - inner_reach; factor != 0) {
        terms += join(terms.empty() ? "" : " + ", wrapping, '(', quotient_by(inner_count), ')');
        if (factor != 1) terms += join(" * ", argument(wrapping, factor));
      }
      inner_count *= size;
      inner_reach = size * stride;
    }
    return terms.empty() ? terms : join("Index(", terms, ')');
  }

  void add(const Instruction& each, int number) {
    const std::string name = value_name(number), input = value_name(each.inputs[0]);
    const char* type = type_name(each.result());
    const bool is_one_word = is_aligned_ && each.result() == DType::Complex64;
    const char* stored = is_one_word ? "uint64_t" : type;
    const auto as = [&](const char* to, const std::string& value) {
      return is_one_word ? join("same_bits<", to, ">(", value, ')') : value;
    };
    if (each.opcode == Opcode::Constant) {
      before_ += join("const auto ", name, " = ", argument(type, program_.constants[each.function]),
                      ";\n");
    } else if (each.opcode == Opcode::Load) {
      const std::string array = address_of(each, join("const ", stored)), offset = offset_of(each);
      if (offset.empty()) {
        before_ += join("const auto ", name, " = ", as(type, array + "[0]"), ";\n");
        return;
      }
      ++loads_;
      fields_ += join(' ', stored, ' ', name, ';');
      loading_ += join("  loaded.", name, " = ", array, '[', offset, "];\n");
      body_ += join("  const auto ", name, " = ", as(type, join("loaded.", name)), ";\n");
    } else if (each.opcode == Opcode::Store) {
      const std::string array = address_of(each, stored), offset = offset_of(each);
      body_ +=
          join("  ", array, '[', offset.empty() ? "0" : offset, "] = ", as(stored, input), ";\n");
    } else if (each.is_sum()) {
      const std::string term = join("double(", input, ')'), sums = address_of(each, "void");
      before_ += join("double ", name, " = 0;\n");
      body_ += join("  ", name, " += ", term, each.opcode == Opcode::Sum ? "" : join(" * ", term),
                    ";\n");
      after_ += join("walker.put_sum(p.walk, ", name, ", ",
                     argument("double", program_.constants[each.function]), ", ", sums,
                     ", DType::", each.result(), ");\n");
    } else {
      body_ += join("  ", statement_of(each, number));
    }
  }

  const Fused& program_;
  bool is_aligned_;
  std::span<void* const> addresses_;
  std::string index_type_, before_, fields_, quotients_, loading_, body_, after_;
  std::vector<uint64_t> words_;
  std::vector<int64_t> divisors_;
  int loads_ = 0;
};

}  // namespace

std::string value_name(int instruction) { return join('v', instruction); }

const char* type_name(DType dtype) {
  constexpr const char* kNames[] = {"bool",   "int32_t",        "int64_t",        "float",
                                    "double", "Complex<float>", "Complex<double>"};
  return kNames[static_cast<int>(dtype)];
}

std::string statement_of(const Instruction& instruction, int number) {
  std::string inputs;
  for (const uint8_t input : instruction.inputs) {
    if (input != Instruction::kNone) inputs += join(inputs.empty() ? "" : ", ", value_name(input));
  }
  const std::string head = join("const auto ", value_name(number), " = ");
  if (instruction.opcode == Opcode::Cast)
    return join(head, "convert<", type_name(instruction.result()), ">(", inputs, ");\n");
  return join(head, "MapFunctions::At<", int{instruction.function}, ">::value<",
              type_name(instruction.dtype()), ">(", inputs, ");  // ",
              MapFunctions::kNames[instruction.function], '\n');
}

std::string GeneratedLoop::source() const { return LoopWriter(*this, {}).source(); }

void GeneratedLoop::cuda(const Operands& /*operands*/, Rows<Row> rows, Stream stream) const {
  const LoopWriter writer(*this, {rows.list.addresses, static_cast<size_t>(rows.list.size)});
  // A thread takes several turns only once there are blocks enough to fill the GPU twice.
  constexpr int64_t kMostTurns = 4;
  const int64_t at_once = writer.elements_at_once(),
                spare = program.count / (Walk::kThreads * cuda::filling_blocks);
  const int64_t steps =
      spare < at_once ? 1 : at_once * std::clamp<int64_t>(spare / (2 * at_once), 1, kMostTurns);
  const Walk walk = program.walk_on_gpu(steps);

  std::vector<uint64_t> parameter(sizeof(Walk) / sizeof(uint64_t));
  std::memcpy(parameter.data(), &walk, sizeof(Walk));
  parameter.insert(parameter.end(), writer.words().begin(), writer.words().end());
  cuda::Grid grid = cuda::grid_for(walk.threads(), Walk::kThreads);
  grid.shared_bytes = program.sums > 0 ? Walk::kThreads * sizeof(double) : 0;
  cuda::start_generated(kernel, grid, stream, parameter.data());
}

}  // namespace reel::detail
