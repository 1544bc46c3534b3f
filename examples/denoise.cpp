// Learns a causal mask over STFT frames that takes noise out of speech, offline or as a stream.
#include <cstdio>

#include "common/program.h"
#include "common/recordings.h"

namespace {

using reel::Tensor;

constexpr int64_t kFft = 256, kHop = 64, kBins = kFft / 2 + 1, kOverlap = kFft - kHop;
constexpr int64_t kFeatures = 4, kHidden = 8, kTaps = 3, kBatch = 4, kCrop = 96 * kHop;

struct Arguments {
  std::string training, held_out, out;
  int steps = 600;
  bool quick = false;
};

// What a stream carries from one chunk to the next. Undefined tensors stand for silence.
struct State {
  Tensor samples, floor, features, hidden, spectra;
};

// x with its last `count` steps from before in front, which `past` then holds for the next chunk.
Tensor with_past(const Tensor& x, Tensor& past, int64_t count) {
  auto joined = past.defined() ? reel::concat({past, x}, -1) : reel::pad(x, count, 0);
  past = reel::slice(joined, -1, -count, joined.shape()[-1]);
  return joined;
}

// All bands share the network. It sees how far each stands above its own slow average.
struct Denoiser {
  Tensor window, slowness, first, first_bias, second, second_bias;

  explicit Denoiser(reel::Options options)
      : window(reel::hann_window(kFft, options)),
        slowness(reel::parameter(reel::full({kBins, 1}, 4, options))),
        first(reel::parameter(reel::randn({kHidden, kFeatures, kTaps}, options) * 0.15)),
        first_bias(reel::parameter(reel::zeros({kHidden}, options))),
        second(reel::parameter(reel::randn({1, kHidden, kTaps}, options) * 0.15)),
        second_bias(reel::parameter(reel::zeros({1}, options))) {}

  // [B, T] to [B, T], later by kOverlap samples. T is a multiple of kHop.
  Tensor operator()(const Tensor& noisy, State& state) const {
    const reel::StftOptions framing{.hop_length = kHop, .window = window, .center = false};
    const auto spectra = reel::stft(with_past(noisy, state.samples, kOverlap), kFft, framing);
    const auto level = reel::log(reel::abs(spectra) * 0.2 + 1e-3);
    const auto [floor, last_floor] = reel::ema(level, reel::sigmoid(slowness), state.floor);
    state.floor = last_floor;
    const auto rise = level - floor;
    const auto nearby = reel::running_mean(rise, 5, {.axis = 1, .window = reel::Window::Centered});
    const auto overall = reel::broadcast_to(reel::mean(rise, 1, true), rise.shape());
    const auto features = reel::reshape(reel::stack({rise, nearby, overall, floor}, 2),
                                        {-1, kFeatures, rise.shape()[2]});
    const auto hidden = reel::relu(
        reel::conv1d(with_past(features, state.features, kTaps - 1), first, {first_bias}));
    const auto mask = reel::sigmoid(
        reel::conv1d(with_past(hidden, state.hidden, kTaps - 1), second, {second_bias}));
    const auto masked =
        with_past(spectra * reel::reshape(mask, rise.shape()), state.spectra, kOverlap / kHop);
    return reel::slice(reel::istft(masked, kFft, framing), 1, kOverlap, -kOverlap);
  }

