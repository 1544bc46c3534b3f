// A block takes one group of rows through all of time, with every value in registers. Only what a
// move, a sum or a product reads passes through shared memory, so an elementwise cell is a thread
// for each lane, and has no barrier.
#include "kernels/array/scan/gpu_source.h"

#include "core/cuda/generated.h"
#include "kernels/array/generated/generated.h"

namespace reel::detail {
namespace {

class CellWriter {
 public:
  CellWriter(const CellCode& code, std::span<void* const> addresses)
      : code_(code), is_shared_(code.values.size()) {
    bool mixes = false;
    for (const CellValue& value : code.values) {
      if (value.stays_in_memory == 0) widest_ = std::max(widest_, value.count);
      if (!mixes_lanes(value)) continue;
      mixes = true;
      for (const int source : code.sources_of(value))
        is_shared_[source] = code.values[source].stays_in_memory == 0;
    }
    threads = static_cast<int>(std::min(round_up(widest_, cuda::kWarp), kMostThreads));
    // Inputs are fetched this many steps early, since a short step takes less time than a load.
    lookahead_ = !mixes && widest_ <= kMostThreads && code.values.size() <= 128 ? 4 : 1;

    start_ = join("const int64_t steps = ", words.add("int64_t", code.steps), ";\n");
    for (size_t port = 0; port < code.ports.size(); ++port)
      add_port(port, addresses.empty() ? nullptr : addresses[port]);
    for (int number = 0; number < std::ssize(code.values); ++number) add_value(number);
    for (size_t port = 0; port < code.ports.size(); ++port) add_results(port);
    for (int number = 0; number < std::ssize(code.values); ++number) {
      if (code.values[number].kind == Kind::State)
        step_ += join(value_name(number), " = ", value_name(code.values[number].inputs[0]), ";\n");
    }
    if (mixes) step_ += "__syncthreads();\n";
  }

  bool fits() const {
    constexpr int64_t kMostForThread = 16, kMostValues = 1000, kMostBlocks = 500, kMostWords = 512;
    return widest_ <= kMostForThread * kMostThreads && shared_bytes <= cuda::kMostSharedBytes &&
           code_.values.size() <= kMostValues && code_.blocks.size() <= kMostBlocks &&
           words.all().size() <= kMostWords && code_.groups <= cuda::kMaxBlocks;
  }

  std::string source() const {
    // There are few blocks, so each may take all the registers that it can use.
    return kernel_source(
        join(threads, ", 1"), words,
        join("using Block = CellBlock<", threads, ">;\nconstexpr int kAhead = ", lookahead_, ";\n",
             start_,
             "REEL_UNROLL_BY(1)\nfor (int64_t first = 0; first < steps; first += kAhead) {\n"
             "REEL_UNROLL\nfor (int turn = 0; turn < kAhead; ++turn) {\nconst int64_t t = first + "
             "turn;\n"
             "if (t >= steps) break;\n",
             step_, "}\n}\n", end_));
  }

  int threads = 0;
  int64_t shared_bytes = 0;
  ParameterWords words;

 private:
  using Kind = CellValue::Kind;
  static constexpr int64_t kMostThreads = 512;

  static bool mixes_lanes(const CellValue& value) { return value.kind >= Kind::Move; }
  static std::string spread(int64_t count, const std::string& element) {
    return join("Block::spread<", count, ">([&](int slot, int i) { return ", element, "; })");
  }
  static std::string each(int64_t count, const std::string& statement) {
    return join("Block::each<", count, ">([&](int slot, int i) { ", statement, "; });\n");
  }
  static std::string element_of(int value) { return join(value_name(value), ".at[slot]"); }

  // Defines each element's address at the first step, and the distance to the next.
  void add_port(size_t number, const void* address) {
    const CellPort& port = code_.ports[number];
    const CellValue& value = code_.values[port.value];
    const bool is_input = port.role == CellPort::Role::Input;
    const std::string pointer =
        join(is_input ? "const " : "",
             port.role == CellPort::Role::Total ? "double" : type_name(value.dtype), '*');
    std::string place = words.add(pointer, reinterpret_cast<uintptr_t>(address));
    place += join(" + cuda::block_index() * ", words.add("int64_t", port.group_step));
    if (value.stays_in_memory != 0 && is_input) {
      start_ += join("const auto s", port.value, " = ", place, ";\n");
      return;
    }
    int64_t inner = 1;
    for (int64_t axis = port.layout.rank - 1; axis >= 0; inner *= port.layout.sizes[axis--])
      place += join(" + i / ", inner, " % ", port.layout.sizes[axis], " * ",
                    words.add("int64_t", port.layout.strides[0][axis]));
    start_ += join("const auto a", number, " = ", spread(value.count, place), ";\n");
    if (port.step != 0 || port.role == CellPort::Role::Output)
      start_ += join("const int64_t step", number, " = ", words.add("int64_t", port.step), ";\n");
  }

