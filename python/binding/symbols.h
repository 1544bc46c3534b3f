// Sizes that may be symbols, as under torch.compile and torch.export.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

namespace reel::python {

/// A Python number or a torch.SymInt.
class Size {
 public:
  Size(int64_t value) : value_(nanobind::int_(value)) {}
  explicit Size(nanobind::handle value) : value_(nanobind::borrow(value)) {}

  const nanobind::object& object() const { return value_; }
  bool is_symbol() const { return nanobind::hasattr(value_, "node"); }
  /// Its value in the example that is being traced. A size that depends on data has none.
  std::optional<double> example() const {
    const nanobind::object known = is_symbol() ? value_.attr("node").attr("hint") : value_;
    return known.is_none() ? std::nullopt : std::optional<double>(nanobind::float_(known));
  }
  /// From here on, the traced graph serves only for this value.
  int64_t fixed() const { return static_cast<int64_t>(nanobind::int_(value_)); }

  friend Size operator+(const Size& a, const Size& b) { return Size(a.value_ + b.value_); }
  friend Size operator-(const Size& a, const Size& b) { return Size(a.value_ - b.value_); }
  friend Size operator*(const Size& a, const Size& b) { return Size(a.value_ * b.value_); }
  friend Size operator/(const Size& a, const Size& b) { return Size(a.value_.floor_div(b.value_)); }
  friend Size larger(const Size& a, const Size& b) {
    return Size(nanobind::module_::import_("torch").attr("sym_max")(a.value_, b.value_));
  }

 private:
  nanobind::object value_;
};
using Sizes = std::vector<Size>;

struct SymbolicCall {
  std::vector<Sizes> shapes;  // empty where a tensor is left out
  Sizes options;

  /// `back` counts from the end, as -1 does.
  const Size& size(size_t tensor, int64_t back) const {
    return shapes.at(tensor).at(shapes[tensor].size() + back);
  }
  template <class Enum>
  Enum choice(size_t index) const {
    return static_cast<Enum>(options.at(index).fixed());
  }
};

struct Job;

/// The shape and dtype of each result, from those of the inputs. `options` stand for the job's.
nanobind::list describe_results(Job job, const nanobind::list& inputs,
                                const nanobind::list& options);

}  // namespace reel::python
