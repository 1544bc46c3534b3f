#include "report.h"

#include <iomanip>

#include "common/results.h"
#include "common/text_file.h"

void write_loss_csv(const std::filesystem::path& path, const std::vector<double>& losses) {
  std::ostringstream out;
  out << "step,loss_db\n" << std::setprecision(9);
  for (size_t step = 0; step < losses.size(); ++step) out << step << ',' << losses[step] << '\n';
  save_text(path, out.str());
}

void draw_response(std::ostream& page, const Equaliser& equaliser) {
  const auto sections = reel::to(equaliser.sections(), reel::Device::cpu());
  const Pitches pitches(equaliser.sample_rate());
  const auto curve_of = [&](const reel::Tensor& part, double offset_db) {
    return pitches.curve(20 * reel::log10(reel::abs(reel::sosfreqz(part, pitches.omega()))) +
                         offset_db);
  };
  std::vector<Points> curves;
  for (int64_t i = 0; i < sections.shape()[0]; ++i) {
    curves.push_back(
        curve_of(reel::slice(sections, 0, i, i + 1), i == 0 ? 0 : equaliser.gain_db()));
  }
  curves.push_back(curve_of(sections, 0));

  Chart chart = pitches.chart(
      page, "Frequency response: the equaliser in blue, each band with the overall gain in grey",
      curves);
  for (size_t i = 0; i + 1 < curves.size(); ++i) chart.line(curves[i], kFaintInk, 1);
  chart.line(curves.back(), kInk, 2.4);
}
