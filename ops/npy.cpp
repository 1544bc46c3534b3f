#include <fcntl.h>
#include <reel/ops/files.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <system_error>

#include "core/recorder.h"
#include "ops/common.h"

namespace reel {

using namespace detail;

namespace {

// Writes beside the file and renames, so that a full disk or a kill leaves the old one whole.
void replace_file(const char* op, const std::filesystem::path& path,
                  std::initializer_list<std::string_view> parts) {
  static std::atomic<int> serial = 0;
  std::error_code ignored;
  // A link is followed, so that it stays a link.
  const auto target = std::filesystem::is_symlink(path, ignored)
                          ? std::filesystem::weakly_canonical(path, ignored)
                          : path;
  if (std::filesystem::exists(target, ignored) &&
      !std::filesystem::is_regular_file(target, ignored)) {
    fail(op, "cannot write ", path, ": it is not a regular file");
  }
  const auto temporary = target.parent_path() / join(".reel-", getpid(), '-', ++serial, ".partial");
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  int error = file < 0 ? errno : 0;
  for (std::string_view part : parts) {
    while (error == 0 && !part.empty()) {
      const ssize_t written = ::write(file, part.data(), part.size());
      if (written >= 0) part.remove_prefix(written);
      if (written < 0 && errno != EINTR) error = errno;
    }
  }
  if (error == 0 && fsync(file) != 0) error = errno;
  if (file >= 0 && close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), target.c_str()) != 0) error = errno;
  if (error == 0) return;
  if (file >= 0) unlink(temporary.c_str());
  fail(op, "cannot write ", path, ": ", std::generic_category().message(error));
}

std::string npy_header(const Tensor& tensor) {
  constexpr const char* kCodes[] = {"b1", "i4", "i8", "f4", "f8", "c8", "c16"};
  constexpr size_t kPreamble = 10, kAlignment = 64;
  const char order = tensor.dtype() == DType::Bool                ? '|'
                     : std::endian::native == std::endian::little ? '<'
                                                                  : '>';
  std::string text = join("{'descr': '", order, kCodes[static_cast<int>(tensor.dtype())],
                          "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : tensor.shape()) text += std::to_string(size) + ", ";
  text += "), }";
  text.append(kAlignment - 1 - (kPreamble + text.size()) % kAlignment, ' ') += '\n';
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(text.size() & 255) +
         static_cast<char>(text.size() >> 8) + text;
}

}  // namespace

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  refuse_while_recording("save_npy", "save a tensor",
                         "Return the tensor and save it after the call");
  const Tensor dense = tensor.device().is_cuda() ? transfer(tensor, Device::cpu()) : packed(tensor);
  const View& view = view_of(dense);
  const std::string_view values(view.storage->data + view.byte_offset,
                                view.numel * size_of(view.dtype));
  replace_file("save_npy", path, {npy_header(dense), values});
}

}  // namespace reel
