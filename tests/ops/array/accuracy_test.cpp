// The relative error of elementwise functions and their gradients over their whole range, and
// their exact points. docs/numerics.md states the bounds.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <random>
#include <span>

#include "core/platform/widest_float.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(ElementwiseAccuracy);

// Without a wider type than double, nothing can judge the last place of Float64.
constexpr bool kHasWiderType =
    std::numeric_limits<long double>::digits > 64 || !std::is_same_v<detail::WidestFloat, double>;
using Exact = std::conditional_t<kHasWiderType, long double, double>;
using ExactComplex = std::complex<Exact>;
using Points = std::vector<double>;
using Unary = Tensor (*)(const Tensor&);

constexpr DType kBothPrecisions[] = {DType::Float32, DType::Float64};
constexpr std::span kPrecisions(kBothPrecisions, kHasWiderType ? 2 : 1);
constexpr Exact kPi = std::numbers::pi_v<Exact>;

struct Format {
  int digits, lowest_exponent, highest_exponent;
  Exact largest;
};

Format format_of(DType dtype) {
  const auto of = []<class T>(std::numeric_limits<T> limits) {
    return Format{limits.digits, limits.min_exponent - limits.digits, limits.max_exponent - 1,
                  limits.max()};
  };
  const bool is_single = dtype == DType::Float32 || dtype == DType::Complex64;
  return is_single ? of(std::numeric_limits<float>()) : of(std::numeric_limits<double>());
}

// The error in units of the last place of the exact value's larger part.
Exact ulps_between(ExactComplex got, ExactComplex exact, const Format& format) {
  const auto error = [&](Exact part, Exact wanted) -> Exact {
    if (part == wanted || (std::isnan(part) && std::isnan(wanted))) return 0;
    const Exact gap = std::abs(std::clamp(part, -format.largest, format.largest) -
                               std::clamp(wanted, -format.largest, format.largest));
    return std::isnan(gap) ? INFINITY : gap;
  };
  const Exact size = std::fmax(std::abs(exact.real()), std::abs(exact.imag()));
  const Exact smallest = std::ldexp(Exact(1.0), format.lowest_exponent + format.digits - 1);
  return std::ldexp(std::max(error(got.real(), exact.real()), error(got.imag(), exact.imag())),
                    format.digits - 1 - std::ilogb(std::clamp(size, smallest, format.largest)));
}

std::vector<ExactComplex> values_of(const Tensor& x) {
  const auto values = x.to_vector<std::complex<double>>();
  return {values.begin(), values.end()};
}

// Checks each element of `got` against the formula of that element of each input.
template <class Formula, class... Inputs>
void expect_ulps(const std::string& name, double bound, const std::function<Tensor()>& compute,
                 Formula formula, const Tensor& first, const Inputs&... more) {
  // CUDA's maths library promises less than the CPU's.
  if (first.device().is_cuda()) bound *= 2;
  std::vector<ExactComplex> exact;
  const auto points = values_of(first);
  [&](const auto&... others) {
    for (size_t i = 0; i < points.size(); ++i) exact.push_back(formula(points[i], others[i]...));
  }(values_of(more)...);
  for_each_simd_target(first.device(), [&] {
    const auto got = values_of(compute());
    ASSERT_EQ(got.size(), exact.size());
    std::vector<Exact> errors;
    for (size_t i = 0; i < got.size(); ++i)
      errors.push_back(ulps_between(got[i], exact[i], format_of(first.dtype())));
    const auto worst = std::ranges::max_element(errors) - errors.begin();
    EXPECT_LE(errors[worst], bound) << name << " in " << first.dtype() << " at " << points[worst]
                                    << " is " << got[worst] << ", not " << exact[worst];
  });
}

class Sampler {
 public:
  explicit Sampler(Options options) : options_(options), format_(format_of(options.dtype)) {}

  // The emulator is slow.
  int count() const { return options_.device.is_cuda() ? 60 : 300; }

