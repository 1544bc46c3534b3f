#include "python/binding/operations.h"
#include "autograd/tape/taping.h"

#include <map>

#include "core/fail.h"

namespace reel::python {
namespace {

Tensors listed(const Tensor& y) { return {y}; }
Tensors listed(const Filtered& result) { return {result.y, result.state}; }

// A coefficient is a tensor, or else an option, whose range the op can check.
template <class Use>
auto with_coefficient(const Call& c, size_t tensor, size_t option, Use use) {
  return c[tensor].defined() ? use(c[tensor]) : use(c.number(option));
}

template <class Move>
Tensor moved(const Call& c, Move move) {
  return c[1].defined() ? move(c[0], c[1], c.whole(1)) : move(c[0], c.whole(0), c.whole(1));
}

template <class... State>
auto envelope_of(const Call& c, const State&... state) {
  if (!c[1].defined() && !c[2].defined())
    return envelope(c[0], c.number(0), c.number(1), state..., c.whole(2));
  const auto coefficient = [&](size_t k) {
    return c[k + 1].defined() ? c[k + 1] : full({}, c.number(k), {DType::Float64, c[0].device()});
  };
  return envelope(c[0], coefficient(0), coefficient(1), state..., c.whole(2));
}

template <auto statistic>
Tensors running(const Call& c) {
  return {statistic(c[0], c.whole(0),
                    {c.whole(1), c.choice<Window>(2), c.flag(3), c.whole(4), c.whole(5)})};
}

FiltfiltOptions filtfilt_options(const Call& c) {
  return {c.whole(0), c.choice<PadType>(1), c.flag(2) ? std::optional(c.whole(3)) : std::nullopt};
}

DelayOptions delay_options(const Call& c) { return {c.whole(0), c.choice<Interpolation>(1)}; }

// The first options of both convolutions are the padding's kind, left and right.
Padding padding_of(const Call& c) {
  Padding padding(c.whole(1), c.whole(2));
  padding.kind = c.choice<Padding::Kind>(0);
  return padding;
}

Conv1dOptions conv1d_options(const Call& c) {
  return {c[2],       c.whole(3),           padding_of(c),      c.whole(4),
          c.whole(5), c.choice<PadMode>(7), c.choice<Method>(6)};
}

Tensor spectral_loss(const Call& c) {
  StftLossOptions options{{}, c.number(0), c.flag(1)};
  for (size_t at = 2; at < c.options.size(); at += 3)
    options.resolutions.push_back({c.whole(at), c.whole(at + 1), c.whole(at + 2)});
  return multi_resolution_stft_loss(c[0], c[1], options);
}

// b and a of a cascade.
Tensors polynomials(const Call& c) {
  Tensor product = ones({2, 1}, c[0].options());
  for (const Tensor& section : unbind(c[0]))
    product = convolve(product, reshape(section, {2, 3}), {.method = Method::Direct});
  return unbind(product);
}

// With tensors as its bounds, clamp() keeps a mask for its gradient, which is smaller than y.
Tensor clamped(const Tensor& y, bool clamps) {
  if (!clamps || !detail::is_taped(y)) return clamps ? clamp(y, -1, 1) : y;
  return clamp(y, full({}, -1, y.options()), full({}, 1, y.options()));
}

#define REEL_OP(...) [](const Call& c) { return listed(__VA_ARGS__); }

const std::map<std::string_view, Operation> operations{
    {"lfilter", REEL_OP(lfilter(c[0], c[1], c[2], c.whole(0)))},
    {"lfilter_state", REEL_OP(lfilter(c[0], c[1], c[2], c[3], c.whole(0)))},
    {"sosfilt", REEL_OP(sosfilt(c[0], c[1], c.whole(0)))},
    {"sosfilt_state", REEL_OP(sosfilt(c[0], c[1], c[2], c.whole(0)))},
    {"filtfilt", REEL_OP(filtfilt(c[0], c[1], c[2], filtfilt_options(c)))},
    {"sosfiltfilt", REEL_OP(sosfiltfilt(c[0], c[1], filtfilt_options(c)))},
    {"lfilter_zi", REEL_OP(lfilter_zi(c[0], c[1]))},
    {"sosfilt_zi", REEL_OP(sosfilt_zi(c[0]))},
    {"lfiltic", REEL_OP(lfiltic(c[0], c[1], c[2], c[3]))},
    {"freqz", REEL_OP(freqz(c[0], c[1], real(c[2])))},
    {"sosfreqz", REEL_OP(sosfreqz(c[0], real(c[1])))},
    {"biquad", REEL_OP(biquad(c.choice<Biquad>(0), c[0], c[1], c[2], c.number(1)))},
    {"butter", REEL_OP(butter(c.whole(0), c[0], c.choice<Pass>(1), c.number(2)))},
    {"butter_band", REEL_OP(butter(c.whole(0), c[0], c[1], c.choice<Band>(1), c.number(2)))},
    {"polynomials", polynomials},
    {"allpole", REEL_OP(allpole(c[0], c[1]))},
    {"allpole_state", REEL_OP(allpole(c[0], c[1], c[2]))},
    {"lattice", REEL_OP(lattice(c[0], c[1]))},
    {"lattice_state", REEL_OP(lattice(c[0], c[1], c[2]))},
    {"varying_lfilter", REEL_OP(varying_lfilter(c[0], c[1], c[2]))},
    {"varying_lfilter_state", REEL_OP(varying_lfilter(c[0], c[1], c[2], c[3]))},
    {"ema", REEL_OP(with_coefficient(c, 1, 0,
                                     [&](const auto& decay) {
                                       return ema(c[0], decay,
                                                  {c.whole(1), c.choice<Start>(2), c.flag(3)});
                                     }))},
    {"ema_state", REEL_OP(with_coefficient(c, 1, 0,
                                           [&](const auto& decay) {
                                             return ema(c[0], decay, c[2], c.whole(1), c.flag(3));
                                           }))},
    {"envelope", REEL_OP(envelope_of(c))},
    {"envelope_state", REEL_OP(envelope_of(c, c[3]))},
    {"linear_recurrence", REEL_OP(linear_recurrence(c[0], c[1], c.whole(0)))},
    {"linear_recurrence_state", REEL_OP(linear_recurrence(c[0], c[1], c[2], c.whole(0)))},
    {"running_sum", running<running_sum>},
    {"running_mean", running<running_mean>},
    {"running_var", running<running_var>},
    {"running_std", running<running_std>},
    {"running_rms", running<running_rms>},
    {"running_min", running<running_min>},
    {"running_max", running<running_max>},
    {"running_median", running<running_median>},
    {"roll", REEL_OP(moved(c, [](const auto&... given) { return roll(given...); }))},
    {"shift", REEL_OP(moved(c, [](const auto&... given) { return shift(given...); }))},
    {"crop", REEL_OP(crop(c[0], c[1], c.whole(0), c.whole(1)))},
    {"delay", REEL_OP(delay(c[0], c[1], delay_options(c)))},
    {"delay_state", REEL_OP(delay(c[0], c[1], c[2], delay_options(c)))},
    {"comb", REEL_OP(comb(c[0], c[1], c[2], delay_options(c)))},
    {"comb_state", REEL_OP(comb(c[0], c[1], c[2], c[3], delay_options(c)))},
    {"convolve", REEL_OP(convolve(c[0], c[1], {c.choice<Mode>(0), c.choice<Method>(1)}))},
    {"conv1d", REEL_OP(conv1d(c[0], c[1], conv1d_options(c)))},
    {"conv1d_state", REEL_OP(causal_conv1d(c[0], c[1], c[3], conv1d_options(c)))},
    {"conv_transpose1d", REEL_OP(conv_transpose1d(c[0], c[1],
                                                  {c[2], c.whole(3), padding_of(c), c.whole(7),
                                                   c.whole(4), c.whole(5), c.choice<Method>(6)}))},
    {"resample", REEL_OP(resample(c[0], c.whole(0), c.whole(1)))},
    {"lstm", REEL_OP(lstm(c[0], {c[1], c[2], c[3], c[4]}, c[5]))},
    {"gru", REEL_OP(gru(c[0], {c[1], c[2], c[3], c[4]}, c[5]))},
    {"multi_resolution_stft_loss", REEL_OP(spectral_loss(c))},
    {"torchaudio_lfilter", REEL_OP(clamped(lfilter(c[0], c[1], c[2]), c.flag(0)))},
    {"torchaudio_section", torchaudio_section}};

#undef REEL_OP

}  // namespace

int64_t Call::whole(size_t index) const {
  const double value = number(index);
  if (value != std::floor(value) || std::abs(value) > 0x1p53)
    detail::fail("reel", "a size, shift or axis must be a whole number up to 2^53, got ", value);
  return static_cast<int64_t>(value);
}

Operation find_operation(std::string_view name) { return operations.at(name); }

}  // namespace reel::python
