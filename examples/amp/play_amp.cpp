// Streams a recording through an amplifier model, block by block as an audio callback would.
#include <chrono>
#include <cstdio>
#include <numeric>

#include "common/program.h"
#include "common/recordings.h"
#include "nam_file.h"

namespace {

struct Arguments {
  std::filesystem::path model, input, output;
  int64_t block = 64;
};

void play(const Arguments& arguments) {
  const NamModel model = read_nam(arguments.model);
  const Audio given = read_recording(arguments.input);
  const Audio audio{reel::resample(given.samples, model.sample_rate, given.sample_rate),
                    model.sample_rate};
  if (given.sample_rate != model.sample_rate)
    std::printf("resampled from %d Hz to the model's %d Hz, and back\n", given.sample_rate,
                model.sample_rate);
  const int64_t channels = channels_of(audio), frames = frames_of(audio);
  reel::Processor processor(model.streaming(channels), {channels, arguments.block});

  std::vector<float*> rows(channels);
  std::vector<double> seconds;
  for (int64_t done = 0; done < frames; done += arguments.block) {
    for (int64_t c = 0; c < channels; ++c)
      rows[c] = audio.samples.data<float>() + c * frames + done;
    const auto start = std::chrono::steady_clock::now();
    processor.process(rows.data(), rows.data(), std::min(arguments.block, frames - done));
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  processor.throw_any_error();
  const auto played = reel::resample(audio.samples, given.sample_rate, model.sample_rate);
  reel::save_audio(arguments.output,
                   {reel::slice(played, 1, 0, frames_of(given)), given.sample_rate});

  std::ranges::sort(seconds);
  std::printf("real-time factor %.1f (seconds of sound for each second of work)\n",
              static_cast<double>(frames) / audio.sample_rate /
                  std::accumulate(seconds.begin(), seconds.end(), 0.0));
  std::printf("a block lasts %.0f us; the median took %.1f us and the worst %.1f us\n",
              1e6 * static_cast<double>(arguments.block) / audio.sample_rate,
              1e6 * seconds[seconds.size() / 2], 1e6 * seconds.back());
}

void declare(CommandLine& line, Arguments& arguments) {
  line.require({"MODEL", arguments.model, "A .nam file with a WaveNet or an LSTM"});
  line.require({"IN", arguments.input, "The dry recording"});
  line.require({"OUT", arguments.output, "The file to write"});
  line.allow_number("--block", arguments.block, "Frames in each call", 1, 65536);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv, "Plays IN through an amplifier model, into OUT.", declare, play);
}
