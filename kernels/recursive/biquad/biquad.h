// The biquads of Robert Bristow-Johnson's Audio EQ Cookbook. The formulas are written once: run on
// doubles they design a section, on dual numbers they give its derivatives, and on tensors those of
// any order.
#pragma once

#include <array>

#include "core/launch/kernel.h"
#include "core/launch/layout.h"
#include "kernels/support/chain.h"

namespace reel::detail {

/// A value with its derivatives by frequency, Q and gain.
struct Dual {
  double value;
  std::array<double, 3> slopes;

  REEL_HD Dual(double constant = 0) : value(constant), slopes{} {}

  /// f(a, b), given its value and partial derivatives.
  REEL_HD static Dual of(double value, const Dual& a, double by_a, const Dual& b, double by_b) {
    Dual result(value);
    for (int k = 0; k < 3; ++k) result.slopes[k] = by_a * a.slopes[k] + by_b * b.slopes[k];
    return result;
  }
  REEL_HD friend Dual operator+(const Dual& a, const Dual& b) {
    return of(a.value + b.value, a, 1, b, 1);
  }
  REEL_HD friend Dual operator-(const Dual& a, const Dual& b) {
    return of(a.value - b.value, a, 1, b, -1);
  }
  REEL_HD friend Dual operator*(const Dual& a, const Dual& b) {
    return of(a.value * b.value, a, b.value, b, a.value);
  }
  REEL_HD friend Dual operator/(const Dual& a, const Dual& b) {
    const double ratio = a.value / b.value;
    return of(ratio, a, 1 / b.value, b, -ratio / b.value);
  }
  REEL_HD friend Dual sin(const Dual& x) {
    return of(std::sin(x.value), x, std::cos(x.value), x, 0);
  }
  REEL_HD friend Dual cos(const Dual& x) {
    return of(std::cos(x.value), x, -std::sin(x.value), x, 0);
  }
  REEL_HD friend Dual exp(const Dual& x) {
    const double power = std::exp(x.value);
    return of(power, x, power, x, 0);
  }
};

/// In the order of the public Biquad.
enum class SectionKind : uint8_t {
  LowPass,
  HighPass,
  BandPass,
  Notch,
  AllPass,
  Peak,
  LowShelf,
  HighShelf
};

/// b0 b1 b2 1 a1 a2, for an angular frequency in radians a sample.
template <class T>
REEL_HD std::array<T, 6> design_section(SectionKind kind, const T& omega, const T& q,
                                        const T& gain_db, const T& one) {
  using std::sin, std::cos, std::exp;
  constexpr double kPerDecibel = 2.302585092994046 / 80;
  const T s = sin(omega * 0.5), c = cos(omega * 0.5), root = exp(gain_db * kPerDecibel),
          gain = root * root;

  // Each is an analogue prototype (n2 p^2 + n1 p + n0) / (d2 p^2 + d1 p + d0), prewarped and put
  // through the bilinear transform. Half angles keep low frequencies free of cancellation.
  const T damping = one / q, zero = one * 0;
  std::array<T, 3> n{one, zero, one}, d{one, damping, one};
  switch (kind) {
    case SectionKind::LowPass: n = {zero, zero, one}; break;
    case SectionKind::HighPass: n = {one, zero, zero}; break;
    case SectionKind::BandPass: n = {zero, damping, zero}; break;
    case SectionKind::Notch: break;
    case SectionKind::AllPass: n[1] = zero - damping; break;
    case SectionKind::Peak:
      n[1] = damping * gain;
      d[1] = damping / gain;
      break;
    case SectionKind::LowShelf:
      n = {gain, gain * root * damping, gain * gain};
      d = {gain, root * damping, one};
      break;
    case SectionKind::HighShelf:
      n = {gain * gain, gain * root * damping, gain};
      d = {one, root * damping, gain};
      break;
  }
  const T cc = c * c, sc = s * c, ss = s * s;
  const T scale = one / (d[0] * cc + d[1] * sc + d[2] * ss);
  return {(n[0] * cc + n[1] * sc + n[2] * ss) * scale, (n[2] * ss - n[0] * cc) * scale * 2,
          (n[0] * cc - n[1] * sc + n[2] * ss) * scale, one,
          (d[2] * ss - d[0] * cc) * scale * 2,         (d[0] * cc - d[1] * sc + d[2] * ss) * scale};
}

struct DesignBiquads {
  static constexpr int kMaxKinds = 128;
  struct Operands : Named {
    Out sections;
    In inputs[3];  // frequency, Q, gain in dB; broadcast by the layout
  };
  Layout<3> layout;
  double radians_per_unit;
  int64_t kind_count;  // the kinds repeat along the sections
  SectionKind kinds[kMaxKinds];
  DType dtypes[3];
  int unused;

  template <class T>
  REEL_HD std::array<T, 6> section(const In* inputs, int64_t index) const {
    const auto at = layout.offsets(index);
    T x[3];
    for (int k = 0; k < 3; ++k) {
      x[k] = load_as<double>(inputs[k], dtypes[k], at[k]);
      if constexpr (std::is_same_v<T, Dual>) x[k].slopes[k] = 1;
    }
    return design_section(kinds[index % kind_count], x[0] * radians_per_unit, x[1], x[2], T(1));
  }

  template <class T>
  REEL_HD void run(const Operands& operands, int64_t index) const {
    operands.sections.as<std::array<T, 6>>()[index] = section<T>(operands.inputs, index);
  }

  static const char* name() { return "biquad"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

struct DesignBiquadsBackward {
  struct Operands : Named {
    MaybeOut input_gradients[3];  // of the full shape
    In section_gradients, inputs[3];
  };
  DesignBiquads forward;

  template <class T>
  REEL_HD void run(const Operands& operands, int64_t index) const {
    const auto section = forward.section<T>(operands.inputs, index);
    for (int k = 0; k < 3; ++k) {
      if (operands.input_gradients[k] == nullptr) continue;
      double total = 0;
      for (int i = 0; i < 6; ++i) {
        const double gradient = operands.section_gradients.as<double>()[6 * index + i];
        total += chain(gradient, section[i].slopes[k]);
      }
      store_as(operands.input_gradients[k], forward.dtypes[k], index, total);
    }
  }

  static const char* name() { return "biquad_backward"; }
  void cpu(const Operands& operands) const;
  void cuda(const Operands& operands, Stream stream) const;
};

}  // namespace reel::detail
