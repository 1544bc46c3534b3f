// The list of taped ops that nested Tapes share, and the walk back over it. Entries refer to each
// other by number, so neither the walk nor the clean-up recurses.
#pragma once

#include <optional>
#include <unordered_map>

#include "autograd/tape/gradient_sum.h"
#include "autograd/tape/other_threads.h"
#include "autograd/tape/path.h"
#include "core/label.h"
#include "core/tensor/impl.h"

namespace reel::detail {

/// From some variables to others, through a range of entries and the views before it.
struct Route {
  size_t first_entry, end_entry;
  std::vector<int64_t> sources, ends;
};

class TapeEntries : public std::enable_shared_from_this<TapeEntries> {
 public:
  static constexpr int64_t kConstant = -1;

  TapeEntries();
  TapeEntries(const TapeEntries&) = delete;
  TapeEntries& operator=(const TapeEntries&) = delete;
  ~TapeEntries();

  uint64_t id() const { return id_; }
  /// Lists of entries are numbered from 1, across all threads.
  static uint64_t newest_id();

  /// The innermost Tape's entries, or null outside any or inside a NoGrad.
  static TapeEntries* current();
  /// Scopes are told apart by their owner's address, so they may end in any order.
  static void open_scope(const void* owner, std::shared_ptr<TapeEntries> entries);
  static void close_scope(const void* owner);
  static std::shared_ptr<TapeEntries> share_current();
  /// Whether this thread is inside a Tape or a NoGrad, and whether the innermost is a NoGrad.
  static bool has_scope();
  static bool is_paused();
  /// On any thread.
  static bool any_is_live();

  /// For the tape of a scan's cell, which that recording holds. A tensor from outside is then a
  /// leaf if `outer` knows it, or once that is null, if it is one already.
  void stand_within(const TapeEntries* outer, uint64_t recording) {
    outer_ = outer, recording_ = recording;
  }

  bool knows(const TensorImpl& view) const { return origin_of(view) != Origin::Constant; }
  /// Registers a tensor from outside on its first use.
  int64_t variable_of(const char* op, const Tensor& tensor);
  void add_leaf(const Tensor& tensor) { add_result(tensor, false); }
  void add_entry(const char* op, const Tensors& inputs, const Tensors& outputs,
                 Derivative derivative, Tangent tangent, bool is_view = false);
  /// The same for inputs whose variables are known.
  void add_entry(const char* op, std::vector<int64_t> variables, const Tensors& inputs,
                 const Tensors& outputs, Derivative derivative, Tangent tangent, bool is_view);
  /// Says that the last entry's derivative is for just this part of its input.
  void confine_last_entry(const Part& part) { list_.back().part = part; }
  /// Tapes a parameter's grad(), which an inner tape has just added to.
  void add_gathered(const Tensor& gradient, int64_t before, const Tensor& addend);
  /// Makes a grad() that has been zeroed a constant again.
  void forget_gathered(const Tensor& gradient) { outsiders_.erase(&impl_of(gradient)); }
  size_t size() const { return list_.size(); }

  /// The parameters used so far, with their variables.
  const std::vector<std::pair<Tensor, int64_t>>& parameters() const { return parameters_; }

  /// The gradients of the sources, from those of the ends. Either may be undefined. With `release`,
  /// each entry's saved tensors are dropped once used.
  Tensors walk_back(const Route& route, const Tensors& seeds, bool release);
  Path path_along(const Route& route) const;
  Needs reached_ends(const Route& route) const;

  /// After the outermost tape has been used there is nobody left to tape for.
  bool is_closed = false;
  /// While any tape may need a path, entries keep their operands and tangents.
  int path_users = 0;

 private:
  struct Variable {
    Shape shape;
    DType dtype;
    uint64_t version;
    size_t first_entry;         // that may use it
    bool is_computed;           // holds values that an op made, or is a view of such
    bool is_used_here = false;  // by this thread, and not just by another
  };
  struct Entry {
    const char* op;
    std::vector<int64_t> inputs, outputs;
    Derivative derivative;
    Tangent tangent = {};
    bool is_view = false;
    std::vector<Saved> operands = {};
    std::optional<Part> part = {};
    LabelPath label = {};
  };
  // Where a tensor comes from, as far as this tape is concerned.
  enum class Origin {
    Constant,
    Taped,      // watched, or the result of an entry
    Parameter,  // or what a cell has captured

    View,           // of a parameter or its grad(), made at any time
    Gradient,       // a grad() that an inner tape has added to
    AnotherThread,  // computed there from what this tape knows, which is an error to go back
                    // through
  };
  // The variables that depend on a route's sources. None is older than those, so a walk on an inner
  // tape costs nothing for the entries before it.
  struct Reach {
    int64_t oldest;
    size_t first_entry;
    std::vector<bool> flags;

    bool has(int64_t variable) const { return variable >= oldest && flags[variable - oldest]; }
  };
  struct Outsider {
    Tensor tensor;  // held, so that no other takes its address
    int64_t variable;
  };

  Origin origin_of(const TensorImpl& view) const;
  int64_t add_variable(const TensorImpl& view, bool is_computed);
  int64_t add_result(const Tensor& tensor, bool is_computed);
  int64_t find_variable(const char* op, const Tensor& tensor);
  bool has_missed(const MissedInput& input) const;
  Entry entry_for_view(const char* op, const TensorImpl& view);
  static Entry entry_for_changed_gradient(int64_t before);
  Entry entry_for_missed(const char* op, const TensorImpl& view);
  Reach reach_of(const Route& route) const;
  bool is_on(const Route& route, const Reach& reach, size_t entry) const;
  void apply(const Entry& entry, const Reach& reach, std::vector<GradientSum>& gradients) const;

  uint64_t id_;
  const TapeEntries* outer_ = nullptr;
  uint64_t recording_ = 0;
  std::vector<Variable> variables_;
  std::vector<Entry> list_;
  std::vector<std::pair<Tensor, int64_t>> parameters_;
  // Tensors that no entry made. Their slots stay untouched, since other threads may be using them.
  std::unordered_map<const TensorImpl*, Outsider> outsiders_;
};

}  // namespace reel::detail
