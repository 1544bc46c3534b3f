#include "autograd/graphed/graph.h"

#include <algorithm>

#include "autograd/compiler/compiler.h"
#include "autograd/tape/other_threads.h"
#include "autograd/tape/taping.h"
#include "core/fail.h"
#include "core/program/passes.h"

namespace reel::detail {

Graph::Graph(Recording recording, GraphOptions options)
    : options_(options),
      result_numbers_(std::move(recording.result_numbers)),
      returned_parameters_(std::move(recording.returned_parameters)),
      captured_views_(std::move(recording.captured_views)),
      untaped_parameters_(std::move(recording.untaped_parameters)) {
  if (options.audit != Audit::Never) recorded_ = recording.program;
  Program live = drop_dead_commands(std::move(recording.program));
  std::vector<Extent> used, written;
  for (const Command& command : live.commands) {
    for (const BufferAccess& use : command.accesses) {
      if (use.buffer == kNoBuffer || !live.buffers[use.buffer].captured) continue;
      used.push_back(addresses_of(*live.buffers[use.buffer].captured, use));
      if (use.writes()) written.push_back(used.back());
    }
  }
  captured_ = ExtentSet(std::move(used));
  written_captured_ = ExtentSet(std::move(written));

  // A check must see each of the user's ops.
  if (options.fuse && !options.check_finite) live = compile(std::move(live));
  const std::vector<Lifetime> lifetimes = lifetimes_of(live);
  peak_live_bytes_ = detail::peak_live_bytes(lifetimes);
  replay_.emplace(std::move(live), plan_arena(lifetimes));
  inspector_.emplace(program(), options.check_finite);
}

// The next audit is taken to cost as much as the others have.
bool Graph::can_afford_audit() const {
  constexpr int64_t kAlwaysDone = 3;
  constexpr std::chrono::milliseconds kUnnoticed(50);
  if (audits_ < kAlwaysDone || audit_time_ < kUnnoticed) return true;
  return 3 * (audit_time_ + audit_time_ / audits_) <= Clock::now() - made_at_;
}

bool Graph::is_audit_due() {
  constexpr int64_t kEarlyCalls = 64, kMeanGap = 256;
  if (options_.audit != Audit::Sometimes) return options_.audit == Audit::Always;
  if (calls_ >= next_audit_ && can_afford_audit()) {
    if (calls_ < kEarlyCalls) return true;
    // Irregular gaps cannot fall in step with a change that comes every n-th call.
    gap_state_ = gap_state_ * 1664525 + 1013904223;
    next_audit_ = calls_ + 1 + (gap_state_ >> 8) % (2 * kMeanGap - 1);
    return true;
  }
  return std::ranges::any_of(captured_views_, [](const auto& view) { return view.expired(); });
}

std::optional<std::string> Graph::audit(const Packed& arguments, const PackedStep& step) {
  const Clock::time_point start = Clock::now();
  Recording again = record(arguments, step, &recorded_);
  audit_time_ += Clock::now() - start;
  ++audits_;
  captured_views_ = std::move(again.captured_views);
  if (again.result_numbers != result_numbers_) return "it now returns another number of tensors";
  if (again.returned_parameters != returned_parameters_) return "it now returns other parameters";
  if (again.is_as_expected) return {};
  return first_difference(drop_dead_commands(recorded_),
                          drop_dead_commands(std::move(again.program)));
}

// The step was recorded as if every argument had memory of its own. That is the same as eager only
// while shared memory is never written.
void Graph::refuse_aliases(const Tensors& arguments) {
  argument_uses_.clear();
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    const TensorImpl& view = impl_of(arguments[i]);
    if (view.numel == 0) continue;
    const bool is_written = replay_->is_written(program().arguments[i].buffer);
    if (is_written) view.storage->require_writable("graphed");
    if (is_written && may_overlap_itself(arguments[i])) {
      fail("graphed", "the step writes to an argument of shape ", view.shape,
           " whose elements share memory; pass a clone()");
    }
    argument_uses_.push_back({addresses_of(arguments[i]), is_written, i});
    if ((is_written ? captured_ : written_captured_).meets(argument_uses_.back().extent)) {
      fail("graphed", "an argument of shape ", view.shape,
           " shares memory with a tensor that the step captures, and the step writes to that "
           "memory. Either pass it or capture it, or pass a clone()");
    }
  }
  if (const ExtentUse* shared = find_written_overlap(argument_uses_)) {
    fail("graphed", "the step writes to an argument of shape ", arguments[shared->owner].shape(),
         " that shares memory with another argument; pass a clone() for one of them");
  }
}

bool Graph::suits(const Packed& arguments) const {
  return !program().needs_contiguous_arguments ||
         std::ranges::all_of(arguments.tensors, [](const Tensor& argument) {
           return !has_stand_in(argument) || argument.is_contiguous();
         });
}

void Graph::mark_results_as_missed(Tensors inputs, const Tensors& results) const {
  for (const auto& parameter : untaped_parameters_)
    inputs.push_back(Handle::wrap(parameter.lock()));
  mark_as_missed(inputs, results);
}

Packed Graph::run(const Packed& arguments) {
  Tensors bound;
  bound.reserve(arguments.tensors.size());
  std::ranges::copy_if(arguments.tensors, std::back_inserter(bound), has_stand_in);
  refuse_aliases(bound);
  ++calls_;
  const bool is_stepwise = options_.check_finite || options_.profile;
  Tensors results = replay_->run(bound, is_stepwise ? &*inspector_ : nullptr);
  if (may_miss_a_tape()) mark_results_as_missed(std::move(bound), results);
  for (size_t i = 0; i < results.size(); ++i) {
    if (returned_parameters_[i] >= 0) results[i] = arguments.tensors[returned_parameters_[i]];
  }
  return {std::move(results), result_numbers_};
}

}  // namespace reel::detail
