#include "common/results.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numbers>

void prepare_folder(const std::filesystem::path& out, const std::filesystem::path& input,
                    const std::filesystem::path& target) {
  std::error_code error;
  std::filesystem::create_directories(out, error);
  if (error)
    throw std::runtime_error("cannot make the folder " + out.string() + ": " + error.message());
  for (const std::filesystem::path& source : {input, target}) {
    if (std::filesystem::equivalent(source, out / "fitted.wav", error))
      throw std::runtime_error(source.string() + " would be overwritten; choose another --out");
  }
}

std::ostringstream start_fit_page(const std::filesystem::path& input,
                                  const std::filesystem::path& target,
                                  const std::vector<double>& errors_db, const char* unit,
                                  double final_db) {
  const auto name = [](const std::filesystem::path& path) { return path.filename().string(); };
  std::ostringstream summary;
  summary << "Error-to-signal ratio of the best fit, over the aligned recordings: " << std::fixed
          << std::setprecision(1) << final_db << " dB";
  std::ostringstream page = start_page(
      input.empty() ? "Test signal" : name(input) + " to " + name(target), summary.str());
  Points curve;
  for (const double error : errors_db) curve.emplace_back(curve.size(), error);
  Chart chart(page, 0, 0, std::max(6.0, static_cast<double>(errors_db.size())), {curve});
  chart.titles("Error-to-signal ratio while training", unit);
  chart.x_ticks();
  chart.line(curve, kInk, 1.2);
  return page;
}

Pitches::Pitches(double sample_rate) {
  const auto places = reel::linspace(std::log10(std::min(20.0, sample_rate / 200)),
                                     std::log10(sample_rate / 2), 601, {reel::DType::Float64});
  places_ = places.to_vector<double>();
  omega_ = reel::pow(10, places) * (2 * std::numbers::pi / sample_rate);
}

Points Pitches::curve(const reel::Tensor& levels_db) const {
  Points points;
  for (const double level : levels_db.to_vector<double>())
    points.emplace_back(places_[points.size()], level);
  return points;
}

Chart Pitches::chart(std::ostream& page, const std::string& heading,
                     const std::vector<Points>& curves) const {
  const double low = places_.front(), high = places_.back();
  Chart chart(page, 1, low, high, curves);
  chart.titles(heading, "Hz");
  for (int64_t decade = 1; std::log10(decade) <= high; decade *= 10) {
    for (const int64_t hertz : {decade, 2 * decade, 5 * decade}) {
      if (std::log10(hertz) < low || std::log10(hertz) > high) continue;
      chart.x_tick(std::log10(hertz),
                   hertz < 1000 ? std::to_string(hertz) : std::to_string(hertz / 1000) + "k");
    }
  }
  return chart;
}
