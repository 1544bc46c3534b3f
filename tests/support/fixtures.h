// The files of tests/fixtures. The build embeds them, so that the tests run from any folder.
#pragma once

#include <reel/reel.h>

#include <filesystem>
#include <string>

namespace reel::test {

const std::string& fixture(const std::string& name);

/// A fresh folder, removed with all in it afterwards.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::filesystem::path write(const std::string& name, const std::string& bytes) const;
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

NamedTensors fixture_tensors(const std::string& name, Device device);

}  // namespace reel::test
