// The three methods of a real convolution with zero edges. Nothing here is taped, all tensors are
// contiguous and of one dtype, and none is empty.
#pragma once

#include <reel/ops/convolution.h>

#include "kernels/linear/conv/conv.h"
#include "ops/arguments.h"

namespace reel::detail {

/// A convolution is one form in x [B, C, T], w [O, C / groups, K] and y [B, O, count]. Each of the
/// three follows from the other two: y is the result, and the others are its gradients.
struct ConvTensors {
  Tensor x, w, y;
  /// What the FFT method has made of each so far. Backward passes reuse it.
  Tensor x_spectra = {}, w_spectra = {}, y_spectra = {};
  bool is_backward = false;
  bool gradient_is_x = false;  ///< and not y, in a backward pass
};

struct ConvMethod {
  Tensor (*find_y)(const ConvShape&, ConvTensors&, const Tensor& bias);
  Tensor (*find_x)(const ConvShape&, ConvTensors&, const Tensor& bias);
  Tensor (*find_w)(const ConvShape&, ConvTensors&);
  bool rechains = false;  ///< its gradients, which else takes a command of its own
};
ConvMethod direct_method();
ConvMethod gemm_method();
ConvMethod fft_method();

inline Shape x_shape(const ConvShape& s) { return {s.batch, s.groups * s.channels, s.length}; }
inline Shape w_shape(const ConvShape& s) { return {s.groups * s.outputs, s.channels, s.taps}; }
inline Shape y_shape(const ConvShape& s) { return {s.batch, s.groups * s.outputs, s.count}; }
Tensor plus_bias(const Tensor& rows, const Tensor& bias);

Method cheapest_method(const ConvShape& shape, Options options);
int64_t cheapest_fft_size(const ConvShape& shape, Options options);

/// Taped, for any floating or complex tensors. `input` is x, or transposed, y.
Tensor convolution(const ConvShape& shape, Method method, bool is_transposed, const Tensor& input,
                   const Tensor& weight, const Tensor& bias);

}  // namespace reel::detail
