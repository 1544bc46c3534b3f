// What the examples' main functions share.
#pragma once

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <iostream>
#include <limits>
#include <numbers>
#include <string>

namespace CLI {
class App;
}

/// Binds a program's arguments to variables, whose values so far are the defaults. A name without
/// dashes is that of a positional argument.
class CommandLine {
 public:
  struct Path {
    const char* name;
    std::filesystem::path& value;
    const char* about;
  };

  explicit CommandLine(CLI::App& app) : app_(app) {}

  void allow(Path path);
  void require(Path path);
  /// Both must be given, or neither.
  void allow_pair(Path first, Path second);
  void allow_flag(const char* name, bool& value, const char* about);
  /// For int, int64_t and double.
  template <class Number>
  void allow_number(const char* name, Number& value, const char* about,
                    std::type_identity_t<Number> lowest,
                    std::type_identity_t<Number> highest = std::numeric_limits<Number>::max());

 private:
  CLI::App& app_;
};

/// Lets `declare` add the options, parses them, calls `run`, and reports any error in one line.
int run_program(int argc, char** argv, const char* about,
                const std::function<void(CommandLine&)>& declare, const std::function<void()>& run);

template <class Arguments>
int run_program(int argc, char** argv, const char* about, void (*declare)(CommandLine&, Arguments&),
                void (*run)(const Arguments&)) {
  Arguments arguments;
  return run_program(
      argc, argv, about, [&](CommandLine& line) { declare(line, arguments); },
      [&] { run(arguments); });
}

bool is_terminal(std::FILE* stream);

/// Falls from 1 to 0 over the steps.
inline double cosine_schedule(int64_t step, int64_t steps) {
  return (1 + std::cos(std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps))) /
         2;
}
