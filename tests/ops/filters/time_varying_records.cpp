#include "tests/support/op_record.h"

namespace reel::test {
namespace {

// Direct form I. Without b it is allpole, whose a leaves out the leading 1. With a state, the
// result is y followed by the final state.
Array direct_form(const Array* b, const Array& a, const Array* state, const Array& x) {
  const int axis = x.rank() - 1;
  const int64_t length = x.shape[axis], skip = b != nullptr ? 1 : 0;
  const int64_t inputs = b != nullptr ? b->shape.back() - 1 : 0, outputs = a.shape.back() - skip;
  std::map<Index, std::vector<Number>> results;
  for_each_index(without(x.shape, axis), [&](const Index& row) {
    const auto at = [&](int64_t t) { return inserted(row, axis, t); };
    const auto past = [&](int64_t k) { return state != nullptr ? (*state)(at(k)) : 0; };
    std::vector<Number>& y = results[row];
    const auto x_at = [&](int64_t t) { return t >= 0 ? x(at(t)) : past(-1 - t); };
    const auto y_at = [&](int64_t t) { return t >= 0 ? y[t] : past(inputs - 1 - t); };
    for (int64_t t = 0; t < length; ++t) {
      Index tap = inserted(at(t), axis + 1, 0);
      Number value = b != nullptr ? 0 : x_at(t);
      for (tap.back() = 0; b != nullptr && tap.back() <= inputs; ++tap.back())
        value += (*b)(tap)*x_at(t - tap.back());
      for (tap.back() = skip; tap.back() < outputs + skip; ++tap.back())
        value -= a(tap) * y_at(t - 1 + skip - tap.back());
      tap.back() = 0;
      y.push_back(b != nullptr ? value / a(tap) : value);
    }
    for (int64_t k = 0; k < inputs; ++k) y.push_back(x_at(length - 1 - k));
    for (int64_t k = 0; k < outputs; ++k) y.push_back(y_at(length - 1 - k));
  });
  return Array(with(x.shape, axis, length + (state != nullptr ? inputs + outputs : 0)),
               [&](const Index& i) { return results[without(i, axis)][i[axis]]; });
}

Input small(const Shape& shape, Input::Kind kind = Input::kReal) {
  const double spread = 1.0 / static_cast<double>(shape[-1] + 1);
  return {shape, kind, -spread, spread};
}

Input denominator(const Shape& shape, Input::Kind kind = Input::kReal) {
  Input input = small(shape, kind);
  input.centre.resize(shape[-1]);
  input.centre[0] = 2;
  return input;
}

// Coefficients [..., F, M] at each of x's steps. Without a placing, the frames fill x evenly.
Array at_each_step(const Array& frames, const Array& x, std::optional<Frames> placing = {}) {
  const int axis = frames.rank() - 2;
  const int64_t count = frames.shape[axis], length = x.shape.back();
  return Array(with(frames.shape, axis, length), [&](const Index& i) {
    const Real place = placing ? (i[axis] - static_cast<Real>(placing->first)) / placing->hop
                               : (i[axis] + 0.5_r) * count / length - 0.5_r;
    const Real held = std::clamp<Real>(place, 0, count - 1), share = held - std::floor(held);
    return (1 - share) * frames(with(i, axis, whole(held))) +
           share * frames(with(i, axis, whole(std::ceil(held))));
  });
}

// Rows are [R, T]. With a state, the result is y followed by the final state.
Array lattice_form(const Array& k, const Array* state, const Array& x) {
  const int64_t length = x.shape[1], order = k.shape.back();
  std::vector<std::vector<Number>> results(x.shape[0]);
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    std::vector<Number> s(order + 1);
    for (int64_t m = 0; state != nullptr && m < order; ++m) s[m] = (*state)({row, m});
    for (int64_t t = 0; t < length; ++t) {
      Number f = x({row, t});
      for (int64_t m = order - 1; m >= 0; --m) {
        f -= k({row, t, m}) * s[m];
        s[m + 1] = s[m] + k({row, t, m}) * f;
      }
      results[row].push_back(s[0] = f);
    }
    results[row].insert(results[row].end(), s.begin(), s.end());
  }
  return Array({x.shape[0], length + (state != nullptr ? order : 0)},
               [&](const Index& i) { return results[i[0]][i[1]]; });
}

}  // namespace

