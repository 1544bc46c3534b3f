#include "autograd/tape/arithmetic.h"

#include <utility>

#include "autograd/tape/entries.h"
#include "core/fail.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/geometry.h"
#include "kernels/array/fused/fused.h"
#include "kernels/support/slabs.h"

namespace reel::detail {
namespace {

// Parts are short enough to share among threads or blocks, and long enough to pay for their ends.
int64_t part_length_for(int64_t length, int64_t inner, Device device) {
  const int64_t columns = device.is_cuda() ? std::min<int64_t>(inner, 32) : inner;
  const int64_t elements = inner > 1 ? 8192 : 2048;
  const auto rows =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(elements / columns, 64)));
  return length <= 2 * rows ? length : rows;
}

// One long sum starts with the sums of its rows, where those are long too. It can then be fused
// with other sums of those rows, and be sliced between any two of them.
int64_t row_length_for(const Shape& shape, int64_t length) {
  constexpr int64_t kShortestRow = 256, kFewestElements = 16384;
  int64_t row = 1;
  for (int axis = shape.size() - 1; axis >= 0 && row < kShortestRow; --axis) row *= shape[axis];
  return length >= kFewestElements && length % row == 0 ? row : length;
}

// Of contiguous [outer, length, inner] real numbers, which may be the parts of complex ones.
void sum_into(Tensor& result, Tensor x, Tensor other, Summand summand, SumShape whole,
              double divisor) {
  if (x.numel() == 0) return fill("sum", result, 0 / divisor);
  const Device device = x.device();
  const int64_t row = whole.inner == 1 ? row_length_for(x.shape(), whole.length) : whole.length;
  SumShape shape{whole.outer * (whole.length / row), row, whole.inner, 0};
  while (true) {
    shape.part_length = part_length_for(shape.length, shape.inner, device);
    const bool is_last = shape.sums() == whole.outer * whole.inner;
    Tensor sums = is_last ? result : allocate("sum", {shape.sums()}, {DType::Float64, device});
    launch(
        Sum{shape, is_last ? divisor : 1, real_dtype(sums.dtype()), real_dtype(x.dtype()), summand},
        {.result = sums, .x = x, .other = other});
    if (is_last) return;
    shape = {whole.outer, sums.numel() / (whole.outer * whole.inner), whole.inner, 0};
    x = std::move(sums);
    other = {};
    summand = {};
  }
}

// Along the last run of adjacent axes in the set, in double; undefined if that is too short to pay.
// Summing by runs spares the copy that would bring the axes together.
Tensor sums_of_last_axes(const Tensor& x, AxisMask axes) {
  constexpr int64_t kShortestRun = 8;
  Shape shape = x.shape();
  SumShape whole{1, 1, is_complex(x.dtype()) ? 2 : 1, 0};
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if ((axes >> axis & 1) != 0 && whole.outer == 1) {
      whole.length *= std::exchange(shape[axis], 1);
    } else {
      (whole.length == 1 ? whole.inner : whole.outer) *= shape[axis];
    }
  }
  if (whole.length < kShortestRun) return {};
  Tensor sums = allocate("sum", shape, {wide_dtype(x.dtype()), x.device()});
  sum_into(sums, dense(x), {}, {}, whole, 1);
  return sums;
}

}  // namespace

Tensor map_function(int function, DType dtype, std::initializer_list<Term> terms) {
  const char* name = MapFunctions::kNames[function];
  const MapTypes& types = map_types(function, dtype);
  if (types.inputs == 0) fail(name, "is not defined for ", dtype);

  Map kernel{{}, {}, function, dtype};
  std::array<Tensor, kMaxMapInputs> inputs;
  const Tensor* first = nullptr;
  Shape shape;
  bool is_dense = true;
  int k = 0;
  for (const Term& term : terms) {
    if (term.is_tensor()) {
      inputs[k] = term.tensor.dtype() == types.input[k] ? term.tensor
                                                        : copy_of(term.tensor, types.input[k]);
      const TensorImpl& view = impl_of(inputs[k]);
      is_dense &= view.contiguous && (first == nullptr || view.shape == shape);
      shape = first == nullptr || is_dense ? view.shape : broadcast_shapes(name, shape, view.shape);
      if (first == nullptr) first = &term.tensor;
    } else {
      kernel.constants[k] = make_constant(name, term.number, types.input[k]);
    }
    ++k;
  }
  if (first == nullptr) fail(name, "needs at least one tensor");

  Tensor result = allocate(name, shape, {types.result, first->device()});
  if (is_dense) {
    kernel.layout.count = kernel.layout.sizes[0] = result.numel();
    for (k = 0; k < kMaxMapInputs; ++k) kernel.layout.strides[k][0] = inputs[k].defined() ? 1 : 0;
  } else {
    std::array<Shape, kMaxMapInputs> strides;
    for (k = 0; k < kMaxMapInputs; ++k) {
      strides[k] = inputs[k].defined()
                       ? broadcast_strides(inputs[k].shape(), inputs[k].strides(), shape)
                       : broadcast_strides({}, {}, shape);
    }
    kernel.layout = {shape, strides};
  }
  launch(kernel, {.result = result, .inputs = {inputs[0], inputs[1], inputs[2], inputs[3]}});
  return result;
}

