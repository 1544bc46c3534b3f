#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/views.h>
#include <reel/ops/zero_phase.h>

#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

// The `count` samples that go before x.
Tensor lead_in(const Tensor& x, int axis, PadType type, int64_t count) {
  const Tensor edge = slice(x, axis, 0, 1);
  Tensor mirrored = slice(x, axis, count, 0, -1);
  if (type == PadType::Even) return mirrored;
  return type == PadType::Odd ? 2 * edge - mirrored : broadcast_to(edge, mirrored.shape());
}

// Moves the last axis of a steady state, whose axes from `first` on are the filter's, to where time
// is in x.
Tensor along(const Tensor& state, int first, int axis, const Tensor& x) {
  Shape shape;
  for (int i = 0; i < first; ++i) shape.push_back(state.shape()[i]);
  const bool is_shared = state.shape().size() == first + 1;
  for (int i = 0; i + 1 < x.shape().size(); ++i)
    shape.push_back(is_shared ? 1 : state.shape()[first + i]);
  shape.push_back(state.shape()[-1]);
  Tensor result = reshape(state, shape);
  for (int at = shape.size() - 1; at > first + axis; --at) result = transpose(result, at, at - 1);
  return result;
}

// filter(signal, level) filters from the steady state for that level. The signal stays in double
// between the passes, because rounding it would add noise that the second pass does not expect.
template <class Filter>
Tensor there_and_back(const char* op, const Tensor& x, int axis, const FiltfiltOptions& options,
                      int64_t default_padlen, Filter filter) {
  const int64_t length = x.shape()[axis];
  const int64_t padlen =
      options.padtype == PadType::None ? 0 : options.padlen.value_or(default_padlen);
  if (padlen < 0) fail(op, "padlen must not be negative, got ", padlen);
  if (length <= padlen && length > 0) {
    fail(op, "x ", x.shape(), " must be longer than padlen, ", padlen, ", along axis ", axis,
         "; pass a smaller padlen");
  }
  const int64_t pad = length == 0 ? 0 : padlen;
  const auto wide_lead_in = [&](const Tensor& signal) {
    return lead_in(widened(slice(signal, axis, 0, pad + 1)), axis, options.padtype, pad);
  };
  Tensor y = pad == 0 ? widened(x)
                      : concat({wide_lead_in(x), x, flip(wide_lead_in(flip(x, axis)), axis)}, axis);
  for (int pass = 0; pass < 2; ++pass) y = flip(filter(y, fitted_to(y, axis, 1)), axis);
  const DType dtype = filtered_dtype(x, {y});
  return contiguous(cast(slice(y, axis, pad, pad + length), dtype));
}

}  // namespace

Tensor filtfilt(const Tensor& b, const Tensor& a, const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(b, a, x);
  return filtfilt(b, a, x, FiltfiltOptions{axis});
}

Tensor sosfiltfilt(const Tensor& sos, const Tensor& x, Axis axis) {
  REEL_REQUIRE_DEFINED(sos, x);
  return sosfiltfilt(sos, x, FiltfiltOptions{axis});
}

Tensor filtfilt(const Tensor& b, const Tensor& a, const Tensor& x, const FiltfiltOptions& options) {
  REEL_REQUIRE_DEFINED(b, a, x);
  const Tensor fed = fed_to_bank(x, options.axis, {b, a}, 1);
  const int axis = resolve_axis("filtfilt", options.axis, x.shape());
  for (const auto& [name, coefficients] : {std::pair{"b", b}, {"a", a}}) {
    check_coefficients("filtfilt", name, coefficients);
    leading_axes("filtfilt", name, coefficients, 1, without_axis(fed.shape(), axis), x);
  }
  const Tensor zi = along(steady_state("filtfilt", b, a), 0, axis, x);
  return there_and_back("filtfilt", fed, axis, options, 3 * std::max(b.shape()[-1], a.shape()[-1]),
                        [&](const Tensor& signal, const Tensor& level) {
                          return lfilter(b, a, signal, zi * level, axis).y;
                        });
}

Tensor sosfiltfilt(const Tensor& sos, const Tensor& x, const FiltfiltOptions& options) {
  REEL_REQUIRE_DEFINED(sos, x);
  const Tensor fed = fed_to_bank(x, options.axis, {sos}, 2);
  const int axis = resolve_axis("sosfiltfilt", options.axis, x.shape());
  check_coefficients("sosfiltfilt", "sos", sos, true);
  leading_axes("sosfiltfilt", "sos", sos, 2, without_axis(fed.shape(), axis), x);
  const Tensor zi = along(steady_state("sosfiltfilt", sos), 1, axis, x);
  return there_and_back("sosfiltfilt", fed, axis, options, 3 * (2 * sos.shape()[-2] + 1),
                        [&](const Tensor& signal, const Tensor& level) {
                          return sosfilt(sos, signal, zi * level, axis).y;
                        });
}

}  // namespace reel
