// The file is encoded in memory, and then replaces the old one in one step.
#include <reel/audio.h>
#include <reel/autograd/tape.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reductions.h>
#include <reel/ops/views.h>
#include <sndfile.h>

#include <map>

#include "ops/io/file.h"

namespace reel {

using namespace detail;

namespace {

constexpr const char* kOp = "save_audio";

int format_of(const std::filesystem::path& path, int64_t samples) {
  // A plain WAV or AIFF file states its size in 32 bits.
  const bool is_huge = samples >= (1 << 30) - (1 << 16);
  constexpr int kAiff = SF_FORMAT_AIFF | SF_FORMAT_FLOAT;
  const std::map<std::string, int> formats{
      {".wav", (is_huge ? SF_FORMAT_RF64 : SF_FORMAT_WAV) | SF_FORMAT_FLOAT},
      {".w64", SF_FORMAT_W64 | SF_FORMAT_FLOAT},
      {".rf64", SF_FORMAT_RF64 | SF_FORMAT_FLOAT},
      {".aif", kAiff},
      {".aiff", kAiff},
      {".aifc", kAiff},
      {".caf", SF_FORMAT_CAF | SF_FORMAT_FLOAT},
      {".au", SF_FORMAT_AU | SF_FORMAT_FLOAT},
      {".flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_24},
      {".ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},
      {".opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
      {".mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III}};
  std::string extension = path.extension().string(), known;
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const auto& [name, format] : formats) known += ' ' + name;
  if (!formats.contains(extension))
    fail(kOp, "cannot write ", path, ": its extension must be one of", known);
  if (is_huge && formats.at(extension) == kAiff)
    fail(kOp, "cannot write ", path, ": AIFF holds less than 4 GiB");
  return formats.at(extension);
}

// What libsndfile writes to.
struct Memory {
  std::string bytes;
  sf_count_t position = 0;

  static Memory& of(void* memory) { return *static_cast<Memory*>(memory); }
  static sf_count_t length(void* memory) { return std::ssize(of(memory).bytes); }
  static sf_count_t tell(void* memory) { return of(memory).position; }
  static sf_count_t seek(sf_count_t offset, int whence, void* memory) {
    return of(memory).position = offset + (whence == SEEK_SET   ? 0
                                           : whence == SEEK_CUR ? tell(memory)
                                                                : length(memory));
  }
  static sf_count_t write(const void* data, sf_count_t count, void* memory) try {
    auto& [bytes, position] = of(memory);
    if (position + count > length(memory)) bytes.resize(position + count);
    std::copy_n(static_cast<const char*>(data), count, bytes.begin() + position);
    position += count;
    return count;
  } catch (const std::bad_alloc&) {
    return 0;
  }
};

void check_encodable(const std::filesystem::path& path, const Tensor& samples, int format) {
  if ((format & SF_FORMAT_SUBMASK) == SF_FORMAT_FLOAT) return;
  if (samples.numel() == 0)
    fail(kOp, "cannot write ", path, ": there are no samples, which this format needs");
  const auto peak = max(abs(samples)).item<double>();
  if (!is_finite(peak)) fail(kOp, "cannot write ", path, ": some samples are NaN or infinite");
  if (peak > 1 && (format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_24)
    fail(kOp, "cannot write ", path, ": its peak of ", peak,
         " would clip. Scale it to 1, or write a .wav file");
}

}  // namespace

void save_audio(const std::filesystem::path& path, const Audio& audio) {
  require_defined(kOp, "samples", audio.samples);
  const Shape& shape = audio.samples.shape();
  constexpr int64_t kMostChannels = 1024;
  const int64_t channels = shape.size() == 2 ? shape[0] : 1;
  if (shape.empty() || shape.size() > 2 || channels < 1 || channels > kMostChannels ||
      is_complex(audio.samples.dtype()))
    fail(kOp, "samples must be real, of shape [channels, T] with 1 to 1024 channels, got ",
         audio.samples.dtype(), " of shape ", shape);
  if (audio.sample_rate < 1) fail(kOp, "the sample rate must be positive, got ", audio.sample_rate);
  SF_INFO info{
      0, audio.sample_rate, static_cast<int>(channels), format_of(path, audio.samples.numel()), 0,
      0};
  const NoGrad untaped;
  const int64_t frames = shape[-1];
  const Tensor interleaved =
      cast(ready_to_save(kOp, transpose(reshape(audio.samples, {channels, frames}), 0, 1)),
           DType::Float32);
  check_encodable(path, interleaved, info.format);

  Memory memory;
  SF_VIRTUAL_IO calls{Memory::length, Memory::seek, nullptr, Memory::write, Memory::tell};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(
      sf_open_virtual(&calls, SFM_WRITE, &info, &memory), sf_close);
  const auto refuse = [&](const char* cause) {
    fail(kOp, "cannot write ", channels, " channels at ", audio.sample_rate, " Hz to ", path, ": ",
         cause);
  };
  if (!file) refuse(sf_strerror(nullptr));
  // The peak's chunk holds the time of day. With clipping on, full scale is that of reading.
  sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  // The header is now shorter, and what is left of the first would count as samples.
  memory.bytes.resize(memory.position);
  sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  constexpr int64_t kBlock = 4096;  // The Vorbis encoder keeps a whole block on the stack.
  const auto* samples = reinterpret_cast<const float*>(bytes_of(interleaved).data());
  for (int64_t done = 0; done < frames; done += kBlock) {
    const int64_t count = std::min(kBlock, frames - done);
    if (sf_writef_float(file.get(), samples + done * channels, count) != count)
      refuse(sf_strerror(file.get()));
  }
  if (const int error = sf_close(file.release())) refuse(sf_error_number(error));
  replace_file(kOp, path, std::array{std::string_view(memory.bytes)});
}

}  // namespace reel