  // In chunks of that many samples, with the delay taken out.
  Tensor run(const Tensor& noisy, int64_t chunk) const {
    const int64_t length = noisy.shape()[1];
    const auto flushed = reel::pad(noisy, 0, kOverlap + (kHop - length % kHop) % kHop);
    State state;
    reel::Tensors parts;
    for (int64_t first_sample = 0; first_sample < flushed.shape()[1]; first_sample += chunk)
      parts.push_back((*this)(reel::slice(flushed, 1, first_sample, first_sample + chunk), state));
    return reel::slice(reel::concat(parts, 1), 1, kOverlap, kOverlap + length);
  }
};

constexpr int64_t kAllAtOnce = int64_t{1} << 40;

Tensor at_unit_power(const Tensor& x) { return x / reel::sqrt(reel::mean(reel::square(x))); }

Tensor make_noise(int64_t length, reel::Options options) {
  return at_unit_power(reel::ema(reel::randn({1, length}, options), 0.3));
}

// Syllables of a few harmonics, at random pitches, with pauses.
Audio make_voice() {
  constexpr int64_t kSyllables = 24, kLength = 3200;
  const auto harmonics = reel::reshape(reel::arange(1, 11), {10, 1, 1});
  const auto phases =
      (0.04 + 0.06 * reel::rand({kSyllables, 1})) * reel::arange(kLength) * harmonics;
  const auto tones = reel::sum(reel::sin(phases) * reel::rand({10, kSyllables, 1}) / harmonics, 0);
  return {reel::reshape(tones * reel::hann_window(kLength) * (reel::rand({kSyllables, 1}) > 0.25),
                        {1, -1}) *
              0.2,
          16000};
}

Tensor mono(const Audio& audio, reel::Device device) {
  const auto samples = reel::to(reel::mean(audio.samples, 0, true), device);
  if (frames_of(audio) < kCrop || reel::max(reel::abs(samples)).item<double>() == 0)
    throw std::runtime_error("a recording is silent, or shorter than " + std::to_string(kCrop) +
                             " samples");
  return at_unit_power(samples);
}

void train(const Denoiser& model, const Tensor& speech, int steps) {
  // A row's crop costs a copy of the row, so a long recording is dealt out among the rows.
  const int64_t length = std::max(speech.numel() / kBatch, std::min(speech.numel(), 16 * kCrop));
  reel::Tensors parts;
  for (int64_t row = 0; row < kBatch; ++row) {
    const int64_t start = (speech.numel() - length) * row / (kBatch - 1);
    parts.push_back(reel::slice(speech, 1, start, start + length));
  }
  const auto rows = reel::concat(parts, 0);
  const auto noise = reel::reshape(make_noise(kBatch * kCrop, speech.options()), {kBatch, kCrop});
  reel::Adam adam({model.slowness, model.first, model.first_bias, model.second, model.second_bias});
  auto step = reel::graphed([&] {
    const auto below = [&](int64_t limit) {
      return reel::randint(0, limit, {kBatch}, {reel::DType::Int64, speech.device()});
    };
    const auto clean = reel::crop(rows, below(length - kCrop + 1), kCrop);
    const auto noisy = clean + reel::roll(noise, below(kCrop));
    reel::Tape tape;
    auto loss = reel::mse_loss(model.run(noisy, kAllAtOnce), clean);
    adam.zero_grad();
    tape.backward(loss);
    adam.step();
    return loss;
  });
  for (int i = 0; i < steps; ++i) {
    adam.set_lr(0.03 * cosine_schedule(i, steps));
    step();
  }
}

void denoise(const Arguments& arguments) {
  const auto device = reel::Device::best();
  const bool has_files = !arguments.training.empty();
  const Audio held_out = has_files ? read_recording(arguments.held_out) : make_voice();
  const auto clean = mono(held_out, device),
             noisy = clean + make_noise(clean.numel(), clean.options());
  const Denoiser model(clean.options());
  train(model, mono(has_files ? read_recording(arguments.training) : make_voice(), device),
        arguments.quick ? 100 : arguments.steps);

  const auto offline = model.run(noisy, kAllAtOnce), streamed = model.run(noisy, 4 * kHop);
  const auto before = reel::si_sdr(noisy, clean).item<double>(),
             after = reel::si_sdr(offline, clean).item<double>();
  std::printf("held-out SI-SDR %.1f dB to %.1f dB, gain %.1f dB\n", before, after, after - before);
  std::printf(
      "streaming differs from offline by %.2g of the peak\n",
      (reel::max(reel::abs(streamed - offline)) / reel::max(reel::abs(offline))).item<double>());
  if (arguments.out.empty()) return;
  const std::filesystem::path out = arguments.out;
  const auto scale = 0.9 / reel::max(reel::abs(noisy));
  std::filesystem::create_directories(out);
  reel::save_audio(out / "noisy.wav", {noisy * scale, held_out.sample_rate});
  reel::save_audio(out / "denoised.wav", {offline * scale, held_out.sample_rate});
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow_pair({"TRAINING", arguments.training, "Clean speech to learn from"},
                  {"HELD_OUT", arguments.held_out, "Other clean speech to test on"});
  line.allow_number("--steps", arguments.steps, "Training steps", 0);
  line.allow({"--out", arguments.out, "A folder for noisy.wav and denoised.wav"});
  line.allow_flag("--quick", arguments.quick, "Fewer steps");
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv,
                     "Adds noise at 0 dB to speech, and learns to take it out. With no files, uses "
                     "a synthetic voice.",
                     declare, denoise);
}
