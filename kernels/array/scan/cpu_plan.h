// How a CPU runs a cell. Time is cut into stretches that fit the cache. What does not depend on the
// state is computed before the loop, for a whole stretch at once, and what the next state does not
// need is computed after it. Only the rest runs step by step.
#pragma once

#include "kernels/array/fused/cpu_loops.h"
#include "kernels/array/scan/scan.h"

namespace reel::detail {

/// Where a value is at step t of a stretch: offset + t * stride bytes into a worker's memory. There
/// is room for 64 more elements, so that whole vectors may be read and written.
struct CellPlace {
  int64_t offset = 0, stride = 0;
};

/// One instruction of the loop.
struct CellTask {
  void (*run)() =
      nullptr;  ///< of find_task(); without one, `value` is computed as outside the loop
  CellPlace out, first, second;
  int64_t bytes = 0;
  int value = CellValue::kNone;
};

/// c [rows, inner] = a b, where b is dense and a is strided.
struct SmallProduct {
  void* c;
  const void *a, *b;
  int64_t rows, length, inner, a_row, a_step;
};

struct CellPlan;

struct CellLoops {
  /// Which input of a task is the result of the task before, and so still in a register.
  enum class Held { Neither, First, Second };
  static constexpr int kCopy = -1, kStop = -2;
  using Other = void (*)(const void* context, int value, int64_t t);

  int64_t vector_bytes;
  /// Null if there is no quick task for that function. A copy leaves the held value as it is.
  void (*(*find_task)(int function, DType dtype, int64_t bytes, Held held))();
  void (*run_tasks)(const CellPlan& plan, char* memory, int64_t steps, Other other,
                    const void* context);
  void (*multiply)(const SmallProduct& product, DType dtype, CellValue::Gradient gradient);
};
CellLoops find_cell_loops(int64_t widest_bytes);

struct CellPlan {
  explicit CellPlan(CellCode given);

  /// A value, or a port to be written, outside the loop.
  struct Job {
    int value, port = CellValue::kNone;
  };
  struct Tools {
    MapLoop map;
    MoveLoop move;
    SumLoops sums;
  };

  CellCode code;
  CellLoops loops;
  int64_t stretch = 1;
  std::vector<Job> once, before, after;
  std::vector<CellTask> tasks;
  /// Quick tasks go on to the next by themselves, until one stops.
  std::vector<int64_t> first_tasks;
  // By value.
  std::vector<CellPlace> in_loop, outside;
  std::vector<Tools> tools;
  /// By port: a row of doubles that a total's terms go round.
  std::vector<std::pair<int64_t, int64_t>> offsets_and_widths;
  int64_t spare_doubles = 0;  ///< where a sum is added up
  int64_t bytes = 0;
};

void run_cell(const CellPlan& plan, std::span<void* const> addresses);

}  // namespace reel::detail
