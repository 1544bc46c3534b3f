#include "python/binding/layouts.h"

#include <map>

#include "autograd/tape/taping.h"
#include "core/tensor/geometry.h"

namespace reel::python {
namespace {

using detail::with_axis;
using detail::without_axis;
using SizeRule = Size (*)(const SymbolicCall&);

Size ceil_div(const Size& a, const Size& b) { return (a + b - 1) / b; }

Sizes without_last(const Sizes& shape, int64_t count) {
  return {shape.begin(), shape.end() - std::min(count, std::ssize(shape))};
}

// `back` is the new axis's place from the end.
Sizes with_size(Sizes shape, int64_t back, const Size& size) {
  shape.insert(shape.end() + back + 1, size);
  return shape;
}

// PyTorch never makes a symbol of a size of 1.
Sizes broadcast_sizes(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t back = 1; back <= b.size(); ++back) {
    if (Size& size = a[a.size() - back]; size.example() == 1) size = b[b.size() - back];
  }
  return a;
}

// Whether all items have the same, and none needs a derivative of its own.
bool is_shared(const Tensor& x) {
  return !x.defined() || (x.strides()[0] == 0 && !detail::is_taped(x));
}

// Gives each item that rank.
Tensor with_item_rank(Tensor x, int rank) {
  while (x.shape().size() <= rank) x = unsqueeze(x, 1);
  return x;
}

// Rows of samples along an axis, to which the other tensors broadcast. Each has a letter:
//   x  the signal                       v  values for its samples
//   b  [rows..., taps]                  B  [rows..., sections or frames, coefficients]
//   z  a state                          Z  a state for each section
//   o  offsets, which line up with the first axes
class Rows : public Layout {
 public:
  static constexpr int kLastAxis = -1;

  Rows(std::string_view roles, int axis_option, SizeRule state = nullptr, SizeRule length = nullptr)
      : roles_(roles), axis_option_(axis_option), state_(state), length_(length) {}

  std::vector<Sizes> shapes(const SymbolicCall& call) const override {
    const size_t signal = roles_.find('x');
    const int64_t axis = axis_option_ == kLastAxis ? -1 : call.options.at(axis_option_).fixed();
    const int64_t rank = std::ssize(call.shapes[signal]), time = axis < 0 ? axis : axis - rank;
    Sizes rows;
    for (size_t i = 0; i < roles_.size(); ++i) {
      Sizes own = call.shapes[i];
      if (roles_[i] == 'z' || roles_[i] == 'Z') continue;
      if (roles_[i] == 'b' || roles_[i] == 'B')
        own = without_last(own, roles_[i] == 'b' ? 1 : 2);
      else if (roles_[i] == 'o')
        own.resize(std::max<size_t>(own.size(), rank - 1), 1);
      else if (std::ssize(own) >= -time)
        own.erase(own.end() + time);
      rows = broadcast_sizes(rows, own);
    }
    const Sizes y =
        with_size(rows, time, length_ != nullptr ? length_(call) : call.size(signal, time));
    if (state_ == nullptr) return {y};
    Sizes state = with_size(rows, time, state_(call));
    if (roles_.ends_with('Z')) state.insert(state.begin(), call.size(0, -2));
    return {y, state};
  }

 private:
  Tensors run_together(Operation operation, Call call, const Outlines& results) const override {
    const int rank = results[0].shape.size();
    int64_t time = axis_option_ == kLastAxis ? -1 : call.whole(axis_option_);
    if (time >= 0) time -= call[roles_.find('x')].shape().size() - 1;
    if (axis_option_ != kLastAxis) call.options[axis_option_] = static_cast<double>(time);
    for (size_t i = 0; i < roles_.size(); ++i) {
      Tensor& each = call.tensors[i];
      const char role = roles_[i];
      if (!each.defined() || role == 'o') continue;
      if (role != 'x' && is_shared(each)) each = slice(each, 0, 0, 1);
      // One state for all rows lies along the time axis, wherever that is.
      if ((role == 'z' || role == 'Z') && each.shape().size() == 2 &&
          each.shape()[1] == results[1].shape[time] && each.shape()[1] > 1) {
        for (int64_t back = -1; back > time; --back) each = unsqueeze(each, -1);
      }
      each = with_item_rank(each, role == 'B' || role == 'Z' ? rank + 1 : rank);
      if (role == 'Z') each = transpose(each, 0, 1);
    }
    Tensors found = operation(call);
    if (found.size() == 2 && roles_.ends_with('Z')) found[1] = transpose(found[1], 0, 1);
    return found;
  }

  std::string_view roles_;
  int axis_option_;
  SizeRule state_, length_;
};

// The tensors are x, the weight, the bias and a state.
class Convolution : public Layout {
 public:
  explicit Convolution(bool is_transposed) : is_transposed_(is_transposed) {}

