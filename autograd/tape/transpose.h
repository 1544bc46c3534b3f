// Higher derivatives. A gradient is L(x)' g, for the linear map L(x) that carries tangents forward,
// and its dot product with h equals that of g with L(x) h. So its own derivatives are those of a
// tangent, which ops compute in other ops. They are worked out only when an outer tape asks for
// them, and every backward pass keeps its fused kernels.
//
// For y = sin(x), the `values` are {x}, the `map` takes h to cos(x) h, and the `seeds` are {g}, the
// gradient of y. The inner tape's own kernel gives the result r = cos(x) g, and the outer tape gets
// one entry from x and g to r. When a gradient u of r comes back to it, it runs the map on u under
// a tape of its own. What the map gives, cos(x) u, is the gradient of g, and pulling g back through
// the map gives that of x, -sin(x) u g.

#pragma once

#include "autograd/tape/linearized.h"

namespace reel::detail {

/// Written in taped ops, and linear in `arguments`, of which an undefined one stands for zeros. It
/// must check that the values it uses have not changed.
using LinearMap = std::function<Tensors(const Tensors& values, const Tensors& arguments)>;

/// Tapes the gradients that a walk back along `route` gave. They must be new handles.
void tape_gradients(TapeEntries& entries, const Route& route, const Tensors& seeds,
                    const Tensors& gradients);

/// Tapes `results`, which are new handles, as the map's transpose applied to `seeds`, and returns
/// them.
Tensors tape_transpose(const LinearMap& map, const Tensors& values, const Tensors& seeds,
                       Tensors results);

/// A function of arguments like the op's outputs, where all of them have that value.
Linearized linearize_over_outputs(const Motion& motion, const TensorsMap& function, double value);
Tensors filled_like_outputs(const Motion& motion, double value);

}  // namespace reel::detail
