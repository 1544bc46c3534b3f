// Views, joins, reductions and losses.
#include <numeric>

#include "tests/support/op_record.h"

namespace reel::test {
namespace {

using Values = std::vector<Number>;
using Fold = Number (*)(const Values&);
using Reduction = Tensor (*)(const Tensor&, const Axes&, bool);

Number total(const Values& x) { return std::accumulate(x.begin(), x.end(), Number()); }
Number average(const Values& x) { return total(x) / static_cast<Real>(x.size()); }
Number variance(const Values& x) {
  Values squares;
  const Number centre = average(x);
  for (const Number value : x) squares.emplace_back(std::norm(value - centre));
  return average(squares);
}
auto largest(const Values& x) {
  return std::ranges::max_element(x, {}, [](Number v) { return v.real(); });
}
auto smallest(const Values& x) {
  return std::ranges::min_element(x, {}, [](Number v) { return v.real(); });
}

OpRecord reduction(const std::string& name, Reduction op, Fold fold, const std::vector<int>& axes,
                   std::vector<Sample> samples) {
  const auto reference = [=](const Arrays& in) {
    Index kept = in[0].shape, reduced(kept.size(), 1);
    for (const int axis : axes) std::swap(kept[axis], reduced[axis]);
    return Array(kept, [&](const Index& at) {
      Values values;
      for_each_index(reduced, [&](Index offset) {
        for (size_t axis = 0; axis < at.size(); ++axis) offset[axis] += at[axis];
        values.push_back(in[0](offset));
      });
      return fold(values);
    });
  };
  return {name,
          [=](const Tensors& in) { return op(in[0], axes, true); },
          reference,
          std::move(samples),
          {{{{{}}}, "out of range"}}};
}

// An op whose result of shape shape_of(x) takes element `at` from x(source(at)).
OpRecord view(const char* name, Tensor (*op)(const Tensor&), const Index& shape,
              Index (*source)(const Index&), const char* complaint) {
  return {name,
          [op](const Tensors& in) { return op(in[0]); },
          [=](const Arrays& in) {
            return Array(shape, [&](const Index& at) { return in[0](source(at)); });
          },
          {{{{4, 1, 35}}}, {{{4, 1, 35}, Input::kComplex}}},
          {{{{{2, 2}}}, complaint}}};
}

OpRecords view_records() {
  return {
      view(
          "reshape", [](const Tensor& x) { return reshape(x, {-1, 7}); }, {20, 7},
          [](const Index& i) { return Index{i[0] / 5, 0, i[0] % 5 * 7 + i[1]}; },
          "cannot turn shape [2, 2] into [-1, 7]"),
      view(
          "squeeze", [](const Tensor& x) { return unsqueeze(squeeze(x, 1), 0); }, {1, 4, 35},
          [](const Index& i) { return Index{i[1], 0, i[2]}; }, "does not have size 1"),
      view(
          "transpose", [](const Tensor& x) { return transpose(x, 0, 2); }, {35, 1, 4},
          [](const Index& i) { return Index{i[2], 0, i[0]}; }, "axis 2 is out of range"),
      view(
          "permute", [](const Tensor& x) { return clone(permute(x, {2, 0, 1})); }, {35, 4, 1},
          [](const Index& i) { return Index{i[1], 0, i[0]}; }, "needs 2 axes"),
      view(
          "slice", [](const Tensor& x) { return slice(x, 2, 3, 99, 5); }, {4, 1, 7},
          [](const Index& i) { return Index{i[0], 0, 3 + 5 * i[2]}; }, "out of range"),
      view(
          "slice_backwards", [](const Tensor& x) { return slice(x, 2, -2, -99, -11); }, {4, 1, 4},
          [](const Index& i) { return Index{i[0], 0, 33 - 11 * i[2]}; }, "out of range"),
      view(
          "select", [](const Tensor& x) { return squeeze(select(x, 0, -3)); }, {35},
          [](const Index& i) { return Index{1, 0, i[0]}; }, "index -3 is out of range"),
      view(
          "unbind", [](const Tensor& x) { return unbind(x, 2)[33]; }, {4, 1},
          [](const Index& i) { return Index{i[0], 0, 33}; }, "out of range"),
      view(
          "chunk", [](const Tensor& x) { return chunk(x, 4, 2).back(); }, {4, 1, 8},
          [](const Index& i) { return Index{i[0], 0, 27 + i[2]}; }, "out of range"),
      view(
          "split", [](const Tensor& x) { return split(x, {5, 0, 20, 10}, -1)[2]; }, {4, 1, 20},
          [](const Index& i) { return Index{i[0], 0, 5 + i[2]}; }, "add up"),
      view(
          "frame", [](const Tensor& x) { return frame(x, 8, 5); }, {4, 1, 6, 8},
          [](const Index& i) { return Index{i[0], 0, 5 * i[2] + i[3]}; }, "size must be from 1"),
      view(
          "flip", [](const Tensor& x) { return flip(x, 2); }, {4, 1, 35},
          [](const Index& i) { return Index{i[0], 0, 34 - i[2]}; }, "out of range"),
      view(
          "broadcast_to", [](const Tensor& x) { return broadcast_to(x, {2, 4, 3, 35}); },
          {2, 4, 3, 35}, [](const Index& i) { return i; }, "does not broadcast"),
  };
}

}  // namespace

OpRecords array_records() {
  // Long and short reduced axes, against inner axes that are narrow, odd and wide.
  const std::vector<Sample> shapes{{{{3, 5, 4}}},    {{{2, 20011, 1}}}, {{{1, 9001, 3}}},
                                   {{{2, 300, 37}}}, {{{1, 3, 1030}}},  {{{300, 2, 1}}},
                                   {{{0, 5, 2}}}};
  std::vector<Sample> summable = shapes;
  summable.push_back({{{2, 301, 3}, Input::kComplex}});
  summable.push_back({{{2, 0, 3}}});
  const std::vector<Sample> small{{{{3, 5, 4}}}, {{{7, 1, 9}, Input::kReal, 0, 1}}};

  OpRecords records = view_records();
  const OpRecords others{
      reduction("sum", sum, total, {1}, summable),
      reduction("sum_of_far_axes", sum, total, {2, 0}, small),
      reduction("mean", mean, average, {1, 2}, shapes),
      reduction(
          "var", var, variance, {1},
          {{{{3, 50, 4}}}, {{{2, 9}, Input::kComplex}}, {{{2, 99}, Input::kReal, -1, 1, {100}}}}),
      reduction(
          "var_corrected",
          [](const Tensor& x, const Axes& axes, bool keep) {
            return var(x, axes, Correction{1}, keep);
          },
          [](const Values& x) { return variance(x) / (1 - 1.0_r / x.size()); }, {0, 2}, small),
      reduction(
          "max", max, [](const Values& x) { return *largest(x); }, {1}, shapes),
      reduction(
          "min", min, [](const Values& x) { return *smallest(x); }, {0, 2}, small),
      reduction(
          "argmax", argmax, [](const Values& x) { return Number(largest(x) - x.begin()); }, {1},
          shapes),
      reduction(
          "argmin", argmin, [](const Values& x) { return Number(smallest(x) - x.begin()); }, {0, 2},
          small),
      {"concat",
       [](const Tensors& in) { return concat({in[0], in[1], in[0]}, -1); },
       [](const Arrays& in) {
         const int64_t first = in[0].shape[1], second = in[1].shape[1];
         return Array({in[0].shape[0], 2 * first + second}, [&](const Index& i) {
           const int64_t at = i[1] % (first + second);
           return at < first ? in[0]({i[0], at}) : in[1]({i[0], at - first});
         });
       },
       {{{{3, 4}}, {{3, 2}}},
        {{{3, 400}}, {{3, 0}}},
        {{{2, 2}, Input::kComplex}, {{2, 5}, Input::kAlwaysDouble}}},
       {{{{{3, 4}}, {{2, 4}}}, "differ in more than axis"}}},
      {"stack",
       [](const Tensors& in) { return stack(in, 1); },
       [](const Arrays& in) {
         return Array(inserted(in[0].shape, 1, 2),
                      [&](const Index& i) { return in[i[1]](without(i, 1)); });
       },
       {{{{3, 4}}, {{3, 4}}}, {{{1500}}, {{1500}}}},
       {{{{{3, 4}}, {{3, 1}}}, "shapes must be equal"}}},
      {"slice_scatter",
       [](const Tensors& in) { return slice_scatter(in[0], in[1], 1, 1, 7, 2); },
       [](const Arrays& in) {
         return Array(in[0].shape, [&](const Index& i) {
           return i[1] % 2 == 1 && i[1] < 7 ? in[1]({i[0], i[1] / 2}) : in[0](i);
         });
       },
       {{{{3, 9}}, {{3, 3}}}, {{{400, 7}}, {{3}, Input::kComplex}}, {{{2, 1}}, {{}}}},
       {{{{{3, 9}}, {{3, 2}}}, "[3, 2]"}}},
      {"cast",
       [](const Tensors& in) { return cast(cast(in[0], DType::Complex128), DType::Float64); },
       [](const Arrays& in) {
         return Array(in[0].shape, [&](const Index& i) { return in[0](i).real(); });
       },
       {{{{3, 4}}}, {{{70, 90}, Input::kComplex}}}},
      {"mse_loss",
       [](const Tensors& in) { return mse_loss(in[0], in[1]); },
       [](const Arrays& in) {
         Values squares;
         for_each_index(in[0].shape, [&](const Index& i) {
           squares.emplace_back(std::norm(in[0](i) - in[1](i)));
         });
         return Array({}, [&](const Index&) { return average(squares); });
       },
       {{{{3, 4}}, {{3, 4}}}, {{{3, 11003}}, {{3, 11003}}}, {{{9}, Input::kComplex}, {{9}}}},
       {{{{{3, 1}}, {{3}}}, "equal shapes, got [3, 1] and [3]"}}},
  };
  records.insert(records.end(), others.begin(), others.end());
  return records;
}

}  // namespace reel::test
