#include "autograd/tape/transpose.h"

#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"

namespace reel::detail {
namespace {

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Linearized over_values(const LinearMap& map, const Tensors& values, Needs moves,
                       const Tensors& arguments, Linearized::Use use) {
  for (size_t i = 0; i < values.size(); ++i) moves[i] = moves[i] && values[i].defined();
  return {"grad", values, moves, [&](const Tensors& at) { return map(at, arguments); }, use};
}

// The entry's inputs are the values and then the seeds, and their tangents and gradients likewise.
struct Inputs {
  Tensors values, seeds;

  Tensors in_order() const { return joined(values, seeds); }
};

struct Transpose {
  LinearMap map;
  std::ptrdiff_t value_count;

  Inputs split(const Tensors& all) const {
    return {{all.begin(), all.begin() + value_count}, {all.begin() + value_count, all.end()}};
  }

  // The map checks the values that it uses.
  Inputs inputs_of(const Motion& m) const {
    Tensors all;
    for (std::ptrdiff_t i = 0; i < std::ssize(m.inputs); ++i)
      all.push_back(i < value_count ? m.inputs[i].unchecked() : m.x(i));
    return split(all);
  }

  Tensors gradients(const Motion& m, const Tensors& upstream, const Needs& needs) const {
    const Inputs at = inputs_of(m);
    Linearized mapped = over_values(map, at.values, needs, upstream, Linearized::Use::PullOnce);
    return Inputs{.values = mapped.pull(at.seeds), .seeds = mapped.outputs()}.in_order();
  }

  // Takes h to L h and then dL h. Its values are those of L and then their tangents.
  LinearMap map_and_its_change(const Needs& moves) const {
    return [*this, moves](const Tensors& values_and_tangents, const Tensors& h) {
      const auto [values, tangents] = split(values_and_tangents);
      Linearized mapped = over_values(map, values, moves, h, Linearized::Use::PushOrPull);
      return joined(mapped.outputs(), mapped.push(tangents));
    };
  }

  // The tangent L' dg + dL' g is a transpose again, of that map and with the seeds dg and g. Taping
  // it as one, and not the walk that finds it, is what ends the recursion.
  Tensors tangents(const Motion& m) const {
    const Inputs at = inputs_of(m), change = split(m.tangents);
    const LinearMap both_maps = map_and_its_change(m.moving());
    const Tensors values = joined(at.values, change.values), seeds = joined(change.seeds, at.seeds);
    Tensors results;
    {
      const NoGrad untaped;
      const auto at_values = [&](const Tensors& h) { return both_maps(values, h); };
      results = linearize_over_outputs(m, at_values, 0).pull(seeds);
    }
    return tape_transpose(both_maps, values, seeds, std::move(results));
  }
};

// `variables` are the numbers of the first inputs.
void add_transpose(TapeEntries& entries, const Transpose& transpose, const Tensors& inputs,
                   std::vector<int64_t> variables, const Tensors& results) {
  while (variables.size() < inputs.size())
    variables.push_back(entries.variable_of("grad", inputs[variables.size()]));
  entries.add_entry(
      "grad", std::move(variables), inputs, results,
      [transpose, at_rest = Motion{std::vector<Saved>(inputs.begin(), inputs.end()), {}, {}}](
          const Tensors& g, const Needs& needs) { return transpose.gradients(at_rest, g, needs); },
      [transpose](const Motion& m) { return transpose.tangents(m); }, false);
}

}  // namespace

void tape_gradients(TapeEntries& entries, const Route& route, const Tensors& seeds,
                    const Tensors& gradients) {
  const auto path = std::make_shared<const Path>(entries.path_along(route));
  std::vector<int64_t> variables;
  for (const Path::Variable& each : path->variables) variables.push_back(each.number_on_tape);
  const LinearMap push = [path](const Tensors& values, const Tensors& h) {
    return path->push(values, h);
  };
  add_transpose(entries, {push, std::ssize(path->variables)}, joined(path->values(), seeds),
                std::move(variables), gradients);
}

Tensors tape_transpose(const LinearMap& map, const Tensors& values, const Tensors& seeds,
                       Tensors results) {
  if (TapeEntries* entries = TapeEntries::current())
    add_transpose(*entries, {map, std::ssize(values)}, joined(values, seeds), {}, results);
  return results;
}

Tensors filled_like_outputs(const Motion& motion, double value) {
  Tensors all;
  for (const Saved& output : motion.outputs) {
    const Tensor& y = output.unchecked();
    all.push_back(y.defined()
                      ? filled("grad", y.shape(), is_inexact(y.dtype()) ? value : 0, y.options())
                      : y);
  }
  return all;
}

Linearized linearize_over_outputs(const Motion& motion, const TensorsMap& function, double value) {
  const Tensors arguments = filled_like_outputs(motion, value);
  Needs moves;
  for (const Tensor& each : arguments) moves.push_back(each.defined() && is_inexact(each.dtype()));
  return {"grad", arguments, moves, function, Linearized::Use::PullOnce};
}

}  // namespace reel::detail
