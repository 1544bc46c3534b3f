#include "python/binding/job.h"
#include "core/tensor/geometry.h"
#include "ops/array/conform.h"

#include <bit>

#include "core/fail.h"
#include "core/program/recorder.h"
#include "python/binding/layouts.h"

namespace reel::python {
namespace {

using detail::Linearized;
using detail::or_zeros;

constexpr std::string_view kBatched = "batched_";

int count_of(int64_t mask) { return std::popcount(static_cast<uint64_t>(std::abs(mask))); }

detail::Needs flags_of(int64_t mask, size_t count) {
  if (count > 62) detail::fail("reel", "this order of derivative is too high");
  detail::Needs flags;
  for (size_t i = 0; i < count; ++i) flags.push_back((std::abs(mask) >> i & 1) != 0);
  return flags;
}

Tensors pulled(Linearized& at_inputs, const Tensors& tensors, const detail::Needs& needs) {
  const Tensors found = at_inputs.pull({tensors.begin() + std::ssize(needs), tensors.end()});
  Tensors gradients;
  for (size_t i = 0; i < needs.size(); ++i) {
    if (needs[i]) gradients.push_back(or_zeros(found[i], tensors[i]));
  }
  return gradients;
}

Tensors pushed(Linearized& at_inputs, const Tensors& tensors, const detail::Needs& moves) {
  Tensors given;
  for (size_t next = moves.size(); const bool does_move : moves)
    given.push_back(does_move ? tensors[next++] : Tensor());
  Tensors tangents = at_inputs.push(given);
  for (size_t i = 0; i < tangents.size(); ++i)
    tangents[i] = or_zeros(tangents[i], at_inputs.outputs()[i]);
  return tangents;
}

Tensors derivative(const detail::TensorsMap& op, std::span<const int64_t> masks,
                   const Tensors& tensors) {
  if (masks.size() <= 2) return op(tensors);
  const auto lower = masks.first(masks.size() - 1);
  const bool is_gradient = masks.back() > 0;
  const auto count = std::ssize(tensors) -
                     (is_gradient ? std::ssize(origins_of_results(lower)) : count_of(masks.back()));
  const detail::Needs flags = flags_of(masks.back(), count);
  Linearized at_inputs(
      is_gradient ? "grad" : "jvp", {tensors.begin(), tensors.begin() + count}, flags,
      [&](const Tensors& inputs) { return derivative(op, lower, inputs); },
      is_gradient ? Linearized::Use::PullOnce : Linearized::Use::PushOrPull);
  return is_gradient ? pulled(at_inputs, tensors, flags) : pushed(at_inputs, tensors, flags);
}

// Call it outside any tape.
detail::TensorsMap op_of(const Job& job, const Tensors& tensors) {
  const Operation operation = find_operation(job.plain_op());
  if (!job.is_batched())
    return [operation, &job](const Tensors& given) {
      return operation({spread(given, job.masks[0]), job.options});
    };
  return [operation, &job, results = job.item_results(outlines_of(tensors))](const Tensors& given) {
    return layout_of(job.plain_op())
        .run_batch(operation, {spread(given, job.masks[0]), job.options}, results);
  };
}

}  // namespace

Outlines outlines_of(const Tensors& tensors) {
  Outlines outlines;
  for (const Tensor& each : tensors) outlines.push_back({each.shape(), each.dtype()});
  return outlines;
}

std::vector<int64_t> origins_of_results(std::span<const int64_t> masks) {
  if (masks.back() < 0) return origins_of_results(masks.first(masks.size() - 1));
  std::vector<int64_t> origins;
  for (int64_t bit = 0; masks.back() >> bit != 0; ++bit) {
    if ((masks.back() >> bit & 1) != 0) origins.push_back(masks.size() == 2 ? ~bit : bit);
  }
  return origins;
}

std::string_view Job::plain_op() const {
  return op.starts_with(kBatched) ? op.substr(kBatched.size()) : op;
}

Tensors Job::run(const Tensors& tensors) const {
  return derivative(op_of(*this, tensors), masks, tensors);
}

Outlines Job::item_results(Outlines inputs) const {
  inputs.resize(count_of(masks[0]));
  detail::Recorder recorder;
  Tensors stand_ins;
  for (const auto& [shape, dtype] : inputs) {
    stand_ins.push_back(recorder.add_argument(is_batched() ? detail::without_axis(shape, 0) : shape,
                                              {dtype, Device::cpu()}));
  }
  return outlines_of(find_operation(plain_op())({spread(stand_ins, masks[0]), options}));
}

KeptPass::KeptPass(const Job& job, const Tensors& tensors, int64_t needs, Tensors& results)
    : op_(job.op),
      options_(job.options),
      masks_{job.masks.at(0), job.masks.at(1), needs},
      inputs_(tensors),
      linearized_("grad", tensors, flags_of(needs, tensors.size()), op_of(job, tensors),
                  Linearized::Use::PullOnce) {
  results = linearized_.set_aside();
}

bool KeptPass::serves(const Job& job, const Tensors& tensors) const {
  const auto place = [](const Tensor& each) {
    const detail::TensorImpl& view = detail::impl_of(each);
    return std::tuple(view.storage->data + view.byte_offset, view.shape, view.strides, view.dtype);
  };
  return job.op == op_ && job.options == options_ && job.masks == masks_ &&
         tensors.size() > inputs_.size() &&
         std::ranges::equal(inputs_, std::span(tensors).first(inputs_.size()), {}, place, place);
}

Tensors KeptPass::gradients(const Tensors& tensors) {
  return pulled(linearized_, tensors, flags_of(masks_.back(), inputs_.size()));
}

}  // namespace reel::python
