// Low-pass Butterworth filters equal to scipy.signal.butter's, for the workloads and the tests.
#pragma once

#include <cmath>
#include <numbers>
#include <vector>

struct Polynomials {
  std::vector<double> b, a;
};

/// Six numbers a section. `cutoff` is a share of half the sample rate.
inline std::vector<double> butterworth_sections(int order, double cutoff) {
  const double k = std::tan(std::numbers::pi * cutoff / 2);
  std::vector<double> sos;
  if (order % 2 == 1) sos = {k / (k + 1), k / (k + 1), 0, 1, (k - 1) / (k + 1), 0};
  for (int pair = order / 2 - 1; pair >= 0; --pair) {
    const double damping = 2 * std::sin(std::numbers::pi * (2 * pair + 1) / (2 * order));
    const double a0 = 1 + damping * k + k * k, gain = k * k / a0;
    sos.insert(sos.end(),
               {gain, 2 * gain, gain, 1, 2 * (k * k - 1) / a0, (1 - damping * k + k * k) / a0});
  }
  return sos;
}

/// The product of sections, cut to `order`.
inline Polynomials multiplied_out(const std::vector<double>& sos, int order) {
  const auto product = [&](size_t first) {
    std::vector<double> result(order + 1);
    result[0] = 1;
    for (size_t at = first; at < sos.size(); at += 6) {
      for (int i = order; i >= 0; --i) {
        result[i] *= sos[at];
        for (int k = 1; k <= 2 && k <= i; ++k) result[i] += sos[at + k] * result[i - k];
      }
    }
    return result;
  };
  return {product(0), product(3)};
}

inline Polynomials butterworth(int order, double cutoff) {
  return multiplied_out(butterworth_sections(order, cutoff), order);
}
