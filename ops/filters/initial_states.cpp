// Initial states, built from other ops so that they have gradients.
#include <reel/autograd/tape.h>
#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <limits>

#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

// b and a in double, of one shape, divided by a[0].
std::pair<Tensor, Tensor> normalised(const char* op, const Tensor& b, const Tensor& a) {
  check_coefficients(op, "b", b);
  check_coefficients(op, "a", a);
  require_same_device(op, b, a);
  const int64_t count = std::max(b.shape()[-1], a.shape()[-1]);
  const Shape shape =
      broadcast_shapes(op, resized(b.shape(), -1, count), resized(a.shape(), -1, count));
  const Tensor wide_a = contiguous(widened(a)), a0 = slice(wide_a, -1, 0, 1);
  refuse_zero_a0(op, wide_a);
  return {broadcast_to(fitted_to(widened(b), -1, count) / a0, shape),
          broadcast_to(fitted_to(wide_a, -1, count) / a0, shape)};
}

// result[k] is the sum of x[k + 1], x[k + 2], ... along the last axis.
Tensor sums_after(const Tensor& x) {
  const Tensor later = flip(slice(x, -1, 1, x.shape()[-1]), -1);
  return contiguous(
      flip(lfilter(tensor({1.0}, x.device()), tensor({1.0, -1.0}, x.device()), later), -1));
}

struct SteadyState {
  Tensor state, gain;
};

SteadyState settle(const char* op, const Tensor& b, const Tensor& a) {
  const auto [top, bottom] = normalised(op, b, a);
  const Tensor at_one = sum(bottom, -1, true);
  // A sum that rounding alone could explain counts as zero.
  refuse_outside(
      op, abs(detach(at_one)) / sum(abs(detach(bottom)), -1, true),
      {std::numeric_limits<double>::epsilon() / 2, INFINITY, 0},
      "the filter has a pole at 1 (denominator {position} sums to 0), so it has no steady state");
  const Tensor gain = sum(top, -1, true) / at_one;
  return {sums_after(top - bottom * gain), gain};
}

}  // namespace

Tensor lfilter_zi(const Tensor& b, const Tensor& a) {
  REEL_REQUIRE_DEFINED(b, a);
  return steady_state("lfilter_zi", b, a);
}

Tensor sosfilt_zi(const Tensor& sos) {
  REEL_REQUIRE_DEFINED(sos);
  return steady_state("sosfilt_zi", sos);
}

Tensor detail::steady_state(const char* op, const Tensor& b, const Tensor& a) {
  return settle(op, b, a).state;
}

Tensor detail::steady_state(const char* op, const Tensor& sos) {
  check_coefficients(op, "sos", sos, true);
  const auto [states, gains] = settle(op, slice(sos, -1, 0, 3), slice(sos, -1, 3, 6));
  Tensors sections{select(states, -2, 0)};
  Tensor level;
  for (int64_t section = 1; section < sos.shape()[-2]; ++section) {
    const Tensor gain = select(gains, -2, section - 1);
    level = level.defined() ? level * gain : gain;
    sections.push_back(select(states, -2, section) * level);
  }
  return stack(sections, 0);
}

Tensor lfiltic(const Tensor& b, const Tensor& a, const Tensor& y, const Tensor& x) {
  REEL_REQUIRE_DEFINED(b, a, y);
  const auto [top, bottom] = normalised("lfiltic", b, a);
  const int64_t order = top.shape()[-1] - 1;
  // What past samples leave in the state is what an FIR filter with those taps is left with.
  const auto left_by = [&](const Tensor& taps, const char* name, const Tensor& past) {
    require_defined("lfiltic", name, past);
    if (past.shape().empty()) fail("lfiltic", name, " must have shape [..., N], got []");
    const Shape shape = broadcast_shapes("lfiltic", resized(taps.shape(), -1, order),
                                         resized(past.shape(), -1, order));
    const Tensor signal = broadcast_to(flip(fitted_to(widened(past), -1, order), -1), shape);
    return lfilter(broadcast_to(taps, resized(shape, -1, order + 1)), tensor({1.0}, b.device()),
                   signal, Tensor())
        .state;
  };
  const Tensor fed_back = left_by(bottom, "y", y);
  return x.defined() ? left_by(top, "x", x) - fed_back : -fed_back;
}

}  // namespace reel
