#pragma once

#include <filesystem>
#include <fstream>

/// After any failure, an existing file is whole.
inline void save_text(const std::filesystem::path& path, const std::string& text) {
  const std::filesystem::path draft = std::filesystem::path(path) += ".part";
  std::ofstream file(draft, std::ios::binary);
  file << text;
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return;
  std::filesystem::remove(draft, error);
  throw std::runtime_error(path.string() + ": cannot write");
}
