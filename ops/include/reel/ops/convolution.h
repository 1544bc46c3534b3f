// Convolutions by three methods, each valid for all options, forward and backward.
#pragma once

#include <reel/ops/indexing.h>

#include <reel/ops/filters.h>
#include <iosfwd>

namespace reel {

/// Auto chooses from the shapes, dtype and device alone. By Fft, errors scale with the loudest
/// samples nearby, and a NaN spreads in time; on a GPU it may reach other rows too.
enum class Method { Auto, Direct, Gemm, Fft };
std::ostream& operator<<(std::ostream& out, Method method);

struct Padding {
  enum class Kind { Given, Same, Causal };

  Padding(int64_t both = 0) : left(both), right(both) {}
  Padding(int64_t before, int64_t after) : left(before), right(after) {}
  /// Both give ceil(T / stride) results. Same puts an odd sample of padding on the right.
  static Padding same() { return Padding(Kind::Same); }
  static Padding causal() { return Padding(Kind::Causal); }

  int64_t left = 0, right = 0;
  Kind kind = Kind::Given;

 private:
  explicit Padding(Kind derived) : kind(derived) {}
};

struct Conv1dOptions {
  Tensor bias = {};  ///< [O]
  int64_t stride = 1;
  Padding padding = {};
  int64_t dilation = 1, groups = 1;
  PadMode pad_mode = PadMode::Zeros;
  Method method = Method::Auto;
};

/// As in PyTorch, a correlation: for x [B, C, T] or [C, T] and weight [O, C / groups, K],
/// y[b, o, t] = bias[o] + sum of weight[o, c, k] padded[b, c, t stride + k dilation].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options = {});
/// conv1d with causal padding, in chunks. The state is the last (K - 1) dilation inputs,
/// [B, C, (K - 1) dilation], or anything that broadcasts to that; undefined means zeros. T must be
/// a multiple of the stride, and the padding causal or left out.
Filtered causal_conv1d(const Tensor& x, const Tensor& weight, const Tensor& state,
                       const Conv1dOptions& options = {});

/// The method that this call of conv1d would use.
Method conv1d_method(const Tensor& x, const Tensor& weight, const Conv1dOptions& options = {});

struct ConvTranspose1dOptions {
  Tensor bias = {};
  int64_t stride = 1;
  /// Taken off the result. Same and causal leave T * stride samples, if the kernel covers a stride.
  Padding padding = {};
  int64_t output_padding = 0, dilation = 1, groups = 1;
  Method method = Method::Auto;
};

/// As in PyTorch, the gradient of conv1d: for x [B, C, T] or [C, T] and weight [C, O / groups, K],
/// it has (T - 1) stride + (K - 1) dilation + 1 + output_padding samples, less the padding.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                        const ConvTranspose1dOptions& options = {});

/// Its first T stride samples, in chunks. The state is the last (K - 1) dilation / stride inputs,
/// rounded down, or anything that broadcasts to that; undefined means zeros.
Filtered causal_conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& state,
                                 const ConvTranspose1dOptions& options = {});

/// As in scipy.signal.convolve. Circular has x's length, and wraps a longer h around it.
enum class Mode { Full, Same, Valid, Circular };
struct ConvolveOptions {
  Mode mode = Mode::Full;
  Method method = Method::Auto;
};

/// A true convolution along the last axis; the others broadcast. Either may be complex.
Tensor convolve(const Tensor& x, const Tensor& h, ConvolveOptions options = {});

}  // namespace reel
