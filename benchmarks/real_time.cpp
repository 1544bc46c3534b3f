// Steps that play through a Processor on one thread. Each block is timed, since the worst one is
// what makes a click.
#include "real_time.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cmath>

#include "butterworth.h"
#include "examples/amp/network.h"
#include "models.h"
#include "workloads.h"

namespace {

using namespace reel;
using Play = std::function<void(const float* const* in, float* const* out, int64_t frames)>;

Play through_processor(const std::function<Tensor(const Tensor&)>& step, int64_t channels) {
  const auto processor = std::make_shared<Processor>(step, ProcessorOptions{channels});
  return [processor](auto... arguments) { processor->process(arguments...); };
}

template <auto shapes>
Play amp() {
  return through_processor(streaming(Amp(shapes(), Device::cpu()), 1), 1);
}

Play eq() {
  const Tensor sos = tensor(butterworth_sections(8, 0.2), {4, 6}),
               state = zeros({4, 2, 2}, {DType::Float64});
  return through_processor(
      [=](const Tensor& x) {
        const Filtered result = sosfilt(sos, x, state);
        assign(state, result.state);
        return result.y;
      },
      2);
}

// What one would write by hand.
Play scalar_eq() {
  return [sos = butterworth_sections(8, 0.2), states = std::array<std::array<double, 8>, 2>{}](
             const float* const* in, float* const* out, int64_t frames) mutable {
    for (int channel = 0; channel < 2; ++channel) {
      std::array<double, 8> z = states[channel];
      for (int64_t t = 0; t < frames; ++t) {
        double x = in[channel][t];
        for (size_t s = 0; s < 4; ++s) {
          const double *c = &sos[6 * s], y = c[0] * x + z[2 * s];
          z[2 * s] = c[1] * x - c[4] * y + z[2 * s + 1];
          z[2 * s + 1] = c[2] * x - c[5] * y;
          x = y;
        }
        out[channel][t] = static_cast<float>(x);
      }
      states[channel] = z;
    }
  };
}

constexpr float kCutoff = 0.27f, kResonance = 2;

Play ladder() {
  Tensors state(8);
  for (Tensor& each : state) each = zeros({1});
  return through_processor(
      [=, g = full({}, kCutoff), r = full({}, kResonance)](const Tensor& x) {
        const Scanned result = moog_ladder(x, g, r, state);
        for (size_t i = 0; i < state.size(); ++i) assign(state[i], result.state[i]);
        return result.y[0];
      },
      1);
}

Play scalar_ladder() {
  return [s = std::array<float, 8>{}](const float* const* in, float* const* out,
                                      int64_t frames) mutable {
    for (int64_t t = 0; t < frames; ++t) {
      float below = std::tanh(in[0][t] - kResonance * s[3]);
      for (int i = 0; i < 4; ++i) {
        s[i] += kCutoff * (below - s[4 + i]);
        below = s[4 + i] = std::tanh(s[i]);
      }
      out[0][t] = s[3];
    }
  };
}

void add(const std::string& name, Play (*make)(), int64_t frames, double products = 0) {
  const auto measure = [=](benchmark::State& state) {
    const Play play = make();
    const std::vector<float> noise = (0.1 * randn({frames})).to_vector<float>();
    std::vector<float> left(frames), right(frames);
    const float* const in[] = {noise.data(), noise.data()};
    float* const out[] = {left.data(), right.data()};
    std::vector<double> times;
    times.reserve(state.max_iterations);
    while (state.KeepRunning()) {
      const auto start = std::chrono::steady_clock::now();
      play(in, out, frames);
      times.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
              .count());
    }
    std::ranges::sort(times);
    const double median = times[times.size() / 2];
    state.counters = {{"median_us", median},
                      {"p999_us", times[times.size() * 999 / 1000]},
                      {"worst_us", times.back()}};
    if (products == 0) return;
    const int threads = num_threads();
    set_num_threads(1);
    state.counters["share_of_peak"] =
        arithmetic_microseconds(products * static_cast<double>(frames), false) / median;
    set_num_threads(threads);
  };
  benchmark::RegisterBenchmark((name + "/" + std::to_string(frames)).c_str(), measure)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

void add_real_time_benchmarks() {
  constexpr double kAmpProducts = 11712, kStandardProducts = 13256;  // for each sample
  for (const int64_t frames : {64, 1, 441, 512})
    add("play_amp", amp<a2_standard>, frames, kAmpProducts);
  add("play_amp_standard", amp<a1_standard>, 64, kStandardProducts);
  for (const int64_t frames : {64, 512}) {
    add("play_eq", eq, frames);
    add("play_eq_scalar_loop", scalar_eq, frames);
  }
  add("play_ladder", ladder, 64);
  add("play_ladder_scalar_loop", scalar_ladder, 64);
}
