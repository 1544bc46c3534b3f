// Takes two kinds of work out of the loop. What depends on no input or state is done once, before
// it. A linear function of terms, such as the sum that gives a gain's gradient, is applied once to
// their totals, after it.
#include "ops/scan/steps.h"

#include "core/launch/copy_kernel.h"
#include "core/program/repeat.h"
#include "core/tensor/copy.h"
#include "kernels/array/fused/fused.h"
#include "ops/arguments.h"

namespace reel::detail {
namespace {

class Stages {
 public:
  enum class When { Before, EachStep, After };

  Stages(const Program& program, const LoopTensors& tensors)
      : program_(program),
        when_(program.commands.size(), When::Before),
        varies_(program.buffers.size()),
        is_needed_each_step_(program.buffers.size()) {
    for (size_t i = 0; i < tensors.inputs.size() + tensors.states.size(); ++i)
      mark_for_each_step(program.arguments[i]);
    for (size_t i = 0; i < tensors.outputs.size() + tensors.states.size(); ++i)
      mark_for_each_step(program.results[i]);
    // A buffer may have several writers, so one walk is not enough.
    while (find_varying()) {
    }
    while (find_needed()) {
    }
  }

  std::vector<const Command*> commands(When when) const {
    std::vector<const Command*> found;
    for (size_t i = 0; i < when_.size(); ++i) {
      if (when_[i] == when) found.push_back(&program_.commands[i]);
    }
    return found;
  }

  // What the loop makes and the commands after it read.
  std::vector<BufferAccess> terms() const {
    std::vector<BufferAccess> found;
    for (const Command* command : commands(When::After)) {
      for (const BufferAccess& use : command->accesses) {
        if (use.buffer == kNoBuffer || !is_needed_each_step_[use.buffer] || !varies_[use.buffer] ||
            std::ranges::count(found, use.buffer, &BufferAccess::buffer) > 0)
          continue;
        const DType dtype = real_dtype(use.dtype);
        found.push_back({use.buffer,
                         Access::Read,
                         dtype,
                         0,
                         {program_.buffers[use.buffer].bytes / size_of(dtype)},
                         {1}});
      }
    }
    return found;
  }

 private:
  void mark_for_each_step(const BufferAccess& use) {
    varies_[use.buffer] = is_needed_each_step_[use.buffer] = true;
  }
  bool varies(const BufferAccess& use) const {
    return use.buffer != kNoBuffer && varies_[use.buffer];
  }

  bool find_varying() {
    bool has_changed = false;
    for (size_t i = 0; i < when_.size(); ++i) {
      const auto& uses = program_.commands[i].accesses;
      if (when_[i] != When::Before ||
          std::ranges::none_of(uses, [&](const auto& use) { return varies(use); }))
        continue;
      when_[i] = When::After;
      has_changed = true;
      for (const BufferAccess& use : uses) {
        if (use.writes()) varies_[use.buffer] = true;
      }
    }
    return has_changed;
  }

  bool find_needed() {
    bool has_changed = false;
    for (size_t i = when_.size(); i-- > 0;) {
      const Command& command = program_.commands[i];
      const auto is_needed = [&](const BufferAccess& use) {
        return use.writes() && is_needed_each_step_[use.buffer];
      };
      if (when_[i] != When::After ||
          (is_linear(command) && std::ranges::none_of(command.accesses, is_needed)))
        continue;
      when_[i] = When::EachStep;
      has_changed = true;
      for (const BufferAccess& use : command.accesses) {
        if (use.buffer != kNoBuffer) is_needed_each_step_[use.buffer] = true;
      }
    }
    return has_changed;
  }

  // In what varies. Each of these has its result first.
  bool is_linear(const Command& command) const {
    const auto& uses = command.accesses;
    if (const Fill* fill = command.as<Fill>())
      return fill->value.bits[0] == 0 && fill->value.bits[1] == 0 && is_inexact(uses[0].dtype);
    if (const Sum* sum = command.as<Sum>()) return sum->is_plain() && varies(uses[1]);
    if (const Copy* copy = command.as<Copy>())
      return is_inexact(copy->to) && is_inexact(copy->from) && varies(uses[1]);
    const Map* map = command.as<Map>();
    if (map == nullptr || !is_inexact(map->dtype)) return false;
    const auto is = [&]<class... Functions>(FunctionList<Functions...>) {
      return ((map->function == MapFunctions::index_of<Functions>()) || ...);
    };
    if (is(FunctionList<fn::Add, fn::Subtract, fn::MakeComplex>()))
      return varies(uses[1]) && varies(uses[2]);
    const bool only_first_varies =
        varies(uses[1]) && !varies(uses[2]) && !varies(uses[3]) && !varies(uses[4]);
    return only_first_varies &&
           (is_unary_gradient(map->function) ||
            is(FunctionList<fn::Negate, fn::Multiply, fn::Divide, fn::Chain, fn::NumeratorGradient,
                            fn::DenominatorGradient, fn::BaseGradient, fn::ExponentGradient,
                            fn::MaximumGradient, fn::ClampGradient>()));
  }

  const Program& program_;
  std::vector<When> when_;                          // by command
  std::vector<bool> varies_, is_needed_each_step_;  // by buffer
};

}  // namespace

Tensors run_loop(const Program& program, const LoopTensors& tensors) {
  const Stages stages(program, tensors);
  Steps steps{program, tensors, stages.commands(Stages::When::EachStep),
              Tensors(program.buffers.size()), stages.terms()};
  for (size_t buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (const auto& storage = program.buffers[buffer].captured)
      steps.memory[buffer] = whole_of(storage);
  }
  for (size_t i = 0; i < tensors.constants.size(); ++i)
    steps.memory[program.arguments[tensors.inputs.size() + tensors.states.size() + i].buffer] =
        copy_of(tensors.constants[i]);
  launch_again(program, stages.commands(Stages::When::Before), steps.memory);

  std::optional<Tensors> totals = run_as_one_kernel(steps);
  if (!totals) totals = run_stepwise(steps);

  for (size_t i = 0; i < totals->size(); ++i)
    steps.memory[steps.terms[i].buffer] = dense((*totals)[i], steps.terms[i].dtype);
  launch_again(program, stages.commands(Stages::When::After), steps.memory);
  Tensors results;
  for (const BufferAccess& use :
       std::span(program.results).subspan(tensors.outputs.size() + tensors.states.size()))
    results.push_back(view_into(steps.memory[use.buffer], use.shape, use.strides, 0, use.dtype));
  return results;
}

bool is_unary_gradient(int64_t function) {
  return function >= MapFunctions::index_of<fn::Gradient<fn::Square>>();
}

}  // namespace reel::detail
