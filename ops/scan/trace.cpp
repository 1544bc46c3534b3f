#include "ops/scan/trace.h"
#include "ops/array/conform.h"

#include <reel/autograd/tape.h>

#include "core/program/passes.h"
#include "core/tensor/copy.h"
#include "ops/arguments.h"

namespace reel::detail {

struct Trace {
  Recorder recorder{Recorder::OfCell()};
  std::shared_ptr<TapeEntries> entries;  // null if nobody can ask for a derivative
  Tensor generator_before, generator;

  Tensor stand_in(const Shape& shape, Options options) {
    Tensor tensor = recorder.add_argument(shape, options);
    if (entries != nullptr && is_inexact(options.dtype)) entries->add_leaf(tensor);
    return tensor;
  }
  Tensor stand_in_for(const Tensor& like) { return stand_in(like.shape(), like.options()); }

  Route route(const std::vector<const Tensors*>& sources, const Needs& wanted,
              const Tensors& ends) const {
    Route route{0, 0, {}, {}};
    for (const Tensors* kind : sources) {
      for (const Tensor& source : *kind)
        route.sources.push_back(wanted[route.sources.size()] ? entries->variable_of("scan", source)
                                                             : TapeEntries::kConstant);
    }
    for (const Tensor& end : ends) route.ends.push_back(entries->variable_of("scan", end));
    route.end_entry = entries->size();
    return route;
  }
};

namespace {

// The trace whose own cell this thread is running.
thread_local Trace* running = nullptr;

// While one lives, this thread's ops go into the trace.
class InTrace {
 public:
  explicit InTrace(Trace& trace, bool runs_cell = false)
      : recording_(trace.recorder), outer_(std::exchange(running, runs_cell ? &trace : nullptr)) {
    if (trace.entries != nullptr) TapeEntries::open_scope(this, trace.entries);
  }
  InTrace(const InTrace&) = delete;
  InTrace& operator=(const InTrace&) = delete;
  ~InTrace() {
    TapeEntries::close_scope(this);
    running = outer_;
  }

