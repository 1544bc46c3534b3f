// One recorded step, for one signature, with the guards that keep it equal to the eager step.
#pragma once

#include <reel/autograd/graphed.h>

#include <optional>

#include "core/program/inspector.h"
#include "core/program/recorder.h"
#include "core/program/replay.h"
#include "core/tensor/impl.h"

namespace reel::detail {

/// Whether a step gets a stand-in for this argument. A parameter, its gradient and their views are
/// passed as themselves, and so are captured; which they are becomes part of the signature.
bool has_stand_in(const Tensor& argument);

/// For each result, the argument that is the same parameter, or -1.
std::vector<int64_t> find_returned_parameters(const Tensors& arguments, const Tensors& results);

struct Recording {
  Program program;  ///< with its dead commands, or with none at all if it is as expected
  bool is_as_expected = false;
  std::vector<int64_t> result_numbers, returned_parameters;
  std::vector<std::weak_ptr<TensorImpl>> captured_views, untaped_parameters;
  std::vector<OpWithMemory> ops_with_memory;
};

/// Runs the step's body without running any kernel. Throws if it has another thread do its work.
Recording record(const Packed& arguments, const PackedStep& step,
                 const Program* expected = nullptr);

inline Extent addresses_of(const Tensor& tensor) {
  return impl_of(tensor).storage->addresses_of(extent_of(impl_of(tensor)));
}

inline Extent addresses_of(const Storage& captured, const BufferAccess& use) {
  return captured.addresses_of(extent_of(use.shape, use.strides, use.dtype, use.byte_offset));
}

class Graph {
 public:
  using Clock = std::chrono::steady_clock;

  Graph(Recording recording, GraphOptions options);

  bool is_audit_due();
  /// What has changed in the step, if anything.
  std::optional<std::string> audit(const Packed& arguments, const PackedStep& step);
  /// False if these arguments' strides would make the step do something else.
  bool suits(const Packed& arguments) const;
  Packed run(const Packed& arguments);

  const Program& program() const { return replay_->program(); }
  Replay& replay() { return *replay_; }
  std::string time_table() const { return inspector_->time_table(calls_); }
  int64_t arena_bytes() const { return replay_->arena_bytes(); }
  int64_t peak_live_bytes() const { return peak_live_bytes_; }

 private:
  bool can_afford_audit() const;
  void refuse_aliases(const Tensors& arguments);
  void mark_results_as_missed(Tensors inputs, const Tensors& results) const;

  GraphOptions options_;
  std::vector<int64_t> result_numbers_, returned_parameters_;
  std::vector<std::weak_ptr<TensorImpl>> captured_views_, untaped_parameters_;
  Program recorded_;  // as it was before any pass, if the graph is audited
  std::optional<Replay> replay_;
  std::optional<Inspector> inspector_;
  int64_t peak_live_bytes_ = 0;

  ExtentSet captured_, written_captured_;  // addresses
  std::vector<ExtentUse> argument_uses_;   // of the call in hand
  int64_t calls_ = 0, next_audit_ = 0, audits_ = 0;
  Clock::time_point made_at_ = Clock::now();
  Clock::duration audit_time_{};
  uint32_t gap_state_ = 1;
};

}  // namespace reel::detail