  std::vector<Sizes> shapes(const SymbolicCall& call) const override {
    const Sizes &options = call.options, &x = call.shapes[0];
    const Size padding = options[1] + options[2], stride = options[3];
    const Size reach = (call.size(1, -1) - 1) * options[4];
    Sizes y = without_last(x, 2);
    if (is_transposed_) {
      y.push_back(call.size(1, -2) * options[kGroups]);
      y.push_back((x.back() - 1) * stride + reach + 1 + options[7] - padding);
    } else {
      const bool is_given = call.choice<Padding::Kind>(0) == Padding::Kind::Given;
      y.push_back(call.size(1, -3));
      y.push_back(ceil_div(is_given ? x.back() + padding - reach : x.back(), stride));
    }
    return {y, with_size(without_last(x, 1), -1, reach)};
  }

 private:
  static constexpr int kGroups = 5;

  // Items with one weight join the batch, and others become groups of channels.
  Tensors run_together(Operation operation, Call call, const Outlines& results) const override {
    const bool has_one_weight = is_shared(call[1]) && is_shared(call[2]);
    const int64_t items = call[0].shape()[0], batch = with_item_rank(call[0], 3).shape()[1];
    if (call[3].defined())
      call.tensors[3] = broadcast_to(with_item_rank(call[3], results[1].shape.size()),
                                     with_axis(results[1].shape, 0, items));
    for (const int place : {0, 3}) {
      if (!call[place].defined()) continue;
      const Tensor each = with_item_rank(call[place], 3);
      call.tensors[place] =
          has_one_weight ? flatten(each, 0, 1) : flatten(transpose(each, 0, 1), 1, 2);
    }
    for (const int place : {1, 2}) {
      if (call[place].defined())
        call.tensors[place] =
            has_one_weight ? select(call[place], 0, 0) : flatten(call[place], 0, 1);
    }
    if (has_one_weight) return operation(call);
    call.options[kGroups] *= static_cast<double>(items);
    Tensors found = operation(call);
    for (Tensor& each : found)
      each =
          transpose(reshape(each, {batch, items, each.shape()[1] / items, each.shape()[2]}), 0, 1);
    return found;
  }

  static Tensor flatten(const Tensor& x, int first, int second) {
    const Shape& shape = x.shape();
    return reshape(
        x, detail::resized(without_axis(shape, second), first, shape[first] * shape[second]));
  }

  bool is_transposed_;
};

// The tensors are x, two weights, two biases and a state.
class Recurrent : public Layout {
 public:
  explicit Recurrent(bool has_cell) : has_cell_(has_cell) {}

  std::vector<Sizes> shapes(const SymbolicCall& call) const override {
    const Size &batch = call.size(0, -3), &units = call.size(2, -1);
    return {{batch, call.size(0, -2), units},
            has_cell_ ? Sizes{2, batch, units} : Sizes{batch, units}};
  }

 private:
  Tensors run_together(Operation operation, Call call, const Outlines& results) const override {
    const std::span weights(call.tensors.begin() + 1, 4);
    if (!std::ranges::all_of(weights, is_shared)) return {};
    for (Tensor& each : weights) each = each.defined() ? select(each, 0, 0) : each;
    const Shape x = call[0].shape(), state = results[1].shape;
    const Shape split = with_axis(state, -3, x[0]);
    call.tensors[0] = reshape(call[0], {x[0] * x[1], x[2], x[3]});
    if (call[5].defined()) {
      const Tensor each = transpose(with_item_rank(call[5], state.size()), 0, -3);
      call.tensors[5] = reshape(broadcast_to(each, split), detail::resized(state, -2, x[0] * x[1]));
    }
    const Tensors found = operation(call);
    return {found[0], transpose(reshape(found[1], split), 0, -3)};
  }

  bool has_cell_;
};

class SpectralLoss : public Layout {
  std::vector<Sizes> shapes(const SymbolicCall& call) const override {
    return {call.choice<bool>(kPerRow) ? without_last(call.shapes[1], 1) : Sizes()};
  }

  Tensors run_together(Operation operation, Call call, const Outlines& /*results*/) const override {
    if (!call.flag(kPerRow) && call[0].shape().size() > 2) return {};
    call.options[kPerRow] = 1;
    return operation(call);
  }

  static constexpr int kPerRow = 1;
};

// Sections from tensors that broadcast.
class Design : public Layout {
 public:
  explicit Design(SizeRule sections = nullptr) : sections_(sections) {}

  std::vector<Sizes> shapes(const SymbolicCall& call) const override {
    Sizes shape;
    for (const Sizes& each : call.shapes) shape = broadcast_sizes(shape, each);
    if (sections_ != nullptr) shape.push_back(sections_(call));
    return {with_size(shape, -1, 6)};
  }

 private:
  Tensors run_together(Operation operation, Call call, const Outlines& results) const override {
    const int rank = results[0].shape.size() - (sections_ != nullptr ? 2 : 1);
    for (Tensor& each : call.tensors) each = each.defined() ? with_item_rank(each, rank) : each;
    return operation(call);
  }