  double between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_() >> 11), -53);
  }
  double of_size(double low_exponent, double high_exponent) {
    const auto exponent = static_cast<int>(std::floor(between(low_exponent, high_exponent)));
    return std::ldexp(between(1, 1.9999) * (engine_() % 2 == 0 ? 1 : -1), exponent);
  }
  double of_any_size() { return of_size(format_.lowest_exponent, format_.highest_exponent + 1); }

  Tensor draw(const std::function<double()>& next) {
    Points points(count());
    std::ranges::generate(points, next);
    return tensor(points, options_);
  }

  // Every binade, the range of exp, the surroundings of 1, and the zeros of sin and cos.
  Tensor whole_line() {
    Points points{0, 1, -1, NAN, INFINITY, -INFINITY, static_cast<double>(format_.largest)};
    for (int i = 0; i < count(); ++i) {
      const Exact turns = std::round(std::abs(of_size(0, 31)));
      points.insert(points.end(),
                    {of_any_size(), of_size(-8, 7), between(-2, 2),
                     between(-0.75, 0.75) * format_.lowest_exponent,
                     1 + of_size(-format_.digits, 0), of_size(-format_.digits, 0) - 1,
                     static_cast<double>(i * kPi / 2), static_cast<double>(turns * kPi / 2)});
    }
    return tensor(points, options_);
  }

  // All sizes, both ends of the range, and the surroundings of 1.
  Tensor whole_plane() {
    const int low = format_.lowest_exponent, high = format_.highest_exponent;
    const auto part = [&](double centre) {
      return concat({draw([&] { return of_any_size(); }), draw([&] { return between(-3, 3); }),
                     draw([&] { return of_size(low, low + format_.digits); }),
                     draw([&] { return of_size(high - 1, high + 1); }),
                     draw([&] { return centre + of_size(-20, -2); })},
                    0);
    };
    const Tensor real_part = part(1);
    return complex(real_part, part(0));
  }

 private:
  Options options_;
  Format format_;
  std::mt19937_64 engine_{1};
};

Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }

struct RealCase {
  const char* name;
  Unary op;
  Exact (*value)(Exact);
  double value_ulps;
  Exact (*slope)(Exact);
  double slope_ulps;
};

#define OF_X(...) [](Exact x) -> Exact { return __VA_ARGS__; }
const RealCase real_cases[] = {
    {"square", square, OF_X(x* x), 1, OF_X(2 * x), 1},
    {"sqrt", sqrt, OF_X(std::sqrt(x)), 1, OF_X(Exact(0.5) / std::sqrt(x)), 2},
    {"exp", exp, OF_X(std::exp(x)), 2, OF_X(std::exp(x)), 2},
    {"expm1", expm1, OF_X(std::expm1(x)), 5, OF_X(std::exp(x)), 2},
    {"log", log, OF_X(std::log(x)), 2, OF_X(1 / x), 1},
    {"log2", log2, OF_X(std::log2(x)), 3, OF_X(1 / (x * std::log(Exact(2.0)))), 2},
    {"log10", log10, OF_X(std::log10(x)), 3, OF_X(1 / (x * std::log(Exact(10)))), 2},
    {"log1p", log1p, OF_X(std::log1p(x)), 4, OF_X(1 / (1 + x)), 2},
    {"sin", sin, OF_X(std::sin(x)), 3, OF_X(std::cos(x)), 3},
    {"cos", cos, OF_X(std::cos(x)), 3, OF_X(-std::sin(x)), 3},
    {"tanh", tanh, OF_X(std::tanh(x)), 4, OF_X(1 / (std::cosh(x) * std::cosh(x))), 4},
    {"tan", tan, OF_X(std::tan(x)), 6, OF_X(1 / (std::cos(x) * std::cos(x))), 10},
    {"atan", atan, OF_X(std::atan(x)), 3, OF_X(1 / (1 + x * x)), 3},
    {"sigmoid", sigmoid, OF_X(logistic(x)), 4, OF_X(logistic(x) * logistic(-x)), 4},
    {"softplus", softplus, OF_X(std::max(x, Exact(0.0)) + std::log1p(std::exp(-std::abs(x)))), 4,
     OF_X(logistic(x)), 4}};
#undef OF_X

TEST_P(ElementwiseAccuracy, RealFunctionsAndGradientsKeepTheirDigits) {
  for (const DType dtype : kPrecisions) {
    const Tensor x = Sampler({dtype, device}).whole_line();
    for (const RealCase& each : real_cases) {
      expect_ulps(
          each.name, each.value_ulps, [&] { return each.op(x); },
          [&](ExactComplex at) { return each.value(at.real()); }, x);
      expect_ulps(
          each.name + std::string(" gradient"), each.slope_ulps,
          [&] { return gradient_of(each.op, x); },
          [&](ExactComplex at) { return each.slope(at.real()); }, x);
    }
  }
}

