#include <reel/audio.h>
#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/views.h>
#include <sndfile.h>

#include "audio/damage.h"
#include "core/fail.h"
#include "core/program/recorder.h"

namespace reel {
namespace {

// To libsndfile, a bare "-" would mean the standard input.
SNDFILE* open_to_read(const std::filesystem::path& path, SF_INFO& info) {
#ifdef _WIN32
  return sf_wchar_open(("." / path).c_str(), SFM_READ, &info);
#else
  return sf_open(("." / path).c_str(), SFM_READ, &info);
#endif
}

template <class... Parts>
[[noreturn]] void refuse(const std::filesystem::path& path, const Parts&... cause) {
  detail::fail("load_audio", "cannot read ", path, ": ", cause...);
}

}  // namespace

Audio load_audio(const std::filesystem::path& path, Device device) {
  detail::refuse_while_recording("load_audio", "load a file", "Load it before the call");
  std::error_code error;
  if (!std::filesystem::exists(path, error)) refuse(path, error ? error.message() : "no such file");
  if (std::filesystem::is_directory(path, error)) refuse(path, "it is a folder, not an audio file");
  if (std::filesystem::file_size(path, error) == 0) refuse(path, "the file is empty");
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(open_to_read(path, info), sf_close);
  if (!file)
    refuse(
        path,
        sf_error(nullptr) == SF_ERR_SYSTEM ? "" : "it is not audio, or truncated in its header: ",
        sf_strerror(nullptr));

  // The stated length is not trusted with an allocation.
  const int64_t block = (1 << 16) / info.channels + 1;
  std::vector<float> interleaved;
  int64_t frames = 0;
  for (int64_t count = 1; count > 0; frames += count) {
    interleaved.resize((frames + block) * info.channels);
    count = sf_readf_float(file.get(), interleaved.data() + frames * info.channels, block);
  }
  // An MPEG file's length is only an estimate.
  const bool states_length = info.seekable != 0 && info.frames != SF_COUNT_MAX &&
                             (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  using detail::Damage;
  const Damage damage =
      std::filesystem::is_regular_file(path, error) ? detail::find_damage(path) : Damage::None;
  if (damage == Damage::Truncated || (states_length && frames < info.frames))
    refuse(path, "the file is truncated: it ends after ", frames,
           " frames, short of what it states");
  // libsndfile itself mends some headers that state nothing.
  if (damage == Damage::Unfinished || (damage == Damage::Unstated && frames == 0))
    refuse(path, "its header states ", frames,
           " frames, but more follow, as after a recorder has crashed. Repair the header, or "
           "import the file as raw samples");
  const Tensor samples = from_blob(interleaved.data(), {frames, info.channels});
  return {to(clone(transpose(samples, 0, 1)), device), info.samplerate};
}

}  // namespace reel
