#include "autograd/tape/arithmetic.h"
#include "core/cuda/grid.h"
#include "core/launch/launch.h"
#include "ops/conv/methods.h"

namespace reel::detail {
namespace {

Tensor direct_y(const ConvShape& shape, ConvTensors& given, const Tensor& bias) {
  Tensor y = allocate("conv1d", y_shape(shape), given.x.options());
  launch(DirectConv{.shape = shape, .dtype = y.dtype(), .is_gradient = given.is_backward},
         {.output = y, .input = given.x, .weights = given.w, .bias = bias});
  return y;
}

Tensor direct_x(const ConvShape& shape, ConvTensors& given, const Tensor& bias) {
  Tensor x = allocate("conv1d", x_shape(shape), given.y.options());
  launch(
      DirectConvTransposed({.shape = shape, .dtype = x.dtype(), .is_gradient = given.is_backward}),
      {.output = x, .input = given.y, .weights = given.w, .bias = bias});
  return x;
}

// Few weights need more parts to keep all threads busy. Parts are small beside the data, and keep
// to whole rows where they can, so that a graph can take a few rows at a time.
int64_t parts_for(const DirectConvWeights& kernel, Device device) {
  const ConvShape& shape = kernel.shape;
  const int64_t tiles = shape.batch * kernel.tiles_in_row();
  const int64_t wanted = device.is_cuda() ? ceil_div(cuda::filling_blocks, shape.groups) : 32;
  const int64_t elements =
      shape.batch * shape.count * shape.groups * (shape.channels + shape.outputs);
  const int64_t most = std::min({tiles, wanted, 2 + elements / 16 / shape.weight_count()});
  return most >= shape.batch ? most / shape.batch * shape.batch
                             : static_cast<int64_t>(std::bit_floor<uint64_t>(most));
}

Tensor direct_w(const ConvShape& shape, ConvTensors& given) {
  const Device device = given.x.device();
  DirectConvWeights kernel{shape, 1, given.x.dtype(), given.gradient_is_x ? 1 : 0};
  kernel.parts = parts_for(kernel, device);
  Tensor parts =
      allocate("conv1d", with_axis(w_shape(shape), 0, kernel.parts), {DType::Float64, device});
  launch(kernel, {.parts = parts, .x = given.x, .g = given.y});
  return sum_of_parts(parts, kernel.dtype);
}

}  // namespace

ConvMethod direct_method() { return {direct_y, direct_x, direct_w, true}; }

}  // namespace reel::detail