OpRecords varying_filter_records() {
  constexpr auto kComplex = Input::kComplex;
  std::vector<Sample> orders;
  for (const int64_t order : {3, 0, 1, 2, 4, 5, 16, 37})
    orders.push_back({small({2, 531, order}), {{2, 531}}});
  orders.push_back({small({1, 3, 40, 9}), {{2, 3, 40}}});
  orders.push_back({small({3, 6}), {{3}}});
  orders.push_back({small({0, 6}), {{2, 0}}});
  orders.push_back({small({200, 3}, kComplex), {{2, 200}}});
  orders.push_back({small({531, 11}, kComplex), {{531}, kComplex}});
  orders.push_back({{{1100, 2}, Input::kReal, -1e-3, 1e-3, {-1.5, 0.99}}, {{1100}, kComplex}});
  const std::vector<Sample> framed{
      {small({2, 5, 3}), {{2, 35}}},   {small({11, 3, 16}), {{11, 48}}},
      {small({4, 1}), {{2, 1200}}},    {small({1, 8, 22}), {{1, 640}}},
      {small({2, 64}), {{1, 100}}},    {small({1, 1, 5}), {{3, 20}, kComplex}},
      {small({2, 2, 0}), {{2, 10}}},   {small({2, 2, 2}), {{2, 0}}},
      {small({2, 300, 7}), {{2, 300}}}};
  const std::vector<Sample> continued{{small({2, 5, 3}), {{2, 3}}, {{2, 35}}},
                                      {small({2, 6}), {{6}}, {{2, 4}}}};
  constexpr Frames kPlacing{6, -2.5};
  return {
      {"allpole_frames",
       [](const Tensors& in) { return allpole(in[0], in[1]); },
       [](const Arrays& in) {
         return direct_form(nullptr, at_each_step(in[0], in[1]), nullptr, in[1]);
       },
       framed,
       {{{{{3, 2}, kComplex}, {{9}}}, "a must be real"}}},
      {"allpole_frames_state",
       [=](const Tensors& in) { return joined(allpole(in[0], in[2], in[1], kPlacing)); },
       [=](const Arrays& in) {
         return direct_form(nullptr, at_each_step(in[0], in[2], kPlacing), &in[1], in[2]);
       },
       continued},
      {"lattice",
       [](const Tensors& in) { return lattice(in[0], in[1]); },
       [](const Arrays& in) { return lattice_form(at_each_step(in[0], in[1]), nullptr, in[1]); },
       framed,
       {{{{{2, 3}}, {{9}}}, "T must be a multiple of F"},
        {{{{1, 65}}, {{9}}}, "takes up to 64 reflection coefficients"}}},
      {"lattice_state",
       [=](const Tensors& in) { return joined(lattice(in[0], in[2], in[1], kPlacing)); },
       [=](const Arrays& in) {
         return lattice_form(at_each_step(in[0], in[2], kPlacing), &in[1], in[2]);
       },
       continued},
      {"allpole",
       [](const Tensors& in) { return allpole(in[0], in[1]); },
       [](const Arrays& in) { return direct_form(nullptr, in[0], nullptr, in[1]); },
       orders,
       {{{{{8, 2}}, {{9}}}, "a must have shape [..., T, N] for x [..., T], got [8, 2] for x [9]"},
        {{{{3, 9, 2}}, {{2, 3, 9}}}, "leading axes must be none"}}},
      {"allpole_state",
       [](const Tensors& in) { return joined(allpole(in[0], in[2], in[1])); },
       [](const Arrays& in) { return direct_form(nullptr, in[0], &in[1], in[2]); },
       {{small({2, 50, 5}), {{2, 5}}, {{2, 50}}},
        {small({2, 5}), {{5}}, {{3, 2}}},
        {small({0, 2}), {{2}}, {{0}}},
        {small({9, 2}, kComplex), {{2}, kComplex}, {{9}}}},
       {{{{{9, 2}}, {{3}}, {{9}}}, "state must have shape [2]"}}},
      {"varying_lfilter",
       [](const Tensors& in) { return varying_lfilter(in[0], in[1], in[2]); },
       [](const Arrays& in) { return direct_form(&in[0], in[1], nullptr, in[2]); },
       {{{{2, 30, 3}}, denominator({30, 3}), {{2, 30}}},
        {{{600, 11}}, denominator({600, 1}), {{2, 600}}},
        {{{20, 7}, kComplex}, denominator({20, 2}, kComplex), {{20}}}},
       {{{{{9, 0}}, {{9, 1}}, {{9}}}, "N at least 1"}}},
      {"varying_lfilter_state",
       [](const Tensors& in) { return joined(varying_lfilter(in[0], in[1], in[3], in[2])); },
       [](const Arrays& in) { return direct_form(&in[0], in[1], &in[2], in[3]); },
       {{{{2, 30, 3}}, denominator({30, 4}), {{2, 5}}, {{2, 30}}},
        {{{1, 4}}, denominator({1, 3}), {{5}}, {{1}}}}},
  };
}

}  // namespace reel::test
