// Learns the settings of a flanger: a delay line with feedback, which a sine sweeps.
#include <cstdio>

#include "common/alignment.h"
#include "common/measures.h"
#include "common/program.h"

namespace {

using namespace reel;

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kLongestDelay = 0.02, kSlowest = 0.02, kFastest = 8, kMostSeconds = 20;

struct Arguments {
  std::filesystem::path dry, wet;
  int steps = 400;
};

struct Flanger {
  Tensor rate;   // in hertz
  Tensor sweep;  // [3]: the delay's mean, sine and cosine parts, in samples
  Tensor feedback, dry_gain, wet_gain;

  Tensor operator()(const Tensor& dry, const Tensor& seconds, int sample_rate) const {
    const Tensors parts = unbind(sweep);
    const Tensor phase = kTurn * rate * seconds;
    const Tensor d = parts[0] + parts[1] * sin(phase) + parts[2] * cos(phase);
    const DelayOptions line{std::llround(kLongestDelay * sample_rate) + 1};
    return dry_gain * dry + wet_gain * delay(comb(dry, d, feedback, line), d, line);
  }

  void print(const char* title, int sample_rate) const {
    const std::vector<double> ms = (sweep * 1000 / sample_rate).to_vector<double>();
    const double swing = std::hypot(ms[1], ms[2]);
    std::printf("%-7s rate %.4f Hz, depth %.3f ms, feedback %.3f, delay %.3f ms, mix %.3f\n", title,
                rate.item<double>(), 2 * swing, feedback.item<double>(), ms[0] - swing,
                (wet_gain / dry_gain).item<double>());
  }
};

// For each frame: its time, the lag of the echo in it, and how far to trust that.
struct Track {
  Tensor seconds, lags, trust;
};

Track track_echo(const Tensor& dry, const Tensor& wet, const Tensor& seconds, int sample_rate) {
  const int64_t reach = std::llround(kLongestDelay * sample_rate), hop = reach / 2;
  const auto spectra = [&](const Tensor& x) {
    return rfft(frame(x, 2 * reach, hop) * hann_window(2 * reach, x.options()));
  };
  const Tensor heard = spectra(dry), power = square(abs(heard)), least = 1e-4 * mean(power);
  const Tensor cross = spectra(wet) * conj(heard);
  const Tensor dry_gain = sum(real(cross) / (power + least)) / sum(power / (power + least));
  // With the dry path gone, all frequencies count alike, which sharpens the echo's peak.
  const Tensor rest = cross - dry_gain * power;
  const Tensor echoes = abs(slice(irfft(rest / (abs(rest) + least)), 1, 0, reach));
  return {select(frame(seconds, 2 * reach, hop), 1, reach), cast(argmax(echoes, 1), DType::Float64),
          square(max(echoes, 1))};
}

// The rate and sweep that fit the track best. Frames that lie far from a fit lose their say in it.
std::pair<Tensor, Tensor> best_sweep(const Track& track, const Tensor& rates, double tolerance) {
  const Tensor phase = kTurn * unsqueeze(rates, 1) * track.seconds;
  const Tensor basis = stack({ones_like(phase), sin(phase), cos(phase)}, 1);  // [rates, 3, frames]
  Tensor weights = broadcast_to(track.trust, phase.shape()), sweeps;
  for (const double width : {16, 8, 4, 2, 1, 1}) {
    const Tensor weighted = basis * unsqueeze(weights, 1);
    sweeps = solve(matmul(weighted, transpose(basis, 1, 2)) + 1e-9 * eye(3, basis.options()),
                   sum(weighted * track.lags, 2, true));
    weights =
        track.trust / (1 + square((sum(sweeps * basis, 1) - track.lags) / (width * tolerance)));
  }
  const auto best = argmax(sum(weights, 1)).item<int64_t>();
  return {select(rates, 0, best), squeeze(select(sweeps, 0, best), 1)};
}

// A waveform's error has a valley at every period of the signal, so the sweep must start close.
std::pair<Tensor, Tensor> first_guess(const Track& track, double span, int sample_rate) {
  const double step = 1 / (8 * span), tolerance = 1e-4 * sample_rate;
  const Options wide = track.lags.options();
  const Tensor rough = best_sweep(track, arange(kSlowest, kFastest, step, wide), tolerance).first;
  return best_sweep(track, rough + linspace(-step, step, 65, wide), tolerance);
}

Tensor seconds_from_middle(const Tensor& x, int sample_rate) {
  return (arange(x.numel(), {DType::Float64, x.device()}) - x.numel() / 2) / sample_rate;
}

Recordings test_signal() {
  constexpr int kRate = 16000;
  const Flanger hidden{tensor({0.7}), tensor({56.0, 12.0, -16.0}), tensor({0.55}), tensor({0.6}),
                       tensor({0.45})};
  hidden.print("hidden", kRate);
  const Tensor dry = ema(randn({1, 4 * kRate}), 0.7) * 0.3;
  const Tensor wet = cast(hidden(dry, seconds_from_middle(dry, kRate), kRate), DType::Float32);
  return {{dry, kRate}, {wet + 1e-4 * randn_like(wet), kRate}};
}

void fit(const Arguments& arguments) {
  const Recordings recordings =
      arguments.dry.empty() ? test_signal() : read_recordings(arguments.dry, arguments.wet);
  const int sample_rate = recordings.input.sample_rate;
  Alignment alignment = find_alignment(recordings);
  // The echo pulls a little at the dry path's delay.
  if (std::abs(std::remainder(alignment.delay.samples, 1)) < 0.1)
    alignment.delay.samples = std::round(alignment.delay.samples);
  print_alignment(alignment, sample_rate);
  const AlignedPair pair = align(recordings, alignment);
  if (sample_rate < 1000 || pair.last - pair.first < sample_rate / 2)
    throw std::runtime_error("the recordings must share half a second, at 1,000 Hz or more");
  // Stereo flangers sweep each channel differently, so only the loudest is fitted.
  const auto channel = argmax(var(pair.target, 1)).item<int64_t>();
  const int64_t frames =
      std::min<int64_t>(pair.last - pair.first, std::llround(kMostSeconds * sample_rate));
  const int64_t start = loudest_start(pair.compared(pair.target), frames);
  const auto excerpt = [&](const Tensor& x) {
    const Tensor part = slice(select(pair.compared(x), 0, channel), 0, start, start + frames);
    return to((part - mean(part)) / sqrt(var(pair.input)), Device::best());
  };
  const Tensor dry = excerpt(pair.input), wet = excerpt(pair.target);
  const Tensor seconds = seconds_from_middle(dry, sample_rate);
  const double span = static_cast<double>(frames) / sample_rate;
  const auto guess = first_guess(track_echo(dry, wet, seconds, sample_rate), span, sample_rate);

  const auto number = [&](double value) { return parameter(full({}, value, dry.options())); };
  const double level = sqrt(var(wet) / var(dry)).item<double>();
  const Flanger model{parameter(guess.first), parameter(guess.second), number(0), number(level / 2),
                      number(0)};
  // Each rate moves the delay, or the output, by a like amount.
  const double lag_step = 1e-5 * sample_rate,
               swing = max(abs(slice(guess.second, 0, 1, 3))).item<double>() + 1;
  const std::vector<ParameterGroup<AdamOptions>> groups{
      {{model.sweep}, {.lr = lag_step}},
      {{model.rate}, {.lr = lag_step / (swing * span * kTurn / 2)}},
      {{model.feedback}, {.lr = 0.03}},
      {{model.dry_gain, model.wet_gain}, {.lr = 0.03 * level}}};
  Adam adam(groups);
  // The model starts with an empty line.
  const auto settled = [&](const Tensor& x) { return slice(x, 0, sample_rate / 10, frames); };
  auto step = graphed([&] {
    Tape tape;
    Tensor loss = esr_loss(settled(model(dry, seconds, sample_rate)), settled(wet));
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    assign(model.feedback, clamp(detach(model.feedback), -0.99, 0.99));
    return loss;
  });
  Tensor loss;
  for (int i = 0; i < arguments.steps; ++i) {
    for (int g = 0; g < std::ssize(groups); ++g)
      adam.set_lr(groups[g].options.lr * cosine_schedule(i, arguments.steps), g);
    loss = step();
  }
  model.print("found", sample_rate);
  const double error_db = 10 * std::log10(loss.item<double>());
  std::printf("error %.1f dB\n", error_db);
  const Tensor by_gain_alone = esr_loss(dry * (sum(dry * wet) / sum(square(dry))), wet);
  if (!(loss < 0.1 * by_gain_alone).item<bool>()) {
    std::cerr << "warning: this fit is not much better than a plain gain. The model is one sine "
                 "sweep of up to 20 ms and 8 Hz.\n";
  }
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"DRY", arguments.dry, "The recording before the flanger"},
                  {"WET", arguments.wet, "The recording after it"});
  line.allow_number("--steps", arguments.steps, "Training steps", 1, 10000000);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(
      argc, argv, "Learns the flanger that turns DRY into WET. With no files, uses a test signal.",
      declare, fit);
}
