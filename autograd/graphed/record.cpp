// Turns a step's body into a program, and refuses one that another thread takes part in.
#include "autograd/graphed/graph.h"
#include "autograd/tape/other_threads.h"
#include "autograd/tape/taping.h"
#include "core/fail.h"
#include "core/program/passes.h"
#include "core/program/recorder.h"

namespace reel::detail {
namespace {

Recording record_once(const Packed& arguments, const PackedStep& step, const Program* expected) {
  Recorder recorder(expected);
  Recording recording;
  {
    const UntapedParameters untaped;
    Packed given = arguments;
    for (Tensor& tensor : given.tensors) {
      if (has_stand_in(tensor)) tensor = recorder.add_argument(tensor);
    }
    const Packed results = step(std::move(given));
    recording.returned_parameters = find_returned_parameters(arguments.tensors, results.tensors);
    for (size_t i = 0; i < results.tensors.size(); ++i)
      recorder.add_result(recording.returned_parameters[i] < 0 ? results.tensors[i] : Tensor());
    recording.result_numbers = results.numbers;
    for (const Tensor& tensor : untaped.found)
      recording.untaped_parameters.push_back(Handle::of(tensor));
  }
  recording.program = recorder.finish();
  recording.is_as_expected = recorder.is_as_expected();
  recording.ops_with_memory = std::move(recorder.ops_with_memory);
  recording.captured_views = recorder.captured_views(arguments.tensors);
  return recording;
}

bool reads_any(const Program& program, const Tensors& arguments, std::vector<Extent> written) {
  if (written.empty()) return false;
  const ExtentSet changed(std::move(written));
  for (const Tensor& argument : arguments) {
    if (has_stand_in(argument) && changed.meets(addresses_of(argument))) return true;
  }
  // Updates do not count, since threads may share the random generator and a gradient.
  const Program live = drop_dead_commands(program);
  for (const Command& command : live.commands) {
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer || use.access != Access::Read) continue;
      const auto& captured = live.buffers[use.buffer].captured;
      if (captured && changed.meets(addresses_of(*captured, use))) return true;
    }
  }
  return false;
}

}  // namespace

bool has_stand_in(const Tensor& argument) {
  if (!argument.defined() || is_parameter(argument)) return false;
  const TensorImpl& view = impl_of(argument);
  return !view.slot.base.defined() && !view.storage->has_gradient.defined();
}

std::vector<int64_t> find_returned_parameters(const Tensors& arguments, const Tensors& results) {
  std::vector<int64_t> positions(results.size(), -1);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined() || !is_parameter(results[i])) continue;
    const auto same = std::ranges::find(arguments, Handle::of(results[i]), Handle::of);
    if (same != arguments.end()) positions[i] = same - arguments.begin();
  }
  return positions;
}

// A thread that the step starts writes in every recording, and a loader's write that happens to
// fall in one does not come again.
Recording record(const Packed& arguments, const PackedStep& step, const Program* expected) {
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const WriteWatch watch;
    Recording recording = record_once(arguments, step, expected);
    if (!reads_any(recording.is_as_expected ? *expected : recording.program, arguments.tensors,
                   watch.written()))
      return recording;
  }
  fail(
      "graphed",
      "each time that the step was recorded, another thread wrote to a tensor that it reads, and a "
      "replay would not do that again. Do that work on the step's own thread, or before the call");
}

}  // namespace reel::detail
