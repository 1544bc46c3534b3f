#include "autograd/compiler/compiler.h"
#include "core/program/passes.h"
#include "core/program/uses.h"

namespace reel::detail {

Program compile(Program program, Slices slices) {
  // The passes take different buffers for different memory.
  if (writes_to_an_alias(program)) return program;
  const auto apply = [&](const char* name, auto pass) {
    program = pass(std::move(program));
    if (compiler_settings().verifies) verify(program, name);
  };
  apply("simplify", simplify);
  apply("drop_dead_commands", drop_dead_commands);
  apply("fuse", fuse);
  apply("recompute", recompute);
  apply("drop_dead_commands", drop_dead_commands);
  if (program.device.is_cuda()) {
    apply("replace_zeroed_gradients", replace_zeroed_gradients);
    apply("add_in_convolutions", add_in_convolutions);
    apply("drop_dead_commands", drop_dead_commands);
    apply("batch_sums", batch_sums);
    apply("generate_loops", generate_loops);
  } else if (slices == Slices::WhereTheyPay) {
    apply("slice_stretches",
          [](Program whole) { return slice_stretches(std::move(whole), num_threads()); });
  }
  return program;
}

}  // namespace reel::detail
