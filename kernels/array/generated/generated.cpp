// An operand's offset is linear in the index i and in its quotients by the sizes of the operand's
// trailing axes. So each distinct quotient is found once, and no remainder is needed:
//
//   [rows, n] with strides (p, 1):   i + (p - n) * (i / n)
#include "kernels/array/generated/generated.h"

#include "core/cuda/generated.h"

namespace reel::detail {
namespace {

class LoopWriter {
 public:
  /// The addresses may be missing if only the source is wanted.
  LoopWriter(const GeneratedLoop& loop, const Walk& walk, std::span<void* const> addresses)
      : program_(loop.program), is_aligned_(loop.is_aligned != 0), addresses_(addresses) {
    start_ = join("const Walk walk = ", words.add("Walk", walk), ";\n");
    index_type_ = is_small() ? "int32_t" : "int64_t";
    for (int i = 0; i < program_.size; ++i) add(program_.instructions[i], i);
  }

  ParameterWords words;

  // More loads in flight hide the memory's latency, but each copy of the body takes registers.
  int elements_at_once() const {
    constexpr int kLongProgram = 32;
    const int by_loads = loads_ <= 3 ? 4 : loads_ <= 6 ? 2 : 1;
    return program_.size > kLongProgram ? std::max(1, by_loads / 2) : by_loads;
  }

  std::string source() const {
    return kernel_source(
        std::to_string(Walk::kThreads), words,
        join("using Index = ", index_type_, ";\nconstexpr int kAtOnce = ", elements_at_once(),
             ";\n", start_, "const Walker walker = Walker::",
             program_.sums > 0 ? "of(walk, cuda::block_index())" : "without_sums(walk)", ";\n",
             "struct Loaded {", fields_, " };\nwalker.for_each<Index, kAtOnce>([&](Index i) {\n",
             quotients_, "  Loaded loaded;\n", loading_,
             "  return loaded;\n}, [&](Index i, const Loaded& loaded) {\n", quotients_, body_,
             "});\n", after_));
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

  std::string address_of(const Instruction& each, std::string_view type) {
    const void* address = addresses_.empty() ? nullptr : addresses_[each.operand];
    return words.add(join(type, '*'), reinterpret_cast<uintptr_t>(address));
  }

  std::string quotient_by(int64_t divisor) {
    if (divisor == 1) return "i";
    const auto number = std::ranges::find(divisors_, divisor) - divisors_.begin();
    if (number == std::ssize(divisors_)) {
      divisors_.push_back(divisor);
      quotients_ += join("  [[maybe_unused]] const Index q", number, " = ",
                         words.add("Divider", Divider::by(divisor)), ".divide(i);\n");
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
        if (factor != 1) terms += join(" * ", words.add(wrapping, factor));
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
      start_ += join("const auto ", name, " = ", words.add(type, program_.constants[each.function]),
                     ";\n");
    } else if (each.opcode == Opcode::Load) {
      const std::string array = address_of(each, join("const ", stored)), offset = offset_of(each);
      if (offset.empty()) {
        start_ += join("const auto ", name, " = ", as(type, array + "[0]"), ";\n");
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
      start_ += join("double ", name, " = 0;\n");
      body_ += join("  ", name, " += ", term, each.opcode == Opcode::Sum ? "" : join(" * ", term),
                    ";\n");
      after_ += join("walker.put_sum(walk, ", name, ", ",
                     words.add("double", program_.constants[each.function]), ", ", sums,
                     ", DType::", each.result(), ");\n");
    } else if (each.opcode == Opcode::Cast) {
      body_ += join("  const auto ", name, " = convert<", type, ">(", input, ");\n");
    } else {
      std::vector<std::string> inputs;
      for (int k = 0; k < kMaxMapInputs && each.inputs[k] != Instruction::kNone; ++k)
        inputs.push_back(value_name(each.inputs[k]));
      body_ +=
          join("  const auto ", name, " = ", call_of(each.function, each.dtype(), inputs), ";\n");
    }
  }

  const Fused& program_;
  bool is_aligned_;
  std::span<void* const> addresses_;
  std::string index_type_, start_, fields_, quotients_, loading_, body_, after_;
  std::vector<int64_t> divisors_;
  int loads_ = 0;
};

}  // namespace

std::string value_name(int number) { return join('v', number); }

const char* type_name(DType dtype) {
  constexpr const char* kNames[] = {"bool",   "int32_t",        "int64_t",        "float",
                                    "double", "Complex<float>", "Complex<double>"};
  return kNames[static_cast<int>(dtype)];
}

std::string call_of(int function, DType dtype, const std::vector<std::string>& inputs) {
  std::string call = join("/* ", MapFunctions::kNames[function], " */ MapFunctions::At<", function,
                          ">::value<", type_name(dtype), ">(");
  for (const std::string& input : inputs)
    call += join(input, &input != &inputs.back() ? ", " : ")");
  return call;
}

std::string kernel_source(const std::string& bounds, const ParameterWords& words,
                          const std::string& body) {
  return join("namespace reel::detail {\nextern \"C\" __global__ void __launch_bounds__(", bounds,
              ") generated(const __grid_constant__ Words<", words.all().size(), "> p) {\n", body,
              "}\n}\n");
}

std::string GeneratedLoop::source() const { return LoopWriter(*this, {}, {}).source(); }

void GeneratedLoop::cuda(const Operands& /*operands*/, Rows<Row> rows, Stream stream) const {
  // A thread takes several turns only once there are blocks enough to fill the GPU twice.
  constexpr int64_t kMostTurns = 4;
  const int64_t at_once = LoopWriter(*this, {}, {}).elements_at_once(),
                spare = program.count / (Walk::kThreads * cuda::filling_blocks);
  const int64_t steps =
      spare < at_once ? 1 : at_once * std::clamp<int64_t>(spare / (2 * at_once), 1, kMostTurns);
  const Walk walk = program.walk_on_gpu(steps);

  const LoopWriter writer(*this, walk, {rows.list.addresses, static_cast<size_t>(rows.list.size)});
  cuda::Grid grid = cuda::grid_for(walk.threads(), Walk::kThreads);
  grid.shared_bytes = program.sums > 0 ? Walk::kThreads * sizeof(double) : 0;
  cuda::start_generated(kernel, grid, stream, writer.words.all().data());
}

}  // namespace reel::detail
