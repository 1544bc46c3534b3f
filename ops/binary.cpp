#include <reel/ops/elementwise.h>
#include <reel/ops/views.h>

#include "autograd/arithmetic.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

namespace {

// PyTorch's result_type: tensors with axes outrank those without, which outrank numbers. A lower
// rank counts only if it is of a higher kind.
DType result_dtype(const Term& a, const Term& b) {
  const auto rank = [](const Term& term) {
    return !term.is_tensor() ? 0 : term.tensor.shape().empty() ? 1 : 2;
  };
  const auto dtype = [](const Term& term) {
    if (term.is_tensor()) return term.tensor.dtype();
    const DType wide = term.number.dtype();
    return is_complex(wide) ? DType::Complex64 : is_floating(wide) ? DType::Float32 : wide;
  };
  if (rank(a) == rank(b)) return promote(dtype(a), dtype(b));
  const DType strong = dtype(rank(a) > rank(b) ? a : b), weak = dtype(rank(a) > rank(b) ? b : a);
  if (kind_of(weak) <= kind_of(strong)) return strong;
  return is_floating(strong) ? complex_dtype(strong) : weak;
}

// A term kept for the backward pass.
class SavedTerm {
 public:
  explicit SavedTerm(const Term& term) : tensor_(term.tensor), number_(term.number) {}
  Term operator*() const { return (*tensor_).defined() ? Term(*tensor_) : Term(number_); }

 private:
  Saved tensor_;
  Scalar number_;
};

using Partial = Tensor (*)(const Tensor& g, const SavedTerm& a, const SavedTerm& b);

template <class Function>
Tensor binary(DType dtype, const Term& a, const Term& b, Partial by_a, Partial by_b) {
  Tensor y = map<Function>(dtype, {a, b});
  if (is_taped(a.tensor, b.tensor)) {
    tape(Function::kName, {a.tensor, b.tensor}, {y},
         [by_a, by_b, first = SavedTerm(a), second = SavedTerm(b)](const Tensors& g,
                                                                   const Needs& needs) -> Tensors {
           return {needs[0] ? by_a(g[0], first, second) : Tensor(),
                   needs[1] ? by_b(g[0], first, second) : Tensor()};
         });
  }
  return y;
}

// Sums keep nothing for the backward pass.
template <class Function>
Tensor add_or_subtract(const Term& a, const Term& b) {
  Tensor y = map<Function>(result_dtype(a, b), {a, b});
  if (is_taped(a.tensor, b.tensor)) {
    tape(Function::kName, {a.tensor, b.tensor}, {y},
         [](const Tensors& g, const Needs& needs) -> Tensors {
           return {g[0], std::is_same_v<Function, fn::Subtract> && needs[1] ? -g[0] : g[0]};
         });
  }
  return y;
}

Tensor multiply(const Term& a, const Term& b) {
  const DType dtype = result_dtype(a, b);
  if (dtype == DType::Bool) return map<fn::And>(dtype, {a, b});
  return binary<fn::Multiply>(
      dtype, a, b,
      [](const Tensor& g, const SavedTerm&, const SavedTerm& y) {
        return map<fn::Chain>(g.dtype(), {g, *y});
      },
      [](const Tensor& g, const SavedTerm& x, const SavedTerm&) {
        return map<fn::Chain>(g.dtype(), {g, *x});
      });
}

Tensor divide(const Term& a, const Term& b) {
  return binary<fn::Divide>(
      inexact_dtype(result_dtype(a, b)), a, b,
      [](const Tensor& g, const SavedTerm&, const SavedTerm& y) {
        return map<fn::NumeratorGradient>(g.dtype(), {g, *y});
      },
      [](const Tensor& g, const SavedTerm& x, const SavedTerm& y) {
        return map<fn::DenominatorGradient>(g.dtype(), {g, *x, *y});
      });
}

Tensor if_first_is_larger(const Tensor& g, const SavedTerm& a, const SavedTerm& b) {
  return map<fn::MaximumGradient>(g.dtype(), {g, *a, *b});
}
Tensor if_second_is_larger(const Tensor& g, const SavedTerm& a, const SavedTerm& b) {
  return map<fn::MaximumGradient>(g.dtype(), {g, *b, *a});
}

Tensor larger(const Term& a, const Term& b) {
  return binary<fn::Maximum>(result_dtype(a, b), a, b, if_first_is_larger, if_second_is_larger);
}
Tensor smaller(const Term& a, const Term& b) {
  return binary<fn::Minimum>(result_dtype(a, b), a, b, if_second_is_larger, if_first_is_larger);
}

Tensor as_tensor(const Term& term, const Tensor& like) {
  return term.is_tensor() ? packed(term.tensor, like.dtype())
                          : filled("pow", {}, term.number, like.options());
}

Tensor power(const Term& base, const Term& exponent) {
  if (!exponent.is_tensor() && exponent.number.number() == 2.0 &&
      result_dtype(base, exponent) == base.tensor.dtype()) {
    return square(base.tensor);
  }
  return binary<fn::Power>(
      inexact_dtype(result_dtype(base, exponent)), base, exponent,
      [](const Tensor& g, const SavedTerm& x, const SavedTerm& p) {
        const Tensor n = as_tensor(*p, g);
        return map<fn::Chain>(g.dtype(), {g, where(n == 0, 0, n * pow(as_tensor(*x, g), n - 1))});
      },
      [](const Tensor& g, const SavedTerm& x, const SavedTerm& p) {
        const Tensor b = as_tensor(*x, g);
        return map<fn::Chain>(g.dtype(), {g, where(b == 0, 0, pow(b, as_tensor(*p, g)) * log(b))});
      });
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
    tape("where", {a.tensor, b.tensor}, {y},
         [saved = Saved(condition)](const Tensors& g, const Needs& needs) -> Tensors {
           return {needs[0] ? where(*saved, g[0], 0) : Tensor(),
                   needs[1] ? where(*saved, 0, g[0]) : Tensor()};
         });
  }
  return y;
}

}  // namespace

