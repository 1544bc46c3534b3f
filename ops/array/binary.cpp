#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/views.h>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/linearized.h"
#include "ops/array/conform.h"

namespace reel {

using namespace detail;

namespace {

// PyTorch's result_type: tensors with axes outrank those without, which outrank numbers. A lower
// rank counts only if it is of a higher kind.
struct RankedDType {
  int rank;
  DType dtype;
};

RankedDType ranked(const Term& term) {
  if (term.is_tensor()) return {term.tensor.shape().empty() ? 1 : 2, term.tensor.dtype()};
  const DType wide = term.number.dtype();
  return {0, is_complex(wide) ? DType::Complex64 : is_floating(wide) ? DType::Float32 : wide};
}

RankedDType combined(RankedDType a, RankedDType b) {
  if (a.rank == b.rank) return {a.rank, promote(a.dtype, b.dtype)};
  const RankedDType strong = a.rank > b.rank ? a : b, weak = a.rank > b.rank ? b : a;
  if (kind_of(weak.dtype) <= kind_of(strong.dtype)) return strong;
  return {strong.rank, is_floating(strong.dtype) ? complex_dtype(strong.dtype) : weak.dtype};
}

DType result_dtype(const Term& a, const Term& b) { return combined(ranked(a), ranked(b)).dtype; }

// A term kept for the backward pass.
class SavedTerm {
 public:
  explicit SavedTerm(const Term& term) : tensor_(term.tensor), number_(term.number) {}
  Term operator*() const { return (*tensor_).defined() ? Term(*tensor_) : Term(number_); }

