#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/nn.h>

#include <numeric>

#include "ops/arguments.h"
#include "ops/nn/names.h"

namespace reel {

using namespace detail;

namespace {

// Insertions, deletions and changes of letters, and swaps of neighbours.
size_t edits_between(std::string_view a, std::string_view b) {
  std::vector<size_t> older, last, row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older = std::exchange(last, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string detail::offer_nearest(const std::string& name, const NamedTensors& known) {
  constexpr size_t kLettersCompared = 200;
  const auto nearest = std::ranges::min_element(known, {}, [&](const auto& each) {
    return edits_between(name.substr(0, kLettersCompared), each.first.substr(0, kLettersCompared));
  });
  return nearest != known.end() ? join("; the nearest is \"", nearest->first, '"') : "";
}

nn::Parameters::Parameters(Options options) : options_(options) {
  if (!is_floating(options.dtype))
    fail("Parameters", "the dtype must be floating, got ", options.dtype);
}

Tensor nn::Parameters::add(const std::string& name, const Tensor& start) {
  constexpr const char* kOp = "Parameters::add";
  refuse_while_recording(kOp, "add a weight", "Make the model before the step");
  require_defined(kOp, "start", start);
  if (named_.contains(name)) fail(kOp, "the name \"", name, "\" is taken");
  const DType dtype = is_complex(start.dtype()) ? complex_dtype(options_.dtype) : options_.dtype;
  in_order_.push_back(parameter(to(cast(detach(start), dtype), options_.device)));
  return named_[name] = in_order_.back();
}

Tensor nn::Parameters::operator[](const std::string& name) const {
  const auto found = named_.find(name);
  if (found == named_.end())
    fail("Parameters", "there is no weight \"", name, '"', offer_nearest(name, named_));
  return found->second;
}

}  // namespace reel
