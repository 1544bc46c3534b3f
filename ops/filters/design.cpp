#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/filter_design.h>
#include <reel/ops/views.h>

#include <limits>
#include <numbers>

#include <reel/autograd/tape.h>
#include "autograd/tape/linearized.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/biquad/biquad.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

Tensor design_in_ops(const DesignBiquads& kernel, const Shape& shape, const Tensors& inputs) {
  Tensors sections;
  for (int64_t kind = 0; kind < kernel.kind_count; ++kind) {
    Tensors own;
    for (const Tensor& input : inputs) {
      const Tensor all = broadcast_to(widened(input), shape);
      own.push_back(kernel.kind_count > 1 ? select(all, -1, kind) : all);
    }
    const auto terms = design_section(kernel.kinds[kind], own[0] * kernel.radians_per_unit, own[1],
                                      own[2], ones_like(own[0]));
    sections.push_back(stack({terms.begin(), terms.end()}, -1));
  }
  return kernel.kind_count > 1 ? stack(sections, -2) : sections[0];
}

Tensor design(const std::vector<Biquad>& kinds, const Tensor& frequency, const Tensor& q,
              const Tensor& gain_db, double sample_rate) {
  const Tensors given{frequency, q, gain_db};
  Tensors inputs;
  Shape shape = kinds.size() > 1 ? Shape{std::ssize(kinds)} : Shape{};
  for (const Tensor& input : given) {
    if (is_complex(input.dtype())) fail("biquad", "is not defined for ", input.dtype());
    inputs.push_back(is_floating(input.dtype()) ? input : copy_of(input, DType::Float64));
    shape = broadcast_shapes("biquad", shape, input.shape());
  }

  DesignBiquads kernel{{}, 2 * std::numbers::pi / sample_rate, std::ssize(kinds), {}, {}, 0};
  std::array<Shape, 3> strides;
  for (int k = 0; k < 3; ++k) {
    strides[k] = broadcast_strides(inputs[k].shape(), inputs[k].strides(), shape);
    kernel.dtypes[k] = inputs[k].dtype();
  }
  kernel.layout = {shape, strides};
  std::ranges::transform(kinds, kernel.kinds,
                         [](Biquad kind) { return static_cast<SectionKind>(kind); });
  Tensor sections =
      allocate("biquad", with_axis(shape, -1, 6), {DType::Float64, frequency.device()});
  launch(kernel, {.sections = sections, .inputs = {inputs[0], inputs[1], inputs[2]}});

  if (is_taped(frequency, q, gain_db)) {
    tape(
        "biquad", given, {sections},
        [kernel, shape, saved = std::vector<Saved>(inputs.begin(), inputs.end())](
            const Tensors& g, const Needs& needs) {
          Tensors gradients(3);
          for (int k = 0; k < 3; ++k) {
            if (needs[k])
              gradients[k] = allocate("biquad", shape, {kernel.dtypes[k], g[0].device()});
          }
          launch(DesignBiquadsBackward{kernel},
                 {.input_gradients = {gradients[0], gradients[1], gradients[2]},
                  .section_gradients = dense(g[0]),
                  .inputs = {*saved[0], *saved[1], *saved[2]}});
          return gradients;
        },
        [kernel, shape](const Motion& m) {
          return tangents_through(
              m, [&](const Tensors& in) { return Tensors{design_in_ops(kernel, shape, in)}; });
        });
  }
  return sections;
}

void check_butter(int64_t order, const Tensor& cutoff, double sample_rate) {
  constexpr int64_t kHighestOrder = 128;
  if (order < 1 || order > kHighestOrder)
    fail("butter", "order must be from 1 to ", kHighestOrder, ", got ", order);
  if (is_complex(cutoff.dtype())) fail("butter", "is not defined for ", cutoff.dtype());
  if (!(sample_rate > 0) || !is_finite(sample_rate))
    fail("butter", "sample_rate must be positive, got ", sample_rate);
  refuse_outside(
      "butter", cutoff,
      {std::numeric_limits<double>::min(), std::nextafter(sample_rate / 2, 0), sample_rate / 2},
      "the cutoff must be above 0 and below half the sample rate, {limit}, got {value}. "
      "For a cutoff in hertz, pass sample_rate");
}

// The bilinear transform [..., 3] of c2 s^2 + c1 s + c0.
Tensor bilinear(double c2, const Tensor& c1, const Tensor& c0) {
  const Tensor first = c2 + c1 + c0;
  return stack({first, broadcast_to(2 * (c0 - c2), first.shape()), c2 - c1 + c0}, -1);
}

}  // namespace

Tensor biquad(Biquad kind, const Tensor& frequency, const Tensor& q, const Tensor& gain_db,
              double sample_rate) {
  REEL_REQUIRE_DEFINED(frequency, q, gain_db);
  return biquad(std::vector{kind}, frequency, q, gain_db, sample_rate);
}

Tensor biquad(const std::vector<Biquad>& kinds, const Tensor& frequency, const Tensor& q,
              const Tensor& gain_db, double sample_rate) {
  REEL_REQUIRE_DEFINED(frequency, q, gain_db);
  if (!(sample_rate > 0) || !is_finite(sample_rate))
    fail("biquad", "sample_rate must be positive, got ", sample_rate);
  if (kinds.empty() || kinds.size() > DesignBiquads::kMaxKinds) {
    fail("biquad", "needs 1 to ", DesignBiquads::kMaxKinds, " kinds, got ", kinds.size());
  }
  Tensor sections = design(kinds, frequency, q, gain_db, sample_rate);
  refuse_outside("biquad", frequency, {0, sample_rate / 2, sample_rate / 2},
                 "the frequency must be from 0 to half the sample rate, {limit}, got {value}");
  refuse_outside("biquad", q, {std::numeric_limits<double>::min(), INFINITY, 0},
                 "q must be positive, got {value}");
  return sections;
}

