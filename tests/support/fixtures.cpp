#include "tests/support/fixtures.h"

#include <fstream>
#include <random>
#include <sstream>

namespace reel::test {

const std::string& fixture(const std::string& name) {
  static const auto files = [] {
    std::map<std::string, std::string> all;
    const auto add = [&](const char* file, const std::string& hex) {
      for (size_t i = 0; i < hex.size(); i += 2)
        all[file] += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    };
#include "fixtures.inc"
    return all;
  }();
  return files.at(name);
}

ScratchFolder::ScratchFolder() {
  do {
    path_ =
        std::filesystem::temp_directory_path() / ("reel-" + std::to_string(std::random_device()()));
  } while (!std::filesystem::create_directory(path_));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path ScratchFolder::write(const std::string& name,
                                           const std::string& bytes) const {
  std::filesystem::remove(path_ / name);  // truncating it would make some file systems flush
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::string ScratchFolder::read(const std::string& name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path_ / name, std::ios::binary).rdbuf();
  return bytes.str();
}

NamedTensors fixture_tensors(const std::string& name, Device device) {
  return load_safetensors(ScratchFolder().write(name, fixture(name)), device);
}

}  // namespace reel::test
