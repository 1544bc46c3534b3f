#pragma once

#include <reel/autograd/tape.h>

namespace reel {

struct GradcheckOptions {
  double step = 1e-6, absolute_tolerance = 1e-6, relative_tolerance = 1e-4;
};

/// Compares the taped gradient of a fixed random weighting of f's result with central differences,
/// for every element of every floating or complex input, and throws naming the first that differs.
/// The inputs are copied and widened to double precision first.
void gradcheck(const Function& f, const Tensors& inputs, GradcheckOptions options = {});

}  // namespace reel
