#include <numbers>

#include "tests/support/op_record.h"

namespace reel::test {
namespace {

// x is [R, T], and its ends repeat.
Number lagrange_at(const Array& x, int64_t row, Real place, int64_t taps) {
  const int64_t first = whole(std::floor(place)) + 1 - taps / 2;
  Number total = 0;
  for (int64_t own = first; own < first + taps; ++own) {
    Number term = x({row, std::clamp<int64_t>(own, 0, x.shape[1] - 1)});
    for (int64_t other = first; other < first + taps; ++other) {
      if (other != own) term *= (place - other) / (own - other);
    }
    total += term;
  }
  return total;
}

OpRecord stretching(const char* name, int64_t length, InterpolateOptions options) {
  return {name,
          [=](const Tensors& in) { return interpolate(in[0], length, options); },
          [=](const Arrays& in) {
            const int64_t size = in[0].shape[1];
            return Array({in[0].shape[0], length}, [&](const Index& i) {
              if (options.interpolation == Interpolation::Nearest)
                return in[0]({i[0], i[1] * size / length});
              const Real place = options.align_corners ? Real(i[1]) * (size - 1) / (length - 1)
                                                       : (i[1] + 0.5_r) * size / length - 0.5_r;
              return lagrange_at(in[0], i[0], place,
                                 options.interpolation == Interpolation::Cubic ? 4 : 2);
            });
          },
          {{{{2, 7}}},
           {{{3, 4}}},
           {{{1, 9}}},
           {{{2, 5}, Input::kComplex}},
           {{{1, 100}}},
           {{{2, 1}}},
           {{{3, 2}}},
           {{{0, 3}}}},
          {{{{{2, 0}}}, "samples from x [2, 0]"}}};
}

// A sum over the windowed sinc at each place where a result stands.
OpRecord resampling(int64_t up, int64_t down) {
  const int64_t lobe = std::max(up, down), reach = 10 * lobe;
  const auto tap = [=](int64_t i) -> Real {
    if (std::abs(i) > reach) return 0;
    const Real angle = std::numbers::pi_v<Real> * i / lobe;
    return (i == 0 ? 1 : std::sin(angle) / angle) *
           bessel_i0(5 * std::sqrt(1 - Real(i) * i / reach / reach));
  };
  return {"resample_" + std::to_string(up) + "_" + std::to_string(down),
          [=](const Tensors& in) { return resample(in[0], 2 * up, 2 * down); },
          [=](const Arrays& in) {
            const int64_t length = in[0].shape[1];
            Real gain = 0;
            for (int64_t i = -reach; i <= reach; ++i) gain += tap(i) / up;
            return Array({in[0].shape[0], (length * up + down - 1) / down}, [&](const Index& i) {
              Number total = 0;
              for (int64_t t = 0; t < length; ++t)
                total += in[0]({i[0], t}) * tap(i[1] * down - t * up);
              return total / gain;
            });
          },
          {{{{2, 61}}}, {{{1, 2}, Input::kComplex}}, {{{2, 0}}}}};
}

}  // namespace

OpRecords resampling_records() {
  return {{"overlap_add",
           [](const Tensors& in) { return overlap_add(in[0], 3); },
           [](const Arrays& in) {
             const Index& shape = in[0].shape;
             return Array({shape[0], (shape[1] - 1) * 3 + shape[2]}, [&](const Index& i) {
               Number total = 0;
               for (int64_t f = 0; f < shape[1] && 3 * f <= i[1]; ++f) {
                 if (i[1] - 3 * f < shape[2]) total += in[0]({i[0], f, i[1] - 3 * f});
               }
               return total;
             });
           },
           {{{{2, 5, 8}}}, {{{1, 90, 2}, Input::kComplex}}, {{{0, 2, 3}}}},
           {{{{{5}}}, "frames must have shape [..., F, size]"}}},
          stretching("interpolate_nearest", 36, {Interpolation::Nearest}),
          stretching("interpolate_linear", 36, {}),
          stretching("interpolate_aligned", 25, {.align_corners = true}),
          stretching("interpolate_cubic", 36, {Interpolation::Cubic}),
          resampling(3, 2),
          resampling(1, 4),
          resampling(5, 1)};
}

}  // namespace reel::test