  void add_value(int number) {
    const CellValue& value = code_.values[number];
    if (value.stays_in_memory != 0) return;
    const std::string name = value_name(number);
    const char* type = type_name(value.dtype);
    if (value.kind == Kind::Number) {
      start_ += join("const auto ", name, " = ", spread(value.count, words.add(type, value.number)),
                     ";\n");
    } else if (value.kind == Kind::State || code_.is_invariant(value)) {
      start_ += join("auto ", name, " = ", spread(value.count, join("*a", value.port, ".at[slot]")),
                     ";\n");
    } else if (value.kind == Kind::Input) {
      start_ += join(
          "const auto load", number, " = [&](int64_t t) { return ",
          spread(value.count,
                 join('a', value.port, ".at[slot][std::min(t, steps - 1) * step", value.port, ']')),
          "; };\n", "decltype(load", number, "(0)) coming", number,
          "[kAhead];\nREEL_UNROLL\n"
          "for (int t = 0; t < kAhead; ++t) coming",
          number, "[t] = load", number, "(t);\n");
      step_ += join("const auto ", name, " = coming", number, "[turn];\ncoming", number,
                    "[turn] = load", number, "(t + kAhead);\n");
    } else {
      const auto is_pending = [&](int source) {
        return source >= first_pending_ && is_shared_[source];
      };
      if (mixes_lanes(value) && std::ranges::any_of(code_.sources_of(value), is_pending)) {
        step_ += "__syncthreads();\n";
        first_pending_ = number;
      }
      step_ += join("const auto ", name, " = ", spread(value.count, formula_of(value)), ";\n");
    }
    if (!is_shared_[number]) return;
    start_ += join("const auto s", number, " = reinterpret_cast<", type,
                   "*>(cuda::shared<char>() + ", shared_bytes, ");\n");
    step_ += each(value.count, join('s', number, "[i] = ", element_of(number)));
    shared_bytes += round_up(value.count * size_of(value.dtype), 16);
  }

  std::string formula_of(const CellValue& value) {
    const char* type = type_name(value.dtype);
    const int64_t inner = value.inner, length = value.length;
    if (value.kind == Kind::Cast)
      return join("convert<", type, ">(", element_of(value.inputs[0]), ')');
    if (value.kind == Kind::Map) {
      std::vector<std::string> inputs;
      for (const int source : code_.sources_of(value)) inputs.push_back(element_of(source));
      return call_of(value.function, value.own_type, inputs);
    }
    if (value.kind == Kind::Sum) {
      const std::string sum = join("sum_of_run<", length, ">(s", value.inputs[0], " + i / ", inner,
                                   " * ", length * inner, " + i % ", inner, ", ", inner, ')');
      return join(
          type, '(', sum,
          value.number.as<double>() == 1 ? "" : join(" / ", words.add("double", value.number)),
          ')');
    }
    if (value.kind == Kind::Product) {
      const bool is_transposed = value.is_transposed != 0;
      const std::string matrix = join("i / ", value.rows * inner);
      std::string a = join('s', value.inputs[0], " + ", matrix, " * ", value.rows * length,
                           " + i / ", inner, " % ", value.rows, " * ", is_transposed ? 1 : length,
                           ", ", is_transposed ? value.rows : 1);
      std::string b = join('s', value.inputs[1], " + ", matrix, " * ", length * inner, " + i % ",
                           inner, ", ", inner);
      if (value.gradient == CellValue::Gradient::Second) std::swap(a, b);
      return join("dot_of_runs<", length, ", ", type, ">(", a, ", ", b,
                  value.gradient == CellValue::Gradient::Neither ? ", false)" : ", true)");
    }
    // Which element it takes is the same at every step, so the compiler finds that only once.
    std::string choice;
    for (const MoveBlock& block : code_.blocks_of(value)) {
      const std::string row = join("(i - ", block.to, ") / ", block.to_row),
                        column = join("(i - ", block.to, ") % ", block.to_row);
      if (&block != &code_.blocks_of(value).back())
        choice += join("i >= ", block.to, " && ", row, " < ", block.rows, " && ", column, " < ",
                       block.width, " ? ");
      choice += join('s', block.source, " + (", block.from, " + ", row, " * ", block.from_row,
                     " + ", column, " * ", block.from_step, ')');
      if (&block != &code_.blocks_of(value).back()) choice += " : ";
    }
    return join("*(", choice, ')');
  }

  void add_results(size_t number) {
    const CellPort& port = code_.ports[number];
    const int64_t count = port.layout.count;
    const std::string place = join('a', number, ".at[slot]"), element = element_of(port.value),
                      total = join("total", number);
    if (port.role == CellPort::Role::Output)
      step_ += each(count, join(place, "[t * step", number, "] = ", element));
    if (port.role == CellPort::Role::FinalState)
      end_ += each(count, join('*', place, " = ", element));
    if (port.role != CellPort::Role::Total) return;
    start_ += join("auto ", total, " = ", spread(count, "0.0"), ";\n");
    step_ += each(count, join(total, ".at[slot] += ", element));
    end_ += each(count, join('*', place, " = ", total, ".at[slot]"));
  }

  const CellCode& code_;
  std::vector<bool> is_shared_;  // by value
  int64_t widest_ = 1;
  int lookahead_ = 1;
  int first_pending_ = 0;  // the values from here on have been shared since the last barrier
  std::string start_, step_, end_;
};

}  // namespace

std::optional<std::string> source_of_cell(const CellCode& code) {
  const CellWriter writer(code, {});
  return writer.fits() ? std::optional(writer.source()) : std::nullopt;
}

void start_cell(const CellCode& code, uintptr_t kernel, std::span<void* const> addresses,
                Stream stream) {
  const CellWriter writer(code, addresses);
  cuda::start_generated(kernel, {code.groups, writer.threads, writer.shared_bytes}, stream,
                        writer.words.all().data());
}

}  // namespace reel::detail
