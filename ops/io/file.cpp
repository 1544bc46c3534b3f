#include "ops/io/file.h"

#include <bit>
#include <cerrno>
#include <system_error>

#include "core/platform/system.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"

namespace reel::detail {
namespace {

DType loaded_dtype(StoredType type) {
  switch (type.kind) {
    case 'b': return DType::Bool;
    case 'i': return type.bytes <= 4 ? DType::Int32 : DType::Int64;
    case 'u': return type.bytes < 4 ? DType::Int32 : DType::Int64;
    case 'c': return type.bytes == 8 ? DType::Complex64 : DType::Complex128;
    default: return type.bytes <= 4 ? DType::Float32 : DType::Float64;
  }
}

float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31
                         ? (fraction == 0 ? INFINITY : NAN)
                         : std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1024 : 0)),
                                      std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

// In place, from the end, so that no element is overwritten before it is read.
template <class To, class From, class Convert>
void widen(char* data, int64_t count, Convert convert) {
  for (int64_t i = count; i-- > 0;) {
    From stored;
    std::memcpy(&stored, data + i * sizeof(From), sizeof(From));
    const To value = convert(stored);  // NOLINT(bugprone-signed-char-misuse): these are numbers
    std::memcpy(data + i * sizeof(To), &value, sizeof(To));
  }
}

void widen_stored(char* data, int64_t count, StoredType type) {
  const auto is = [&](char kind, int bytes) { return type.kind == kind && type.bytes == bytes; };
  if (is('b', 1)) widen<bool, uint8_t>(data, count, std::identity());
  if (is('i', 1)) widen<int32_t, int8_t>(data, count, std::identity());
  if (is('i', 2)) widen<int32_t, int16_t>(data, count, std::identity());
  if (is('u', 1)) widen<int32_t, uint8_t>(data, count, std::identity());
  if (is('u', 2)) widen<int32_t, uint16_t>(data, count, std::identity());
  if (is('u', 4)) widen<int64_t, uint32_t>(data, count, std::identity());
  if (is('f', 2)) widen<float, uint16_t>(data, count, from_half);
  if (is('B', 2)) widen<uint32_t, uint16_t>(data, count, [](uint32_t bits) { return bits << 16; });
}

}  // namespace

bool is_loadable(StoredType type) {
  const int bytes = type.bytes;
  switch (type.kind) {
    case 'b': return bytes == 1;
    case 'i':
    case 'u': return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
    case 'f': return bytes == 2 || bytes == 4 || bytes == 8;
    case 'c': return bytes == 8 || bytes == 16;
    default: return false;
  }
}

InputFile::InputFile(const char* op, const std::filesystem::path& path) : op_(op), path_(path) {
  refuse_while_recording(op, "load a file", "Load it before the call");
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    refuse(error ? error.default_error_condition().message() : "it is not a regular file");
  // The size is the opened file's, since a writer may have replaced the one above.
  file_.open(path, std::ios::binary | std::ios::ate);
  remaining_ = file_.tellg();
  if (!file_.seekg(0)) refuse(std::generic_category().message(errno));
}

void InputFile::require(uint64_t bytes, const std::string& what) const {
  if (bytes > static_cast<uint64_t>(remaining_))
    refuse("it is truncated: ", what, " needs ", bytes, " bytes, and ", remaining_, " are left");
}

void InputFile::read(void* destination, int64_t bytes) {
  if (bytes > 0 && !file_.read(static_cast<char*>(destination), bytes))
    refuse(file_.bad() ? std::generic_category().message(errno) : "it is truncated");
  remaining_ -= bytes;
}

std::string InputFile::take_text(uint64_t bytes, const char* what) {
  require(bytes, what);
  std::string text(bytes, ' ');
  read(text.data(), std::ssize(text));
  return text;
}

uint64_t InputFile::take_little_endian(int bytes, const char* what) {
  const std::string digits = take_text(bytes, what);
  uint64_t number = 0;
  while (bytes-- > 0) number = number << 8 | static_cast<unsigned char>(digits[bytes]);
  return number;
}

Shape InputFile::checked_shape(const std::vector<uint64_t>& sizes) const {
  if (sizes.size() > kMaxRank)
    refuse("it has ", sizes.size(), " axes, and a tensor has up to ", kMaxRank);
  Shape shape;
  double count = 1;
  for (const uint64_t size : sizes) {
    count *= static_cast<double>(std::max<uint64_t>(size, 1));
    if (count > kMostElements) refuse("its header claims a shape of more than 2^48 elements");
    shape.push_back(static_cast<int64_t>(size));
  }
  return shape;
}

Tensor InputFile::take_tensor(const Shape& shape, StoredType type) {
  const int64_t count = product(shape, 0, shape.size()), bytes = count * type.bytes;
  require(bytes, join("shape ", shape));
  Tensor tensor = allocate(op_, shape, {loaded_dtype(type)});
  char* data = impl_of(tensor).storage->data;
  read(data, bytes);
  const int word = type.kind == 'c' ? type.bytes / 2 : type.bytes;
  for (int64_t at = 0; at < bytes && type.is_swapped; at += word)
    std::reverse(data + at, data + at + word);
  widen_stored(data, count, type);
  if (type.kind == 'u' && type.bytes == 8 && count > 0 &&
      std::ranges::min(std::span(tensor.data<int64_t>(), count)) < 0)
    refuse("an unsigned value is too large for Int64");
  return tensor;
}

Tensor ready_to_save(const char* op, const Tensor& tensor) {
  refuse_while_recording(op, "save a tensor", "Return the tensor and save it after the call");
  return tensor.device().is_cuda() ? transfer(tensor, Device::cpu()) : dense(tensor);
}

std::string_view bytes_of(const Tensor& dense) {
  const TensorImpl& view = impl_of(dense);
  return {view.storage->values() + view.byte_offset,
          static_cast<size_t>(view.numel * size_of(view.dtype))};
}

std::string little_endian(uint64_t number, int bytes) {
  std::string digits;
  for (; bytes > 0; --bytes, number >>= 8) digits += static_cast<char>(number & 255);
  return digits;
}

void replace_file(const char* op, const std::filesystem::path& path,
                  std::span<const std::string_view> parts) {
  std::error_code ignored;
  // A link is followed, so that it stays a link.
  const auto target = std::filesystem::is_symlink(path, ignored)
                          ? std::filesystem::weakly_canonical(path, ignored)
                          : path;
  if (std::filesystem::exists(target, ignored) &&
      !std::filesystem::is_regular_file(target, ignored)) {
    fail(op, "cannot write ", path, ": it is not a regular file");
  }
  if (const std::error_code error = system::replace_file(target, parts))
    fail(op, "cannot write ", path, ": ", error.default_error_condition().message());
}

}  // namespace reel::detail
