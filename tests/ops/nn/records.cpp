#include "tests/support/op_record.h"

namespace reel::test {
namespace {

// Along axis 1.
Array log_shares(const Array& x) {
  return Array(x.shape, [&](const Index& i) {
    Number total = 0;
    for (int64_t k = 0; k < x.shape[1]; ++k) total += std::exp(x(with(i, 1, k)) - x(i));
    return -std::log(total);
  });
}

Real total_of(const Arrays& in, const std::function<Real(Number, Number)>& term) {
  Real total = 0;
  for (size_t i = 0; i < in[0].values.size(); ++i) total += term(in[0].values[i], in[1].values[i]);
  return total;
}

Array scalar(Real value) {
  return Array({}, [&](const Index&) { return Number(value); });
}

OpRecord pooling(const std::string& name, Tensor (*op)(const Tensor&, int64_t, int64_t),
                 int64_t size, int64_t stride) {
  return {name + std::to_string(size),
          [=](const Tensors& in) { return op(in[0], size, stride); },
          [=](const Arrays& in) {
            return Array({in[0].shape[0], (in[0].shape[1] - size) / stride + 1},
                         [&](const Index& i) {
                           Real total = 0, largest = -INFINITY;
                           for (int64_t k = 0; k < size; ++k) {
                             const Real value = in[0]({i[0], i[1] * stride + k}).real();
                             total += value;
                             largest = std::max(largest, value);
                           }
                           return op == max_pool1d ? largest : total / size;
                         });
          },
          {{{{3, 40}}}, {{{1, 700}}}, {{{0, 12}}}},
          {{{{{2, 1}}}, "size must be from 1 to x's length"}}};
}

Array layer_norm_of(const Arrays& in) {
  const Array &weight = in[0], &bias = in[1], &x = in[2];
  return Array(x.shape, [&](const Index& i) {
    Number average = 0, square = 0;
    for (int64_t k = 0; k < x.shape[1]; ++k) {
      average += x({i[0], k}) / Real(x.shape[1]);
      square += std::norm(x({i[0], k})) / x.shape[1];
    }
    return (x(i) - average) / std::sqrt(square - std::norm(average) + 1e-5_r) * weight(i) + bias(i);
  });
}

Array norms_of(const Arrays& in) {
  const int64_t length = in[1].shape[2], width = in[1].shape[1] / 2;
  const Array x(in[1].shape, [&](const Index& i) {
    Real power = 0.5;
    for (int64_t t = 0; t < length; ++t) power += std::norm(in[1](with(i, 2, t))) / length;
    return in[1](i) / std::sqrt(power);
  });
  return Array(x.shape, [&](const Index& i) {
    Real average = 0, square = 0;
    for_each_index({width, length}, [&](const Index& k) {
      const Real value = x({i[0], i[1] / width * width + k[0], k[1]}).real();
      average += value / (width * length);
      square += value * value / (width * length);
    });
    return ((x(i) - average) / std::sqrt(square - average * average + 1e-5_r) + Real(1)) *
           in[0]({i[1]});
  });
}

}  // namespace

OpRecords network_records() {
  constexpr auto kComplex = Input::kComplex, kBool = Input::kBool;
  const std::vector<Sample> pairs{{{{2, 30}}, {{2, 30}}}, {{{7}, kComplex}, {{7}, kComplex}}};
  const std::vector<InvalidCall> unequal{{{{{2, 3}}, {{3}}}, "must have equal shapes"}};
  const std::vector<Sample> logits{{{{3, 7}, Input::kReal, -5, 5}}, {{{2, 40, 3}}}, {{{2, 0}}}};
  return {
      {"softmax", [](const Tensors& in) { return softmax(in[0], 1); },
       [](const Arrays& in) {
         Array y = log_shares(in[0]);
         for (Number& value : y.values) value = std::exp(value);
         return y;
       },
       logits},
      {"log_softmax", [](const Tensors& in) { return log_softmax(in[0], 1); },
       [](const Arrays& in) { return log_shares(in[0]); }, logits},
      {"layer_norm",
       [](const Tensors& in) { return layer_norm(in[2], in[0], in[1]); },
       layer_norm_of,
       {{{{7}}, {{7}}, {{3, 7}}}, {{{70}}, {{70}}, {{20, 70}}}, {{{3}}, {{3}}, {{0, 3}}}},
       {{{{{6}}, {{7}}, {{3, 7}}}, "weight must have shape [7] for x [3, 7]"}}},
      {"hyperbolic",
       [](const Tensors& in) {
         return imag(polar(sinh(in[0]) + 2 * cosh(in[0]), asinh(in[0]) * rsqrt(2 + in[0])));
       },
       [](const Arrays& in) {
         return Array(in[0].shape, [&](const Index& i) {
           const Real x = in[0](i).real();
           return (std::sinh(x) + 2 * std::cosh(x)) * std::sin(std::asinh(x) / std::sqrt(2 + x));
         });
       },
       {{{{2, 9}}}, {{{0}}}}},
      {"prelu_of_glu",
       [](const Tensors& in) { return diag_embed(prelu(glu(in[1]), in[0])); },
       [](const Arrays& in) {
         const int64_t half = in[1].shape[2] / 2;
         return Array({in[1].shape[0], in[1].shape[1], half, half}, [&](const Index& i) {
           const Real gated = in[1]({i[0], i[1], i[2]}).real() /
                              (1 + std::exp(-in[1]({i[0], i[1], i[2] + half}).real()));
           return i[2] != i[3] ? Number(0) : gated * (gated > 0 ? Number(1) : in[0]({i[1]}));
         });
       },
       {{{{3}}, {{2, 3, 4}}}, {{{1}}, {{0, 2, 6}}}},
       {{{{{2}}, {{2, 3, 4}}}, "slope must have 1 or 3 elements"},
        {{{{3}}, {{2, 3, 5}}}, "must be even"}}},
      {"group_norm_of_rms_norm",
       [](const Tensors& in) { return group_norm(rms_norm(in[1], {}, 0.5), 2, in[0], in[0]); },
       norms_of,
       {{{{4}}, {{2, 4, 5}}}, {{{2}}, {{0, 2, 3}}}},
       {{{{{3}}, {{2, 3, 5}}}, "C a multiple of the groups"}}},
      pooling("avg_pool", avg_pool1d, 3, 4),
      pooling("avg_pool", avg_pool1d, 11, 2),
      pooling("max_pool", max_pool1d, 2, 2),
      pooling("max_pool", max_pool1d, 11, 3),
      {"elementwise_loss",
       [](const Tensors& in) { return squared_error(in[0], in[1]) + absolute_error(in[0], in[1]); },
       [](const Arrays& in) {
         return Array(in[0].shape, [&](const Index& i) {
           return std::norm(in[0](i) - in[1](i)) + std::abs(in[0](i) - in[1](i));
         });
       },
       pairs, unequal},
      {"l1_loss", [](const Tensors& in) { return l1_loss(in[0], in[1]); },
       [](const Arrays& in) {
         return scalar(total_of(in, [](Number a, Number b) { return std::abs(a - b); }) /
                       in[0].values.size());
       },
       pairs, unequal},
      {"esr_loss", [](const Tensors& in) { return esr_loss(in[0], in[1], 0.5); },
       [](const Arrays& in) {
         return scalar(total_of(in, [](Number a, Number b) { return std::norm(a - b); }) /
                       (total_of(in, [](Number, Number b) { return std::norm(b); }) + 0.5));
       },
       pairs, unequal},
      {"si_sdr",
       [](const Tensors& in) { return si_sdr(in[0], in[1], {.eps = 0}); },
       [](const Arrays& in) {
         const Real dot = total_of(in, [](Number a, Number b) { return (a * b).real(); });
         const Real projected =
             dot * dot / total_of(in, [](Number, Number b) { return std::norm(b); });
         return scalar(
             10 *
             std::log10(projected /
                        (total_of(in, [](Number a, Number) { return std::norm(a); }) - projected)));
       },
       {{{{50}, Input::kReal, 0.8, 1}, {{50}, Input::kReal, 0.8, 1}}},
       unequal},
      {"cross_entropy",
       [](const Tensors& in) { return cross_entropy(in[1], positions_from(in[0])); },
       [](const Arrays& in) {
         const Array classes = positions_from(in[0]), logs = log_shares(in[1]);
         Real total = 0;
         for_each_index(classes.shape, [&](const Index& i) {
           total -= logs(inserted(i, 1, whole(classes(i)))).real();
         });
         return scalar(total / classes.values.size());
       },
       {{{{6}, kBool}, {{6, 3}}}, {{{2, 5}, kBool}, {{2, 4, 5}}}},
       {{{{{5}, kBool}, {{6, 3}}}, "the target must be integers [N, ...]"}}},
  };
}

}  // namespace reel::test
