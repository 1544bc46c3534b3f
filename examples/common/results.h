// The folder and the report of a fit to a pair of recordings, whose paths are empty for a test
// signal.
#pragma once

#include <reel/reel.h>

#include "common/chart.h"

/// Makes the folder. Throws if its fitted.wav is one of the recordings.
void prepare_folder(const std::filesystem::path& out, const std::filesystem::path& input,
                    const std::filesystem::path& target);

/// A page whose first chart is the error-to-signal ratio at each `unit` of training.
std::ostringstream start_fit_page(const std::filesystem::path& input,
                                  const std::filesystem::path& target,
                                  const std::vector<double>& errors_db, const char* unit,
                                  double final_db);

/// A logarithmic axis of frequency, for such a page's second chart.
class Pitches {
 public:
  explicit Pitches(double sample_rate);

  /// In radians a sample, as Float64 on the CPU.
  const reel::Tensor& omega() const { return omega_; }
  Points curve(const reel::Tensor& levels_db) const;
  Chart chart(std::ostream& page, const std::string& heading,
              const std::vector<Points>& curves) const;

 private:
  std::vector<double> places_;
  reel::Tensor omega_;
};
