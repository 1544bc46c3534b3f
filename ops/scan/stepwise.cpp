// Records the commands of one step again, with the totals as more states, and compiles that as any
// graph is compiled.
#include "autograd/compiler/compiler.h"
#include "autograd/tape/arithmetic.h"
#include "core/program/passes.h"
#include "core/program/repeat.h"
#include "core/tensor/copy.h"
#include "ops/arguments.h"
#include "ops/scan/steps.h"

namespace reel::detail {
namespace {

Program program_of_step(const Steps& steps, const std::vector<size_t>& used_inputs) {
  const Program& cell = steps.program;
  Recorder recorder{Recorder::OfCell()};
  const Recorder::Scope recording(recorder);
  Tensors memory = steps.memory, totals;
  const auto add_argument = [&](const BufferAccess& use) {
    memory[use.buffer] = recorder.add_argument(use.shape, {use.dtype, cell.device});
  };
  const auto view_of = [&](const BufferAccess& use) {
    return view_into(memory[use.buffer], use.shape, use.strides, 0, use.dtype);
  };
  for (const size_t input : used_inputs) add_argument(cell.arguments[input]);
  for (size_t i = 0; i < steps.tensors.states.size(); ++i) add_argument(steps.state(i));
  for (const BufferAccess& term : steps.terms)
    totals.push_back(recorder.add_argument(term.shape, {DType::Float64, cell.device}));
  launch_again(cell, steps.commands, memory);
  for (size_t i = 0; i < steps.tensors.outputs.size() + steps.tensors.states.size(); ++i)
    recorder.add_result(view_of(cell.results[i]));
  for (size_t i = 0; i < totals.size(); ++i)
    recorder.add_result(map<fn::Add>(DType::Float64, {totals[i], view_of(steps.terms[i])}));
  return compile(drop_dead_commands(recorder.so_far()), Slices::Never);
}

// Rows that are each as aligned as any kernel asks.
struct AlignedRows {
  Tensor all, elements;

  AlignedRows(int64_t count, const Shape& shape, Options options) {
    const int64_t pitch = round_up(product(shape, 0, shape.size()), 16 / size_of(options.dtype));
    all = allocate("scan", {count, pitch}, options);
    elements =
        view_into(all, with_axis(shape, 0, count), with_axis(contiguous_strides(shape), 0, pitch));
    if (elements.numel() < all.numel()) fill("scan", all, 0);
  }
  Tensor row(int64_t number) const {
    return view_into(all, without_axis(elements.shape(), 0), without_axis(elements.strides(), 0),
                     number * all.shape()[1] * size_of(all.dtype()), all.dtype());
  }
};

bool is_used(const Steps& steps, int buffer) {
  const auto has_it = [&](const std::vector<BufferAccess>& uses) {
    return std::ranges::count(uses, buffer, &BufferAccess::buffer) > 0;
  };
  return has_it(steps.terms) || std::ranges::any_of(steps.commands, has_it, &Command::accesses);
}

}  // namespace

Tensors run_stepwise(const Steps& steps) {
  const LoopTensors& given = steps.tensors;
  Repeated repeated;
  const auto rows_like = [&](const Tensor& sequence) {
    return AlignedRows(given.length, without_axis(sequence.shape(), 0), sequence.options());
  };
  std::vector<size_t> used_inputs;
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    if (!is_used(steps, steps.program.arguments[i].buffer)) continue;
    used_inputs.push_back(i);
    const AlignedRows rows = rows_like(given.inputs[i]);
    copy_into(rows.elements, given.inputs[i]);
    repeated.inputs.push_back(rows.all);
  }
  std::vector<AlignedRows> outputs, states;
  for (const Tensor& output : given.outputs)
    repeated.outputs.push_back(outputs.emplace_back(rows_like(output)).all);
  for (const Tensor& first : given.states)
    copy_into(states.emplace_back(2, first.shape(), first.options()).elements, first);
  for (const BufferAccess& term : steps.terms)
    fill("scan",
         states.emplace_back(2, term.shape, Options{DType::Float64, steps.program.device}).all, 0);
  for (const AlignedRows& state : states) repeated.states.push_back(state.all);

  launch_repeated("scan_stepwise", program_of_step(steps, used_inputs), given.length, repeated);

  for (size_t i = 0; i < outputs.size(); ++i) copy_into(given.outputs[i], outputs[i].elements);
  Tensors totals;
  for (size_t i = 0; i < states.size(); ++i) {
    const Tensor last = states[i].row(given.length % 2);
    i < given.states.size() ? copy_into(given.final_states[i], last)
                            : totals.push_back(copy_of(last));
  }
  return totals;
}

}  // namespace reel::detail
