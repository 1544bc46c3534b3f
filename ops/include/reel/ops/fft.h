// Fourier transforms of any size up to 2^29, as in NumPy: only the inverses are scaled, by 1 / n.
// The input is cut or padded with zeros to `n`; -1 keeps its length.
#pragma once

#include <reel/ops/filters.h>
#include <reel/ops/indexing.h>

#include <optional>

namespace reel {

Tensor fft(const Tensor& x, int64_t n = -1, Axis axis = -1);
Tensor ifft(const Tensor& x, int64_t n = -1, Axis axis = -1);
/// n / 2 + 1 bins of a real signal.
Tensor rfft(const Tensor& x, int64_t n = -1, Axis axis = -1);
/// n real samples; -1 means 2 (bins - 1). Imaginary parts at 0 and at n / 2 are ignored.
Tensor irfft(const Tensor& spectrum, int64_t n = -1, Axis axis = -1);

// Periodic by default, as in PyTorch, which suits stft.
Tensor hann_window(int64_t length, Options options = {}, bool periodic = true);
Tensor hamming_window(int64_t length, Options options = {}, bool periodic = true);
Tensor blackman_window(int64_t length, Options options = {}, bool periodic = true);

/// As for torch.stft.
struct StftOptions {
  std::optional<int64_t> hop_length = std::nullopt;  ///< n_fft / 4 by default
  /// Real, of up to n_fft samples; a shorter one is centred. Undefined means all ones.
  Tensor window = {};
  bool center = true;  ///< pads n_fft / 2 samples at both ends
  PadMode pad_mode = PadMode::Reflect;
  bool normalized = false;                       ///< divides by sqrt(n_fft)
  std::optional<int64_t> length = std::nullopt;  ///< of istft's result
};

/// [..., n_fft / 2 + 1, frames] from a real x [..., T], and all n_fft bins from a complex one.
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});
/// The signal whose stft is nearest: real from n_fft / 2 + 1 bins, else complex. A sample that no
/// window covers is zero.
Tensor istft(const Tensor& spectra, int64_t n_fft, const StftOptions& options = {});

// In chunks. Both ignore `center` and `pad_mode`, as the state is their padding; an undefined one
// means silence. The round trip is n_fft - hop samples late, and the hop may not exceed n_fft.

/// [..., bins, T / hop], with a frame that ends with each hop. T must be a whole number of hops.
/// The state is the last n_fft - hop samples.
Filtered causal_stft(const Tensor& x, int64_t n_fft, const Tensor& state,
                     const StftOptions& options = {});
/// A hop of samples for each frame. The state is the n_fft - hop sums that later frames add to.
Filtered causal_istft(const Tensor& spectra, int64_t n_fft, const Tensor& state,
                      const StftOptions& options = {});

/// The analytic signal of a real x, as scipy.signal.hilbert gives.
Tensor hilbert(const Tensor& x, int64_t n = -1, Axis axis = -1);

enum class Detrend { None, Constant, Linear };
enum class Scaling { Density, Spectrum };

/// As for scipy.signal.welch.
struct WelchOptions {
  double sample_rate = 1;
  /// Real, and as long as a segment. Undefined means a Hann window.
  Tensor window = {};
  /// The window's length by default, or else 256. A Hann window is cut down to a shorter signal.
  std::optional<int64_t> nperseg = std::nullopt;
  std::optional<int64_t> noverlap = std::nullopt;  ///< half a segment by default
  std::optional<int64_t> nfft = std::nullopt;      ///< a segment by default
  Detrend detrend = Detrend::Constant;
  Scaling scaling = Scaling::Density;
};

struct PowerSpectrum {
  Tensor frequencies, power;  ///< [F] and [..., F], in x's precision
};

/// The mean periodogram of x's segments: one-sided for a real x, and else in the order of fft().
PowerSpectrum welch(const Tensor& x, const WelchOptions& options = {});

enum class MelScale { Htk, Slaney };

struct MelOptions {
  double low = 0;                             ///< in hertz
  std::optional<double> high = std::nullopt;  ///< half the sample rate by default
  MelScale scale = MelScale::Htk;
  bool equal_areas = false;  ///< Slaney's norm; otherwise each triangle peaks at 1
  Device device = Device::cpu();
};

/// Triangular filters, as Float64 [n_fft / 2 + 1, count]. They are those of torchaudio's
/// melscale_fbanks, so the last bin stands at half the sample rate even if n_fft is odd.
Tensor mel_filterbank(int64_t n_fft, int64_t count, double sample_rate,
                      const MelOptions& options = {});

}  // namespace reel
