// One recorded step, for one signature, with the guards that keep it equal to the eager step.
#pragma once

#include <reel/autograd/graphed.h>

#include <optional>

#include "autograd/graph/inspect.h"
#include "core/replay.h"

namespace reel::detail {

/// Whether a step gets a stand-in for this argument. A parameter is passed as itself, and so is
/// captured with its gradient; which one it is becomes part of the signature.
bool has_stand_in(const Tensor& argument);

struct Recording {
  Program program;
  std::vector<int64_t> result_numbers;
  std::vector<std::weak_ptr<View>> captured_views;
};

/// Runs the step's body without running any kernel.
Recording record(const Packed& arguments, const PackedStep& step);

class Graph {
 public:
  Graph(Recording recording, GraphOptions options);

  bool is_audit_due();
  /// What has changed in the step, if anything.
  std::optional<std::string> audit(Recording again);
  Packed run(const Packed& arguments);

  const Program& program() const { return replay_->program(); }
  const Inspector& inspector() const { return *inspector_; }
  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t peak_live_bytes() const { return peak_live_bytes_; }

 private:
  void refuse_aliases(const Tensors& arguments) const;

  GraphOptions options_;
  std::vector<int64_t> result_numbers_;
  std::vector<std::weak_ptr<View>> captured_views_;
  std::optional<Replay> replay_;
  std::optional<Inspector> inspector_;
  int64_t arena_bytes_ = 0, peak_live_bytes_ = 0;

  struct CapturedBytes {
    const char *begin, *end;
    bool is_written;
  };
  std::vector<CapturedBytes> captured_bytes_;
  int64_t calls_ = 0, next_audit_ = 0;
  uint32_t gap_state_ = 1;
};

}  // namespace reel::detail
