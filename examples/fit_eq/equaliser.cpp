#include "equaliser.h"

#include <cmath>
#include <numbers>

namespace {

// Adam moves every parameter at about one speed, so band gains are kept in units that suit it.
constexpr double kDecibelsPerUnit = 6;
constexpr double kDecibelsPerNeper = 20 / std::numbers::ln10;

}  // namespace

Equaliser::Equaliser(int peaks, double sample_rate, double gain_db, reel::Device device)
    : kinds_(peaks + 2, reel::Biquad::Peak), sample_rate_(sample_rate) {
  kinds_.front() = reel::Biquad::LowShelf;
  kinds_.back() = reel::Biquad::HighShelf;
  const int count = peaks + 2;
  const reel::Options options{reel::DType::Float64, device};
  pitch_ = reel::parameter(reel::zeros({count}, options));
  log_q_ = reel::parameter(reel::zeros({count}, options));
  band_gain_ = reel::parameter(reel::zeros({count}, options));
  log_gain_ = reel::parameter(reel::full({}, gain_db / kDecibelsPerNeper, options));
  first_numerator_ = reel::cast(
      reel::reshape(reel::arange(int64_t{count} * 6, options), {count, 6}) < 3, options.dtype);

  const double highest = std::min(8000.0, 0.33 * sample_rate),
               lowest = std::min(120.0, highest / 8);
  for (int index = 0; index < count; ++index) {
    const double frequency = lowest * std::pow(highest / lowest, index / (count - 1.0));
    set_band(index, {kinds_[index], frequency, kinds_[index] == reel::Biquad::Peak ? 1 : 0.7, 0});
  }
}

// Like a log frequency at the low end, but it cannot pass half the sample rate.
reel::Tensor Equaliser::frequencies_at(const reel::Tensor& pitch) const {
  return reel::sigmoid(pitch) * (sample_rate_ / 2);
}

reel::Tensor Equaliser::sections_at(const reel::Tensors& values) const {
  const auto &pitch = values[0], &log_q = values[1], &band_gain = values[2], &log_gain = values[3];
  const auto unscaled = reel::biquad(kinds_, frequencies_at(pitch), reel::exp(log_q),
                                     band_gain * kDecibelsPerUnit, sample_rate_);
  return unscaled * reel::exp(log_gain * first_numerator_);
}

std::vector<Band> Equaliser::bands() const {
  const auto frequency = frequencies_at(pitch_).to_vector<double>();
  const auto log_q = log_q_.to_vector<double>(), gain = band_gain_.to_vector<double>();
  std::vector<Band> result(kinds_.size());
  for (size_t i = 0; i < kinds_.size(); ++i) {
    result[i] = {kinds_[i], frequency[i], std::exp(log_q[i]), gain[i] * kDecibelsPerUnit};
  }
  return result;
}

void Equaliser::set_band(int index, const Band& band) {
  const auto set = [&](const reel::Tensor& values, double value) {
    reel::assign(reel::select(values, 0, index), reel::full({}, value, values.options()));
  };
  set(pitch_, std::log(band.frequency / (sample_rate_ / 2 - band.frequency)));
  set(log_q_, std::log(band.q));
  set(band_gain_, band.gain_db / kDecibelsPerUnit);
}

double Equaliser::gain_db() const { return log_gain_.item<double>() * kDecibelsPerNeper; }
