// A group needs either its own share of a value, which is the same run of it for all groups, or the
// whole of it. A walk back from the results finds which, and a walk forward makes those values.
#include "ops/scan/graph.h"

namespace reel::detail {
namespace {

class GroupCutter {
 public:
  GroupCutter(const CellGraph& whole, int64_t groups)
      : whole_(whole), groups_(groups), numbers_(whole.values.size(), {kUnneeded, kUnneeded}) {}

  std::optional<CellGraph> run() {
    for (const CellPort& port : whole_.ports) {
      if (port.role == CellPort::Role::Input) continue;
      if (!can_cut(port)) return {};
      numbers_[port.value][kShare] = kNeeded;
      if (port.role == CellPort::Role::FinalState)
        numbers_[whole_.values[port.value].inputs[0]][kShare] = kNeeded;
    }
    for (int value = static_cast<int>(numbers_.size()) - 1; value >= 0; --value) {
      for (const int part : {kShare, kWhole}) {
        if (numbers_[value][part] == kNeeded && !ask_for_sources(value, part)) return {};
      }
    }
    for (int value = 0; value < std::ssize(numbers_); ++value) {
      for (const int part : {kShare, kWhole}) {
        if (numbers_[value][part] == kNeeded) numbers_[value][part] = add(value, part);
      }
    }
    for (size_t port = 0; port < whole_.ports.size(); ++port) {
      const auto [role, value, layout, step, group_step] = whole_.ports[port];
      if (role == CellPort::Role::Input) continue;
      add_port(port, numbers_[value][kShare], kShare);
      if (role == CellPort::Role::FinalState)
        group_.values[numbers_[value][kShare]].inputs[0] =
            numbers_[whole_.values[value].inputs[0]][kShare];
    }
    return std::move(group_);
  }

 private:
  using Kind = CellValue::Kind;
  static constexpr int kShare = 0, kWhole = 1, kUnneeded = -1, kNeeded = -2;

  bool can_cut(const CellPort& port) const {
    return whole_.values[port.value].is_summed != 0 || port.layout.sizes[0] % groups_ == 0;
  }

  // The size that is cut, when a sum or a product is shared out.
  static int64_t& cut_size_of(CellValue& value) {
    if (value.is_summed != 0) return value.length;
    return value.kind == Kind::Product && value.outer == 1 && value.is_transposed == 0
               ? value.rows
               : value.outer;
  }

  static int part_of_input(CellValue value, int k, int part) {
    return value.kind == Kind::Product && k == 1 && &cut_size_of(value) == &value.rows ? kWhole
                                                                                       : part;
  }

  // Which part of its source the first group's i-th element of a move comes from.
  std::optional<int> part_of_pick(const CellElements& picks, int64_t i, int part) const {
    if (part == kWhole || groups_ == 1) return part;
    const int64_t count = std::ssize(picks) / groups_, source = whole_.values[picks[i].value].count;
    const int64_t shift = picks[i + count].index - picks[i].index;
    for (int64_t group = 1; group < groups_; ++group) {
      if (picks[i + group * count] !=
          CellElement{picks[i].value, static_cast<int>(picks[i].index + group * shift)})
        return {};
    }
    if (shift == 0) return kWhole;
    return shift * groups_ == source ? std::optional(kShare) : std::nullopt;
  }

  bool ask_for_sources(int number, int part) {
    CellValue value = whole_.values[number];
    if (value.kind == Kind::State && part == kWhole) return false;
    if (part == kShare) {
      if (value.count % groups_ != 0 && value.is_summed == 0) return false;
      if (value.port != CellValue::kNone && !can_cut(whole_.ports[value.port])) return false;
      if (value.kind >= Kind::Sum && cut_size_of(value) % groups_ != 0) return false;
    }
    for (int k = 0; k < kMaxMapInputs && value.kind != Kind::State; ++k) {
      if (value.inputs[k] != CellValue::kNone)
        numbers_[value.inputs[k]][groups_ == 1 ? kShare : part_of_input(value, k, part)] = kNeeded;
    }
    const CellElements& picks = whole_.picks[number];
    for (int64_t i = 0; i < std::ssize(picks) / (part == kShare ? groups_ : 1); ++i) {
      const std::optional<int> from = part_of_pick(picks, i, part);
      if (!from) return false;
      numbers_[picks[i].value][*from] = kNeeded;
    }
    return true;
  }

  int add_port(size_t number, int value, int part) {
    CellPort port = whole_.ports[number];
    if (part == kShare && whole_.values[port.value].is_summed == 0) {
      port.layout.count /= groups_;
      port.layout.sizes[0] /= groups_;
      port.group_step = port.layout.sizes[0] * port.layout.strides[0][0];
      port.layout = without_axes_of_one(port.layout);
    }
    if (port.role == CellPort::Role::Total) port.group_step = port.layout.count;
    port.value = value;
    return group_.add_port(port, whole_.tensors[number]);
  }

  static Layout<1> without_axes_of_one(const Layout<1>& layout) {
    return {layout.shape(), {layout.strides_of(0)}};
  }

  int add(int number, int part) {
    CellValue value = whole_.values[number];
    for (int k = 0; k < kMaxMapInputs && value.kind != Kind::State; ++k) {
      if (value.inputs[k] != CellValue::kNone)
        value.inputs[k] =
            numbers_[value.inputs[k]][groups_ == 1 ? kShare : part_of_input(value, k, part)];
    }
    if (part == kShare && value.is_summed == 0) value.count /= groups_;
    if (part == kShare && value.kind >= Kind::Sum) cut_size_of(value) /= groups_;
    if (value.port != CellValue::kNone)
      value.port = add_port(value.port, static_cast<int>(group_.values.size()), part);
    const CellElements& picks = whole_.picks[number];
    CellElements own;
    for (int64_t i = 0; i < value.count && !picks.empty(); ++i)
      own.push_back({numbers_[picks[i].value][*part_of_pick(picks, i, part)], picks[i].index});
    return group_.add(value, std::move(own));
  }

  const CellGraph& whole_;
  int64_t groups_;
  std::vector<std::array<int, 2>> numbers_;  // by value and part
  CellGraph group_;
};

}  // namespace

std::optional<CellGraph> first_group_of(const CellGraph& whole, int64_t groups) {
  return GroupCutter(whole, groups).run();
}

}  // namespace reel::detail