 private:
  Recorder::Scope recording_;
  Trace* outer_;
};

void check_results(const Scanned& results, const Tensors& state, Device device) {
  if (results.state.size() != state.size())
    fail("scan", "the cell was given ", state.size(), " states, but returned ",
         results.state.size());
  for (const auto& [kind, tensors] :
       {std::pair("output ", &results.y), {"state ", &results.state}}) {
    for (size_t i = 0; i < tensors->size(); ++i) {
      const Tensor& result = (*tensors)[i];
      if (!result.defined()) fail("scan", kind, i, " of the cell is an undefined tensor");
      if (result.device() != device)
        fail("scan", kind, i, " of the cell is on ", result.device(), ", but the inputs are on ",
             device);
    }
  }
  for (size_t i = 0; i < state.size(); ++i) {
    const Tensor &before = state[i], &after = results.state[i];
    if (before.shape() == after.shape() && before.dtype() == after.dtype()) continue;
    fail("scan", "state ", i, " goes into the cell as ", before.dtype(), ' ', before.shape(),
         " and comes out as ", after.dtype(), ' ', after.shape(),
         ". Give the first state the shape and dtype that the later ones have");
  }
}

// Other derivatives of the same cell have stand-ins of their own, and may have checks, which are
// never dead.
void keep_only_arguments(Program& program, std::vector<BufferAccess> arguments) {
  std::vector<bool> is_missing(program.buffers.size());
  for (const BufferAccess& use : program.arguments) is_missing[use.buffer] = true;
  for (const BufferAccess& use : arguments) is_missing[use.buffer] = false;
  std::vector<Command> kept;
  for (Command& command : program.commands) {
    const bool cannot_run = std::ranges::any_of(command.accesses, [&](const BufferAccess& use) {
      return use.buffer != kNoBuffer && is_missing[use.buffer];
    });
    for (const BufferAccess& use : command.accesses) {
      if (use.writes() && cannot_run) is_missing[use.buffer] = true;
    }
    if (!cannot_run) kept.push_back(std::move(command));
  }
  program.commands = std::move(kept);
  program.arguments = std::move(arguments);
}

}  // namespace

Program TracedCell::program(const Tensors& kept) const {
  const InTrace inside(*trace);
  const NoGrad untaped;
  const auto whole = [](const Tensor& tensor) {
    return BufferAccess{impl_of(tensor).storage->buffer,
                        Access::Read,
                        tensor.dtype(),
                        0,
                        tensor.shape(),
                        tensor.strides()};
  };
  std::vector<BufferAccess> arguments, results;
  for (const Tensors* kind : {&inputs, &states, &constants})
    std::ranges::transform(*kind, std::back_inserter(arguments), whole);
  for (const Tensors* kind : {&outputs, &kept, &next_states, &terms}) {
    for (const Tensor& result : *kind) results.push_back(whole(copy_of(result)));
  }
  Program own = trace->recorder.so_far();
  keep_only_arguments(own, std::move(arguments));
  for (const BufferAccess& use : results) own.buffers[use.buffer].role = Buffer::Role::Result;
  own.results = std::move(results);
  return drop_dead_commands(std::move(own));
}

TracedCell trace_cell(const Cell& cell, const std::vector<StepType>& inputs, const Tensors& state) {
  TracedCell traced{std::make_shared<Trace>()};
  Trace& trace = *traced.trace;
  if (const TapeEntries* outer = TapeEntries::current()) {
    trace.entries = std::make_shared<TapeEntries>();
    trace.entries->path_users = keeps_tangents() ? 1 : 0;
    trace.entries->stand_within(outer, trace.recorder.id());
  }
  {
    const InTrace inside(trace, true);
    for (const auto& [shape, options] : inputs)
      traced.inputs.push_back(trace.stand_in(shape, options));
    for (const Tensor& first : state) traced.states.push_back(trace.stand_in_for(first));
    const Scanned results = cell(traced.inputs, traced.states);
    check_results(results, state, inputs[0].options.device);
    // A result that is a captured tensor itself must have become a leaf too.
    for (const Tensor& output : results.y)
      traced.outputs.push_back(tape_as_copy("scan", output, alias(output)));
    for (const Tensor& next : results.state)
      traced.next_states.push_back(tape_as_copy("scan", next, alias(next)));
  }
  if (Recorder* outer = Recorder::current()) {
    for (const auto& view : trace.recorder.captured_views({})) {
      if (auto held = view.lock()) outer->note_use(Handle::wrap(std::move(held)));
    }
  }
  if (trace.entries != nullptr) {
    trace.entries->stand_within(nullptr, trace.recorder.id());
    for (const auto& [tensor, variable] : trace.entries->parameters())
      traced.captured.push_back(tensor);
  }
  traced.draws = trace.generator.defined();
  if (traced.draws) {
    traced.states.push_back(trace.generator_before);
    traced.next_states.push_back(trace.generator);
  }
  return traced;
}

BackwardCell backward_cell(const TracedCell& cell, const Needs& has_gradient, const Needs& needs) {
  Trace& trace = *cell.trace;
  const InTrace inside(trace);
  BackwardCell back{{.trace = cell.trace,
                     .inputs = followed_by(cell.inputs, cell.states),
                     .constants = cell.constants}};
  const size_t first_state = cell.inputs.size(), end_of_states = first_state + cell.states.size();
  Tensors seeds;
  for (size_t i = 0; i < cell.outputs.size(); ++i) {
    seeds.push_back(has_gradient[i] ? trace.stand_in_for(cell.outputs[i]) : Tensor());
    if (has_gradient[i]) back.cell.inputs.push_back(seeds.back());
  }
  Needs wanted = needs;
  for (size_t i = 0; i < cell.states.size(); ++i) {
    wanted[first_state + i] = is_inexact(cell.states[i].dtype());
    seeds.push_back(wanted[first_state + i] ? trace.stand_in_for(cell.states[i]) : Tensor());
    if (wanted[first_state + i]) back.cell.states.push_back(seeds.back());
  }
  const Route route = trace.route({&cell.inputs, &cell.states, &cell.constants, &cell.captured},
                                  wanted, followed_by(cell.outputs, cell.next_states));
  const Tensors found = trace.entries->walk_back(route, seeds, false);
  for (size_t i = 0; i < found.size(); ++i) {
    if (i >= first_state && i < end_of_states) {
      if (wanted[i])
        back.cell.next_states.push_back(or_zeros(found[i], cell.states[i - first_state]));
    } else if (found[i].defined()) {
      (i < first_state ? back.cell.outputs : back.cell.terms).push_back(found[i]);
      (i < first_state ? back.places_of_outputs : back.places_of_terms).push_back(i);
    }
  }
  return back;
}

TracedCell tangent_cell(const TracedCell& cell, const Needs& moves) {
  Trace& trace = *cell.trace;
  const InTrace inside(trace);
  TracedCell both = cell;
  both.outputs.clear();
  Tensors tangents;
  Needs wanted;
  const auto add_tangents = [&](const Tensors& of, Tensors& to, bool always) {
    for (const Tensor& each : of) {
      wanted.push_back(is_inexact(each.dtype()) && (always || moves[wanted.size()]));
      tangents.push_back(wanted.back() ? to.emplace_back(trace.stand_in_for(each)) : Tensor());
    }
  };
  add_tangents(cell.inputs, both.inputs, false);
  add_tangents(cell.states, both.states, true);
  add_tangents(cell.constants, both.constants, false);
  add_tangents(cell.captured, both.constants, false);
  const Tensors ends = followed_by(cell.outputs, cell.next_states);
  const Path path = trace.entries->path_along(
      trace.route({&cell.inputs, &cell.states, &cell.constants, &cell.captured}, wanted, ends));
  const Tensors found = path.push(path.values(), tangents);
  for (size_t i = 0; i < ends.size(); ++i) {
    if (is_inexact(ends[i].dtype()))
      (i < cell.outputs.size() ? both.outputs : both.next_states)
          .push_back(or_zeros(found[i], ends[i]));
  }
  return both;
}

Tensor generator_for_draws(const Tensor& state) {
  if (running == nullptr || Recorder::current() != &running->recorder) return state;
  if (!running->generator.defined()) {
    running->generator_before = running->stand_in_for(state);
    running->generator = copy_of(running->generator_before);
  }
  return running->generator;
}

}  // namespace reel::detail
