#pragma once

#include <reel/reel.h>

struct Band {
  reel::Biquad kind;
  double frequency, q, gain_db;
};

/// A gain, a low shelf, some peaks and a high shelf, as parameters for which any value is a stable
/// filter.
class Equaliser {
 public:
  /// Flat but for `gain_db`, with the bands spread evenly in pitch.
  Equaliser(int peaks, double sample_rate, double gain_db, reel::Device device);

  reel::Tensors parameters() const { return {pitch_, log_q_, band_gain_, log_gain_}; }
  /// Float64 [bands, 6], with the gain folded into the first section.
  reel::Tensor sections() const { return sections_at(parameters()); }
  reel::Tensor sections_at(const reel::Tensors& values) const;

  std::vector<Band> bands() const;
  /// In place, so a graph sees it.
  void set_band(int index, const Band& band);
  double gain_db() const;
  double sample_rate() const { return sample_rate_; }

 private:
  reel::Tensor frequencies_at(const reel::Tensor& pitch) const;

  std::vector<reel::Biquad> kinds_;
  double sample_rate_;
  reel::Tensor pitch_, log_q_, band_gain_, log_gain_;
  reel::Tensor first_numerator_;  // 1 where the gain goes
};
