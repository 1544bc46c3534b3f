#include "python/binding/symbols.h"

#include "python/binding/layouts.h"

namespace reel::python {
namespace {

namespace nb = nanobind;

// Stands for a size that depends on data. Ops take it as a length, and as a multiple of others.
constexpr double kUnknownSize = 1 << 16;

Sizes sizes_of(nb::handle sequence) {
  Sizes sizes;
  for (const nb::handle each : sequence) sizes.emplace_back(each);
  return sizes;
}

Sizes checked_against_recording(Sizes named, const Shape& recorded) {
  for (int axis = 0; axis < recorded.size(); ++axis) {
    Size& size = named.at(axis);
    const auto wanted = static_cast<double>(recorded[axis]);
    if (size.example().value_or(wanted) == wanted) continue;
    size.fixed();
    size = recorded[axis];
  }
  return named;
}

}  // namespace

nb::list describe_results(Job job, const nb::list& inputs, const nb::list& options) {
  SymbolicCall call{{}, sizes_of(options)};
  for (const Size& each : call.options)
    job.options.push_back(each.example().value_or(kUnknownSize));
  Outlines examples;
  for (const nb::handle input : inputs) {
    examples.push_back({{}, static_cast<DType>(nb::cast<int>(input[1]))});
    call.shapes.push_back(sizes_of(input[0]));
    for (const Size& size : call.shapes.back())
      examples.back().shape.push_back(static_cast<int64_t>(size.example().value_or(kUnknownSize)));
  }
  const Outlines recorded = job.item_results(examples);

  const Sizes first = call.shapes.at(0);
  for (Sizes& shape : call.shapes)
    shape.erase(shape.begin(), shape.begin() + int{job.is_batched()});
  call.shapes = spread(call.shapes, job.masks[0]);
  const std::vector<Sizes> named = layout_of(job.plain_op()).shapes(call);

  nb::list results;
  for (const int64_t origin : origins_of_results(job.masks)) {
    if (origin >= 0) {
      results.append(inputs[origin]);
      continue;
    }
    nb::list shape;
    if (job.is_batched()) shape.append(first.at(0).object());
    for (const Size& size :
         checked_against_recording(named.at(~origin), recorded.at(~origin).shape))
      shape.append(size.object());
    results.append(nb::make_tuple(shape, static_cast<int>(recorded[~origin].dtype)));
  }
  return results;
}

}  // namespace reel::python
