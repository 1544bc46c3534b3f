// Leaving Python's interpreter for the time of an op, and coming back to it in between.
#pragma once

#include <nanobind/nanobind.h>

namespace reel::python {

/// While one lives, other Python threads run, and a fork waits, so that the child finds none of
/// reel's locks taken.
class OutsideInterpreter {
 public:
  OutsideInterpreter();
  OutsideInterpreter(const OutsideInterpreter&) = delete;
  OutsideInterpreter& operator=(const OutsideInterpreter&) = delete;
  ~OutsideInterpreter();

 private:
  nanobind::gil_scoped_release unlocked_;
};

/// Holds the interpreter's lock. Whoever forks has that lock, so this lets a fork go first.
class InInterpreter {
 public:
  InInterpreter();
  InInterpreter(const InInterpreter&) = delete;
  InInterpreter& operator=(const InInterpreter&) = delete;
  ~InInterpreter();

 private:
  bool was_outside_;
  PyGILState_STATE state_;
};

void prepare_for_forks();

}  // namespace reel::python
