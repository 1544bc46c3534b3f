// An op, or a derivative of it of any order, for one item or for a batch of them.
#pragma once

#include <span>
#include <string>

#include "autograd/tape/linearized.h"
#include "python/binding/operations.h"

namespace reel::python {

/// The shape and dtype of a tensor.
struct Outline {
  Shape shape;
  DType dtype;
};
using Outlines = std::vector<Outline>;
Outlines outlines_of(const Tensors& tensors);

struct Job {
  /// After "batched_", every tensor and result has one more axis in front, of independent items.
  std::string_view op;
  std::vector<double> options;
  /// As bits: which of the op's tensors are given, which results it has (a plain run needs no more
  /// than the first), and for each order of derivative, which inputs of the order below it is taken
  /// by. That order's inputs come first. A positive mask asks for gradients, and a seed for each
  /// result follows. A negative one asks for tangents, and the tangent of each of those inputs
  /// follows.
  std::vector<int64_t> masks;

  bool is_batched() const { return op != plain_op(); }
  std::string_view plain_op() const;
  Tensors run(const Tensors& tensors) const;
  /// The op's own results for one item, from recording it. Throws what a run would for those
  /// shapes.
  Outlines item_results(Outlines inputs) const;
};

/// For each result of a job with these masks, whose outline it has: the input of that number, or if
/// it is negative, result ~number of the op itself.
std::vector<int64_t> origins_of_results(std::span<const int64_t> masks);

/// The tape of a forward pass. It owns only what the op kept, and reads the inputs where they lay.
class KeptPass {
 public:
  /// Runs the job, for gradients by the inputs in `needs`.
  KeptPass(const Job& job, const Tensors& tensors, int64_t needs, Tensors& results);

  /// Whether `job` asks for just those gradients, with the same inputs in the same places.
  bool serves(const Job& job, const Tensors& tensors) const;
  /// Works once.
  Tensors gradients(const Tensors& tensors);

 private:
  std::string op_;
  std::vector<double> options_;
  std::vector<int64_t> masks_;
  Tensors inputs_;
  detail::Linearized linearized_;
};

}  // namespace reel::python
