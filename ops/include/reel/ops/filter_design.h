// Filters from parameters that are easy to learn, and what those filters do. All are batched and
// differentiable.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// The filters of the Audio EQ Cookbook. BandPass has a peak gain of 1. Only Peak and the shelves
/// use the gain.
enum class Biquad { LowPass, HighPass, BandPass, Notch, AllPass, Peak, LowShelf, HighShelf };

/// Float64 sections [..., 6] for sosfilt, with a0 = 1, from tensors that broadcast to [...]. q must
/// be positive, and the frequency from 0 to sample_rate / 2; between those the sections are stable.
Tensor biquad(Biquad kind, const Tensor& frequency, const Tensor& q, const Tensor& gain_db,
              double sample_rate);
/// With a kind for each position of the last axis, up to 128 of them: a whole equaliser in one
/// kernel.
Tensor biquad(const std::vector<Biquad>& kinds, const Tensor& frequency, const Tensor& q,
              const Tensor& gain_db, double sample_rate);

enum class Pass { Low, High };

/// A Butterworth filter of order 1 to 128 as Float64 sections [..., ceil(order / 2), 6], for a
/// cutoff [...]. As in SciPy, by default the cutoff is a share of half the sample rate, and it must
/// lie strictly between 0 and that. Each
/// section has unit gain in the pass band, where SciPy puts all the gain in the first.
Tensor butter(int64_t order, const Tensor& cutoff, Pass pass = Pass::Low, double sample_rate = 2);

enum class Band { Pass, Stop };

/// The same for a band, as sections [..., order, 6], from edges that broadcast to [...]. The low
/// one must be below the high one.
Tensor butter(int64_t order, const Tensor& low, const Tensor& high, Band band,
              double sample_rate = 2);

/// As for scipy.signal.firwin.
struct FirwinOptions {
  Tensor window = {};     ///< real, [taps]; undefined means a symmetric Hamming window
  bool pass_zero = true;  ///< whether the band from 0 to the first cutoff passes
  bool scale = true;      ///< to unit gain in the first pass band
  double sample_rate = 2;
};

/// A windowed-sinc filter as Float64 [..., taps], for rising band edges [..., E], or one cutoff
/// without axes. They lie strictly between 0 and half the sample rate. A filter that passes the
/// highest frequencies needs an odd number of taps.
Tensor firwin(int64_t taps, const Tensor& cutoff, const FirwinOptions& options = {});

/// The denominator [..., M + 1], in double, with these reflection coefficients [..., M]. It is
/// stable if they are all less than 1 in magnitude.
Tensor reflection_to_denominator(const Tensor& reflections);
/// The same from any real parameters, whose tanh are the reflection coefficients. Poles stay within
/// `max_radius`, as far as double precision can place them: with many parameters far from zero they
/// crowd the circle, and a max_radius below 1 leaves room for rounding.
Tensor stable_denominator(const Tensor& parameters, double max_radius = 1);

/// The complex response [..., F] at angular frequencies omega [F], in radians a sample, or at
/// `count` even steps from 0 up to but without pi. It is computed in double and has the
/// coefficients' precision.
Tensor freqz(const Tensor& b, const Tensor& a, int64_t count = 512);
Tensor freqz(const Tensor& b, const Tensor& a, const Tensor& omega);
Tensor sosfreqz(const Tensor& sos, int64_t count = 512);
Tensor sosfreqz(const Tensor& sos, const Tensor& omega);

/// The largest magnitude [...] of a pole of a [..., N], up to order 1024: the filter is stable
/// below 1. A pole repeated m times is only determined to about 1e-16^(1/m), and has no finite
/// gradient.
Tensor pole_radius(const Tensor& a);
Tensor sos_pole_radius(const Tensor& sos);

}  // namespace reel
