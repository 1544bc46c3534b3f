#pragma once

#include <reel/reel.h>

#include "autograd/tape/arithmetic.h"

namespace reel::test {

/// Each elementwise function in each dtype that a GPU fuses, and each cast. They take their inputs
/// from `inputs`, which are real and of one shape, and so join into a few long programs.
inline Tensors every_function_of(const Tensors& inputs) {
  constexpr DType kDTypes[] = {DType::Bool,    DType::Int32,   DType::Int64,
                               DType::Float32, DType::Float64, DType::Complex64};
  const auto input = [&](int k, DType dtype) {
    return cast(is_complex(dtype) ? complex(inputs[k], inputs[(k + 1) % 4]) : inputs[k], dtype);
  };
  Tensors results;
  for (const DType dtype : kDTypes) {
    for (const DType other : kDTypes) results.push_back(cast(input(0, dtype), other));
    for (int function = 0; function < std::ssize(detail::MapFunctions::kNames); ++function) {
      const detail::MapTypes& types = detail::map_types(function, dtype);
      if (types.inputs == 0) continue;
      const auto term = [&](int k) { return input(k, types.input[k]); };
      results.push_back(
          types.inputs == 1   ? detail::map_function(function, dtype, {term(0)})
          : types.inputs == 2 ? detail::map_function(function, dtype, {term(0), term(1)})
          : types.inputs == 3
              ? detail::map_function(function, dtype, {term(0), term(1), term(2)})
              : detail::map_function(function, dtype, {term(0), term(1), term(2), term(3)}));
    }
  }
  return results;
}

}  // namespace reel::test
