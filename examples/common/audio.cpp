#include "common/audio.h"

#include <sndfile.h>

#include <regex>

namespace {

using File = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

[[noreturn]] void reject(const std::filesystem::path& path, const std::string& cause) {
  throw std::runtime_error(path.string() + ": " + cause);
}

// libsndfile quietly shortens a cut-off file to what is there, and says so only in its log.
bool promises_more_than_it_holds(SNDFILE* file, const SF_INFO& info) {
  std::string log(16384, '\0');
  sf_command(file, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size()));
  std::smatch match;
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_RF64) {
    // Its frame count is often wrong in whole files, so the size of the data decides.
    return std::regex_search(log, match,
                             std::regex(R"(Data size +: (\d+)[^]*?Block Align +: (\d+))")) &&
           std::stod(match[1]) >= static_cast<double>(info.frames + 1) * std::stod(match[2]);
  }
  if (!std::regex_search(
          log, match, std::regex(R"((?:data|SSND|riff|Data Size) *: (\d+) \(should be (\d+)\))"))) {
    return false;
  }
  // A recorder that writes to a pipe cannot know the length, and states one near the largest.
  const double stated = std::stod(match[1]);
  const bool is_placeholder =
      std::abs(stated - 0x1p31) <= 0x1p13 || std::abs(stated - 0x1p32) <= 0x1p13;
  return stated > std::stod(match[2]) && !is_placeholder;
}

}  // namespace

Audio read_audio(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) reject(path, "no such file");
  if (std::filesystem::is_directory(path)) reject(path, "this is a folder, not an audio file");
  if (std::filesystem::is_regular_file(path) && std::filesystem::is_empty(path))
    reject(path, "the file is empty");
  SF_INFO info{};
  const File file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (!file)
    reject(path, std::string("not audio, or truncated in its header: ") + sf_strerror(nullptr));

  constexpr int64_t kBlockFrames = 65536;
  std::vector<float> interleaved;
  int64_t frames = 0;
  for (int64_t count = 1; count > 0; frames += count) {
    interleaved.resize((frames + kBlockFrames) * info.channels);
    count = sf_readf_float(file.get(), interleaved.data() + frames * info.channels, kBlockFrames);
  }
  interleaved.resize(frames * info.channels);
  // An MPEG file's length is only an estimate.
  const bool states_length = info.seekable != 0 && info.frames != SF_COUNT_MAX &&
                             (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (promises_more_than_it_holds(file.get(), info) || (states_length && frames < info.frames)) {
    reject(path, "the file is truncated: it ends after " + std::to_string(frames) +
                     " frames, short of what its header states");
  }
  if (frames == 0) reject(path, "the file is empty: it holds no samples");

  const auto samples =
      reel::clone(reel::transpose(reel::tensor(interleaved, {frames, info.channels}), 0, 1));
  if (!reel::min(reel::isfinite(samples)).item<bool>())
    reject(path, "some samples are NaN or infinite");
  return {samples, info.samplerate};
}

void write_wav(const std::filesystem::path& path, const Audio& audio) {
  SF_INFO info{};
  info.samplerate = audio.sample_rate;
  info.channels = static_cast<int>(audio.channels());
  info.format = SF_FORMAT_WAV | SF_FORMAT_FLOAT;
  const File file(sf_open(path.c_str(), SFM_WRITE, &info), sf_close);
  if (!file) reject(path, std::string("cannot write: ") + sf_strerror(nullptr));
  const auto interleaved = reel::transpose(audio.samples, 0, 1).to_vector<float>();
  if (sf_writef_float(file.get(), interleaved.data(), audio.frames()) != audio.frames()) {
    reject(path, std::string("cannot write: ") + sf_strerror(file.get()));
  }
}
