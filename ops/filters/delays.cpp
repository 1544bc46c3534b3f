#include <reel/ops/delays.h>
#include <reel/ops/indexing.h>

#include "autograd/tape/linearized.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/delay_line/delay_line.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"
#include "ops/spectral/lagrange.h"

namespace reel {

using namespace detail;

namespace {

// x, as a bank and in a floating dtype. The gain is null without feedback.
Tensor checked_line(const char* op, const Tensor& x, const Tensor& d, const Tensor* gain,
                    DelayOptions options, const Tensor& state = {}) {
  const int time = resolve_axis(op, -1, x.shape()), least = gain != nullptr ? 1 : 0;
  if (options.max_delay < least || options.max_delay > DelayLine::kLongestDelay)
    fail(op, "max_delay must be from ", least, " to 2^28, got ", options.max_delay);
  Tensor fed = fed_to_values(op, cast(x, inexact_dtype(x.dtype())), time, "d", d);
  if (gain != nullptr) fed = fed_to_values(op, fed, time, "gain", *gain);
  if (is_complex(d.dtype()) || (gain != nullptr && is_complex(gain->dtype())))
    fail(op, gain != nullptr ? "d and the gain" : "d", " must be real");
  if (options.max_delay > 0) note_memory(op, fed.shape()[time], state);
  return fed;
}

// A control as the kernel reads it, over a signal of that shape.
Tensor describe_control(const Tensor& given, const Shape& shape, Control& control) {
  if (!given.defined()) return {};
  Tensor values = dense(given, is_floating(given.dtype()) ? given.dtype() : DType::Float64);
  const Shape strides =
      broadcast_strides(values.shape(), contiguous_strides(values.shape()), shape);
  control = {{without_axis(shape, -1), {without_axis(strides, -1)}},
             strides[-1] != 0 ? 1 : 0,
             values.dtype()};
  return values;
}

// What the kernel reads from the line after its past, in ops, as DelayLine::taps_for() weighs it.
Tensor read_in_ops(const DelayLine& line, const Tensor& samples, const Tensor& d) {
  const Tensor held = clamp(widened(line.max_delay > line.feeds_back ? d : detach(d)),
                            line.feeds_back, line.max_delay);
  const Tensor whole = line.taps == 1 ? round(held) : minimum(floor(held), line.last_gap());
  const Tensor places = arange(line.past, line.length, 1, {DType::Float64, d.device()}) - whole;
  const auto through = [&](int taps) {
    Tensor total;
    int lag = -(taps - 1) / 2;
    for (const Tensor& weight : lagrange_weights(held - whole, taps, DType::Float64)) {
      const Tensor place = places - lag++, is_inside = logical_and(place >= 0, place < line.length);
      const Tensor index = broadcast_to(cast(where(is_inside, place, 0), DType::Int64),
                                        resized(samples.shape(), -1, line.length - line.past));
      total = added(total, where(is_inside, gather(samples, -1, index), 0) * weight);
    }
    return total;
  };
  if (line.taps != 4) return through(line.taps);
  const Tensor linear = through(2);
  return where(whole == line.feeds_back, linear, through(4));
}

Tensor run_line(const Tensor& signal, int64_t past, const Tensor& d, const Tensor& gain,
                DelayOptions options);

// The inputs are the signal, d and the gain. With feedback, what the controls change in the value
// that is read goes round the loop like an input.
Tensor tangent_of_line(const DelayLine& line, DelayOptions options, const Motion& m) {
  const bool feeds_back = line.feeds_back != 0;
  Tensor of_controls;
  if (m.moves(1) || m.moves(2)) {
    const Motion controls{{m.inputs[1], m.inputs[2]}, {}, {m.tangents[1], m.tangents[2]}};
    of_controls = tangents_through(controls, [&](const Tensors& in) {
      const Tensor read = read_in_ops(line, widened(feeds_back ? m.y() : m.x()), in[0]);
      return Tensors{feeds_back ? pad(read * in[1], line.past, 0) : read};
    })[0];
  }
  if (!feeds_back)
    return added(of_controls,
                 m.moves(0) ? run_line(m.dx(), line.past, m.x(1), {}, options) : Tensor());
  return run_line(clone(added(m.dx(), of_controls)), line.past, m.x(1), m.x(2), options);
}

// The first `past` samples of the signal are the state. With feedback they start the result too,
// and the signal, which is then the caller's own, may be written over.
Tensor run_line(const Tensor& signal, int64_t past, const Tensor& d, const Tensor& gain,
                DelayOptions options) {
  if (is_complex(signal.dtype()))
    return complex(run_line(real(signal), past, d, gain, options),
                   run_line(imag(signal), past, d, gain, options));
  const Shape& whole = signal.shape();
  const Shape shape = resized(whole, -1, whole[-1] - past);
  constexpr int kTaps[] = {1, 2, 4};
  DelayLine line{.rows = product(whole, 0, whole.size() - 1),
                 .length = whole[-1],
                 .past = past,
                 .max_delay = options.max_delay,
                 .taps = kTaps[static_cast<int>(options.interpolation)],
                 .feeds_back = gain.defined() ? 1 : 0,
                 .dtype = signal.dtype()};
  const Tensor x = dense(signal), delays = describe_control(d, shape, line.delay),
               gains = describe_control(gain, shape, line.gain);
  const char* op = line.op();
  const bool is_on_tape = is_taped(signal, d, gain),
             is_in_place = gain.defined() && past > 0 && !is_on_tape;
  Tensor y = is_in_place ? x : allocate(op, gain.defined() ? whole : shape, x.options());
  Tensor wide = gain.defined() && x.dtype() == DType::Float32
                    ? allocate(op, whole, {DType::Float64, x.device()})
                    : Tensor();
  launch(Delay{line}, {.y = y, .wide_y = wide, .x = x, .delays = delays, .gains = gains});
  if (!is_on_tape) return y;
  const Tensor read = !is_taped(d, gain) ? Tensor()
                      : wide.defined()   ? wide
                      : gain.defined()   ? y
                                         : x;
  tape(
      op, {signal, d, gain}, {y},
      [line, shape, saved = std::array{Saved(read), Saved(delays), Saved(gains)}](
          const Tensors& g, const Needs& needs) {
        const Device device = g[0].device();
        const Tensor dy = line.left_out() > 0 ? pad(g[0], line.past, 0) : dense(g[0]);
        Tensors found(3);
        if (needs[0]) found[0] = allocate(line.op(), dy.shape(), dy.options());
        if (needs[1]) found[1] = allocate(line.op(), shape, {line.delay.dtype, device});
        if (needs[2]) found[2] = allocate(line.op(), shape, {line.gain.dtype, device});
        launch(DelayBackward{line}, {.dx = found[0],
                                     .by_delay = found[1],
                                     .by_gain = found[2],
                                     .dy = dy,
                                     .samples = *saved[0],
                                     .delays = *saved[1],
                                     .gains = *saved[2]});
        return found;
      },
      [line, options](const Motion& m) { return Tensors{tangent_of_line(line, options, m)}; });
  return y;
}

Filtered run_after_state(const char* op, const Tensor& x, const Tensor& d, const Tensor& gain,
                         const Tensor& state, DelayOptions options) {
  const int64_t past = options.max_delay + 1, length = x.shape()[-1];
  const Tensor signal = after_state(op, state, past, gain.defined() ? widened(x) : x);
  const Tensor y = run_line(signal, past, d, gain, options);
  return {contiguous(
              cast(gain.defined() ? slice(y, -1, past, past + length) : y, filtered_dtype(x, {y}))),
          clone(slice(gain.defined() ? y : signal, -1, length, past + length))};
}

}  // namespace

Tensor delay(const Tensor& x, const Tensor& d, DelayOptions options) {
  REEL_REQUIRE_DEFINED(x, d);
  return run_line(checked_line("delay", x, d, nullptr, options), 0, d, {}, options);
}

Filtered delay(const Tensor& x, const Tensor& d, const Tensor& state, DelayOptions options) {
  REEL_REQUIRE_DEFINED(x, d);
  return run_after_state("delay", checked_line("delay", x, d, nullptr, options, state), d, {},
                         state, options);
}

Tensor comb(const Tensor& x, const Tensor& d, const Tensor& gain, DelayOptions options) {
  REEL_REQUIRE_DEFINED(x, d, gain);
  return run_line(checked_line("comb", x, d, &gain, options), 0, d, gain, options);
}

Filtered comb(const Tensor& x, const Tensor& d, const Tensor& gain, const Tensor& state,
              DelayOptions options) {
  REEL_REQUIRE_DEFINED(x, d, gain);
  return run_after_state("comb", checked_line("comb", x, d, &gain, options, state), d, gain, state,
                         options);
}

}  // namespace reel