Tensor reduce(Reduction reduction, const Tensor& x, AxisMask axes, double divisor) {
  const Shape& shape = x.shape();
  const auto is_reduced = [&](int axis) { return (axes >> axis & 1) != 0; };
  Shape result_shape = shape;
  Reduce kernel{1, 1, 1, reduction, x.dtype()};
  bool are_adjacent = true;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (is_reduced(axis)) {
      result_shape[axis] = 1;
      are_adjacent &= kernel.inner == 1 || shape[axis] == 1;
      kernel.length *= shape[axis];
    } else {
      (kernel.length == 1 ? kernel.outer : kernel.inner) *= shape[axis];
    }
  }

  const bool is_floating_sum = reduction == Reduction::Sum && is_inexact(x.dtype());
  if (!are_adjacent && is_floating_sum) {
    if (const Tensor sums = sums_of_last_axes(x, axes); sums.defined())
      return copy_of(reduce(reduction, sums, axes, divisor), x.dtype());
  }
  Tensor source = x;
  if (!are_adjacent) {
    Shape sizes, strides;
    for (const bool reduced : {false, true}) {
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (is_reduced(axis) != reduced) continue;
        sizes.push_back(shape[axis]);
        strides.push_back(x.strides()[axis]);
      }
    }
    source = view_into(x, sizes, strides);
    kernel.outer *= std::exchange(kernel.inner, 1);
  }

  const bool gives_integers = reduction == Reduction::ArgMin || reduction == Reduction::ArgMax ||
                              (reduction == Reduction::Sum && !is_inexact(x.dtype()));
  Tensor result = allocate(kernel.name(), result_shape,
                           {gives_integers ? DType::Int64 : x.dtype(), x.device()});
  if (is_floating_sum) {
    const int64_t inner = kernel.inner * (is_complex(x.dtype()) ? 2 : 1);
    sum_into(result, dense(source), {}, {}, {kernel.outer, kernel.length, inner, 0}, divisor);
  } else {
    launch(kernel, {.result = result, .x = dense(source)});
  }
  return result;
}

Tensor mean_squared_difference(const Tensor& a, const Tensor& b) {
  Tensor mean = allocate("mse_loss", {}, a.options());
  sum_into(mean, a, b, {MapFunctions::index_of<fn::Subtract>(), 1}, {1, a.numel(), 1, 0},
           static_cast<double>(a.numel()));
  return mean;
}

Tensor mean_of_squares(const Tensor& x) {
  Tensor means = allocate("mean", resized(x.shape(), -1, 1), {DType::Float64, x.device()});
  const int64_t length = x.shape()[-1];
  sum_into(means, dense(x), {}, {.squares = 1}, {means.numel(), length, 1, 0},
           static_cast<double>(length));
  return means;
}

Tensor sum_of_function(int function, int axis, const Tensor& x, const Tensor& other) {
  const auto [outer, length, inner] = slabs_of(x.shape(), axis);
  Tensor sums = allocate("sum", resized(x.shape(), axis, 1), x.options());
  sum_into(sums, dense(x), dense(other), {function}, {outer, length, inner, 0}, 1);
  return sums;
}

Tensor sum_of_parts(const Tensor& parts, DType dtype) {
  Tensor total = allocate("sum", without_axis(parts.shape(), 0), {dtype, parts.device()});
  sum_into(total, parts, {}, {}, {1, parts.shape()[0], total.numel(), 0}, 1);
  return total;
}

Tensor fit_gradient(const Tensor& gradient, const Shape& shape, DType dtype) {
  Tensor result = gradient;
  if (const Shape& full = gradient.shape(); full != shape) {
    AxisMask axes = 0;
    for (int back = 1; back <= full.size(); ++back) {
      if (full[-back] != (back <= shape.size() ? shape[-back] : 1))
        axes |= 1U << (full.size() - back);
    }
    result = axes == 0 ? dense(gradient) : reduce(Reduction::Sum, gradient, axes);
    result = view_into(result, shape, contiguous_strides(shape));
  }
  return result.dtype() == dtype ? result : copy_of(result, dtype);
}

std::vector<std::vector<size_t>> group_alike(const Tensors& tensors) {
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto group = std::ranges::find_if(groups, [&](const auto& each) {
      const Tensor& first = tensors[each[0]];
      return first.dtype() == tensors[i].dtype() && first.device() == tensors[i].device();
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(i);
  }
  return groups;
}

void update_gradients(GradientRule rule, Tensors& gradients, const Tensors& others) {
  if (TapeEntries* entries = TapeEntries::current();
      entries != nullptr && rule == GradientRule::Zero) {
    for (const Tensor& gradient : gradients) entries->forget_gathered(gradient);
  }
  for (const auto& group : group_alike(gradients)) {
    std::vector<UpdateGradients::Row> rows;
    rows.reserve(group.size());
    for (const size_t i : group) {
      rows.push_back({.gradient = gradients[i],
                      .has_gradient = impl_of(gradients[i]).storage->has_gradient,
                      .addend = rule == GradientRule::Accumulate ? others[i] : MaybeIn()});
    }
    launch(UpdateGradients{rule, gradients[group[0]].dtype()},
           {.root_of_factor = rule == GradientRule::Scale ? others[0] : MaybeIn()}, rows);
  }
}

}  // namespace reel::detail
