#include <reel/audio.h>

#include "tests/support/fixtures.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

// A different tone in each channel.
Tensor tones(int64_t channels, int64_t length) {
  return 0.5 *
         sin(cast(arange(length) * unsqueeze(arange(channels) + 1, 1), DType::Float32) * 0.03);
}

// These names, less those that this libsndfile has no codec for.
std::vector<const char*> writable(std::vector<const char*> names) {
#ifdef REEL_TEST_WITHOUT_CODECS
  std::erase_if(names, [](std::string_view name) {
    return name.ends_with("flac") || name.ends_with("ogg") || name.ends_with("opus") ||
           name.ends_with("mp3");
  });
#endif
  return names;
}

TEST(AudioFiles, ComeBackAsTheyWereSaved) {
  const ScratchFolder folder;
  const auto through = [&](const char* name, const Tensor& samples) {
    save_audio(folder / name, {samples, 48000});
    const Audio audio = load_audio(folder / name);
    EXPECT_EQ(audio.sample_rate, 48000);
    return audio.samples;
  };
  const Tensor loud = tones(3, 70001) * 5, stereo = tones(2, 24000);
  for (const char* name : {"a.wav", "b.WAV", "a.w64", "a.rf64", "a.aiff", "a.caf", "a.au"})
    EXPECT_TRUE(identical(through(name, loud), loud)) << name;
  for (const char* name : writable({"a.flac"}))
    EXPECT_TRUE(close(through(name, stereo), stereo, 0x1p-22));
  for (const char* name : writable({"a.ogg", "a.opus", "a.mp3"}))
    EXPECT_LT(esr_loss(through(name, stereo), stereo).item<double>(), 0.01) << name;
  EXPECT_TRUE(holds(through("mono.wav", parameter(tensor({0.25, -1.0}))), {0.25, -1}));
  EXPECT_EQ(through("empty.wav", zeros({2, 0})).shape(), (Shape{2, 0}));
}

TEST(AudioFiles, AreReadAsOtherProgramsWriteThem) {
  using namespace std::string_literals;
  // Big-endian 16-bit stereo at 8 kHz, with a chunk of metadata and a misleading name.
  const std::string bytes =
      "RIFX\0\0\0\x38WAVEfmt \0\0\0\x10\0\1\0\2\0\0\x1f\x40\0\0\x7d\0\0\4\0\x10"
      "JUNK\0\0\0\4notedata\0\0\0\x08\x40\0\x80\0\xe0\0\0\0"s;
  const Audio audio = load_audio(ScratchFolder().write("take.mp3", bytes));
  EXPECT_EQ(audio.sample_rate, 8000);
  EXPECT_TRUE(identical(audio.samples, tensor({0.5F, -0.25F, -1.0F, 0.0F}, {2, 2})));
}

TEST(AudioFiles, ThatAreCutOffAreRefused) {
  const ScratchFolder folder;
  manual_seed(0);
  for (const char* name : writable(
           {"a.wav", "a.w64", "a.rf64", "a.aiff", "a.caf", "a.au", "a.flac", "a.ogg", "a.opus"})) {
    SCOPED_TRACE(name);
    save_audio(folder / name, {rand({2, 96000}) - 0.5, 48000});
    const std::string bytes = folder.read(name);
    for (const size_t kept : {size_t{20}, bytes.size() / 2, bytes.size() - 100})
      EXPECT_ERROR("truncated", load_audio(folder.write(name, bytes.substr(0, kept))));
  }
}

TEST(AudioFiles, ThatAreNoAudioAreRefusedWithTheCause) {
  const ScratchFolder folder;
  EXPECT_ERROR("no such file", load_audio(folder / "absent.wav"));
  EXPECT_ERROR("it is a folder", load_audio(folder / "."));
  EXPECT_ERROR("the file is empty", load_audio(folder.write("a.wav", "")));
  EXPECT_ERROR("it is not audio", load_audio(folder.write("a.wav", "Only some words stand here.")));
}

TEST(AudioFiles, StayWholeWhenSavingFails) {
  const ScratchFolder folder;
  const auto path = folder.write("old.flac", "old");
  EXPECT_ERROR("would clip", save_audio(path, {tones(1, 99) * 3, 8000}));
  EXPECT_ERROR("NaN or infinite", save_audio(path, {tones(1, 99) * NAN, 8000}));
  EXPECT_ERROR("cannot write 9 channels", save_audio(path, {tones(9, 99), 8000}));
  EXPECT_ERROR("sample rate must be positive", save_audio(path, {tones(1, 99), 0}));
  EXPECT_ERROR("[channels, T]", save_audio(path, {zeros({5000, 2}), 8000}));
  EXPECT_ERROR("extension must be one of", save_audio(folder / "a.txt", {tones(1, 99), 8000}));
  EXPECT_EQ(folder.read("old.flac"), "old");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder / ".")), 1);
}

TEST(AudioFiles, KeepTheirLengthHoweverShort) {
  const ScratchFolder folder;
  for (const char* name : writable({"a.wav", "a.w64", "a.rf64", "a.aiff", "a.aifc", "a.caf", "a.au",
                                    "a.flac", "a.ogg", "a.opus", "a.mp3"})) {
    for (const int64_t channels : {1, 2}) {
      for (const int64_t length : {1, 2, 3, 5, 7}) {
        const Tensor samples = tones(channels, length);
        save_audio(folder / name, {samples, 48000});
        EXPECT_EQ(load_audio(folder / name).samples.shape(), samples.shape()) << name;
      }
    }
  }
}

TEST(AudioFiles, AreJudgedByTheirSamplesWhateverMetadataStandsRoundThem) {
  using namespace std::string_literals;
  const ScratchFolder folder;
  manual_seed(0);
  const Tensor samples = rand({1, 6000}) - 0.5;
  save_audio(folder / "a.wav", {samples, 8000});
  std::string bytes = folder.read("a.wav");
  const std::string comment = "LIST\x78\7\0\0INFOICMT\x6c\7\0\0"s + std::string(1900, 'c');
  bytes.insert(bytes.find("data"), comment);
  const auto load = [&](const std::string& text) {
    return load_audio(folder.write("b.wav", text)).samples;
  };
  const std::string three_comments = comment + comment + comment;
  for (const std::string& tail :
       {""s, three_comments, std::string(5000, '\0'), "ID3" + std::string(5000, '\xff')})
    EXPECT_TRUE(identical(load(bytes + tail), samples));
  EXPECT_ERROR("truncated", load(bytes.substr(0, bytes.size() / 2)));
  EXPECT_TRUE(
      identical(load(bytes.replace(bytes.find("data") + 4, 4, "\xff\xff\xff\xff")), samples));
}

TEST(AudioFiles, ThatWereNeverFinishedAreWholeOrRefused) {
  const ScratchFolder folder;
  manual_seed(0);
  const Tensor samples = rand({1, 6000}) - 0.5;
  for (const char* name : {"a.wav", "a.w64", "a.rf64", "a.aiff", "a.caf", "a.au"}) {
    for (const int64_t stated : {0, 1000}) {
      save_audio(folder / name, {slice(samples, 1, 0, stated), 8000});
      const std::string early = folder.read(name);
      save_audio(folder / name, {samples, 8000});
      const auto path = folder.write(name, early + folder.read(name).substr(early.size()));
      EXPECT_TRUE(throws([&] { load_audio(path); }, "a recorder has crashed") ||
                  identical(load_audio(path).samples, samples))
          << name << ' ' << stated;
    }
  }
}

}  // namespace
}  // namespace reel::test