TEST_P(ElementwiseAccuracy, ErfAnglesAndRemaindersKeepTheirDigits) {
  for (const DType dtype : kPrecisions) {
    const Tensor x = Sampler({dtype, device}).whole_line(), other = flip(x, 0);
    expect_ulps(
        "erf", 3, [&] { return erf(x); }, [](ExactComplex at) { return std::erf(at.real()); }, x);
    expect_ulps(
        "silu", 5, [&] { return silu(clamp(x, -80, INFINITY)); },
        [](ExactComplex at) { return at.real() * logistic(at.real()); }, clamp(x, -80, INFINITY));
    expect_ulps(
        "atan2", 3, [&] { return atan2(x, other); },
        [](ExactComplex a, ExactComplex b) { return std::atan2(a.real(), b.real()); }, x, other);
    expect_ulps(
        "remainder", 0.5, [&] { return remainder(x, other); },
        [](ExactComplex a, ExactComplex b) {
          const Exact rest = std::fmod(a.real(), b.real());
          return rest != 0 && (rest < 0) != (b.real() < 0) ? rest + b.real() : rest;
        },
        x, other);
  }
  EXPECT_TRUE(holds(gelu(make({-50, 0, 50, INFINITY})), {0, 0, 50, INFINITY}));
  EXPECT_TRUE(close(gelu(make({-10})), make({-5 * std::erfc(10 / std::numbers::sqrt2)}), 1e-13));
  EXPECT_TRUE(identical(remainder(arange(-4, 5, 4, {DType::Int64, device}), -3),
                        cast(make({-1, 0, -2}), DType::Int64)));
}

TEST_P(ElementwiseAccuracy, AResultDoesNotDependOnItsNeighbours) {
  for (const DType dtype : kPrecisions) {
    const Tensor x = slice(Sampler({dtype, device}).whole_line(), 0, 0, 101);
    for_each_simd_target(device, [&] {
      for (const RealCase& each : real_cases) {
        EXPECT_TRUE(identical(flip(each.op(flip(x, 0)), 0), each.op(x))) << each.name;
        EXPECT_TRUE(identical(flip(gradient_of(each.op, flip(x, 0)), 0), gradient_of(each.op, x)))
            << each.name;
      }
    });
  }
}

TEST_P(ElementwiseAccuracy, ExactPointsAreExact) {
  for (const DType dtype : kPrecisions) {
    const auto at = [&](const Points& points) { return tensor(points, {dtype, device}); };
    const Format format = format_of(dtype);
    Points twos, powers_of_two, tens{0}, powers_of_ten{1};
    for (int n = format.lowest_exponent; n <= format.highest_exponent; ++n) {
      twos.push_back(n);
      powers_of_two.push_back(std::ldexp(1.0, n));
    }
    for (int n = 1; std::pow(5.0, n) < std::ldexp(1.0, format.digits); ++n) {
      tens.push_back(n);
      powers_of_ten.push_back(powers_of_ten.back() * 10);
    }
    const double pi = std::numbers::pi;
    for_each_simd_target(device, [&] {
      EXPECT_TRUE(holds(log2(at(powers_of_two)), twos));
      EXPECT_TRUE(holds(log10(at(powers_of_ten)), tens));
      EXPECT_TRUE(holds(exp(at({0, -0.0})), {1, 1}));
      EXPECT_TRUE(holds(cos(at({0, -0.0, pi, 2 * pi})), {1, 1, -1, 1}));
      EXPECT_TRUE(holds(sin(at({pi / 2, -pi / 2})), {1, -1}));
      EXPECT_TRUE(holds(tanh(at({-100, 100})), {-1, 1}));
      EXPECT_TRUE(holds(sigmoid(at({0, 100})), {0.5, 1}));
      // A reciprocal shows the sign of a zero.
      for (const Unary op : std::initializer_list<Unary>{log, log2, log10})
        EXPECT_TRUE(holds(1 / op(at({1})), {INFINITY}));
      for (const Unary op : std::initializer_list<Unary>{sin, tanh, expm1, log1p, sqrt})
        EXPECT_TRUE(holds(1 / op(at({0, -0.0})), {INFINITY, -INFINITY}));
      for (const Unary op : std::initializer_list<Unary>{sin, tanh, exp, expm1, log1p})
        EXPECT_TRUE(holds(gradient_of(op, at({0})), {1}));
    });
  }
}

