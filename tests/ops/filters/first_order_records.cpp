#include "tests/support/op_record.h"

namespace reel::test {
namespace {

// From a sample's index, its value and the output before it.
using Step = std::function<Number(const Index&, Number, Number)>;

// With a state, the result is y followed by the final state.
Array recurse(const Array& x, int axis, const Array* state, const Step& step) {
  const int64_t length = x.shape[axis];
  std::map<Index, std::vector<Number>> results;
  for_each_index(with(x.shape, axis, 1), [&](const Index& row) {
    Number y = state != nullptr ? (*state)(row) : 0;
    std::vector<Number>& outputs = results[row];
    for (int64_t t = 0; t < length; ++t) {
      const Index at = with(row, axis, t);
      outputs.push_back(y = step(at, x(at), y));
    }
    outputs.push_back(y);
  });
  return Array(with(x.shape, axis, length + (state != nullptr ? 1 : 0)),
               [&](const Index& i) { return results[with(i, axis, 0)][i[axis]]; });
}

Step averaging(const Array& decay) {
  return [&](const Index& i, Number x, Number y) { return decay(i) * y + (1.0_r - decay(i)) * x; };
}

Step following(const Array& attack, const Array& release) {
  return [&](const Index& i, Number x, Number y) {
    return averaging(x.real() > y.real() ? attack : release)(i, x, y);
  };
}

Tensor joined_along_time(const Filtered& result) { return concat({result.y, result.state}, 1); }

Input decay(const Shape& shape) { return {shape, Input::kReal, 0.3, 0.99}; }

}  // namespace

// Time is axis 1 throughout.
OpRecords recurrence_records() {
  constexpr auto kComplex = Input::kComplex;
  const std::vector<Sample> averaged{{decay({3, 1}), {{3, 70}}},
                                     {decay({}), {{1, 2500}}},
                                     {decay({2, 1500}), {{2, 1500}}},
                                     {decay({2, 1, 264}), {{2, 9, 264}}},
                                     {decay({7, 1}), {{2, 7, 40}}},
                                     {decay({3}), {{13, 33, 3}}},
                                     {decay({1, 300, 2}), {{1, 300, 2}}},
                                     {decay({}), {{2, 0, 8}}},
                                     {decay({0}), {{2, 0}}},
                                     {decay({}), {{0, 5}}},
                                     {decay({2, 1}), {{2, 1100}, kComplex}}};
  std::vector<Sample> signals;
  for (const Sample& sample : averaged) signals.push_back({sample[1]});
  return {
      {"ema",
       [](const Tensors& in) { return ema(in[1], in[0], {.axis = 1}); },
       [](const Arrays& in) { return recurse(in[1], 1, nullptr, averaging(in[0])); },
       averaged,
       {{{{{4}}, {{2, 3}}}, "decay of shape [4] does not broadcast to x [2, 3]"}}},
      {"ema_by_number", [](const Tensors& in) { return ema(in[0], 0.995, {.axis = 1}); },
       [](const Arrays& in) {
         return recurse(in[0], 1, nullptr, averaging(Array(full({}, 0.995, {DType::Float64}))));
       },
       signals},
      {"ema_first",
       [](const Tensors& in) { return ema(in[1], in[0], {1, Start::First}); },
       [](const Arrays& in) {
         return recurse(in[1], 1, nullptr, [&](const Index& i, Number x, Number y) {
           return i[1] == 0 ? x : averaging(in[0])(i, x, y);
         });
       },
       {averaged[0], averaged[3], averaged[7]}},
      {"ema_debiased",
       [](const Tensors& in) { return ema(in[1], in[0], {1, Start::Debiased}); },
       [](const Arrays& in) {
         const Array units(in[1].shape, [](const Index&) { return Number(1); });
         const Array y = recurse(in[1], 1, nullptr, averaging(in[0]));
         const Array weight = recurse(units, 1, nullptr, averaging(in[0]));
         return Array(y.shape, [&](const Index& i) { return y(i) / weight(i); });
       },
       {averaged[0], averaged[3], averaged[4], averaged[6], averaged[7]}},
      {"ema_state",
       [](const Tensors& in) { return joined_along_time(ema(in[2], in[0], in[1], 1)); },
       [](const Arrays& in) { return recurse(in[2], 1, &in[1], averaging(in[0])); },
       {{decay({3, 1}), {{3, 1}}, {{3, 1300}}},
        {decay({16}), {{}}, {{2, 11, 16}}},
        {decay({}), {{2, 1}}, {{2, 0}}}},
       {{{{{}}, {{3}}, {{3, 5}}}, "state must have shape [3, 1] for x [3, 5], got [3]"}}},
      {"envelope",
       [](const Tensors& in) { return joined_along_time(envelope(in[3], in[0], in[1], in[2], 1)); },
       [](const Arrays& in) { return recurse(in[3], 1, &in[2], following(in[0], in[1])); },
       {{decay({}), decay({35, 1}), {{35, 1}}, {{35, 70}}},
        {decay({}), decay({}), {{}}, {{1, 1500}}},
        {decay({24}), decay({}), {{24}}, {{2, 13, 24}}},
        {decay({}), decay({2, 1100}), {{}}, {{2, 1100}}}},
       {{{{{}}, {{}}, {{}}, {{1, 4}, kComplex}}, "is not defined for Complex64"}}},
      {"linear_recurrence",
       [](const Tensors& in) {
         return joined_along_time(linear_recurrence(in[0], in[2], in[1], 1));
       },
       [](const Arrays& in) {
         return recurse(in[2], 1, &in[1],
                        [&](const Index& i, Number x, Number y) { return in[0](i) * y + x; });
       },
       {{{{2, 50}}, {{2, 1}}, {{2, 50}}},
        {{{1, 1200}, kComplex, -0.7, 0.7}, {{}, kComplex}, {{2, 1200}}},
        {{{9, 1, 1}, kComplex, -0.7, 0.7}, {{}}, {{9, 20, 4}, kComplex}},
        {{{40}, kComplex, -0.7, 0.7}, {{2, 1, 40}, kComplex}, {{2, 11, 40}, kComplex}},
        {{{136}, kComplex, -0.7, 0.7}, {{}}, {{1, 6, 136}, kComplex}},
        {{{1, 20000}}, {{}}, {{1, 20000}}}}},
      {"cumsum",
       [](const Tensors& in) { return cumsum(in[0], 1); },
       [](const Arrays& in) {
         return recurse(in[0], 1, nullptr, [](const Index&, Number x, Number y) { return x + y; });
       },
       {signals[0], signals[1], signals[3], signals[10], {{{2, 400, 3}, Input::kBool}}}},
  };
}

}  // namespace reel::test
