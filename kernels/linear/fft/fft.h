// Unnormalised Fourier transforms of frames of rows. Spectra are contiguous [rows, frames, bins].
#pragma once

#include "core/launch/kernel.h"

namespace reel::detail {

enum class FftKind { Forward, Inverse, FromReal, ToReal };

/// Each device's tables derive from this.
struct FftPlan {
  int64_t gpu_scratch_bytes = 0;
};

struct Fft {
  using Plan = std::shared_ptr<const FftPlan>;  // null if there are no transforms
  struct Operands : Named {
    Out output;
    In input;
    Scratch scratch;
  };
  int64_t size;
  /// The signal is [rows, length]. Frame f is its `take` samples from first + f * hop on, followed
  /// by zeros; samples outside the row are zero too. ToReal writes just those, and all of the row.
  int64_t rows, length, frames, first, hop, take;
  /// Multiplies the spectrum: edge_scale a real signal's first bin and, for an even size, its last.
  double scale, edge_scale;
  FftKind kind;
  DType dtype;  // Float32 or Float64

  REEL_HD bool is_real() const { return kind == FftKind::FromReal || kind == FftKind::ToReal; }
  REEL_HD int64_t bins() const { return is_real() ? size / 2 + 1 : size; }
  REEL_HD int64_t transforms() const { return rows * frames; }
  REEL_HD bool is_edge(int64_t bin) const { return is_real() && (bin == 0 || 2 * bin == size); }
  bool scales() const { return scale != 1 || edge_scale != 1; }

  int64_t scratch_bytes(Device device) const;
  Plan prepare(Device device) const;
  Plan prepare_on_gpu(int device) const;
  Slicing slicing() const { return {rows, 0b11}; }

  const char* name() const {
    constexpr const char* kNames[] = {"fft", "ifft", "rfft", "irfft"};
    return kNames[static_cast<int>(kind)];
  }
  void cpu(const Operands& operands, const Plan& plan, Share share) const;
  void cuda(const Operands& operands, const Plan& plan, Stream stream) const;
};

/// Bluestein's method doubles a size, and cuFFT's tables count in int.
inline constexpr int64_t kLargestFft = int64_t{1} << 29;

/// Whether the size has no prime factor above 5.
constexpr bool is_fast_fft_size(int64_t size) {
  for (const int factor : {2, 3, 5}) {
    while (size > 1 && size % factor == 0) size /= factor;
  }
  return size == 1;
}

}  // namespace reel::detail