  SizeRule sections_;
};

class OneSection : public Layout {
  std::vector<Sizes> shapes(const SymbolicCall& /*call*/) const override { return {Sizes(1, 6)}; }
  Tensors run_together(Operation /*operation*/, Call /*call*/,
                       const Outlines& /*results*/) const override {
    return {};
  }
};

Size windows_of(const SymbolicCall& c) {
  const int64_t axis = c.options[1].fixed();
  const Size& length = c.size(0, axis < 0 ? axis : axis - std::ssize(c.shapes[0]));
  // Whether there is a min_count decides the dtype for integers.
  static_cast<void>(nanobind::bool_(c.options[4].object()));
  return c.choice<Window>(2) == Window::Valid ? larger(0, length - c.options[0] + 1) : length;
}

Size convolved_length(const SymbolicCall& c) {
  const Size &length = c.size(0, -1), &taps = c.size(1, -1);
  if (c.choice<Mode>(0) == Mode::Valid) return larger(length - taps, taps - length) + 1;
  return c.choice<Mode>(0) == Mode::Full ? length + taps - 1 : length;
}

#define REEL_SIZE(...) []([[maybe_unused]] const SymbolicCall& c) -> Size { return __VA_ARGS__; }

template <class Kind, class... Given>
std::shared_ptr<const Layout> make(const Given&... given) {
  return std::make_shared<Kind>(given...);
}

constexpr int kLast = Rows::kLastAxis;
const std::map<std::string_view, std::shared_ptr<const Layout>> layouts{
    {"lfilter", make<Rows>("bbxz", 0, REEL_SIZE(larger(c.size(0, -1), c.size(1, -1)) - 1))},
    {"sosfilt", make<Rows>("BxZ", 0, REEL_SIZE(2))},
    {"filtfilt", make<Rows>("bbx", 0)},
    {"sosfiltfilt", make<Rows>("Bx", 0)},
    {"allpole", make<Rows>("Bxz", kLast, REEL_SIZE(c.size(0, -1)))},
    {"lattice", make<Rows>("Bxz", kLast, REEL_SIZE(c.size(0, -1)))},
    {"varying_lfilter", make<Rows>("BBxz", kLast, REEL_SIZE(c.size(0, -1) + c.size(1, -1) - 2))},
    {"ema", make<Rows>("xvz", 1, REEL_SIZE(1))},
    {"envelope", make<Rows>("xvvz", 2, REEL_SIZE(1))},
    {"linear_recurrence", make<Rows>("vxz", 0, REEL_SIZE(1))},
    {"running", make<Rows>("x", 1, nullptr, windows_of)},
    {"roll", make<Rows>("xo", 1)},
    {"shift", make<Rows>("xo", 1)},
    {"crop", make<Rows>("xo", 1, nullptr, REEL_SIZE(c.options[0]))},
    {"delay", make<Rows>("xvz", kLast, REEL_SIZE(c.options[0] + 1))},
    {"comb", make<Rows>("xvvz", kLast, REEL_SIZE(c.options[0] + 1))},
    {"resample", make<Rows>("x", kLast, nullptr,
                            REEL_SIZE(ceil_div(c.size(0, -1) * c.options[0], c.options[1])))},
    {"convolve", make<Rows>("xb", kLast, nullptr, convolved_length)},
    {"conv1d", make<Convolution>(false)},
    {"conv_transpose1d", make<Convolution>(true)},
    {"lstm", make<Recurrent>(true)},
    {"gru", make<Recurrent>(false)},
    {"multi_resolution_stft_loss", make<SpectralLoss>()},
    {"biquad", make<Design>()},
    {"butter", make<Design>(REEL_SIZE((c.options[0] + 1) / 2))},
    {"torchaudio_lfilter", make<Rows>("bbx", kLast)},
    {"torchaudio_section", make<OneSection>()}};

#undef REEL_SIZE

Tensors run_in_turn(Operation operation, const Call& call) {
  std::vector<Tensors> items, found(2);
  for (const Tensor& each : call.tensors)
    items.push_back(each.defined() ? unbind(each) : Tensors());
  for (size_t item = 0; item < items[0].size(); ++item) {
    Call own{{}, call.options};
    for (const Tensors& each : items) own.tensors.push_back(each.empty() ? Tensor() : each[item]);
    for (size_t next = 0; const Tensor& result : operation(own)) found[next++].push_back(result);
  }
  Tensors results;
  for (const Tensors& each : found) {
    if (!each.empty()) results.push_back(stack(each, 0));
  }
  return results;
}

}  // namespace

Tensors Layout::run_batch(Operation operation, const Call& call, const Outlines& results) const {
  const int64_t items = call[0].shape()[0];
  Tensors found = items > 0 ? run_together(operation, call, results) : Tensors();
  if (found.empty()) found = run_in_turn(operation, call);
  found.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape shape = with_axis(results[i].shape, 0, items);
    found[i] =
        items > 0 ? reshape(found[i], shape) : zeros(shape, {results[i].dtype, call[0].device()});
  }
  return found;
}

const Layout& layout_of(std::string_view op) {
  return *layouts.at(op.starts_with("running") ? "running" : op.substr(0, op.rfind("_state")));
}

}  // namespace reel::python
