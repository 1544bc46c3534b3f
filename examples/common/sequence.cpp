#include "common/sequence.h"

#include <algorithm>
#include <bit>
#include <fstream>
#include <regex>

namespace {

std::string shell_quoted(const std::string& text) {
  return "'" + std::regex_replace(text, std::regex("'"), R"('\'')") + "'";
}

}  // namespace

void refuse_csv(const std::filesystem::path& path) {
  if (!std::regex_match(path.extension().string(), std::regex(R"(\.[ct]sv)", std::regex::icase)))
    return;
  std::string line;
  if (!std::getline(std::ifstream(path), line)) return;
  const bool has_header = std::ranges::any_of(line, [](unsigned char c) {
    return c < 128 && std::isalpha(c) != 0 && c != 'e' && c != 'E';
  });
  const auto has = [&](char c) { return line.find(c) != std::string::npos; };
  const std::string delimiter = has(';') ? ";" : has('\t') ? "\\t" : ",";
  const bool is_one_column = delimiter == "," && !has(',');
  throw std::runtime_error(
      path.string() + " is a CSV file, but two .npy files are needed. With NumPy, this " +
      (is_one_column ? "makes one beside it" : "makes them from its first two columns") +
      ":\n  python3 -c \"import sys, numpy as np; d = np.loadtxt(sys.argv[1], delimiter='" +
      delimiter + "', skiprows=" + (has_header ? "1" : "0") + ", encoding='utf-8-sig'" +
      (is_one_column ? "); np.save(sys.argv[1][:-4] + '.npy', d)"
                     : ", usecols=(0, 1)); np.save('input.npy', d[:, 0]); "
                       "np.save('output.npy', d[:, 1])") +
      "\" " + shell_quoted(path.string()));
}

reel::Tensor load_sequence(const std::filesystem::path& path) {
  auto values = reel::squeeze(reel::load_npy(path));
  if (values.shape().size() != 1 || values.numel() < 10 || reel::is_complex(values.dtype()))
    throw std::runtime_error(path.string() + " must hold one real sequence of 10 samples or more");
  values = reel::cast(values, reel::DType::Float32);
  if (!(reel::var(values).item<double>() > 0))
    throw std::runtime_error(path.string() + " is constant, or has a NaN or an infinity");
  return values;
}

// This is FNV-1a, over each value's bytes from the lowest.
int64_t fingerprint_of(const reel::Tensor& values) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const float value : values.to_vector<float>()) {
    for (int shift = 0; shift < 32; shift += 8)
      hash = (hash ^ (std::bit_cast<uint32_t>(value) >> shift & 0xff)) * 0x100000001b3;
  }
  return std::bit_cast<int64_t>(hash);
}
