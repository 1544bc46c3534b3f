// Direct convolution in the data's own precision, and its two gradients:
//
//   y[b, g, o, t] = sum over c and k of w[g, o, c, k] x[b, g, c, t * stride + k * dilation - left]
//
// x is zero outside its rows. All arrays are contiguous.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/launch/kernel.h"
#include "kernels/support/chain.h"

namespace reel::detail {

struct ConvShape {
  int64_t batch, groups, channels, outputs;  // the last two in each group
  int64_t length, count;                     // of x and of y
  int64_t taps, stride, dilation, left;

  REEL_HD int64_t span() const { return (taps - 1) * dilation + 1; }
  /// Then x is its own matrix of columns.
  bool is_pointwise() const { return taps == 1 && stride == 1 && left == 0 && count == length; }
  REEL_HD int64_t weight_count() const { return groups * outputs * channels * taps; }

  /// A weight's gradient from results [begin, end) of all rows in turn, without the terms in which
  /// the gradient, which is x or y, is zero.
  template <class T>
  REEL_HD double chained_weight_sum(const T* x, const T* y, bool gradient_is_x, int64_t weight,
                                    int64_t begin, int64_t end) const {
    const int64_t output = weight / taps / channels,
                  channel = output / outputs * channels + weight / taps % channels;
    double total = 0;
    for (int64_t i = begin; i < end && !is_nan(total); ++i) {
      const int64_t b = i / count, t = i % count, u = t * stride + weight % taps * dilation - left;
      if (u < 0 || u >= length) continue;
      const double sample = x[(b * groups * channels + channel) * length + u];
      const double result = y[(b * groups * outputs + output) * count + t];
      total += gradient_is_x ? chain(sample, result) : chain(result, sample);
    }
    return total;
  }

  /// Likewise an element of y from a gradient g in x's place, or one of x from g in y's.
  template <class T>
  REEL_HD double chained_signal_sum(const T* g, const T* w, bool gradient_is_x,
                                    int64_t index) const {
    const int64_t row = index / (gradient_is_x ? count : length),
                  step = index % (gradient_is_x ? count : length);
    double total = 0;
    if (gradient_is_x) {
      for (int64_t i = 0; i < channels * taps && !is_nan(total); ++i) {
        const int64_t u = step * stride + i % taps * dilation - left;
        if (u < 0 || u >= length) continue;
        total += chain<double>(g[(row / outputs * channels + i / taps) * length + u],
                               w[row % (groups * outputs) * channels * taps + i]);
      }
      return total;
    }
    for (int64_t i = 0; i < outputs * taps && !is_nan(total); ++i) {
      const int64_t reach = step + left - i % taps * dilation, t = reach / stride;
      if (reach < 0 || t * stride != reach || t >= count) continue;
      const int64_t output = row / channels * outputs + i / taps;
      total += chain<double>(
          g[output * count + t],
          w[(output % (groups * outputs) * channels + row % channels) * taps + i % taps]);
    }
    return total;
  }
};

/// A plain correlation that gives every `out_step`-th result from `out_first` on.
struct ConvPhase {
  int64_t taps, first_tap, tap_step;
  int64_t shift, stride, dilation;  // result t and tap i meet sample shift + t stride + i dilation
  int64_t count, out_first, out_step;
};

/// y from x, or transposed, x's gradient from y's. With a stride, the latter has a phase for each
/// remainder, which uses its own share of the taps.
struct DirectConv {
  struct Operands : Named {
    Out output;
    In input, weights;
    MaybeIn bias;
  };
  ConvShape shape;
  DType dtype;
  int16_t is_transposed = 0;
  int16_t is_gradient = 0;  // and so does RechainConv's work as well

  REEL_HD int64_t inputs() const { return is_transposed != 0 ? shape.outputs : shape.channels; }
  REEL_HD int64_t outputs() const { return is_transposed != 0 ? shape.channels : shape.outputs; }
  REEL_HD int64_t input_length() const { return is_transposed != 0 ? shape.count : shape.length; }
  REEL_HD int64_t output_length() const { return is_transposed != 0 ? shape.length : shape.count; }
  REEL_HD int64_t weight_input_stride() const {
    return shape.taps * (is_transposed != 0 ? shape.channels : 1);
  }
  REEL_HD int64_t weight_output_stride() const {
    return shape.taps * (is_transposed != 0 ? 1 : shape.channels);
  }
  REEL_HD int64_t phases() const {
    return is_transposed != 0 ? std::min(shape.stride, shape.length) : 1;
  }
  REEL_HD int64_t longest_phase() const {
    return is_transposed != 0 ? ceil_div(shape.length, shape.stride) : shape.count;
  }

