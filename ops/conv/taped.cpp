// Puts any method's convolution, or its transpose, on the tape.
#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "ops/conv/methods.h"

namespace reel::detail {
namespace {

Tensor zeros_plus(const Shape& shape, Options options, const Tensor& bias) {
  return plus_bias(zeros(shape, options), bias);
}

// For a shape with no products at all.
ConvMethod empty_method() {
  return {
      [](const ConvShape& s, ConvTensors& given, const Tensor& bias) {
        return zeros_plus(y_shape(s), given.x.options(), bias);
      },
      [](const ConvShape& s, ConvTensors& given, const Tensor& bias) {
        return zeros_plus(x_shape(s), given.y.options(), bias);
      },
      [](const ConvShape& s, ConvTensors& given) { return zeros(w_shape(s), given.x.options()); }};
}

ConvMethod code_of(Method method, const ConvShape& s, Options options) {
  if (std::min({s.batch, s.groups, s.channels, s.outputs, s.length, s.count}) == 0)
    return empty_method();
  if (method == Method::Auto) method = cheapest_method(s, options);
  return method == Method::Direct ? direct_method()
         : method == Method::Gemm ? gemm_method()
                                  : fft_method();
}

Tensors gradients(const ConvShape& shape, ConvMethod code, bool is_transposed, ConvTensors known,
                  const Tensor& g, const Needs& needs) {
  (is_transposed ? known.x : known.y) = g;
  known.is_backward = true;
  known.gradient_is_x = is_transposed;
  Tensors found(3);
  if (needs[0]) found[0] = (is_transposed ? code.find_y : code.find_x)(shape, known, {});
  if (needs[0] && !code.rechains) {
    launch(RechainConv{shape, g.dtype(), 0, is_transposed},
           {.result = found[0], .gradient = g, .other = known.w});
  }
  if (needs[1]) found[1] = code.find_w(shape, known);
  if (needs[1] && !code.rechains) {
    launch(RechainConv{shape, g.dtype(), 1, is_transposed},
           {.result = found[1], .gradient = g, .other = is_transposed ? known.y : known.x});
  }
  if (needs[2]) found[2] = sum(sum(g, 2), 0);
  return found;
}

Tensor real_convolution(const ConvShape& shape, Method method, bool is_transposed,
                        const Tensor& input, const Tensor& weight, const Tensor& bias,
                        DType dtype) {
  const Tensor signal = dense(input, dtype);
  const ConvMethod code = code_of(method, shape, signal.options());
  ConvTensors known{is_transposed ? Tensor() : signal, dense(weight, dtype),
                    is_transposed ? signal : Tensor()};
  Tensor result;
  {
    const NoGrad untaped;
    result = (is_transposed ? code.find_x : code.find_y)(shape, known, dense(bias, dtype));
  }
  if (!is_taped(input, weight, bias)) return result;
  tape(
      is_transposed ? "conv_transpose1d" : "conv1d", {input, weight, bias}, {result},
      [shape, code, is_transposed, known, saved = Saved(signal), taps = Saved(known.w)](
          const Tensors& g, const Needs& needs) {
        // These throw if what a gradient needs has been changed.
        if (needs[0]) (void)*taps;
        if (needs[1]) (void)*saved;
        return gradients(shape, code, is_transposed, known, dense(g[0]), needs);
      },
      [=](const Motion& m) {
        const Tensor product = bilinear_tangent([&](const Tensor& x, const Tensor& w) {
          return real_convolution(shape, method, is_transposed, x, w, {}, dtype);
        })(m)[0];
        return Tensors{added(product, m.moves(2) ? unsqueeze(m.dx(2), 1) : Tensor())};
      });
  return result;
}

}  // namespace

Tensor plus_bias(const Tensor& rows, const Tensor& bias) {
  return bias.defined() ? rows + unsqueeze(bias, 1) : rows;
}

Tensor convolution(const ConvShape& shape, Method method, bool is_transposed, const Tensor& input,
                   const Tensor& weight, const Tensor& bias) {
  const DType dtype = inexact_dtype(
      promote(promote(input.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : DType::Bool));
  const auto part = [&](const Tensor& x, const Tensor& w, const Tensor& offset = {}) {
    return real_convolution(shape, method, is_transposed, x, w, offset, real_dtype(dtype));
  };
  if (!is_complex(dtype)) return part(input, weight, bias);
  Tensor re = part(real(input), real(weight)), im;
  if (is_complex(input.dtype()) && is_complex(weight.dtype())) {
    re = re - part(imag(input), imag(weight));
    im = part(real(input), imag(weight)) + part(imag(input), real(weight));
  } else {
    im = is_complex(input.dtype()) ? part(imag(input), weight) : part(input, imag(weight));
  }
  return plus_bias(complex(re, im), bias);
}

}  // namespace reel::detail
