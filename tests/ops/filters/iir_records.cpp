#include <numbers>

#include "benchmarks/butterworth.h"
#include "tests/support/op_record.h"

namespace reel::test {
namespace {

using Values = std::vector<Number>;

Values line(const Array& array, Index at, int axis, int64_t begin, int64_t count) {
  Values values;
  for (at[axis] = begin; at[axis] < begin + count; ++at[axis]) values.push_back(array(at));
  return values;
}

// Inputs: b and a, or sos; then zi if `has_state`; then x. With state, the result is y with each
// section's final state appended along the axis.
Array filter_reference(const Arrays& in, int axis, bool is_sos, bool has_state) {
  const Array &x = in.back(), &b = in[0], &a = in[is_sos ? 0 : 1];
  const int64_t sections = is_sos ? b.shape[b.rank() - 2] : 1;
  const int64_t order = is_sos ? 2 : std::max(b.shape.back(), a.shape.back()) - 1;
  const Index rows = without(x.shape, axis);
  std::map<Index, Values> results;
  for_each_index(rows, [&](const Index& row) {
    const Index start = inserted(row, axis, 0);
    Values signal = line(x, start, axis, 0, x.shape[axis]), final_states;
    for (int64_t section = 0; section < sections; ++section) {
      Index taps = row;
      if (is_sos) taps.push_back(section);
      taps.push_back(0);
      const int last = static_cast<int>(taps.size()) - 1;
      Values state(order);
      if (has_state)
        state = line(in[in.size() - 2], inserted(start, 0, section), axis + 1, 0, order);
      signal = serial_filter(line(b, taps, last, 0, is_sos ? 3 : b.shape.back()),
                             line(a, taps, last, is_sos ? 3 : 0, is_sos ? 3 : a.shape.back()),
                             signal, state);
      final_states.insert(final_states.end(), state.begin(), state.end());
    }
    signal.insert(signal.end(), final_states.begin(), final_states.end());
    results[row] = signal;
  });
  return Array(with(x.shape, axis, x.shape[axis] + (has_state ? sections * order : 0)),
               [&](const Index& at) { return results[without(at, axis)][at[axis]]; });
}

OpRecord filter_record(const char* name, int axis, bool is_sos, bool has_state,
                       std::vector<Sample> samples, std::vector<InvalidCall> invalid = {}) {
  const auto op = [=](const Tensors& in) {
    if (!has_state)
      return is_sos ? sosfilt(in[0], in[1], axis) : lfilter(in[0], in[1], in[2], axis);
    const auto [y, state] =
        is_sos ? sosfilt(in[0], in[2], in[1], axis) : lfilter(in[0], in[1], in[3], in[2], axis);
    Tensors parts{y};
    for (int64_t i = 0; i < (is_sos ? state.shape()[0] : 1); ++i)
      parts.push_back(is_sos ? select(state, 0, i) : state);
    return concat(parts, axis);
  };
  return {name,
          op,
          [=](const Arrays& in) { return filter_reference(in, axis, is_sos, has_state); },
          std::move(samples),
          std::move(invalid),
          1e-11};
}

// A denominator near 2 + ..., stable at any order, that forgets within tens of steps.
Input quick(const Shape& shape, Input::Kind kind = Input::kReal) {
  std::vector<double> centre(shape[-1]);
  centre[0] = 2;
  const double spread = 1.0 / static_cast<double>(shape[-1]);
  return {shape, kind, -spread, spread, centre};
}

// Poles at radius 0.999, whose state outlasts any chunk.
Input slow(const Shape& shape, Input::Kind kind = Input::kReal) {
  return {shape, kind, -1e-5, 1e-5, {1, -1.5, 0.998}};
}

Input sections(const Shape& shape) {
  return {shape, Input::kReal, -0.01, 0.01, butterworth_sections(6, 0.3)};
}

Input slow_sections(const Shape& shape) {
  return {shape,
          Input::kAlwaysDouble,
          -1e-5,
          1e-5,
          {1, 0.3, -0.2, 1, -1.5, 0.998, 0.4, 0.1, 0.2, 2, 1, 1.99}};
}

// The Cookbook's own formulas, which the kernel does not use.
Array cookbook(const Arrays& in) {
  Index shape = broadcast(in);
  shape.push_back(6);
  return Array(shape, [&](Index at) {
    const int64_t coefficient = at.back();
    at.pop_back();
    const Real omega = 2 * std::numbers::pi_v<Real> * in[0](at).real() / 8, c = std::cos(omega);
    const Real alpha = std::sin(omega) / (2 * in[1](at).real()),
               g = std::pow(10.0_r, in[2](at).real() / 40);
    const Real r = 2 * std::sqrt(g) * alpha, p = g + 1, m = g - 1;
    const Real rows[8][6] = {
        {(1 - c) / 2, 1 - c, (1 - c) / 2, 1 + alpha, -2 * c, 1 - alpha},
        {(1 + c) / 2, -1 - c, (1 + c) / 2, 1 + alpha, -2 * c, 1 - alpha},
        {alpha, 0, -alpha, 1 + alpha, -2 * c, 1 - alpha},
        {1, -2 * c, 1, 1 + alpha, -2 * c, 1 - alpha},
        {1 - alpha, -2 * c, 1 + alpha, 1 + alpha, -2 * c, 1 - alpha},
        {1 + alpha * g, -2 * c, 1 - alpha * g, 1 + alpha / g, -2 * c, 1 - alpha / g},
        {g * (p - m * c + r), 2 * g * (m - p * c), g * (p - m * c - r), p + m * c + r,
         -2 * (m + p * c), p + m * c - r},
        {g * (p + m * c + r), -2 * g * (m + p * c), g * (p + m * c - r), p - m * c + r,
         2 * (m - p * c), p - m * c - r}};
    return rows[at.back()][coefficient] / rows[at.back()][3];
  });
}

Tensor every_biquad(const Tensors& in) {
  using enum Biquad;
  return biquad({LowPass, HighPass, BandPass, Notch, AllPass, Peak, LowShelf, HighShelf}, in[0],
                in[1], in[2], 8);
}

}  // namespace

OpRecords filter_records() {
  constexpr auto kComplex = Input::kComplex;
  constexpr auto kReal = Input::kReal;
  std::vector<Sample> orders;
  for (const int64_t taps : {3, 1, 2, 4, 5, 6, 7, 8, 9, 10, 65})
    orders.push_back({{{taps}}, quick({taps}), {{taps < 10 ? 21 : 3, 75}}});
  return {
      filter_record(
          "lfilter_orders", 1, false, false, orders,
          {{{{{0}}, quick({2}), {{2, 9}}}, "b must have shape"},
           {{{{2}}, quick({3, 2}), {{2, 9}}}, "a of shape [3, 2] does not fit x [2, 9]"}}),
      filter_record("lfilter_without_feedback", 1, false, true,
                    {{{{3}}, quick({1}), {{2, 2}}, {{2, 50}}},
                     {{{1}}, quick({1}), {{2, 0}}, {{2, 9}}},
                     {{{2, 5}}, quick({2, 1}), {{4}}, {{2, 4500}}},
                     {{{601}}, quick({1}), {{600}}, {{1, 1100}}},
                     {{{70}}, quick({1}), {{3, 69}}, {{3, 20}}},
                     {{{4}}, quick({1}), {{2, 3}}, {{2, 0}}},
                     {{{1, 3, 4}}, quick({1}), {{2, 3, 3}}, {{2, 40, 3}}},
                     {{{4}, kComplex}, quick({1}, kComplex), {{3}, kComplex}, {{2, 40}, kComplex}},
                     {{{4}, kComplex}, quick({1}), {{3}}, {{2, 40}}}}),
      filter_record("lfilter_many_taps_state", 1, false, true,
                    {{{{40}}, quick({2}), {{2, 39}}, {{2, 300}}},
                     {{{2, 30}}, slow({3}), {{29}}, {{2, 20}}},
                     {{{1, 3, 25}}, quick({2, 1, 3}), {{2, 24, 3}}, {{2, 60, 3}}},
                     {{{22}}, quick({2}, kComplex), {{21}}, {{1, 50}}}}),
      filter_record("lfilter_high_order", 1, false, false, {{{{3}}, quick({132}), {{1, 20000}}}}),
      filter_record(
          "lfilter_rows", 2, false, false,
          {{{{2, 1, 3}}, quick({1, 3, 2}), {{2, 3, 41}}},
           {{{1}}, quick({2, 3, 4}), {{2, 3, 2100}}},
           {{{5}}, quick({2}), {{2, 70, 33}}},
           {{{3}}, quick({3}), {{0, 3, 9}}},
           {{{3}}, quick({3}), {{2, 3, 0}}},
           {{{3}}, quick({3}), {{2, 3, 1}}}},
          {{{{{3, 2}}, quick({2}), {{2, 3, 9}}}, "leading axes must be none, or [2, 3]"}}),
      filter_record(
          "lfilter_long", 1, false, true,
          {{{{3}}, quick({3}), {{1, 2}}, {{1, 20011}}},
           {{{3}}, slow({3}), {{2, 2}}, {{2, 9001}}},
           {{{3, 7}}, quick({3, 7}), {{6}}, {{3, 2503}}},
           {{{12}}, quick({11}), {{11}}, {{1, 2050}}},
           {{{4}}, quick({4}), {{2, 3}}, {{2, 2}}},
           {{{4}}, quick({4}), {{2, 3}}, {{2, 0}}}},
          {{{{{3}}, quick({3}), {{2, 4}}, {{4, 100}}},
            "lfilter: zi must have shape [4, 2] for x [4, 100] and order 2, got [2, 4]"}}),
      filter_record("lfilter_middle_axis", 1, false, true,
                    {{{{3}}, quick({3}), {{2, 2, 19}}, {{2, 70, 19}}},
                     {{{1, 2, 3}}, slow({3}), {{1, 2, 2}}, {{1, 4099, 2}}},
                     {{{2, 1, 2}}, quick({2}), {{2, 1, 8}}, {{2, 2060, 8}}}}),
      filter_record(
          "lfilter_complex", 0, false, true,
          {{{{3}, kComplex}, quick({3}, kComplex), {{2}, kComplex}, {{2500}, kComplex}},
           {{{3}, kComplex}, slow({3}, kComplex), {{2}}, {{4100}}},
           {{{5}}, quick({4}), {{4, 9}}, {{50, 9}, kComplex}},
           {{{3, 2}, kComplex}, quick({2}, kComplex), {{1, 3}, kComplex}, {{140, 3}, kComplex}}}),
      filter_record("sosfilt", 1, true, false,
                    {{sections({3, 6}), {{5, 70}}},
                     {sections({2, 3, 6}), {{2, 3001}}},
                     {sections({1, 6}), {{40, 900}}},
                     {sections({2, 6}), {{9, 50}, kComplex}}},
                    {{{{{2, 5}}, {{2, 9}}}, "sos must have shape [..., S, 6]"},
                     {{{{0, 6}}, {{2, 9}}}, "S at least 1"}}),
      filter_record("sosfilt_state", 1, true, true,
                    {{sections({3, 6}), {{3, 2, 2, 3}}, {{2, 45, 3}}},
                     {slow_sections({2, 6}), {{2, 1, 2}}, {{1, 6007}}}},
                    {{{sections({2, 6}), {{2, 2}}, {{2, 9}}}, "zi must have shape [2, 2, 2]"}}),
      {"biquad",
       every_biquad,
       cookbook,
       {{{{8}, kReal, 0.1, 3.9}, {{8}, kReal, 0.3, 5}, {{8}, kReal, -12, 12}},
        {{{20, 8}, kReal, 0.1, 3.9}, {{20, 1}, kReal, 0.3, 5}, {{}, kReal, -12, 12}}},
       {{{{{3}}, {{3}}, {{3}}}, "do not broadcast"}}},
  };
}

}  // namespace reel::test
