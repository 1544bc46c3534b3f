// How the axes of an op's tensors line up. That is what it takes to run a batch of calls as one,
// and to say which sizes of a result follow which of the inputs when those are symbols.
#pragma once

#include "python/binding/job.h"
#include "python/binding/symbols.h"

namespace reel::python {

class Layout {
 public:
  virtual ~Layout() = default;

  /// The shapes of y and of the state. They count only where the recorded op bears them out.
  virtual std::vector<Sizes> shapes(const SymbolicCall& call) const = 0;
  /// `results` are those of one item.
  Tensors run_batch(Operation operation, const Call& call, const Outlines& results) const;

 private:
  /// The results in any shape that has the items first, or none if they must take turns.
  virtual Tensors run_together(Operation operation, Call call, const Outlines& results) const = 0;
};

const Layout& layout_of(std::string_view op);

}  // namespace reel::python
