// Learns a causal mask over STFT frames that takes noise out of speech, offline or as a stream.
// train() is a whole loop: batches, a schedule, clipping, validation, a checkpoint and a resume.
#include <cstdio>

#include "common/program.h"
#include "common/recordings.h"
#include "common/sequence.h"

namespace {

using reel::Tensor;

constexpr int64_t kFft = 256, kHop = 64, kBins = kFft / 2 + 1, kOverlap = kFft - kHop;
constexpr int64_t kFeatures = 4, kHidden = 8, kTaps = 3, kBatch = 4, kCrop = 96 * kHop,
                  kValidateEvery = 50;

struct Arguments {
  std::filesystem::path training, held_out, out, checkpoint;
  int steps = 600;
  bool quick = false;
};

// What a stream carries from one chunk to the next. Undefined tensors stand for silence.
struct State {
  Tensor samples, floor, features, hidden, sums;
};

Tensor keeping(Tensor& state, const reel::Filtered& result) {
  state = result.state;
  return result.y;
}

// All bands share the network. It sees how far each stands above its own slow average.
struct Denoiser {
  reel::nn::Parameters weights{{.device = reel::Device::best()}};
  Tensor slowness = weights.add("slowness", reel::full({kBins, 1}, 4));
  reel::nn::Conv1d first{weights, "first", kFeatures, kHidden, kTaps},
      second{weights, "second", kHidden, 1, kTaps};
  reel::StftOptions framing{kHop, reel::hann_window(kFft, weights.options())};

  // [B, T] to [B, T], later by kOverlap samples. T is a multiple of kHop.
  Tensor operator()(const Tensor& noisy, State& state) const {
    const auto spectra =
        keeping(state.samples, reel::causal_stft(noisy, kFft, state.samples, framing));
    const auto level = reel::log(reel::abs(spectra) * 0.2 + 1e-3);
    const auto floor = keeping(state.floor, reel::ema(level, reel::sigmoid(slowness), state.floor));
    const auto rise = level - floor;
    const auto nearby = reel::running_mean(rise, 5, {.axis = 1, .window = reel::Window::Centered});
    const auto overall = reel::broadcast_to(reel::mean(rise, 1, true), rise.shape());
    const auto features = reel::reshape(reel::stack({rise, nearby, overall, floor}, 2),
                                        {-1, kFeatures, rise.shape()[2]});
    const auto hidden = reel::relu(keeping(state.features, first(features, state.features)));
    const auto mask = reel::sigmoid(keeping(state.hidden, second(hidden, state.hidden)));
    return keeping(state.sums, reel::causal_istft(spectra * reel::reshape(mask, rise.shape()), kFft,
                                                  state.sums, framing));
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

void train(const Denoiser& model, const Tensor& speech, const std::function<double()>& validate,
           const Arguments& arguments) {
  const int64_t steps = arguments.quick ? 100 : arguments.steps;
  const auto noise = make_noise(16 * kCrop, speech.options());
  reel::Adam adam(model.weights);
  auto step = reel::graphed([&] {
    const auto batch_of = [&](const Tensor& x) {
      const reel::Options whole{reel::DType::Int64, x.device()};
      return reel::crop(x, reel::randint(0, x.numel() - kCrop + 1, {kBatch}, whole), kCrop);
    };
    const auto clean = batch_of(speech), noisy = clean + batch_of(noise);
    reel::Tape tape;
    auto loss = reel::mse_loss(model.run(noisy, kAllAtOnce), clean);
    adam.zero_grad();
    tape.backward(loss);
    reel::clip_grad_norm(model.weights, 1);
    adam.step();
    return loss;
  });

  // The synthetic voice keeps 0, since its last bits depend on the processor.
  const int64_t fingerprint = arguments.training.empty() ? 0 : fingerprint_of(speech);
  int64_t done = 0;
  if (std::filesystem::exists(arguments.checkpoint)) {
    auto extra = reel::load_checkpoint(arguments.checkpoint, model.weights, adam);
    if (!extra.contains("speech") || extra["speech"].item<int64_t>() != fingerprint)
      throw std::runtime_error(arguments.checkpoint.string() +
                               " was made for other speech; name another --checkpoint");
    done = extra["done"].item<int64_t>();
    std::cout << "resumed after " << done << " steps\n";
  }
  while (done < steps) {
    adam.set_lr(0.03 * cosine_schedule(done++, steps));
    const auto loss = step();
    if (done % kValidateEvery != 0 && done < steps) continue;
    if (!arguments.checkpoint.empty()) {
      reel::save_checkpoint(
          arguments.checkpoint, model.weights, adam,
          {{"done", reel::tensor({done})}, {"speech", reel::tensor({fingerprint})}});
    }
    std::cout << "step " << done << ": loss " << loss.item<double>() << ", validation SI-SDR "
              << validate() << " dB\n"
              << std::flush;
  }
}

void denoise(const Arguments& arguments) {
  const auto device = reel::Device::best();
  const bool has_files = !arguments.training.empty();
  const Audio held_out = has_files ? read_recording(arguments.held_out) : make_voice();
  const auto clean = mono(held_out, device),
             noisy = clean + make_noise(clean.numel(), clean.options());
  const Denoiser model;
  const auto validate = [&] {
    const auto start_of = [](const Tensor& x) { return reel::slice(x, 1, 0, 16 * kCrop); };
    return reel::si_sdr(model.run(start_of(noisy), kAllAtOnce), start_of(clean)).item<double>();
  };
  train(model, mono(has_files ? read_recording(arguments.training) : make_voice(), device),
        validate, arguments);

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
  line.allow(
      {"--checkpoint", arguments.checkpoint, "A file to save to, and to resume from if it exists"});
  line.allow_flag("--quick", arguments.quick, "Fewer steps");
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv,
                     "Adds noise at 0 dB to speech, and learns to take it out. With no files, uses "
                     "a synthetic voice.",
                     declare, denoise);
}
