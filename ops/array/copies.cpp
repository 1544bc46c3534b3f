#include <reel/ops/creation.h>
#include <reel/ops/views.h>
#include <numeric>

#include "autograd/tape/taping.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

void check_assignable(const std::string& name, const Tensor& destination) {
  impl_of(destination).storage->require_writable("assign");
  if (may_overlap_itself(destination)) {
    fail("assign", name, " of shape ", destination.shape(),
         " has elements that share memory, as after broadcast_to; clone() it first");
  }
}

// `values` is the source, or a copy of it that does not overlap the destination.
void write_values(const Tensor& destination, const Tensor& source, const Tensor& values) {
  copy_into(destination, values);
  note_users_write(destination);
  if (is_taped(source)) note_cut_gradient(destination);
}

void require_some(const char* op, const Tensors& tensors) {
  if (tensors.empty()) fail(op, "needs at least one tensor");
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) fail(op, "tensors[", i, "] is an undefined tensor");
  }
}

}  // namespace

Tensor clone(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return tape_as_copy("clone", x, copy_of(x));
}

Tensor contiguous(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  Tensor y = x.is_contiguous() ? x : clone(x);
  if (Recorder* recorder = Recorder::current()) recorder->note_view_or_copy(x, y);
  return y;
}

Tensor cast(const Tensor& x, DType dtype) {
  REEL_REQUIRE_DEFINED(x);
  return x.dtype() == dtype ? x : tape_as_copy("cast", x, copy_of(x, dtype));
}

Tensor to(const Tensor& x, Device device) {
  REEL_REQUIRE_DEFINED(x);
  if (x.device() == device) return x;
  return tape_linear(
      "to", x, transfer(x, device),
      [origin = x.device()](const Tensor& g) { return transfer(g, origin); },
      [device](const Tensor& dx) { return to(dx, device); });
}

Tensor concat(const Tensors& tensors, Axis axis) {
  require_some("concat", tensors);
  const Tensor& first = tensors[0];
  const int at = resolve_axis("concat", axis, first.shape());
  DType dtype = first.dtype();
  std::vector<int64_t> bounds{0};
  for (const Tensor& tensor : tensors) {
    const Shape& shape = tensor.shape();
    if (shape.size() != first.shape().size() ||
        without_axis(shape, at) != without_axis(first.shape(), at)) {
      fail("concat", "shapes ", first.shape(), " and ", shape, " differ in more than axis ",
           axis.value);
    }
    require_same_device("concat", first, tensor);
    dtype = promote(dtype, tensor.dtype());
    bounds.push_back(bounds.back() + shape[at]);
  }
  Tensor result =
      allocate("concat", resized(first.shape(), at, bounds.back()), {dtype, first.device()});
  // Equal margins are copied in turn, which lets a graph fuse them.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() == 3 && first.shape() == tensors[2].shape()) std::swap(order[1], order[2]);
  for (const size_t i : order) copy_into(slice(result, at, bounds[i], bounds[i + 1]), tensors[i]);

  if (std::ranges::any_of(tensors, [](const Tensor& tensor) { return is_taped(tensor); })) {
    tape(
        "concat", tensors, {result},
        [at, bounds](const Tensors& g, const Needs& needs) {
          Tensors parts;
          for (size_t i = 0; i < needs.size(); ++i)
            parts.push_back(slice(g[0], at, bounds[i], bounds[i + 1]));
          return parts;
        },
        [at](const Motion& m) { return Tensors{concat(m.all_dx(), at)}; });
  }
  return result;
}

Tensor stack(const Tensors& tensors, Axis axis) {
  require_some("stack", tensors);
  const int at = resolve_axis("stack", axis, with_axis(tensors[0].shape(), 0, 1));
  Tensors slabs;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != tensors[0].shape()) {
      fail("stack", "shapes must be equal, got ", tensors[0].shape(), " and ", tensor.shape());
    }
    slabs.push_back(unsqueeze(tensor, at));
  }
  return concat(slabs, at);
}

Tensor slice_scatter(const Tensor& x, const Tensor& source, Axis axis, int64_t start, int64_t stop,
                     int64_t step) {
  REEL_REQUIRE_DEFINED(x, source);
  constexpr const char* kOp = "slice_scatter";
  const int at = resolve_axis(kOp, axis, x.shape());
  require_same_device(kOp, x, source);
  if (step == 0) fail(kOp, "step must not be 0");
  const auto part_of = [=](const Tensor& whole) { return slice(whole, at, start, stop, step); };
  Tensor y = copy_of(x, promote(x.dtype(), source.dtype()));
  const Tensor part = part_of(y);
  if (!broadcasts_to(source.shape(), part.shape())) {
    fail(kOp, "the source of shape ", source.shape(), " does not broadcast to the slice ",
         part.shape(), " of x ", x.shape());
  }
  copy_into(part, source);
  if (is_taped(x, source)) {
    tape(
        kOp, {x, source}, {y},
        [part_of](const Tensors& g, const Needs& needs) -> Tensors {
          const Tensor rest = needs[0] ? copy_of(g[0]) : Tensor();
          if (needs[0]) fill(kOp, part_of(rest), 0);
          return {rest, part_of(g[0])};
        },
        [=](const Motion& m) {
          const Tensors both = m.all_dx();
          return Tensors{slice_scatter(both[0], both[1], at, start, stop, step)};
        });
  }
  return y;
}

void assign(const Tensor& destination, const Tensor& source) {
  REEL_REQUIRE_DEFINED(destination, source);
  check_assignable("the destination", destination);
  if (!broadcasts_to(source.shape(), destination.shape())) {
    fail("assign", "shape ", source.shape(), " does not broadcast to the destination's ",
         destination.shape());
  }
  if (kind_of(source.dtype()) > kind_of(destination.dtype())) {
    fail("assign", source.dtype(), " values do not fit in ", destination.dtype(),
         "; cast() them first");
  }
  if (source.device() != destination.device())
    return write_values(destination, source, transfer(source, destination.device()));
  write_values(destination, source, may_overlap(destination, source) ? copy_of(source) : source);
}

void assign(const NamedTensors& destination, const NamedTensors& source) {
  for (const auto& [name, tensor] : source) {
    if (!destination.contains(name)) fail("assign", "the destination has no tensor \"", name, "\"");
  }
  // Everything is copied aside first: the two sets may overlap, and a failure must change nothing.
  Tensors staged;
  for (const auto& [name, tensor] : destination) {
    const auto found = source.find(name);
    if (found == source.end()) fail("assign", "the source has no tensor \"", name, "\"");
    const Tensor& values = found->second;
    if (!values.defined() || !tensor.defined())
      fail("assign", '"', name, "\" is an undefined tensor");
    if (values.shape() != tensor.shape() || values.dtype() != tensor.dtype()) {
      fail("assign", "\"", name, "\" must be ", tensor.dtype(), " of shape ", tensor.shape(),
           ", got ", values.dtype(), " of shape ", values.shape());
    }
    check_assignable('"' + name + '"', tensor);
    staged.push_back(values.device() == tensor.device() ? copy_of(values)
                                                        : transfer(values, tensor.device()));
  }
  auto next = staged.begin();
  for (const auto& [name, tensor] : destination) write_values(tensor, source.at(name), *next++);
}

}  // namespace reel