 private:
  Saved tensor_;
  Scalar number_;
};

// A derivative by one operand: fused for the backward pass, and in taped ops for a tangent.
struct Partial {
  Tensor (*gradient)(const Tensor& g, const SavedTerm& a, const SavedTerm& b);
  Tensor (*tangent)(const Tensor& change, const Tensor& a, const Tensor& b);
};

// For a slope that may leave the range where the tangent does not. The gradient's kernel then gives
// the tangent too, and the function in ops only its derivatives.
template <class Gradient, Tensor (*kInOps)(const Tensor&, const Tensor&, const Tensor&),
          bool kSwaps = false>
constexpr Partial kThroughKernel{
    [](const Tensor& g, const SavedTerm& a, const SavedTerm& b) {
      return map<Gradient>(g.dtype(), {g, kSwaps ? *b : *a, kSwaps ? *a : *b});
    },
    [](const Tensor& change, const Tensor& a, const Tensor& b) {
      const Tensor dy =
          conj(map<Gradient>(a.dtype(), {conj(detach(change)), kSwaps ? b : a, kSwaps ? a : b}));
      return tape_as(Gradient::kName, {change, a, b}, dy,
                     [](const Tensors& in) { return Tensors{kInOps(in[0], in[1], in[2])}; });
    }};

Tensor tape_binary(const char* op, Tensor y, const Term& a, const Term& b, const Partial& by_a,
                   const Partial& by_b) {
  if (!is_taped(a.tensor, b.tensor)) return y;
  tape(
      op, {a.tensor, b.tensor}, {y},
      [&by_a, &by_b, first = SavedTerm(a), second = SavedTerm(b)](const Tensors& g,
                                                                  const Needs& needs) -> Tensors {
        return {needs[0] ? by_a.gradient(g[0], first, second) : Tensor(),
                needs[1] ? by_b.gradient(g[0], first, second) : Tensor()};
      },
      [&by_a, &by_b, number = a.is_tensor() ? b.number : a.number](const Motion& m) {
        const auto operand = [&](int k) {
          return m.x(k).defined() ? cast(m.x(k), m.y().dtype()) : full({}, number, m.y().options());
        };
        const Tensor first = operand(0), second = operand(1);
        const auto term = [&](int k, const Partial& by) {
          return m.moves(k) ? by.tangent(cast(m.dx(k), m.y().dtype()), first, second) : Tensor();
        };
        const Tensor of_first = term(0, by_a);
        return Tensors{added(of_first, term(1, by_b))};
      });
  return y;
}

template <class Function>
Tensor binary(DType dtype, const Term& a, const Term& b, const Partial& by_a, const Partial& by_b) {
  return tape_binary(Function::kName, map<Function>(dtype, {a, b}), a, b, by_a, by_b);
}

// Sums keep nothing for the backward pass.
template <class Function>
Tensor add_or_subtract(const Term& a, const Term& b) {
  Tensor y = map<Function>(result_dtype(a, b), {a, b});
  if (is_taped(a.tensor, b.tensor)) {
    tape(
        Function::kName, {a.tensor, b.tensor}, {y},
        [](const Tensors& g, const Needs& needs) -> Tensors {
          return {g[0], std::is_same_v<Function, fn::Subtract> && needs[1] ? -g[0] : g[0]};
        },
        [](const Motion& m) {
          if (std::is_same_v<Function, fn::Add> || !m.moves(1)) return sum_of_tangents(m);
          return Tensors{m.moves(0) ? m.dx(0) - m.dx(1) : -m.dx(1)};
        });
  }
  return y;
}

constexpr Partial kByFirstFactor{
    [](const Tensor& g, const SavedTerm&, const SavedTerm& b) {
      return map<fn::Chain>(g.dtype(), {g, *b});
    },
    [](const Tensor& change, const Tensor&, const Tensor& b) { return chain_tangent(change, b); }};
constexpr Partial kBySecondFactor{
    [](const Tensor& g, const SavedTerm& a, const SavedTerm&) {
      return map<fn::Chain>(g.dtype(), {g, *a});
    },
    [](const Tensor& change, const Tensor& a, const Tensor&) { return chain_tangent(change, a); }};

Tensor multiply(const Term& a, const Term& b) {
  const DType dtype = result_dtype(a, b);
  if (dtype == DType::Bool) return map<fn::And>(dtype, {a, b});
  Tensor y = binary<fn::Multiply>(dtype, a, b, kByFirstFactor, kBySecondFactor);
  const auto under_abs = [](const Term& term) {
    return term.is_tensor() ? Handle::of(impl_of(term.tensor).slot.under_abs).get() : nullptr;
  };
  const bool is_square = under_abs(a) != nullptr && under_abs(a) == under_abs(b);
  return is_square ? added(y, curvature_of_square(a.tensor)) : y;
}

Tensor by_denominator(const Tensor& change, const Tensor& a, const Tensor& b) {
  return -chain_tangent_divided(chain_tangent(change, a / b), b);
}

constexpr Partial kByNumerator{[](const Tensor& g, const SavedTerm&, const SavedTerm& b) {
                                 return map<fn::NumeratorGradient>(g.dtype(), {g, *b});
                               },
                               [](const Tensor& change, const Tensor&, const Tensor& b) {
                                 return chain_tangent_divided(change, b);
                               }};
constexpr Partial kByDenominator = kThroughKernel<fn::DenominatorGradient, by_denominator>;

Tensor divide(const Term& a, const Term& b) {
  return binary<fn::Divide>(inexact_dtype(result_dtype(a, b)), a, b, kByNumerator, kByDenominator);
}

Tensor if_larger(const Tensor& change, const Tensor& a, const Tensor& b) {
  return where(a < b, 0, where(a == b, change / 2, change));
}
Tensor if_smaller(const Tensor& change, const Tensor& a, const Tensor& b) {
  return if_larger(change, b, a);
}

constexpr Partial kIfFirstIsLarger = kThroughKernel<fn::MaximumGradient, if_larger>;
constexpr Partial kIfSecondIsLarger = kThroughKernel<fn::MaximumGradient, if_smaller, true>;

Tensor larger(const Term& a, const Term& b) {
  return binary<fn::Maximum>(result_dtype(a, b), a, b, kIfFirstIsLarger, kIfSecondIsLarger);
}
Tensor smaller(const Term& a, const Term& b) {
  return binary<fn::Minimum>(result_dtype(a, b), a, b, kIfSecondIsLarger, kIfFirstIsLarger);
}

Tensor by_base(const Tensor& change, const Tensor& x, const Tensor& p) {
  return chain_tangent(change, p * pow(x, where(logical_and(p == 0, x == 0), 0, p - 1)));
}
Tensor by_exponent(const Tensor& change, const Tensor& x, const Tensor& p) {
  return chain_tangent(change, pow(x, p) * log(where(x == 0, 1, x)));
}

Tensor power(const Term& base, const Term& exponent) {
  if (!exponent.is_tensor() && result_dtype(base, exponent) == base.tensor.dtype()) {
    if (exponent.number.number() == 2.0) return square(base.tensor);
    if (exponent.number.number() == 3.0 && is_floating(base.tensor.dtype()))
      return cube(base.tensor);
  }
  return binary<fn::Power>(inexact_dtype(result_dtype(base, exponent)), base, exponent,
                           kThroughKernel<fn::BaseGradient, by_base>,
                           kThroughKernel<fn::ExponentGradient, by_exponent, true>);
}

// The floor of the rounded quotient may be one too many.
Tensor times_taken(const Term& a, const Tensor& b, DType dtype) {
  return round(map<fn::Subtract>(dtype, {map<fn::Remainder>(dtype, {a, b}), a}) / detach(b));
}

constexpr Partial kByDividend{
    [](const Tensor& g, const SavedTerm&, const SavedTerm&) { return g; },
    [](const Tensor& change, const Tensor&, const Tensor&) { return change; }};
constexpr Partial kByDivisor{[](const Tensor& g, const SavedTerm& a, const SavedTerm& b) {
                               return chain(g, times_taken(*a, (*b).tensor, g.dtype()));
                             },
                             [](const Tensor& change, const Tensor& a, const Tensor& b) {
                               return chain_tangent(change, times_taken(a, b, a.dtype()));
                             }};

Tensor rest_of(const Term& x, const Term& divisor) {
  const DType dtype = result_dtype(x, divisor);
  constexpr const char* kByZero = "integers have no remainder by 0";
  if (is_integer(dtype) && divisor.is_tensor())
    refuse_zero("remainder", divisor.tensor, 0, 1, kByZero);
  if (is_integer(dtype) && !divisor.is_tensor() && divisor.number.integer() == 0)
    fail("remainder", kByZero);
  return binary<fn::Remainder>(dtype, x, divisor, kByDividend, kByDivisor);
}

template <class Function>
Tensor compare(const Term& a, const Term& b) {
  const DType dtype = result_dtype(a, b);
  // Float32 would round large integers before comparing them, and a number may not fit in Int32.
  const auto is_whole = [](const Term& term) {
    return term.is_tensor() && is_integer(term.tensor.dtype());
  };
  const bool widens = (is_whole(a) && !b.is_tensor()) || (is_whole(b) && !a.is_tensor());
  return map<Function>(widens ? wide_dtype(dtype) : dtype, {a, b});
}

Tensor choose(const Tensor& condition, const Term& a, const Term& b) {
  if (condition.dtype() != DType::Bool)
    fail("where", "the condition must be Bool, got ", condition.dtype());
  Tensor y = map<fn::Where>(result_dtype(a, b), {condition, a, b});
  if (is_taped(a.tensor, b.tensor)) {
    tape(
        "where", {a.tensor, b.tensor, condition}, {y},
        [saved = Saved(condition)](const Tensors& g, const Needs& needs) -> Tensors {
          return {needs[0] ? where(*saved, g[0], 0) : Tensor(),
                  needs[1] ? where(*saved, 0, g[0]) : Tensor()};
        },
        [](const Motion& m) {
          const auto side = [&](int k) { return m.moves(k) ? Term(m.dx(k)) : Term(0); };
          return Tensors{choose(m.x(2), side(0), side(1))};
        });
  }
  return y;
}

}  // namespace

Tensor detail::chain_tangent(const Tensor& tangent, const Tensor& slope) {
  return tape_binary("multiply",
                     map<fn::Chain>(result_dtype(tangent, slope), {tangent, conj(detach(slope))}),
                     tangent, slope, kByFirstFactor, kBySecondFactor);
}

Tensor detail::chain_tangent_divided(const Tensor& tangent, const Tensor& divisor) {
  const DType dtype = result_dtype(tangent, divisor);
  return tape_binary("divide", map<fn::NumeratorGradient>(dtype, {tangent, conj(detach(divisor))}),
                     tangent, divisor, kByNumerator, kByDenominator);
}

#define REEL_BINARY_OVERLOADS(name, ...)          \
  Tensor name(const Tensor& a, const Tensor& b) { \
    REEL_REQUIRE_DEFINED(a, b);                   \
    return __VA_ARGS__;                           \
  }                                               \
  Tensor name(const Tensor& a, Scalar b) {        \
    REEL_REQUIRE_DEFINED(a);                      \
    return __VA_ARGS__;                           \
  }                                               \
  Tensor name(Scalar a, const Tensor& b) {        \
    REEL_REQUIRE_DEFINED(b);                      \
    return __VA_ARGS__;                           \
  }

REEL_BINARY_OVERLOADS(operator+, add_or_subtract<fn::Add>(a, b))
REEL_BINARY_OVERLOADS(operator-, add_or_subtract<fn::Subtract>(a, b))
REEL_BINARY_OVERLOADS(operator*, multiply(a, b))
REEL_BINARY_OVERLOADS(operator/, divide(a, b))
REEL_BINARY_OVERLOADS(operator==, compare<fn::Equal>(a, b))
REEL_BINARY_OVERLOADS(operator!=, compare<fn::NotEqual>(a, b))
REEL_BINARY_OVERLOADS(operator<, compare<fn::Less>(a, b))
REEL_BINARY_OVERLOADS(operator<=, compare<fn::LessEqual>(a, b))
REEL_BINARY_OVERLOADS(operator>, compare<fn::Less>(b, a))
REEL_BINARY_OVERLOADS(operator>=, compare<fn::LessEqual>(b, a))
REEL_BINARY_OVERLOADS(maximum, larger(a, b))
REEL_BINARY_OVERLOADS(minimum, smaller(a, b))
REEL_BINARY_OVERLOADS(pow, power(a, b))
REEL_BINARY_OVERLOADS(remainder, rest_of(a, b))

Tensor atan2(const Tensor& y, const Tensor& x) {
  REEL_REQUIRE_DEFINED(y, x);
  Tensor angles = map<fn::Atan2>(inexact_dtype(result_dtype(y, x)), {y, x});
  if (is_taped(y, x)) {
    tape(
        "atan2", {y, x}, {angles},
        [rise = Saved(y), run = Saved(x)](const Tensors& g, const Needs&) -> Tensors {
          const Tensor z = map<fn::MakeComplex>(g[0].dtype(), {*run, *rise});
          const Tensor dz = map<fn::AngleGradient>(z.dtype(), {g[0], z});
          return {imag(dz), real(dz)};
        },
        [](const Motion& m) {
          return tangents_through(
              m, [](const Tensors& in) { return Tensors{angle(complex(in[1], in[0]))}; });
        });
  }
  return angles;
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(a, b);
  return map<fn::And>(DType::Bool, {a, b});
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(a, b);
  return map<fn::Add>(DType::Bool, {a, b});
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(condition, a, b);
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, const Tensor& a, Scalar b) {
  REEL_REQUIRE_DEFINED(condition, a);
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, Scalar a, const Tensor& b) {
  REEL_REQUIRE_DEFINED(condition, b);
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, Scalar a, Scalar b) {
  REEL_REQUIRE_DEFINED(condition);
  return choose(condition, a, b);
}

Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  REEL_REQUIRE_DEFINED(x);
  if (!low && !high) fail("clamp", "needs at least one bound");
  if (low && high && low->number().real() > high->number().real()) {
    fail("clamp", "low must not exceed high, got ", low->number().real(), " and ",
         high->number().real());
  }
  const DType dtype =
      promote(result_dtype(x, low.value_or(false)), result_dtype(x, high.value_or(false)));
  const Scalar lowest =
      is_inexact(dtype) ? Scalar(-HUGE_VAL) : Scalar(dtype == DType::Int32 ? INT32_MIN : INT64_MIN);
  const Scalar highest =
      is_inexact(dtype) ? Scalar(HUGE_VAL) : Scalar(dtype == DType::Int32 ? INT32_MAX : INT64_MAX);
  const Scalar from = low.value_or(lowest), to = high.value_or(highest);
  Tensor y = map<fn::Clamp>(dtype, {x, from, to});
  if (is_taped(x)) {
    tape_unary(
        "clamp", x, y,
        [from, to, saved = Saved(x)](const Tensor& g) {
          return map<fn::ClampGradient>(g.dtype(), {g, *saved, from, to});
        },
        [from, to](const Motion& m) {
          return where(map<fn::ClampKeeps>(m.x().dtype(), {m.x(), from, to}), m.dx(), 0);
        });
  }
  return y;
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  REEL_REQUIRE_DEFINED(x, low, high);
  const DType dtype = combined(combined(ranked(x), ranked(low)), ranked(high)).dtype;
  if (dtype == DType::Bool) return smaller(larger(x, low), high);
  Tensor y = map<fn::Clamp>(dtype, {x, low, high});
  if (is_taped(x, low, high)) {
    // The gradients keep only masks, so the operands may change before the backward pass.
    const auto mask = [&]<class Test>(const Tensor& operand) {
      return is_taped(operand) ? map<Test>(dtype, {x, low, high}) : Tensor();
    };
    const Tensors chosen{mask.operator()<fn::ClampKeeps>(x), mask.operator()<fn::ClampRaises>(low),
                         mask.operator()<fn::ClampLowers>(high)};
    tape(
        "clamp", {x, low, high}, {y},
        [chosen](const Tensors& g, const Needs& needs) {
          Tensors gradients(chosen.size());
          for (size_t i = 0; i < chosen.size(); ++i) {
            if (needs[i]) gradients[i] = where(chosen[i], g[0], 0);
          }
          return gradients;
        },
        [chosen](const Motion& m) {
          Tensor total;
          for (size_t i = 0; i < chosen.size(); ++i) {
            if (m.moves(i)) total = added(total, where(chosen[i], m.dx(i), 0));
          }
          return Tensors{total};
        });
  }
  return y;
}

Tensor complex(const Tensor& real_part, const Tensor& imaginary_part) {
  REEL_REQUIRE_DEFINED(real_part, imaginary_part);
  const DType dtype = inexact_dtype(result_dtype(real_part, imaginary_part));
  Tensor z = map<fn::MakeComplex>(dtype, {real_part, imaginary_part});
  if (is_taped(real_part, imaginary_part)) {
    tape(
        "complex", {real_part, imaginary_part}, {z},
        [](const Tensors& g, const Needs&) -> Tensors { return {real(g[0]), imag(g[0])}; },
        [](const Motion& m) {
          const Tensors parts = m.all_dx();
          return Tensors{complex(parts[0], parts[1])};
        });
  }
  return z;
}

}  // namespace reel
