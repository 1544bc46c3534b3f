#include "tests/support/op_record.h"

namespace reel::test {
namespace {

using Formula = Number (*)(Number, Number, Number);

auto reference_of(Formula formula) {
  return [formula](const Arrays& in) {
    return Array(broadcast(in), [&](const Index& at) {
      return formula(in[0](at), in[1 % in.size()](at), in[2 % in.size()](at));
    });
  };
}

enum Domain { kRealOnly, kAlsoComplex };

OpRecord unary(const char* name, Function op, Formula formula, Domain domain, double low = -3,
               double high = 3) {
  OpRecord record{name, std::move(op), reference_of(formula), {}};
  for (const Shape& shape : {Shape{3, 5}, Shape{}, Shape{0, 3}, Shape{2, 1301}}) {
    record.samples.push_back({{shape, Input::kReal, low, high}});
  }
  const Sample complex_sample{{{7, 11}, Input::kComplex, -2, 2}};
  if (domain == kAlsoComplex) record.samples.push_back(complex_sample);
  if (domain == kRealOnly) record.invalid.push_back({complex_sample, "not defined for Complex64"});
  return record;
}

OpRecord binary(const char* name, Function op, Formula formula, Domain domain, double low = -3) {
  OpRecord record{
      name, std::move(op), reference_of(formula), {}, {{{{{2, 3}}, {{4}}}, "do not broadcast"}}};
  const std::pair<Shape, Shape> shapes[] = {{{3, 5}, {3, 5}},  {{4, 1, 3}, {5, 1}},
                                            {{}, {6}},         {{0, 3}, {3}},
                                            {{3, 700}, {700}}, {{700, 3}, {700, 1}}};
  for (const auto& [a, b] : shapes)
    record.samples.push_back({{a, Input::kReal, low, 3}, {b, Input::kReal, low, 3}});
  if (domain == kAlsoComplex) {
    record.samples.push_back({{{4, 9}, Input::kComplex, low, 2}, {{9}, Input::kComplex, low, 2}});
    record.samples.push_back({{{4, 9}, Input::kReal, low, 2}, {{4, 1}, Input::kComplex, low, 2}});
  }
  return record;
}

Number truth(bool value) { return value ? 1 : 0; }

}  // namespace

// The op on tensors x, y and z, and its formula on numbers of the same names.
#define OP(...)                                                                               \
  [](const Tensors& in) {                                                                     \
    [[maybe_unused]] const Tensor &x = in[0], &y = in[1 % in.size()], &z = in[2 % in.size()]; \
    return __VA_ARGS__;                                                                       \
  }
#define IS(...)                                                                                   \
  []([[maybe_unused]] Number x, [[maybe_unused]] Number y, [[maybe_unused]] Number z) -> Number { \
    return __VA_ARGS__;                                                                           \
  }

OpRecords elementwise_records() {
  OpRecord large_sum = binary("add", OP(x + y), IS(x + y), kAlsoComplex);
  large_sum.samples.push_back({{{33, 1001}}, {{33, 1}}});
  return {
      large_sum,
      binary("subtract", OP(x - y), IS(x - y), kAlsoComplex),
      binary("multiply", OP(x * y), IS(x * y), kAlsoComplex),
      binary("divide", OP(x / y), IS(x / y), kAlsoComplex, 0.5),
      binary("pow", OP(pow(x, y)), IS(std::pow(x, y)), kAlsoComplex, 0.5),
      binary("maximum", OP(maximum(x, y)), IS(std::max(x.real(), y.real())), kRealOnly),
      binary("minimum", OP(minimum(x, y)), IS(std::min(x.real(), y.real())), kRealOnly),
      binary("atan2", OP(atan2(x, y)), IS(std::atan2(x.real(), y.real())), kRealOnly),
      binary("remainder", OP(remainder(x, y)), IS(x - y * std::floor(x.real() / y.real())),
             kRealOnly),
      binary("complex", OP(complex(x, y)), IS({x.real(), y.real()}), kRealOnly),
      binary("less", OP(x < y), IS(truth(x.real() < y.real())), kRealOnly),
      binary("greater_equal", OP(x >= y), IS(truth(x.real() >= y.real())), kRealOnly),
      binary("logic", OP(logical_or(logical_and(x > 0, y <= 1), logical_not(floor(x) != floor(y)))),
             IS(truth((x.real() > 0 && y.real() <= 1) ||
                      std::floor(x.real()) == std::floor(y.real()))),
             kRealOnly),
      unary("with_numbers", OP((2 - x) * 0.5 + 3 / (x + 8)),
            IS((2.0_r - x) * 0.5_r + 3.0_r / (x + 8.0_r)), kAlsoComplex),
      unary("pow_of_numbers", OP(pow(x, 3) + pow(2, x) + pow(x, 2)),
            IS(x * x * x + std::pow(Number(2), x) + x * x), kAlsoComplex),
      unary("negate", OP(-x), IS(-x), kAlsoComplex),
      unary("square", OP(square(x)), IS(x * x), kAlsoComplex),
      unary("sqrt", OP(sqrt(x)), IS(std::sqrt(x)), kAlsoComplex, 0.1),
      unary("exp", OP(exp(x)), IS(std::exp(x)), kAlsoComplex),
      unary("log", OP(log(x)), IS(std::log(x)), kAlsoComplex, 0.1),
      unary("abs", OP(abs(x)), IS(std::abs(x)), kAlsoComplex),
      unary("angle", OP(angle(x)), IS(std::arg(x)), kAlsoComplex),
      unary("conj", OP(conj(x)), IS(std::conj(x)), kAlsoComplex),
      unary("parts", OP(real(x) - 2 * imag(x)), IS(x.real() - 2 * x.imag()), kAlsoComplex),
      unary("expm1", OP(expm1(x)), IS(std::expm1(x.real())), kRealOnly),
      unary("log1p", OP(log1p(x)), IS(std::log1p(x.real())), kRealOnly, -0.9),
      unary("log2", OP(log2(x)), IS(std::log2(x.real())), kRealOnly, 0.1),
      unary("log10", OP(log10(x)), IS(std::log10(x.real())), kRealOnly, 0.1),
      unary("sin", OP(sin(x)), IS(std::sin(x)), kAlsoComplex, -30, 30),
      unary("cos", OP(cos(x)), IS(std::cos(x)), kAlsoComplex, -30, 30),
      unary("tanh", OP(tanh(x)), IS(std::tanh(x)), kAlsoComplex),
      unary("tan", OP(tan(x)), IS(std::tan(x)), kRealOnly, -1.5, 1.5),
      unary("atan", OP(atan(x)), IS(std::atan(x.real())), kRealOnly),
      unary("erf", OP(erf(x)), IS(std::erf(x.real())), kRealOnly),
      unary("gelu", OP(gelu(x)), IS(x.real() * std::erfc(-x.real() / std::sqrt(2.0_r)) / 2),
            kRealOnly),
      unary("silu", OP(silu(x)), IS(x.real() / (1 + std::exp(-x.real()))), kRealOnly),
      unary("leaky_relu", OP(leaky_relu(x, 0.25)), IS(x.real() > 0 ? x : x / 4.0_r), kRealOnly),
      unary("sigmoid", OP(sigmoid(x)), IS(1 / (1 + std::exp(-x.real()))), kRealOnly),
      unary("softplus", OP(softplus(x)), IS(std::log1p(std::exp(x.real()))), kRealOnly),
      unary("relu", OP(relu(x)), IS(std::max(x.real(), 0.0_r)), kRealOnly),
      unary("clamp", OP(clamp(x, -1, 0.5)), IS(std::clamp(x.real(), -1.0_r, 0.5_r)), kRealOnly),
      unary("steps", OP(sign(x) + 2 * ceil(x) + 9 * round(x)),
            IS(std::copysign(1.0_r, x.real()) + 2 * std::ceil(x.real()) + 9 * std::rint(x.real())),
            kRealOnly),
      {"clamp_to_tensors",
       OP(clamp(x, y, z)),
       reference_of(IS(std::clamp(x.real(), y.real(), z.real()))),
       {{{{4, 9}}, {{9}, Input::kReal, -1, 0}, {{4, 1}, Input::kReal, 0, 1}}}},
      {"where",
       OP(where(x, y, z)),
       reference_of(IS(x.real() != 0 ? y : z)),
       {{{{4, 9}, Input::kBool}, {{9}}, {{4, 1}}},
        {{{1500}, Input::kBool}, {{1500}, Input::kComplex}, {{}}}},
       {{{{{2}}, {{2}}, {{2}}}, "must be Bool"}}},
  };
}

}  // namespace reel::test
