#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/filter_design.h>
#include <reel/ops/matrices.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>

#include <numbers>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/tensor/copy.h"
#include "kernels/recursive/roots/roots.h"
#include "ops/array/conform.h"
#include "ops/filters/coefficients.h"

namespace reel {

using namespace detail;

namespace {

Tensor half_circle(const char* op, int64_t count, const Tensor& like) {
  if (count < 0) fail(op, "count must not be negative, got ", count);
  return arange(count, {DType::Float64, like.device()}) *
         (std::numbers::pi / static_cast<double>(std::max<int64_t>(count, 1)));
}

Tensor turns(const Tensor& omega, int64_t count, int64_t step) {
  const Tensor angles = unsqueeze(arange(0, count * step, step, omega.options()), 1) * omega;
  return complex(cos(angles), -sin(angles));
}

// A long polynomial is cut into about as many blocks as each has terms. A matrix product evaluates
// them all from one short table, and a second table delays them.
Tensor in_blocks(const Tensor& coefficients, const Tensor& omega, int64_t block) {
  const int64_t blocks = ceil_div(coefficients.shape()[-1], block);
  const Tensor table = turns(omega, block, 1);
  if (blocks == 1) return sum(unsqueeze(coefficients, -1) * table, -2);
  const Tensor cut = reshape(fitted_to(coefficients, -1, blocks * block),
                             with_axis(resized(coefficients.shape(), -1, blocks), -1, block));
  return sum(matmul(clone(cut), table) * turns(omega, blocks, block), -2);
}

// Takes a piece of the frequencies at a time, and again in the backward pass, so as to keep none.
Tensor in_pieces(const Tensor& coefficients, const Tensor& omega, int64_t block, int64_t piece) {
  const int64_t count = omega.numel();
  Tensors values;
  for (int64_t first = 0; first < count; first += piece)
    values.push_back(
        in_blocks(detach(coefficients), slice(detach(omega), 0, first, first + piece), block));
  Tensor y = concat(values, -1);
  if (!is_taped(coefficients, omega)) return y;
  tape(
      "freqz", {coefficients, omega}, {y},
      [=, taps = Saved(coefficients), places = Saved(omega)](const Tensors& g, const Needs& needs) {
        Tensor of_taps;
        Tensors of_places;
        for (int64_t first = 0; first < count; first += piece) {
          Tape inner;
          const Tensor some = slice(detach(*places), 0, first, first + piece);
          const Tensors leaves{inner.watch(detach(*taps)), inner.watch(some)};
          const Tensors found = inner.grad(in_blocks(leaves[0], needs[1] ? leaves[1] : some, block),
                                           leaves, slice(g[0], -1, first, first + piece));
          of_taps = of_taps.defined() ? of_taps + found[0] : found[0];
          of_places.push_back(found[1]);
        }
        return Tensors{of_taps, needs[1] ? concat(of_places, 0) : Tensor()};
      },
      [=](const Motion& m) {
        const Tensor &taps = m.x(0), &places = m.x(1);
        const Tensor of_taps = m.moves(0) ? in_pieces(m.dx(0), places, block, piece) : Tensor();
        if (!m.moves(1)) return Tensors{of_taps};
        const Tensor delays = arange(taps.shape()[-1], places.options());
        const Tensor slope =
            in_pieces(taps * delays, places, block, piece) * std::complex<double>(0, -1);
        return Tensors{added(of_taps, chain_tangent(m.dx(1), slope))};
      });
  return y;
}

// sum_k c[k] exp(-i omega k), as [..., F].
Tensor evaluated(const char* op, const Tensor& coefficients, const Tensor& omega) {
  constexpr int64_t kLongestSingleBlock = 16, kPieceElements = 1 << 18;
  require_same_device(op, coefficients, omega);
  if (omega.shape().size() != 1 || is_complex(omega.dtype())) {
    fail(op, "omega must be real and of shape [F], got ", omega.dtype(), " of shape ",
         omega.shape());
  }
  const int64_t terms = coefficients.shape()[-1];
  if (terms <= kLongestSingleBlock) return in_blocks(widened(coefficients), widened(omega), terms);
  const auto block = static_cast<int64_t>(std::ceil(std::sqrt(terms)));
  const int64_t piece =
      std::max<int64_t>(block, kPieceElements / (block + coefficients.numel() / block));
  return omega.numel() <= piece ? in_blocks(widened(coefficients), widened(omega), block)
                                : in_pieces(widened(coefficients), widened(omega), block, piece);
}

// By the implicit function theorem, dz = -sum_k z^(n-k) da[k] / p'(z). These are the factors of da.
Tensor slopes_of_root(const Tensor& a, const Tensor& root, const Tensor& is_idle) {
  const int64_t count = a.shape()[-1];
  const Tensor z = unsqueeze(root, -1),
               exponents = arange(count - 1, -1, -1, {DType::Float64, a.device()});
  const Tensor slope = sum(a * exponents * pow(z, relu(exponents - 1)), -1, true);
  return -pow(z, exponents) / where(is_idle, 1, slope);
}

}  // namespace

Tensor freqz(const Tensor& b, const Tensor& a, int64_t count) {
  REEL_REQUIRE_DEFINED(b, a);
  return freqz(b, a, half_circle("freqz", count, b));
}

Tensor freqz(const Tensor& b, const Tensor& a, const Tensor& omega) {
  REEL_REQUIRE_DEFINED(b, a, omega);
  check_coefficients("freqz", "b", b);
  check_coefficients("freqz", "a", a);
  broadcast_shapes("freqz", resized(b.shape(), -1, 1), resized(a.shape(), -1, 1));
  const DType dtype = complex_dtype(inexact_dtype(promote(b.dtype(), a.dtype())));
  return cast(evaluated("freqz", b, omega) / evaluated("freqz", a, omega), dtype);
}

Tensor sosfreqz(const Tensor& sos, int64_t count) {
  REEL_REQUIRE_DEFINED(sos);
  return sosfreqz(sos, half_circle("sosfreqz", count, sos));
}

Tensor sosfreqz(const Tensor& sos, const Tensor& omega) {
  REEL_REQUIRE_DEFINED(sos, omega);
  check_coefficients("sosfreqz", "sos", sos, true);
  const Tensor each = evaluated("sosfreqz", slice(sos, -1, 0, 3), omega) /
                      evaluated("sosfreqz", slice(sos, -1, 3, 6), omega);
  Tensor total = select(each, -2, 0);
  for (int64_t section = 1; section < sos.shape()[-2]; ++section)
    total = total * select(each, -2, section);
  return contiguous(cast(total, complex_dtype(inexact_dtype(sos.dtype()))));
}

Tensor pole_radius(const Tensor& a) {
  REEL_REQUIRE_DEFINED(a);
  constexpr int64_t kHighestOrder = 1024;
  check_coefficients("pole_radius", "a", a);
  const int64_t degree = a.shape()[-1] - 1;
  if (degree > kHighestOrder)
    fail("pole_radius", "the order must be at most ", kHighestOrder, ", got ", degree);
  const Tensor coefficients = dense(a, DType::Complex128);
  refuse_zero_a0("pole_radius", coefficients);
  Tensor root = allocate("pole_radius", without_axis(a.shape(), -1), coefficients.options());
  launch(LargestRoot{root.numel(), degree}, {.result = root, .coefficients = coefficients});
  if (is_taped(a)) {
    tape_unary(
        "pole_radius", a, root,
        [saved = Saved(coefficients), root](const Tensor& g) {
          const Tensor upstream = unsqueeze(g, -1);
          return chain(upstream, slopes_of_root(*saved, root, upstream == 0));
        },
        [](const Motion& m) {
          const Tensor never = zeros({}, {DType::Bool, m.y().device()});
          return sum(chain_tangent(m.dx(), slopes_of_root(m.x(), m.y(), never)), -1);
        });
  }
  return cast(abs(root), real_dtype(inexact_dtype(a.dtype())));
}

Tensor sos_pole_radius(const Tensor& sos) {
  REEL_REQUIRE_DEFINED(sos);
  check_coefficients("sos_pole_radius", "sos", sos, true);
  return max(pole_radius(slice(sos, -1, 3, 6)), -1);
}

}  // namespace reel
