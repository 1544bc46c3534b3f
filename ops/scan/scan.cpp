// The gradient of a scan is a scan the other way, over the saved states, and its tangent is a scan
// too. Both are of cells that come from the first one's tape.
#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/views.h>

#include <map>

#include "core/program/passes.h"
#include "core/program/repeat.h"
#include "core/tensor/copy.h"
#include "ops/arguments.h"
#include "ops/array/generator.h"
#include "ops/scan/steps.h"
#include "ops/scan/trace.h"

namespace reel {

using namespace detail;

namespace {

// A cell, and where time is in each of its inputs and outputs.
struct TimeLoop {
  std::shared_ptr<const TracedCell> cell;
  std::vector<int> input_axes, output_axes;
  bool reverse;
};

// In the order in which they are taped.
struct ScanOperands {
  Tensors inputs, states, constants, captured;

  static ScanOperands like(const TracedCell& cell, const Tensors& all) {
    auto next = all.begin();
    const auto take = [&](const Tensors& kind) {
      const auto first = std::exchange(next, next + std::ssize(kind));
      return Tensors(first, next);
    };
    return {take(cell.inputs), take(cell.states), take(cell.constants), take(cell.captured)};
  }
  Tensors all() const {
    Tensors joined;
    for (const Tensors* kind : {&inputs, &states, &constants, &captured})
      joined.insert(joined.end(), kind->begin(), kind->end());
    return joined;
  }
};

Tensor in_running_order(const Tensor& x, int axis, bool reverse) {
  const int64_t length = x.shape()[axis], stride = x.strides()[axis];
  return view_into(x, with_axis(without_axis(x.shape(), axis), 0, length),
                   with_axis(without_axis(x.strides(), axis), 0, reverse ? -stride : stride),
                   reverse ? (length - 1) * stride * size_of(x.dtype()) : 0, x.dtype());
}

// Where time is in a state's history. Long rows each get a stretch of memory to themselves, so that
// threads do not share pages, and short ones lie side by side, as vectors hold them.
int history_axis_of(const Tensor& state) {
  return state.shape().size() > 1 && state.numel() >= 16 * state.shape()[0] ? 1 : 0;
}

struct Ran {
  Scanned results;
  Tensors history;  // the states before each step
  Tensors totals;
  std::vector<Saved> read;  // all memory that the cell has captured
};

Ran run(const TimeLoop& loop, const ScanOperands& given, bool keeps_history) {
  const NoGrad untaped;
  const TracedCell& cell = *loop.cell;
  LoopTensors tensors{.length = given.inputs[0].shape()[loop.input_axes[0]],
                      .states = given.states,
                      .constants = given.constants};
  for (size_t i = 0; i < given.inputs.size(); ++i)
    tensors.inputs.push_back(in_running_order(given.inputs[i], loop.input_axes[i], loop.reverse));
  Ran ran;
  const auto add_sequence = [&](Tensors& list, const Tensor& step, int axis) {
    list.push_back(allocate("scan", with_axis(step.shape(), axis, tensors.length), step.options()));
    tensors.outputs.push_back(in_running_order(list.back(), axis, loop.reverse));
  };
  for (size_t i = 0; i < cell.outputs.size(); ++i)
    add_sequence(ran.results.y, cell.outputs[i], loop.output_axes[i]);
  for (const Tensor& state : cell.states) {
    if (keeps_history) add_sequence(ran.history, state, history_axis_of(state));
    tensors.final_states.push_back(allocate("scan", state.shape(), state.options()));
  }
  ran.results.state = tensors.final_states;
  const Program program = cell.program(keeps_history ? cell.states : Tensors());
  ran.totals = run_loop(program, tensors);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.captured && keeps_history) ran.read.emplace_back(whole_of(buffer.captured));
  }
  return ran;
}

Tensors gradients(const TimeLoop& loop, ScanOperands given, const Tensors& g, const Needs& needs) {
  const TracedCell& cell = *loop.cell;
  const size_t outputs = cell.outputs.size();
  Needs has_gradient;
  TimeLoop back{.input_axes = loop.input_axes, .reverse = !loop.reverse};
  // The history stands where the first states did.
  given.inputs.insert(given.inputs.end(), given.states.begin(), given.states.end());
  std::ranges::transform(cell.states, std::back_inserter(back.input_axes), history_axis_of);
  for (size_t i = 0; i < outputs; ++i) {
    has_gradient.push_back(g[i].defined());
    if (!g[i].defined()) continue;
    given.inputs.push_back(g[i]);
    back.input_axes.push_back(loop.output_axes[i]);
  }
  given.states.clear();
  std::vector<size_t> places_of_states;
  for (size_t i = 0; i < cell.states.size(); ++i) {
    const Tensor& state = cell.states[i];
    if (!is_inexact(state.dtype())) continue;
    given.states.push_back(g[outputs + i].defined() ? g[outputs + i] : zeros_like(state));
    places_of_states.push_back(cell.inputs.size() + i);
  }

  BackwardCell backward = backward_cell(cell, has_gradient, needs);
  for (const size_t place : backward.places_of_outputs)
    back.output_axes.push_back(loop.input_axes[place]);
  back.cell = std::make_shared<TracedCell>(std::move(backward.cell));
  const Ran ran = run(back, given, false);
  Tensors found(needs.size());
  const auto place = [&](const Tensors& tensors, const std::vector<size_t>& places) {
    for (size_t i = 0; i < places.size(); ++i) found[places[i]] = tensors[i];
  };
  place(ran.results.y, backward.places_of_outputs);
  place(ran.results.state, places_of_states);
  place(ran.totals, backward.places_of_terms);
  return found;
}

