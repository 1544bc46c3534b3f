// Filtering forwards and then backwards, as scipy.signal does with method="pad".
#pragma once

#include <reel/core/tensor.h>

#include <optional>

namespace reel {

/// How the signal is extended at both ends: by point reflection, by mirroring, by repeating the end
/// sample, or not at all.
enum class PadType { Odd, Even, Constant, None };

struct FiltfiltOptions {
  Axis axis = -1;
  PadType padtype = PadType::Odd;
  /// Must be less than the signal's length. By default 3 max(Nb, Na), or for S sections 3 (2S + 1).
  /// SciPy's default is shorter if sections have trailing zeros, but a graph cannot read values.
  std::optional<int64_t> padlen = std::nullopt;
};

/// Coefficients are shaped as for lfilter and sosfilt.
Tensor filtfilt(const Tensor& b, const Tensor& a, const Tensor& x, Axis axis = -1);
Tensor filtfilt(const Tensor& b, const Tensor& a, const Tensor& x, const FiltfiltOptions& options);
Tensor sosfiltfilt(const Tensor& sos, const Tensor& x, Axis axis = -1);
Tensor sosfiltfilt(const Tensor& sos, const Tensor& x, const FiltfiltOptions& options);

}  // namespace reel
