// What the derivatives of a function share with the fits.
#pragma once

#include <reel/ops/derivatives.h>

#include "autograd/tape/linearized.h"

namespace reel::detail {

/// Throws unless both x and f's result are floating or complex.
Linearized linearize(const char* op, const UnaryFunction& f, const Tensor& x, Linearized::Use use);

void require_real(const char* op, const char* name, const Tensor& x);
void require_one_number(const char* op, const Tensor& result);

/// Along one axis and in double. The imaginary parts of a complex x follow the real ones.
Tensor real_numbers_of(const Tensor& x);

}  // namespace reel::detail
