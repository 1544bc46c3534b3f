// What the file formats share: careful reading, atomic writing, and the element types on disk.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <string_view>

#include "ops/arguments.h"

namespace reel::detail {

struct StoredType {
  char kind;  ///< NumPy's b, i, u, f or c; B for bfloat16
  int bytes;
  bool is_swapped = false;  ///< in the other byte order than this machine's
};
bool is_loadable(StoredType type);

class InputFile {
 public:
  InputFile(const char* op, const std::filesystem::path& path);

  int64_t remaining() const { return remaining_; }
  /// Each checks the file's size before it allocates.
  std::string take_text(uint64_t bytes, const char* what);
  uint64_t take_little_endian(int bytes, const char* what);
  Tensor take_tensor(const Shape& shape, StoredType type);

  /// Throws unless a tensor can have these sizes.
  Shape checked_shape(const std::vector<uint64_t>& sizes) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(op_, "cannot read ", path_, ": ", parts...);
  }

 private:
  void require(uint64_t bytes, const std::string& what) const;
  void read(void* destination, int64_t bytes);

  const char* op_;
  std::filesystem::path path_;
  std::ifstream file_;
  int64_t remaining_ = 0;
};

/// Contiguous and on the CPU. Throws inside a recording.
Tensor ready_to_save(const char* op, const Tensor& tensor);
std::string_view bytes_of(const Tensor& dense);
std::string little_endian(uint64_t number, int bytes);

/// A full disk or a kill leaves the old file whole.
void replace_file(const char* op, const std::filesystem::path& path,
                  std::span<const std::string_view> parts);

}  // namespace reel::detail