  REEL_HD ConvPhase phase(int64_t index) const {
    const int64_t stride = shape.stride, dilation = shape.dilation;
    if (is_transposed == 0)
      return {shape.taps, 0, 1, -shape.left, stride, dilation, shape.count, 0, 1};
    int64_t common = stride;
    for (int64_t other = dilation; other != 0;) {
      const int64_t rest = common % other;
      common = other;
      other = rest;
    }
    const int64_t period = stride / common, reach = index + shape.left;
    const int64_t count = ceil_div(shape.length - index, stride);
    int64_t first = dilation == 1 ? (reach % stride + stride) % stride : 0;
    while (first < std::min(period, shape.taps) && (reach - first * dilation) % stride != 0)
      ++first;
    if (first >= std::min(period, shape.taps)) return {0, 0, 1, 0, 1, 1, count, index, stride};
    const int64_t taps = ceil_div(shape.taps - first, period), last = first + (taps - 1) * period;
    return {taps,  last,  -period, (reach - last * dilation) / stride, 1, dilation / common,
            count, index, stride};
  }

  Slicing slicing() const { return {phases() == 1 ? shape.batch : 1, 0b11}; }

  const char* name() const { return is_transposed != 0 ? "conv_transpose1d" : "conv1d"; }
  void cpu(const Operands& operands, Share share) const;
  void cuda(const Operands& operands, Stream stream) const;
};

struct DirectConvTransposed : DirectConv {
  constexpr explicit DirectConvTransposed(const DirectConv& forward = {}) : DirectConv(forward) {
    is_transposed = 1;
  }
};

/// Either of those, and then a sum with rows that are `pitch` apart. Only for a GPU.
struct ConvPlusAddend {
  struct Operands : Named {
    Out output;
    In input, weights;
    MaybeIn bias;
    In addend;
  };
  DirectConv conv;
  int64_t pitch;

  const char* name() const { return conv.name(); }
  void cuda(const Operands& operands, Stream stream) const;
};

/// The weights' gradient as Float64 [parts, weights], for the caller to sum. The batch's rows, cut
/// into tiles, are dealt out among the parts. It does RechainConv's work as well.
struct DirectConvWeights {
  struct Operands : Named {
    Out parts;
    In x, g;
  };
  static constexpr int64_t kTile = 768;

  ConvShape shape;
  int64_t parts;
  DType dtype;
  int gradient_is_x;

  REEL_HD int64_t tiles_in_row() const { return ceil_div(shape.count, kTile); }
  REEL_HD int64_t first_tile(int64_t part) const {
    return shape.batch * tiles_in_row() * part / parts;
  }

  template <class T>
  REEL_HD double chained_sum(const Operands& operands, int64_t part, int64_t weight) const {
    const auto first_result = [&](int64_t tile) {
      return tile / tiles_in_row() * shape.count + tile % tiles_in_row() * kTile;
    };
    return shape.chained_weight_sum(operands.x.as<T>(), operands.g.as<T>(), gradient_is_x != 0,
                                    weight, first_result(first_tile(part)),
                                    first_result(first_tile(part + 1)));
  }

  Slicing slicing() const { return {std::gcd(shape.batch, parts), 0b111}; }

  static const char* name() { return "conv1d_weights_backward"; }
  void cpu(const Operands& operands, Share share) const;
  void cuda(const Operands& operands, Stream stream) const;
};

/// Sums each NaN of a gradient again, without the terms in which y's gradient is zero. With
/// `gradient_is_x` the roles of x and y are swapped, as they are for a transposed convolution.
struct RechainConv {
  struct Operands : Named {
    InOut result;
    In gradient, other;  // the other is the weights, or for their gradient the signal
  };
  ConvShape shape;
  DType dtype;
  int16_t of_weights, gradient_is_x;

  REEL_HD int64_t count() const {
    if (of_weights != 0) return shape.weight_count();
    return shape.batch * shape.groups *
           (gradient_is_x != 0 ? shape.outputs * shape.count : shape.channels * shape.length);
  }

  template <class T>
  REEL_HD T chained_sum(const Operands& operands, int64_t index) const {
    const T *other = operands.other.as<T>(), *g = operands.gradient.as<T>();
    if (of_weights == 0)
      return static_cast<T>(shape.chained_signal_sum(g, other, gradient_is_x != 0, index));
    const T *x = gradient_is_x != 0 ? g : other, *y = gradient_is_x != 0 ? other : g;
    return static_cast<T>(
        shape.chained_weight_sum(x, y, gradient_is_x != 0, index, 0, shape.batch * shape.count));
  }

  Slicing slicing() const { return {of_weights != 0 ? 1 : shape.batch, 0b11}; }

  static const char* name() { return "conv1d_backward"; }
  void cpu(const Operands& operands, Share share) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