Scanned taped_scan(const TimeLoop& loop, const ScanOperands& given);

// `known` keeps the cells for earlier patterns of motion, since a Jacobian asks many times.
Tensors tangents(const TimeLoop& loop, const Motion& m,
                 std::map<Needs, std::shared_ptr<const TracedCell>>& known) {
  const TracedCell& cell = *loop.cell;
  TimeLoop both{known[m.moving()], loop.input_axes, {}, loop.reverse};
  if (both.cell == nullptr)
    both.cell = known[m.moving()] = std::make_shared<TracedCell>(tangent_cell(cell, m.moving()));
  Tensors values;
  for (const Saved& input : m.inputs) values.push_back(*input);
  ScanOperands given = ScanOperands::like(cell, values);
  const size_t first_state = cell.inputs.size(), end_of_states = first_state + cell.states.size();
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_state = i >= first_state && i < end_of_states;
    if (!is_inexact(values[i].dtype()) || (!is_state && !m.moves(i))) continue;
    (i < first_state ? given.inputs : is_state ? given.states : given.constants).push_back(m.dx(i));
    if (i < first_state) both.input_axes.push_back(loop.input_axes[i]);
  }
  for (size_t i = 0; i < cell.outputs.size(); ++i) {
    if (is_inexact(cell.outputs[i].dtype())) both.output_axes.push_back(loop.output_axes[i]);
  }
  const Scanned moved = taped_scan(both, given);
  Tensors found;
  auto output = moved.y.begin(), state = moved.state.begin() + std::ssize(cell.states);
  for (const Tensor& each : cell.outputs)
    found.push_back(is_inexact(each.dtype()) ? *output++ : Tensor());
  for (const Tensor& each : cell.states)
    found.push_back(is_inexact(each.dtype()) ? *state++ : Tensor());
  return found;
}

bool needs_tape(const ScanOperands& given) {
  return std::ranges::any_of(given.all(), [](const Tensor& each) { return is_taped(each); });
}

Scanned taped_scan(const TimeLoop& loop, const ScanOperands& given) {
  const bool is_on_tape = needs_tape(given);
  const Ran ran = run(loop, given, is_on_tape && is_taping());
  if (!is_on_tape) return ran.results;
  const auto require_unchanged = [read = ran.read] {
    for (const Saved& each : read) (void)*each;
  };
  const Tensors needed =
      ScanOperands{given.inputs, ran.history, given.constants, given.captured}.all();
  tape(
      "scan", given.all(), followed_by(ran.results.y, ran.results.state),
      [loop, require_unchanged, saved = std::vector<Saved>(needed.begin(), needed.end())](
          const Tensors& g, const Needs& needs) {
        require_unchanged();
        Tensors values;
        for (const Saved& each : saved) values.push_back(*each);
        return gradients(loop, ScanOperands::like(*loop.cell, values), g, needs);
      },
      [loop, require_unchanged,
       known = std::make_shared<std::map<Needs, std::shared_ptr<const TracedCell>>>()](
          const Motion& m) {
        require_unchanged();
        return tangents(loop, m, *known);
      });
  return ran.results;
}

std::vector<StepType> steps_of(const Tensors& inputs, const std::vector<int>& axes) {
  std::vector<StepType> types;
  for (size_t i = 0; i < inputs.size(); ++i)
    types.push_back({without_axis(inputs[i].shape(), axes[i]), inputs[i].options()});
  return types;
}

// How many steps' states the backward pass should find again at a time, or 0 if all are better
// kept.
int64_t block_length_for(const TracedCell& cell, int64_t length) {
  const auto bytes_of = [](const Tensors& tensors) {
    int64_t bytes = 0;
    for (const Tensor& each : tensors) bytes += each.numel() * size_of(each.dtype());
    return bytes;
  };
  // On a GPU each block costs launches, and memory is plentiful.
  const int64_t room = compiler_settings().cache_bytes *
                       (cell.inputs[0].device().is_cuda() ? 1024 : 4),
                state = bytes_of(cell.states);
  if (128 * state < room && !cell.inputs[0].device().is_cuda()) return 0;
  if (state <= 2 * (bytes_of(cell.inputs) + bytes_of(cell.outputs))) return 0;
  const int64_t longest = std::max(room / state, static_cast<int64_t>(std::sqrt(length)));
  if (length < 4 * longest) return 0;
  for (int64_t block = longest; 2 * block > longest; --block) {
    if (length % block == 0) return block;
  }
  return longest;
}

