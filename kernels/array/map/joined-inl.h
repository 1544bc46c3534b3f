// Two cheap functions as one. Each rounds as it does alone, so joining them changes no bit.
// Included once for each target.
#if defined(REEL_MAP_JOINED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_MAP_JOINED_INL_H
#undef REEL_MAP_JOINED_INL_H
#else
#define REEL_MAP_JOINED_INL_H
#endif

#include "kernels/array/map/map.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {

template <class Outer, int kPlace, class Inner>
struct Joined {
  using Early = Signature<Inner, float>;
  using Late = Signature<Outer, float>;
  static constexpr bool kFits =
      Early::kInputs + Late::kInputs - 1 <= kMaxMapInputs &&
      std::is_same_v<typename Early::Result, typename Late::template Input<kPlace>>;

  template <size_t... kEarly, size_t... kLate>
  static auto signature(std::index_sequence<kEarly...>, std::index_sequence<kLate...>)
      -> SignatureOf<typename Late::Result, typename Early::template Input<kEarly>...,
                     typename Late::template Input<kLate + (kLate >= kPlace ? 1 : 0)>...>;
  using Types = decltype(signature(std::make_index_sequence<Early::kInputs>(),
                                   std::make_index_sequence<Late::kInputs - 1>()));

  template <class T, class... Inputs>
  HWY_INLINE static auto value(Inputs... x) {
    return apply<T>(std::make_index_sequence<Early::kInputs>(),
                    std::make_index_sequence<Late::kInputs>(), x...);
  }

 private:
  template <size_t kIndex, class First, class... Rest>
  HWY_INLINE static auto pick(First first, Rest... rest) {
    if constexpr (kIndex == 0) {
      return first;
    } else {
      return pick<kIndex - 1>(rest...);
    }
  }

  template <class T, size_t... kEarly, size_t... kLate, class... Inputs>
  HWY_INLINE static auto apply(std::index_sequence<kEarly...> /*early*/,
                               std::index_sequence<kLate...> /*late*/, Inputs... x) {
    const auto inner = Inner::template value<T>(pick<kEarly>(x...)...);
    return Outer::template value<T>(
        pick<(kLate == kPlace ? 0 : Early::kInputs + kLate + (kLate < kPlace ? 1 : 0))>(inner,
                                                                                        x...)...);
  }
};

template <class Function, int kPlace>
struct InputOf {};

/// Every pair of one of these and one of those has a loop, which takes time to compile. A sum or
/// product takes either input as its first.
using JoinedInner = FunctionList<fn::Add, fn::Subtract, fn::Multiply, fn::Divide, fn::Chain,
                                 fn::Square, fn::Abs, fn::Less, fn::Where>;
using JoinedOuter = std::tuple<InputOf<fn::Add, 0>, InputOf<fn::Multiply, 0>,
                               InputOf<fn::Subtract, 0>, InputOf<fn::Subtract, 1>,
                               InputOf<fn::Chain, 0>, InputOf<fn::Chain, 1>, InputOf<fn::Square, 0>,
                               InputOf<fn::Abs, 0>, InputOf<fn::Negate, 0>, InputOf<fn::Where, 0>>;

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
