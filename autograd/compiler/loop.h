// An elementwise command as a graph of values, which is the form that the passes can edit.
#pragma once

#include <optional>

#include "core/program/uses.h"
#include "kernels/array/fused/fused.h"

namespace reel::detail {

/// Where each of a loop's indices leads in a buffer.
struct View {
  int buffer = kNoBuffer;
  DType dtype = DType::Bool;
  int64_t byte_offset = 0;
  Layout<1> layout;

  bool operator==(const View&) const = default;
  /// False only if they share no byte.
  bool may_overlap(const View& other) const;
};

class Loop {
 public:
  static constexpr int kNone = -1;

  struct Node {
    Opcode opcode;
    DType result, dtype;
    int function = 0;
    std::array<int, kMaxMapInputs> inputs = {kNone, kNone, kNone, kNone};
    int view = kNone;
    std::array<uint64_t, 2> constant = {};  ///< or a sum's divisor

    bool is_output() const { return opcode >= Opcode::Store; }
    bool operator==(const Node&) const = default;
  };

  /// Nothing for a command that cannot be fused.
  static std::optional<Loop> of(const Command& command, Device device);
  /// With the same indices, and no nodes.
  Loop blank() const;

  int64_t count() const { return count_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const View& view_of(const Node& node) const { return views_[node.view]; }

  /// Adds a node of `source`, whose inputs are already those of this loop. An equal node, or a
  /// value that was stored where it would load, serves in its place.
  int add(Node node, const Loop& source);
  /// False, and leaves this unfit for use, if running the two index by index would not do what
  /// running them in turn does.
  bool append(const Loop& later);
  /// Drops the outputs to buffers that is_needed() denies, and the nodes that only those use.
  template <class IsNeeded>
  void keep_outputs(IsNeeded is_needed) {
    std::vector<bool> is_kept;
    for (const Node& node : nodes_)
      is_kept.push_back(node.is_output() && is_needed(view_of(node).buffer));
    keep_with_inputs(std::move(is_kept));
  }

  /// Whether it is within a fused program's limits.
  bool fits(Device device) const;
  Command command(Device device) const;

 private:
  struct Writer;

  static Loop of_program(const Fused& program, const Command& command);
  int add(Node node, const View* view);
  int add_load(const BufferAccess& use, DType dtype, const Layout<1>& layout);
  int add_constant(DType dtype, const Constant& value);
  void add_store(int value, const BufferAccess& use, const Layout<1>& layout);
  void keep_with_inputs(std::vector<bool> is_kept);

  int64_t count_ = 0;
  Shape shape_;  // of an op's result, to show to the user
  LabelPath label_;
  std::optional<SumShape> sum_shape_;
  std::vector<View> views_;
  std::vector<Node> nodes_;
};

}  // namespace reel::detail
