#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/resampling.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/linear/overlap_add/overlap_add.h"
#include "ops/arguments.h"

namespace reel {

using namespace detail;

namespace {

void check_hop(const char* op, int64_t hop) {
  if (hop < 1 || hop > kMostElements) fail(op, "hop must be in [1, 2^48], got ", hop);
}

// `length` is at least what the frames cover, and less than a hop more.
Tensor add_frames(const Tensor& frames, int64_t hop, int64_t length) {
  if (is_complex(frames.dtype()))
    return complex(add_frames(real(frames), hop, length), add_frames(imag(frames), hop, length));
  const Shape& shape = frames.shape();
  Tensor y =
      allocate("overlap_add", resized(without_axis(shape, -1), -1, length), frames.options());
  const Overlaps overlaps{
      product(shape, 0, shape.size() - 2), length, 0, shape[-2], hop, shape[-1], 1};
  launch(OverlapAdd<Out>(overlaps, y.dtype()), {.y = y, .x = dense(frames)});
  return tape_linear(
      "overlap_add", frames, y,
      [hop, shape](const Tensor& g) {
        return shape[-2] * shape[-1] > 0 ? frame(g, shape[-1], hop) : zeros(shape, g.options());
      },
      [=](const Tensor& dx) { return add_frames(dx, hop, length); });
}

}  // namespace

Tensor frame(const Tensor& x, int64_t size, int64_t hop) {
  REEL_REQUIRE_DEFINED(x);
  const int64_t length = x.shape()[resolve_axis("frame", -1, x.shape())];
  check_hop("frame", hop);
  if (size < 1 || size > length)
    fail("frame", "size must be from 1 to x's length, got ", size, " for x ", x.shape());
  const int64_t stride = x.strides()[-1], count = (length - size) / hop + 1;
  Shape shape = resized(x.shape(), -1, count),
        strides = resized(x.strides(), -1, count > 1 ? stride * hop : 0);
  shape.push_back(size);
  strides.push_back(stride);
  element_count("frame", shape);
  return tape_view(
      "frame", x, view_into(x, shape, strides),
      [hop, length](const Tensor& g) { return add_frames(g, hop, length); },
      [=](const Tensor& dx) { return frame(dx, size, hop); });
}

Tensor overlap_add(const Tensor& frames, int64_t hop) {
  REEL_REQUIRE_DEFINED(frames);
  const Shape& shape = frames.shape();
  if (shape.size() < 2) fail("overlap_add", "frames must have shape [..., F, size], got ", shape);
  check_hop("overlap_add", hop);
  const int64_t length =
      shape[-2] > 0 ? element_count("overlap_add", {shape[-2] - 1, hop}) + shape[-1] : 0;
  return add_frames(cast(frames, inexact_dtype(frames.dtype())), hop, length);
}

}  // namespace reel
