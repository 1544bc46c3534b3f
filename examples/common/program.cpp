#include "common/program.h"

#include <CLI/CLI.hpp>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace {

CLI::Option* add_path(CLI::App& app, CommandLine::Path path) {
  const auto take = [&value = path.value](const std::string& given) { value = given; };
  return app.add_option_function<std::string>(path.name, take, path.about)
      ->default_str(path.value.string());
}

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

void CommandLine::allow(Path path) { add_path(app_, path); }

void CommandLine::require(Path path) { add_path(app_, path)->required(); }

void CommandLine::allow_pair(Path first, Path second) {
  CLI::Option* option = add_path(app_, first);
  option->needs(add_path(app_, second));
}

void CommandLine::allow_flag(const char* name, bool& value, const char* about) {
  app_.add_flag(name, value, about);
}

template <class Number>
void CommandLine::allow_number(const char* name, Number& value, const char* about,
                               std::type_identity_t<Number> lowest,
                               std::type_identity_t<Number> highest) {
  constexpr Number kNoLimit = std::numeric_limits<Number>::max();
  CLI::Option* option = app_.add_option(name, value, about);
  if (value == kNoLimit) option->default_str("");
  if (highest < kNoLimit || lowest > 0) {
    option->check(CLI::Range(lowest, highest));
  } else if (lowest == 0) {
    option->check(CLI::NonNegativeNumber);
  }
}

template void CommandLine::allow_number(const char*, int&, const char*, int, int);
template void CommandLine::allow_number(const char*, int64_t&, const char*, int64_t, int64_t);
template void CommandLine::allow_number(const char*, double&, const char*, double, double);

int run_program(int argc, char** argv, const char* about,
                const std::function<void(CommandLine&)>& declare,
                const std::function<void()>& run) {
  try {
    CLI::App app(about);
    app.option_defaults()->always_capture_default();
    CommandLine line(app);
    declare(line);
    CLI11_PARSE(app, argc, argv);
    run();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