TEST_P(ElementwiseAccuracy, PowersAndTheirGradientsKeepTheirDigits) {
  for (const DType dtype : kPrecisions) {
    Sampler sampler({dtype, device});
    const Tensor x = sampler.draw([&] { return std::abs(sampler.of_any_size()); });
    const Tensor p = sampler.draw([&] { return sampler.of_size(-6, 1); });
    const auto power = [](ExactComplex base, ExactComplex n) {
      return std::pow(base.real(), n.real());
    };
    expect_ulps("pow", 2, [&] { return pow(x, p); }, power, x, p);
    expect_ulps(
        "pow gradient by base", 6,
        [&] { return gradient_of([&](const Tensor& leaf) { return pow(leaf, p); }, x); },
        [&](ExactComplex base, ExactComplex n) { return n * power(base, n) / base.real(); }, x, p);
    // The slope by the exponent has only the digits of the power, which must be a normal number.
    const Tensor q = p / 3;
    expect_ulps(
        "pow gradient by exponent", 6,
        [&] { return gradient_of([&](const Tensor& leaf) { return pow(x, leaf); }, q); },
        [&](ExactComplex base, ExactComplex n) { return power(base, n) * std::log(base.real()); },
        x, q);
  }
  const Tensor bases = make({0, 0, 0, 0, -2, -2, INFINITY, -1});
  const Tensor exponents = make({0, 0.25, 1, 3, 3, -1, 0.25, 0x1p60});
  EXPECT_TRUE(holds(gradient_of([&](const Tensor& x) { return pow(x, exponents); }, bases),
                    {0, INFINITY, 1, 0, 12, -0.25, 0, -0x1p60}, 1e-14));
}

TEST_P(ElementwiseAccuracy, GradientsOfQuotientsDoNotOverflowInBetween) {
  for (const DType dtype : kPrecisions) {
    Sampler sampler({dtype, device});
    const int half = format_of(dtype).highest_exponent / 2 - 2;
    const Tensor a = sampler.draw([&] { return sampler.of_size(-half, half); });
    const Tensor b = sampler.draw([&] { return sampler.of_size(-half, half); });
    const Tensor g = sampler.draw([&] { return sampler.of_size(-2 * half, 2 * half); });
    expect_ulps(
        "divide gradient", 3,
        [&] { return gradient_of([&](const Tensor& leaf) { return a / leaf; }, b, g); },
        [](ExactComplex top, ExactComplex bottom, ExactComplex weight) {
          return -weight * top / (bottom * bottom);
        },
        a, b, g);
  }
  // This is how the entropy of a vanishing probability reaches log.
  EXPECT_TRUE(holds(gradient_of(Unary{log}, make({1e-320}), make({1e-320})), {1}));
}

TEST_P(ElementwiseAccuracy, ComplexFunctionsAndGradientsKeepTheirDigits) {
  using Z = ExactComplex;
  for (const DType dtype : kPrecisions) {
    Sampler sampler({dtype, device});
    const Tensor z = sampler.whole_plane(), w = sampler.whole_plane();
    const auto check = [](const std::string& name, Unary op, const Tensor& x, auto value,
                          auto gradient) {
      expect_ulps(name, 5, [&] { return op(x); }, value, x);
      expect_ulps(name + " gradient", 6, [&] { return gradient_of(op, x); }, gradient, x);
    };
    check(
        "complex abs", abs, z, [](Z x) { return std::abs(x); },
        [](Z x) { return x / std::abs(x); });
    check(
        "complex angle", angle, z, [](Z x) { return std::arg(x); },
        [](Z x) { return Z(0, 1) / std::conj(x); });
    check(
        "complex sqrt", sqrt, z, [](Z x) { return std::sqrt(x); },
        [](Z x) { return std::conj(Exact(0.5) / std::sqrt(x)); });
    check(
        "complex log", log, z, [](Z x) { return std::log(x); },
        [](Z x) { return std::conj(Exact(1.0) / x); });
    const double overflow = std::log(static_cast<double>(format_of(dtype).largest));
    const Tensor growth = sampler.draw([&] { return sampler.between(-overflow, overflow); });
    const Tensor turn = sampler.draw([&] { return sampler.of_size(-20, 20); });
    check(
        "complex exp", exp, complex(growth, turn), [](Z x) { return std::exp(x); },
        [](Z x) { return std::conj(std::exp(x)); });
    const Tensor edge =
        complex(tensor({overflow + 0.2}, {dtype, device}), tensor({0.8}, {dtype, device}));
    expect_ulps(
        "complex exp edge", 5, [&] { return exp(edge); }, [](Z x) { return std::exp(x); }, edge);
    expect_ulps("complex divide", 5, [&] { return z / w; }, std::divides<>(), z, w);
  }
}

