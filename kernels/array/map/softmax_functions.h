// The elementwise steps of softmax and log_softmax.
//
// A row's `power`s are exp(x - peak), and their total is 1 + `rest`. For a confident class the rest
// is tiny, and adding it to 1 would lose it. So that class is summed apart from the others. A
// complex number serves as a pair that one broadcast hands out.
#pragma once

#include "kernels/array/map/functions.h"

namespace reel::detail::fn {

struct PowerBelowPeak {
  static constexpr const char* kName = "softmax_exp";
  template <Floating T>
  REEL_HD static T value(T x, T peak) {
    // The exponential magnifies the rounding error of a large difference, so that is added back.
    const T difference = x - peak, taken = x - difference;
    const T lost = (x - (difference + taken)) + (taken - peak);
    const T power = std::exp(difference);
    return power == 0 ? power : power + power * lost;
  }
};

// Both limits are well above a half, so at most one class in a row passes.
[[maybe_unused]] constexpr double kConfident = 0.6;
template <class T>
REEL_HD bool is_confident(T probability) {
  return probability > T(kConfident);
}
template <class T>
REEL_HD bool is_confident_log(T log_probability) {
  return log_probability > T(-0.5);
}

// clang-format off
REEL_FUNCTION(BelowOne, "softmax_terms", Floating, T, (T power), power == 1 ? T(0) : power);
// Below 2, the peak is the only 1 in the row.
REEL_FUNCTION(RestOfTotal, "softmax_total", Floating, T, (T total, T below_one), total < 2 ? below_one : total - 1);
REEL_FUNCTION(LogSoftmax, "log_softmax", Floating, T, (T x, Complex<T> peak_and_log_total),
              (x - peak_and_log_total.re) - peak_and_log_total.im);

// ---- gradients: the terms of a row are summed, and the sums become its `pulls`
template <bool kOfConfident>
REEL_FUNCTION(SoftmaxTerms, "softmax_backward", Floating, T, (T g, T y),
              is_confident(y) == kOfConfident ? chain(g, y) : T(0));
template <bool kOfConfident>
REEL_FUNCTION(LogSoftmaxTerms, "log_softmax_backward", Floating, T, (T g, T y),
              is_confident_log(y) == kOfConfident ? g : T(0));
// The real part is what every other class gives up. The imaginary part is what the confident class
// is left with, in a form where its own large terms have already cancelled.
REEL_FUNCTION(Pulls, "softmax_backward", Floating, Complex<T>, (T others, T confident, T rest, T divisor),
              {chain_divided(others + confident, divisor),
               chain_divided(chain(confident, rest) - others, divisor)});
REEL_FUNCTION(SoftmaxGradient, "softmax_backward", Floating, T, (T g, T y, T given_up, T left),
              chain(is_confident(y) ? left : g - given_up, y));
REEL_FUNCTION(LogSoftmaxGradient, "log_softmax_backward", Floating, T, (T g, T y, T power, Complex<T> pulls),
              is_confident_log(y) ? pulls.im : g - chain(pulls.re, power));
// clang-format on

}  // namespace reel::detail::fn
