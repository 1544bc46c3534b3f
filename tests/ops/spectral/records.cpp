#include <numbers>

#include "tests/support/op_record.h"

namespace reel::test {
namespace {

Number turned(Real turns) { return std::polar(1.0_r, 2 * std::numbers::pi_v<Real> * turns); }

// `count` bins of a transform of `size` along an axis.
Array dft(const Array& x, int axis, int64_t size, int64_t count, int sign) {
  std::vector<Number> roots(size);
  for (int64_t i = 0; i < size; ++i) roots[i] = turned(Real(sign * i) / size);
  return Array(with(x.shape, axis, count), [&](Index at) {
    const int64_t bin = at[axis];
    Number total = 0;
    for (at[axis] = 0; at[axis] < std::min(size, x.shape[axis]); ++at[axis])
      total += x(at) * roots[bin * at[axis] % size];
    return sign > 0 ? total / Real(size) : total;
  });
}

Array real_from_half(const Array& half, int axis, int64_t size) {
  const Array whole(with(half.shape, axis, size), [&](const Index& i) {
    const int64_t bin = std::min(i[axis], size - i[axis]);
    const Number value = bin < half.shape[axis] ? half(with(i, axis, bin)) : 0;
    return bin == i[axis] ? value : std::conj(value);
  });
  Array signal = dft(whole, axis, size, size, 1);
  for (Number& value : signal.values) value = value.real();
  return signal;
}

constexpr int64_t kSize = 10, kHop = 3;

// For x [B, T], and a window of kSize - 2 samples.
Array stft_reference(const Array& window, const Array& x) {
  const int64_t length = x.shape[1];
  const Array frames({x.shape[0], kSize, length / kHop + 1}, [&](const Index& i) {
    const int64_t t = std::abs(i[2] * kHop + i[1] - kSize / 2);
    return i[1] == 0 || i[1] == kSize - 1
               ? 0
               : window({i[1] - 1}) * x({i[0], std::min(t, 2 * length - 2 - t)});
  });
  return dft(frames, 1, kSize, kSize / 2 + 1, -1);
}

Array istft_reference(const Array& window, const Array& spectra) {
  const Array frames = real_from_half(spectra, 1, kSize);
  return Array({frames.shape[0], (frames.shape[2] - 1) * kHop}, [&](const Index& i) {
    Number total = 0, weight = 0;
    for (int64_t frame = 0; frame < frames.shape[2]; ++frame) {
      const int64_t at = i[1] + kSize / 2 - frame * kHop;
      if (at < 1 || at >= kSize - 1) continue;
      total += window({at - 1}) * frames({i[0], at, frame});
      weight += window({at - 1}) * window({at - 1});
    }
    return total / weight;
  });
}

}  // namespace

OpRecords transform_records() {
  constexpr auto kComplex = Input::kComplex;
  const std::vector<Sample> reals{{{{3, 8}}}, {{{2, 131}}}, {{{1, 90, 3}}},
                                  {{{2, 1}}}, {{{0, 4}}},   {{{70, 6}}}};
  std::vector<Sample> complexes = reals;
  for (Sample& sample : complexes) sample[0].kind = kComplex;
  const Input window{{kSize - 2}, Input::kReal, 0.5, 1};
  OpRecords records{
      {"stft",
       [](const Tensors& in) { return stft(in[1], kSize, {kHop, in[0]}); },
       [](const Arrays& in) { return stft_reference(in[0], in[1]); },
       {{window, {{2, 41}}}},
       {{{{{11}}, {{2, 41}}}, "with 1 to 10 samples"}, {{window, {{2, 0}}}, "too short"}}},
      {"istft",
       [](const Tensors& in) { return istft(in[1], kSize, {kHop, in[0]}); },
       [](const Arrays& in) { return istft_reference(in[0], in[1]); },
       {{window, {{2, 6, 9}, kComplex}}},
       {{{window, {{2, 7, 9}, kComplex}}, "must have shape [..., 6, frames]"}}}};
  for (const int64_t n : {-1, 7, 100}) {
    const std::string suffix = n < 0 ? "" : std::to_string(n);
    const auto size = [n](const Array& x) { return n < 0 ? x.shape[1] : n; };
    records.push_back(
        {"fft" + suffix,
         [n](const Tensors& in) { return fft(in[0], n, 1); },
         [size](const Arrays& in) { return dft(in[0], 1, size(in[0]), size(in[0]), -1); },
         {complexes[0], reals[1], complexes[2], complexes[3], complexes[4]}});
    records.push_back(
        {"ifft" + suffix, [n](const Tensors& in) { return ifft(in[0], n, 1); },
         [size](const Arrays& in) { return dft(in[0], 1, size(in[0]), size(in[0]), 1); },
         complexes});
    records.push_back(
        {"rfft" + suffix,
         [n](const Tensors& in) { return rfft(in[0], n, 1); },
         [size](const Arrays& in) { return dft(in[0], 1, size(in[0]), size(in[0]) / 2 + 1, -1); },
         reals,
         {{complexes[0], "x must be real"}}});
    records.push_back({"irfft" + suffix,
                       [n](const Tensors& in) { return irfft(in[0], n, 1); },
                       [n](const Arrays& in) {
                         return real_from_half(in[0], 1, n < 0 ? 2 * in[0].shape[1] - 2 : n);
                       },
                       {complexes[0], complexes[1], complexes[2], complexes[4], reals[5]}});
  }
  return records;
}

}  // namespace reel::test