// Rows of three logits, whose first class ranges from tied to very confident.
TEST_P(ElementwiseAccuracy, SoftmaxesKeepTheDigitsOfAConfidentClass) {
  using Z = ExactComplex;
  for (const DType dtype : kPrecisions) {
    Sampler sampler({dtype, device});
    const double reach = format_of(dtype).highest_exponent / 2.0;
    const Tensor top = sampler.draw([&] { return sampler.between(0, 1); });
    const auto below_top = [&] {
      return top - sampler.draw([&] {
        return std::max(0.0, std::pow(reach, sampler.between(-0.2, 1)) - 1);
      });
    };
    const Tensor second = below_top(), third = below_top();
    const Tensor logits = stack({top, second, third}, 1);
    const Tensor on_top = broadcast_to(tensor({1, 0, 0}, {dtype, device}), logits.shape());
    const auto rest = [](Z a, Z b, Z c) { return std::exp(b - a).real() + std::exp(c - a).real(); };
    const auto check = [&](const char* name, int column, const std::function<Tensor()>& compute,
                           auto formula) {
      expect_ulps(
          name, 8, [&] { return select(compute(), 1, column); },
          [&](Z a, Z b, Z c) { return formula(rest(a, b, c), std::exp(b - a).real()); }, top,
          second, third);
    };
    const auto shares = [&] { return softmax(logits); };
    const auto logs = [&] { return log_softmax(logits); };
    const auto share_slopes = [&] {
      return gradient_of([](const Tensor& x) { return softmax(x); }, logits, on_top);
    };
    const auto log_slopes = [&] {
      return gradient_of([](const Tensor& x) { return log_softmax(x); }, logits, on_top);
    };
    // r is the rest of the total, and e is the second class's part in it.
    check("softmax", 0, shares, [](Exact r, Exact) { return 1 / (1 + r); });
    check("softmax", 1, shares, [](Exact r, Exact e) { return e / (1 + r); });
    check("log_softmax", 0, logs, [](Exact r, Exact) { return -std::log1p(r); });
    check("log_softmax", 1, logs, [](Exact r, Exact e) { return std::log(e) - std::log1p(r); });
    check("softmax gradient", 0, share_slopes,
          [](Exact r, Exact) { return r / (1 + r) / (1 + r); });
    check("softmax gradient", 1, share_slopes,
          [](Exact r, Exact e) { return -e / (1 + r) / (1 + r); });
    check("log_softmax gradient", 0, log_slopes, [](Exact r, Exact) { return r / (1 + r); });
    check("log_softmax gradient", 1, log_slopes, [](Exact r, Exact e) { return -e / (1 + r); });
  }

  const Tensor logits = tensor({20, 0}, f32());
  const double miss = std::exp(-20.0);
  EXPECT_TRUE(holds(select(log_softmax(logits), 0, 0), {-miss}, 1e-6 * miss));
  for (const Tensor& target : {zeros({}, {DType::Int64, device}), tensor({1, 0}, f32())}) {
    const auto loss = [&](const Tensor& x) { return cross_entropy(x, target); };
    EXPECT_TRUE(holds(loss(logits), {miss}, 1e-6 * miss));
    EXPECT_TRUE(holds(gradient_of(loss, logits), {-miss, miss}, 1e-6 * miss));
  }
}

TEST_P(ElementwiseAccuracy, AZeroGradientStaysZero) {
  const Tensor x = make({NAN, INFINITY, -INFINITY, 0, -1});
  std::vector<Unary> ops{abs,
                         relu,
                         [](const Tensor& v) { return pow(v, v); },
                         [](const Tensor& v) { return v / clone(v); },
                         [](const Tensor& v) { return softmax(v); },
                         [](const Tensor& v) { return log_softmax(v); }};
  for (const RealCase& each : real_cases) ops.push_back(each.op);
  for_each_simd_target(device, [&] {
    for (const Unary& op : ops)
      EXPECT_TRUE(holds(gradient_of(op, x, zeros_like(x)), Points(5))) << &op - ops.data();
  });
}

}  // namespace
}  // namespace reel::test
