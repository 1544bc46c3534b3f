#include <reel/ops/views.h>

#include <reel/ops/creation.h>
#include "ops/array/conform.h"
#include "ops/conv/methods.h"

namespace reel {

using namespace detail;

namespace {

void check_range(const char* op, const char* name, int64_t value, int64_t least, const Tensor& x,
                 const Tensor& weight) {
  constexpr int64_t kMost = int64_t{1} << 31;
  if (value < least || value > kMost) {
    fail(op, name, " must be at least ", least, " and at most 2^31, got ", value, " for x ",
         x.shape(), " and weight ", weight.shape());
  }
}

// What conv1d and its transpose have in common. The lengths and the channels are left to them.
template <class AnyOptions>
ConvShape checked(const char* op, const Tensor& x, const Tensor& weight,
                  const AnyOptions& options) {
  require_same_device(op, x, weight);
  if (x.shape().size() < 2 || x.shape().size() > 3 || weight.shape().size() != 3 ||
      weight.shape()[2] == 0) {
    fail(op, "x must be [B, C, T] or [C, T], and weight must have 3 axes and a tap, got x ",
         x.shape(), " and weight ", weight.shape());
  }
  check_range(op, "stride", options.stride, 1, x, weight);
  check_range(op, "dilation", options.dilation, 1, x, weight);
  check_range(op, "groups", options.groups, 1, x, weight);
  check_range(op, "the number of taps", weight.shape()[2], 1, x, weight);
  check_range(op, "padding", options.padding.left, 0, x, weight);
  check_range(op, "padding", options.padding.right, 0, x, weight);
  return {x.shape().size() == 3 ? x.shape()[0] : 1,
          options.groups,
          weight.shape()[1],
          weight.shape()[0] / options.groups,
          0,
          0,
          weight.shape()[2],
          options.stride,
          options.dilation,
          0};
}

void check_bias(const char* op, const Tensor& bias, int64_t outputs, const Tensor& x) {
  if (!bias.defined()) return;
  require_same_device(op, x, bias);
  if (bias.shape() != Shape{outputs})
    fail(op, "bias must have shape [", outputs, "], got ", bias.shape());
}

// Same and causal padding share out `total` samples.
Padding resolved(Padding padding, int64_t total) {
  total = std::max<int64_t>(0, total);
  if (padding.kind == Padding::Kind::Same) return {total / 2, total - total / 2};
  return padding.kind == Padding::Kind::Causal ? Padding(total, 0) : padding;
}

struct Planned {
  ConvShape shape;
  Padding edges;  // to be added first, where they are not zeros
};

Planned plan(const char* op, const Tensor& x, const Tensor& weight, const Conv1dOptions& options) {
  ConvShape shape = checked(op, x, weight, options);
  if (x.shape()[-2] != shape.channels * shape.groups || weight.shape()[0] % shape.groups != 0) {
    fail(op, "for x [B, C, T] in ", shape.groups,
         " groups, weight must be [O, C / groups, K] with O a multiple of the groups, got x ",
         x.shape(), " and weight ", weight.shape());
  }
  check_bias(op, options.bias, weight.shape()[0], x);
  shape.length = x.shape()[-1];
  const bool is_same = options.padding.kind == Padding::Kind::Same;
  const Padding padding = resolved(
      options.padding, is_same ? (ceil_div(shape.length, shape.stride) - 1) * shape.stride +
                                     shape.span() - shape.length
                               : shape.span() - 1);
  const int64_t padded = padding.left + shape.length + padding.right;
  if (shape.length == 0 && options.padding.kind != Padding::Kind::Given) return {shape, {}};
  if (padded < shape.span()) {
    fail(op, "the kernel spans ", shape.span(), " samples, but the padded input has ", padded,
         ", for x ", x.shape(), " and weight ", weight.shape());
  }
  shape.count = (padded - shape.span()) / shape.stride + 1;
  if (options.pad_mode != PadMode::Zeros) {
    shape.length = padded;
    return {shape, padding};
  }
  shape.left = padding.left;
  return {shape, {}};
}

ConvShape checked_transpose(const char* op, const Tensor& x, const Tensor& weight,
                            const ConvTranspose1dOptions& options) {
  const ConvShape shape = checked(op, x, weight, options);
  if (x.shape()[-2] != weight.shape()[0] || weight.shape()[0] % shape.groups != 0) {
    fail(op, "for x [B, C, T] in ", shape.groups,
         " groups, weight must be [C, O / groups, K] with C a multiple of the groups, got x ",
         x.shape(), " and weight ", weight.shape());
  }
  check_range(op, "output_padding", options.output_padding, 0, x, weight);
  check_bias(op, options.bias, shape.groups * shape.channels, x);
  return shape;
}

Tensor batched(const Tensor& x) { return x.shape().size() == 3 ? x : unsqueeze(x, 0); }
Tensor batched_like(const Tensor& y, const Tensor& x) {
  return x.shape().size() == 3 ? y : squeeze(y, 0);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Method method) {
  constexpr const char* kNames[] = {"Auto", "Direct", "Gemm", "Fft"};
  return out << kNames[static_cast<int>(method)];
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options) {
  REEL_REQUIRE_DEFINED(x, weight);
  const auto [shape, edges] = plan("conv1d", x, weight, options);
  // A longer result has a tail, which the step may carry on by overlap-add.
  if (shape.taps > 1 && shape.count == x.shape()[-1]) note_memory("conv1d", shape.count);
  const Tensor padded =
      edges.left + edges.right > 0 ? pad(x, edges.left, edges.right, options.pad_mode) : x;
  return batched_like(
      convolution(shape, options.method, false, batched(padded), weight, options.bias), x);
}

Filtered causal_conv1d(const Tensor& x, const Tensor& weight, const Tensor& state,
                       const Conv1dOptions& options) {
  REEL_REQUIRE_DEFINED(x, weight);
  constexpr const char* kOp = "causal_conv1d";
  const Padding& padding = options.padding;

  if (padding.kind == Padding::Kind::Same || padding.left != 0 || padding.right != 0 ||
      options.pad_mode != PadMode::Zeros)
    fail(kOp, "its state is its padding, so it takes no other padding or pad_mode");
  Conv1dOptions own = options;
  own.padding = Padding::causal();
  const int64_t reach = plan(kOp, x, weight, own).shape.span() - 1, length = x.shape()[-1];
  const auto [line, next] = continued(kOp, x, state, reach, options.stride, "stride");
  if (length > 0) own.padding = {};
  return {conv1d(length > 0 ? line : x, weight, own), next};
}

Method conv1d_method(const Tensor& x, const Tensor& weight, const Conv1dOptions& options) {
  REEL_REQUIRE_DEFINED(x, weight);
  const ConvShape shape = plan("conv1d", x, weight, options).shape;
  if (options.method != Method::Auto) return options.method;
  const DType bias = options.bias.defined() ? options.bias.dtype() : DType::Bool;
  const DType dtype = inexact_dtype(promote(promote(x.dtype(), weight.dtype()), bias));
  return shape.count == 0 ? Method::Direct
                          : cheapest_method(shape, {real_dtype(dtype), x.device()});
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                        const ConvTranspose1dOptions& options) {
  REEL_REQUIRE_DEFINED(x, weight);
  constexpr const char* kOp = "conv_transpose1d";
  ConvShape shape = checked_transpose(kOp, x, weight, options);
  Padding padding = resolved(options.padding, shape.span() - shape.stride);
  // Here the samples that reach into the future are the last ones.
  if (options.padding.kind == Padding::Kind::Causal) std::swap(padding.left, padding.right);
  shape.count = x.shape()[-1];
  check_range(kOp, "the length", shape.count, 0, x, weight);
  shape.left = padding.left;
  shape.length = (shape.count - 1) * shape.stride + shape.span() + options.output_padding -
                 padding.left - padding.right;
  if (shape.length < 0)
    fail(kOp, "the padding leaves no result, for x ", x.shape(), " and weight ", weight.shape());
  return batched_like(convolution(shape, options.method, true, batched(x), weight, options.bias),
                      x);
}

Filtered causal_conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& state,
                                 const ConvTranspose1dOptions& options) {
  REEL_REQUIRE_DEFINED(x, weight);
  constexpr const char* kOp = "causal_conv_transpose1d";
  const Padding& padding = options.padding;
  if (padding.kind == Padding::Kind::Same || padding.left != 0 || padding.right != 0 ||
      options.output_padding != 0)
    fail(kOp, "it gives `stride` samples for each of x, so it takes no other padding");
  const int64_t span = checked_transpose(kOp, x, weight, options).span(), stride = options.stride;
  const int64_t past = (span - 1) / stride;
  const auto [line, next] = continued(kOp, x, state, past, 1, "step");
  ConvTranspose1dOptions own = options;
  own.padding = {past * stride, std::max<int64_t>(0, span - stride)};
  own.output_padding = std::max<int64_t>(0, stride - span);
  return {conv_transpose1d(line, weight, own), next};
}

}  // namespace reel