// A scan over blocks, whose cell is a scan over the steps of one. Only the outer one keeps its
// states, since a cell's backward pass computes the cell again.
Scanned scan_in_blocks(const TimeLoop& loop, ScanOperands given, int64_t block) {
  const int64_t length = given.inputs[0].shape()[loop.input_axes[0]],
                whole = length / block * block;
  const int64_t begin = loop.reverse ? length - whole : 0, rest = loop.reverse ? 0 : whole;
  ScanOperands blocks{.states = given.states};
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    const int axis = loop.input_axes[i];
    const Tensor x = given.inputs[i];
    blocks.inputs.push_back(
        reshape(whole == length ? x : slice(x, axis, begin, begin + whole),
                with_axis(resized(x.shape(), axis, block), axis, whole / block)));
    if (whole < length) given.inputs[i] = slice(x, axis, rest, rest + length - whole);
  }
  const Cell one_block = [&](const Tensors& x, const Tensors& state) {
    return taped_scan(loop, {x, state, {}, given.captured});
  };
  TimeLoop outer = loop;
  outer.cell = std::make_shared<TracedCell>(
      trace_cell(one_block, steps_of(blocks.inputs, loop.input_axes), given.states));
  blocks.captured = outer.cell->captured;
  Scanned results = taped_scan(outer, blocks);
  for (size_t i = 0; i < results.y.size(); ++i)
    results.y[i] =
        reshape(results.y[i], with_axis(loop.cell->outputs[i].shape(), loop.output_axes[i], whole));
  if (whole == length) return results;

  given.states = results.state;
  Scanned last = taped_scan(loop, given);
  for (size_t i = 0; i < last.y.size(); ++i)
    last.y[i] =
        concat(loop.reverse ? Tensors{last.y[i], results.y[i]} : Tensors{results.y[i], last.y[i]},
               loop.output_axes[i]);
  return last;
}

std::vector<int> checked_axes(const Tensors& inputs, const Tensors& state, Axis axis) {
  if (inputs.empty()) fail("scan", "needs at least one input, which gives the number of steps");
  std::vector<int> axes;
  for (const Tensor& input : inputs) {
    require_defined("scan", join("input ", axes.size()).c_str(), input);
    require_same_device("scan", inputs[0], input);
    axes.push_back(resolve_axis("scan", axis, input.shape()));
    if (input.shape()[axes.back()] != inputs[0].shape()[axes[0]]) {
      fail("scan", "the inputs must be equally long along axis ", axis.value, ", but input 0 is ",
           inputs[0].shape(), " and input ", axes.size() - 1, " is ", input.shape());
    }
  }
  for (size_t i = 0; i < state.size(); ++i) {
    require_defined("scan", join("state ", i).c_str(), state[i]);
    require_same_device("scan", inputs[0], state[i]);
  }
  return axes;
}

}  // namespace

Scanned scan(const Cell& cell, const Tensors& inputs, const Tensors& state, ScanOptions options) {
  if (!cell) fail("scan", "the cell is empty");
  TimeLoop loop{.input_axes = checked_axes(inputs, state, options.axis),
                .reverse = options.reverse};
  const int64_t length = inputs[0].shape()[loop.input_axes[0]];
  for (const Tensor& each : state) note_memory("scan", length, each);
  loop.cell =
      std::make_shared<TracedCell>(trace_cell(cell, steps_of(inputs, loop.input_axes), state));
  Scanned results;
  for (const Tensor& output : loop.cell->outputs) {
    if (output.shape().size() == kMaxRank)
      fail("scan", "an output of shape ", output.shape(), " has no room for another axis");
    loop.output_axes.push_back(
        resolve_axis("scan", options.axis, with_axis(output.shape(), 0, length)));
    if (length == 0)
      results.y.push_back(
          empty(with_axis(output.shape(), loop.output_axes.back(), 0), output.options()));
  }
  if (length == 0) {
    for (const Tensor& each : state) results.state.push_back(clone(each));
    return results;
  }

  ScanOperands given{inputs, state, {}, loop.cell->captured};
  if (loop.cell->draws) given.states.push_back(copy_of(generator_state(inputs[0].device())));
  const auto has_room = [](const Tensor& each) { return each.shape().size() + 2 <= kMaxRank; };
  const bool may_use_blocks =
      is_taping() && needs_tape(given) &&
      std::ranges::all_of(followed_by(loop.cell->inputs, loop.cell->outputs), has_room);
  const int64_t block = may_use_blocks ? block_length_for(*loop.cell, length) : 0;
  results = block > 0 ? scan_in_blocks(loop, given, block) : taped_scan(loop, given);
  if (loop.cell->draws) {
    copy_into(generator_state(inputs[0].device()), results.state.back());
    results.state.pop_back();
  }
  return results;
}

}  // namespace reel