Tensor butter(int64_t order, const Tensor& cutoff, Pass pass, double sample_rate) {
  REEL_REQUIRE_DEFINED(cutoff);
  check_butter(order, cutoff, sample_rate);
  const Options options{DType::Float64, cutoff.device()};
  const Tensor frequency = unsqueeze(cast(cutoff, DType::Float64), -1);
  // The sharpest resonance goes last, as in SciPy.
  std::vector<double> q;
  for (int64_t pair = order / 2; pair > 0; --pair) {
    q.push_back(0.5 / std::sin(std::numbers::pi * static_cast<double>(2 * pair - 1) /
                               static_cast<double>(2 * order)));
  }
  Tensor pairs = design({pass == Pass::Low ? Biquad::LowPass : Biquad::HighPass}, frequency,
                        tensor(q, options), zeros({}, options), sample_rate);
  if (order % 2 == 0) return pairs;

  // The real pole, from the sine and cosine of half the angular frequency.
  const Tensor half = unsqueeze(frequency, -1) * (std::numbers::pi / sample_rate), s = sin(half),
               c = cos(half);
  const bool is_low = pass == Pass::Low;
  const Tensor by_sin = tensor({is_low ? 1 : 0, is_low ? 1 : 0, 0, 1, 1, 0}, options);
  const Tensor by_cos = tensor({is_low ? 0 : 1, is_low ? 0 : -1, 0, 1, -1, 0}, options);
  return concat({(s * by_sin + c * by_cos) / (s + c), pairs}, -2);
}

Tensor butter(int64_t order, const Tensor& low, const Tensor& high, Band band, double sample_rate) {
  REEL_REQUIRE_DEFINED(low, high);
  for (const Tensor& edge : {low, high}) check_butter(order, edge, sample_rate);
  require_same_device("butter", low, high);
  broadcast_shapes("butter", low.shape(), high.shape());
  refuse_outside("butter", widened(detach(high)) - widened(detach(low)),
                 {std::numeric_limits<double>::min(), INFINITY, 0},
                 "the low edge must be below the high one, but their distance is {value}");
  const auto warped = [&](const Tensor& edge) {
    return tan(unsqueeze(widened(edge), -1) * (std::numbers::pi / sample_rate));
  };
  const Tensor from = warped(low), to = warped(high), width = to - from, product = from * to;

  // Each pair of the low-pass prototype's poles turns into two pairs, whose products are `product`.
  // The sharpest go last. Its real pole turns into one section.
  std::vector<std::complex<double>> poles;
  for (int64_t pair = order / 2; pair > 0; --pair)
    poles.push_back(std::polar(0.5, std::numbers::pi * static_cast<double>(order + 2 * pair - 1) /
                                        static_cast<double>(2 * order)));
  const Tensor half = width * tensor(poles, {DType::Complex128, low.device()});
  const Tensor far = half - sqrt(square(half) - product);
  const Tensor roots =
      reshape(stack({product / far, far}, -1), resized(far.shape(), -1, order / 2 * 2));
  Tensor bottom = bilinear(1, -2 * real(roots), square(real(roots)) + square(imag(roots)));
  if (order % 2 == 1) bottom = concat({bilinear(1, width, product), bottom}, -2);
  const Tensor zero = zeros_like(width);
  const Tensor top = band == Band::Pass ? bilinear(0, width, zero) : bilinear(1, zero, product);
  return concat({broadcast_to(top, bottom.shape()), bottom}, -1) / slice(bottom, -1, 0, 1);
}

Tensor reflection_to_denominator(const Tensor& reflections) {
  REEL_REQUIRE_DEFINED(reflections);
  if (reflections.shape().empty())
    fail("reflection_to_denominator", "needs shape [..., M], got []");
  const Tensor k = widened(reflections);
  Tensor a = ones(resized(k.shape(), -1, 1), k.options());
  for (int64_t order = 1; order <= k.shape()[-1]; ++order) {
    a = fitted_to(a, -1, order + 1);
    a = a + slice(k, -1, order - 1, order) * conj(flip(a, -1));
  }
  return a;
}

Tensor stable_denominator(const Tensor& parameters, double max_radius) {
  REEL_REQUIRE_DEFINED(parameters);
  if (!(max_radius > 0 && max_radius <= 1))
    fail("stable_denominator", "max_radius must be in (0, 1], got ", max_radius);
  if (is_complex(parameters.dtype()))
    fail("stable_denominator", "is not defined for ", parameters.dtype());
  if (parameters.shape().empty()) fail("stable_denominator", "needs shape [..., M], got []");
  // tanh rounds to exactly 1 from about 19, which would put poles on the circle.
  constexpr double kLargestReflection = 1 - 1e-6;
  Tensor a = reflection_to_denominator(kLargestReflection * tanh(widened(parameters)));
  return max_radius == 1 ? a : a * pow(max_radius, arange(a.shape()[-1], a.options()));
}

}  // namespace reel
