// The pieces of a network that are neither elementwise nor a product.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// Neither overflows, whatever the size of x, and both keep the digits of a confident class.
Tensor softmax(const Tensor& x, Axis axis = -1);
Tensor log_softmax(const Tensor& x, Axis axis = -1);

/// (x - mean) / sqrt(var + eps) * weight + bias over the last axis, whose size the weight and bias
/// have. Either may be undefined.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// x / sqrt(mean(x^2) + eps) * weight over the last axis, whose size the weight has if it is
/// defined.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, double eps = 1e-5);

/// Normalises x [B, C, ...] over each group of C / groups channels and all later axes. The weight
/// and bias are [C], or undefined.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// x where it is positive, else slope x. The slope has one element, or is [C] for x [B, C, ...].
Tensor prelu(const Tensor& x, const Tensor& slope);

/// The first half of an axis times the sigmoid of the second.
Tensor glu(const Tensor& x, Axis axis = -1);

// The mean or maximum of `size` samples at every `stride`, along the last axis and without padding:
// (T - size) / stride + 1 results. The earliest of equal maxima gets the gradient.
Tensor avg_pool1d(const Tensor& x, int64_t size, int64_t stride);
Tensor max_pool1d(const Tensor& x, int64_t size, int64_t stride);

/// Zeroes each element with probability p, and divides the others by 1 - p. A graph draws a new
/// mask at every call. Without `training` it returns x.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace reel
