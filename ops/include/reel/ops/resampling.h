// Cutting a signal into frames, and changing its rate. Time is the last axis.
#pragma once

#include <reel/ops/filters.h>

namespace reel {

/// A view [..., (T - size) / hop + 1, size] of x [..., T], as Tensor.unfold gives.
Tensor frame(const Tensor& x, int64_t size, int64_t hop);
/// Its adjoint: frames [..., F, size] are added up, `hop` apart, to [..., (F - 1) hop + size].
Tensor overlap_add(const Tensor& frames, int64_t hop);

/// Cubic is the third-order Lagrange polynomial through the four nearest samples.
enum class Interpolation { Nearest, Linear, Cubic };

struct InterpolateOptions {
  Interpolation interpolation = Interpolation::Linear;
  /// The first and last results are then x's own. Otherwise samples stand in the middle of equal
  /// cells that fill the same span. Nearest does not take it.
  bool align_corners = false;
};

/// x stretched to `length` samples, with its end samples repeated beyond it. Nearest and Linear are
/// PyTorch's. It suits control signals; nothing is filtered, so use resample() for audio.
Tensor interpolate(const Tensor& x, int64_t length, InterpolateOptions options = {});

/// ceil(T up / down) samples, as scipy.signal.resample_poly gives with its default window. In
/// lowest terms, up and down may each be 2^20.
Tensor resample(const Tensor& x, int64_t up, int64_t down);

/// The same filter in chunks, resample_delay() results later. In lowest terms, T must be a multiple
/// of `down`, and gives T up / down results. The state is the last samples of x, about
/// 20 max(1, down / up) of them; undefined means silence.
Filtered causal_resample(const Tensor& x, int64_t up, int64_t down, const Tensor& state);
int64_t resample_delay(int64_t up, int64_t down);

}  // namespace reel
