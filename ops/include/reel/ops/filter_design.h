// Filters from parameters that are easy to learn. All are batched and differentiable.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// The filters of the Audio EQ Cookbook. BandPass has a peak gain of 1. Only Peak and the shelves
/// use the gain.
enum class Biquad { LowPass, HighPass, BandPass, Notch, AllPass, Peak, LowShelf, HighShelf };

/// Float64 sections [..., 6] for sosfilt, with a0 = 1, from tensors that broadcast to [...]. They
/// are stable for q > 0 and a frequency between 0 and sample_rate / 2; values are not checked.
Tensor biquad(Biquad kind, const Tensor& frequency, const Tensor& q, const Tensor& gain_db,
              double sample_rate);
/// With a kind for each position of the last axis, up to 128 of them: a whole equaliser in one
/// kernel.
Tensor biquad(const std::vector<Biquad>& kinds, const Tensor& frequency, const Tensor& q,
              const Tensor& gain_db, double sample_rate);

}  // namespace reel
