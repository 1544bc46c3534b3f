// What the examples' main functions share.
#pragma once

#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>
#include <numbers>

/// Lets `declare` add the options, parses them, calls `run`, and reports any error in one line.
template <class Arguments>
int run_program(int argc, char** argv, const char* about, void (*declare)(CLI::App&, Arguments&),
                void (*run)(const Arguments&)) {
  try {
    Arguments arguments;
    CLI::App app(about);
    app.option_defaults()->always_capture_default();
    declare(app, arguments);
    CLI11_PARSE(app, argc, argv);
    run(arguments);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

/// Falls from 1 to 0 over the steps.
inline double cosine_schedule(int64_t step, int64_t steps) {
  return (1 + std::cos(std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps))) /
         2;
}
