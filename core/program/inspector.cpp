#include "core/program/inspector.h"
#include "core/program/uses.h"

#include <iomanip>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/impl.h"

namespace reel::detail {
namespace {

std::string written_shape(const Command& command) {
  for (const BufferAccess& use : command.accesses) {
    if (use.writes() && is_inexact(use.dtype)) return join(use.shape);
  }
  return {};
}

std::string title_of(const Command& command) {
  return command.fused_names.empty() ? command.name : join("fused(", command.fused_names, ")");
}

// That of its largest operand. Sums in double are small, so a Float32 command shows as such.
std::string dtype_of_work(const Program& program, const Command& command) {
  const auto bytes = [&](const BufferAccess& use) -> int64_t {
    if (use.buffer == kNoBuffer || !is_inexact(use.dtype)) return 0;
    return std::min(program.buffers[use.buffer].bytes, layout_of(use).count * size_of(use.dtype));
  };
  const auto largest = std::ranges::max_element(command.accesses, {}, bytes);
  return largest != command.accesses.end() && bytes(*largest) > 0 ? join(largest->dtype) : "";
}

std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return text;
}

std::string as_dot_text(const std::string& text) {
  std::string escaped;
  for (const char letter : on_one_line(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return escaped;
}

// Breaks a long title into lines.
std::string node_text(const Command& command) {
  constexpr size_t kWidth = 48;
  std::string text = as_dot_text(title_of(command));
  for (size_t at = text.find(' ', kWidth); at != std::string::npos && !command.fused_names.empty();
       at = text.find(' ', at + kWidth))
    text.replace(at, 1, "\\n");
  return command.label ? join(text, "\\nin ", as_dot_text(*command.label)) : text;
}

}  // namespace

std::string to_dot(const Program& program) {
  std::ostringstream out;
  out << "digraph step {\n  node [shape=box, fontname=\"sans-serif\"];\n";
  std::vector<std::vector<std::string>> sources(
      program.buffers.size());  // the nodes that wrote each
  const auto add_tensor = [&](const std::string& node, const std::string& label,
                              const BufferAccess& use) {
    out << "  " << node << " [shape=ellipse, label=\"" << label << "\\n"
        << use.dtype << ' ' << use.shape << "\"];\n";
  };
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    add_tensor(join('a', i), join("argument ", i), program.arguments[i]);
    sources[program.arguments[i].buffer] = {join('a', i)};
  }
  for (size_t index = 0; index < program.commands.size(); ++index) {
    const Command& command = program.commands[index];
    const std::string node = join('c', index);
    out << "  " << node << " [label=\"" << index << ": " << node_text(command) << "\\n"
        << written_shape(command) << "\"];\n";
    std::set<std::string> inputs;
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer) continue;
      auto& writers = sources[use.buffer];
      if (writers.empty() && program.buffers[use.buffer].captured) {
        add_tensor(join('t', use.buffer), "captured", use);
        writers = {join('t', use.buffer)};
      }
      if (use.access != Access::Write || program.buffers[use.buffer].captured)
        inputs.insert(writers.begin(), writers.end());
      if (use.access == Access::Update) writers.clear();
      if (use.writes()) writers.push_back(node);
    }
    for (const std::string& input : inputs) out << "  " << input << " -> " << node << ";\n";
  }
  for (size_t i = 0; i < program.results.size(); ++i) {
    if (program.results[i].buffer == kNoBuffer) continue;
    add_tensor(join('r', i), join("result ", i), program.results[i]);
    for (const std::string& writer : sources[program.results[i].buffer])
      out << "  " << writer << " -> r" << i << ";\n";
  }
  for (const Stretch& stretch : program.stretches) {
    out << "  subgraph cluster" << stretch.first << " { label=\"in " << stretch.slices()
        << " slices\";";
    for (int index = stretch.first; index < stretch.last; ++index) out << " c" << index << ';';
    out << " }\n";
  }
  out << "}\n";
  return out.str();
}

void Inspector::before(int /*command*/) {
  synchronize(program_.device);
  start_ = std::chrono::steady_clock::now();
}

void Inspector::after(int command, std::span<void* const> addresses) {
  synchronize(program_.device);
  seconds_[command] +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const Command& done = program_.commands[command];
  for (size_t i = 0; i < done.accesses.size() && checks_finite_; ++i) {
    const BufferAccess& use = done.accesses[i];
    if (!use.writes() || !is_inexact(use.dtype)) continue;
    const Tensor written =
        wrap_memory(addresses[i], use.shape, use.strides, {use.dtype, program_.device});
    const auto values = written.to_vector<std::complex<double>>();
    for (size_t element = 0; element < values.size(); ++element) {
      const double re = values[element].real(), im = values[element].imag();
      if (is_finite(re) && is_finite(im)) continue;
      const ResumedLabel label(done.label);
      fail("graphed", "command ", command, " (", done.name, ") produced ",
           is_nan(re) || is_nan(im) ? "a NaN" : "an infinity", " at element ", element, " of ",
           use.shape, ". The commands after it were not run");
    }
  }
}

std::string Inspector::time_table(int64_t runs) const {
  struct Row {
    std::string title, dtype, shape;
    int64_t commands = 0;
    double seconds = 0;
  };
  std::map<std::string, Row> alike;
  Row total{"total", "", ""};
  for (size_t index = 0; index < seconds_.size(); ++index) {
    const Command& command = program_.commands[index];
    const Row blank{on_one_line(with_label(title_of(command), command.label)),
                    dtype_of_work(program_, command), written_shape(command)};
    std::string key = blank.title;
    for (const BufferAccess& use : command.accesses) key += join(use.dtype, use.shape);
    for (Row* each : {&alike.try_emplace(key, blank).first->second, &total}) {
      ++each->commands;
      each->seconds += seconds_[index];
    }
  }
  std::vector<Row> rows;
  for (auto& [key, row] : alike) rows.push_back(std::move(row));
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  rows.push_back(total);

  std::ostringstream out;
  out << std::fixed << std::setprecision(1)
      << "         us       %  commands  dtype       writes              op\n";
  for (const Row& row : rows) {
    out << std::setw(11) << 1e6 * row.seconds / static_cast<double>(std::max<int64_t>(runs, 1))
        << std::setw(8) << (total.seconds > 0 ? 100 * row.seconds / total.seconds : 0)
        << std::setw(10) << row.commands << "  " << std::left << std::setw(12) << row.dtype
        << std::setw(19) << row.shape << std::right << ' ' << row.title << '\n';
  }
  return out.str();
}

}  // namespace reel::detail