#define REEL_BINARY_OVERLOADS(name, ...)                                \
  Tensor name(const Tensor& a, const Tensor& b) { return __VA_ARGS__; } \
  Tensor name(const Tensor& a, Scalar b) { return __VA_ARGS__; }        \
  Tensor name(Scalar a, const Tensor& b) { return __VA_ARGS__; }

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

Tensor logical_and(const Tensor& a, const Tensor& b) { return map<fn::And>(DType::Bool, {a, b}); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return map<fn::Add>(DType::Bool, {a, b}); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, const Tensor& a, Scalar b) { return choose(condition, a, b); }
Tensor where(const Tensor& condition, Scalar a, const Tensor& b) { return choose(condition, a, b); }
Tensor where(const Tensor& condition, Scalar a, Scalar b) { return choose(condition, a, b); }

Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  if (!low && !high) fail("clamp", "needs at least one bound");
  if (low && high && !(low->number().real() <= high->number().real())) {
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
    tape_unary("clamp", x, y, [from, to, saved = Saved(x)](const Tensor& g) {
      return map<fn::ClampGradient>(g.dtype(), {g, *saved, from, to});
    });
  }
  return y;
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  const Tensor raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

Tensor complex(const Tensor& real_part, const Tensor& imaginary_part) {
  const DType dtype = inexact_dtype(result_dtype(real_part, imaginary_part));
  Tensor z = map<fn::MakeComplex>(dtype, {real_part, imaginary_part});
  if (is_taped(real_part, imaginary_part)) {
    tape("complex", {real_part, imaginary_part}, {z},
         [](const Tensors& g, const Needs&) -> Tensors { return {real(g[0]), imag(g[0])}; });
  }
  return z;
}

}  // namespace reel
