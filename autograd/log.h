// The list of taped ops that nested Tapes share, and the walk back over it. Entries refer to each
// other by number, so neither the walk nor the clean-up recurses.
#pragma once

#include <unordered_map>

#include "autograd/taping.h"
#include "core/view.h"

namespace reel::detail {

class Log {
 public:
  static constexpr int64_t kConstant = -1;

  Log();

  /// The innermost Tape's log, or null outside any or inside a NoGrad.
  static Log* current();
  /// Scopes are told apart by their owner's address, so they may end in any order.
  static void open_scope(const void* owner, std::shared_ptr<Log> log);
  static void close_scope(const void* owner);
  static std::shared_ptr<Log> share_current();

  bool knows(const View& view) const {
    return view.slot.log == id_ || view.slot.gathered.defined();
  }
  /// Registers a parameter on its first use.
  int64_t variable_of(const char* op, const Tensor& tensor);
  void add_leaf(const Tensor& tensor) { add_variable(tensor, false); }
  void add_entry(const char* op, const Tensors& inputs, const Tensors& outputs,
                 Derivative derivative);
  size_t size() const { return entries_.size(); }

  /// The parameters used so far, with their variables.
  const std::vector<std::pair<Tensor, int64_t>>& parameters() const { return parameters_; }

  /// The gradients of `targets` (undefined where y does not depend on one), through the entries
  /// from `first_entry` on. With `release`, each entry's saved tensors are dropped once used.
  Tensors walk_back(size_t first_entry, int64_t y, const Tensor& dy,
                    const std::vector<int64_t>& targets, bool release);

  /// After the outermost tape has been used there is nobody left to tape for.
  bool is_closed = false;

 private:
  struct Variable {
    Shape shape;
    DType dtype;
    uint64_t version;
    bool is_computed;  // holds values that an op made, or is a view of such
  };
  struct Entry {
    const char* op;
    std::vector<int64_t> inputs, outputs;
    Derivative derivative;
  };

  int64_t add_variable(const Tensor& tensor, bool is_computed);
  void apply(const Entry& entry, const std::vector<bool>& leads_to_target,
             Tensors& gradients) const;

  uint64_t id_;
  std::vector<Variable> variables_;
  std::vector<Entry> entries_;
  std::vector<std::pair<Tensor, int64_t>> parameters_;
  std::unordered_map<const View*, int64_t> parameter_variables_;
};

}  // namespace reel::detail
