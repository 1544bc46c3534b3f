#include "audio/damage.h"

#include <algorithm>
#include <fstream>

#include "core/number.h"

namespace reel::detail {
namespace {

class Bytes {
 public:
  explicit Bytes(const std::filesystem::path& path)
      : file_(path, std::ios::binary | std::ios::ate), size_(file_.tellg()) {}

  int64_t size() const { return size_; }
  /// Fewer at the end of the file.
  std::string at(int64_t offset, int64_t count) {
    std::string text(std::clamp<int64_t>(size_ - offset, 0, count), '\0');
    if (!text.empty()) file_.seekg(offset).read(text.data(), std::ssize(text));
    return text;
  }
  int64_t number_at(int64_t offset, int count, bool is_big_endian) {
    std::string digits = at(offset, count);
    if (!is_big_endian) std::ranges::reverse(digits);
    uint64_t number = 0;
    for (const char digit : digits) number = number << 8 | static_cast<unsigned char>(digit);
    return static_cast<int64_t>(number);
  }

 private:
  std::ifstream file_;
  int64_t size_;
};

// A row of chunks, each with a name and a size before its contents.
struct ChunkFormat {
  const char *magic, *name_of_samples;
  int first_chunk, name_bytes, size_bytes, alignment;
  bool is_big_endian;
  int counted_header = 0;  // bytes of a chunk's name and size that its size takes in
  int preamble = 0;        // bytes of the samples' chunk that are none
};

constexpr ChunkFormat kChunkFormats[] = {
    {"RIFF", "data", 12, 4, 4, 2, false},      {"RIFX", "data", 12, 4, 4, 2, true},
    {"RF64", "data", 12, 4, 4, 2, false},      {"riff", "data", 40, 16, 8, 8, false, 24},
    {"FORM", "SSND", 12, 4, 4, 2, true, 0, 8}, {"caff", "data", 8, 4, 8, 1, true, 0, 4}};

// A recorder that writes to a pipe cannot know the length, and states -1 or one near the largest.
bool is_placeholder(int64_t bytes) {
  return bytes < 0 || bytes >= INT64_MAX / 2 || std::abs(bytes - (int64_t{1} << 31)) <= 1 << 13 ||
         std::abs(bytes - (int64_t{1} << 32)) <= 1 << 13;
}

// Another chunk or a tag may follow the samples, with or without the byte that should pad them.
bool starts_metadata(Bytes& file, int64_t offset, const ChunkFormat& format) {
  const std::string name = file.at(offset, 4);
  if (name.starts_with("ID3") || name.starts_with("TAG") || name == "APET") return true;
  const int64_t size =
      file.number_at(offset + format.name_bytes, format.size_bytes, format.is_big_endian);
  return std::ranges::all_of(name, [](char each) { return each >= ' ' && each <= '~'; }) &&
         size >= 0 && size <= file.size() - offset;
}

Damage damage_of_samples(Bytes& file, int64_t first, int64_t stated, const ChunkFormat& format) {
  constexpr int64_t kMostPadding = 4096;
  if (is_placeholder(stated)) return Damage::None;
  const int64_t end = first + stated, left = file.size() - end;
  if (left < 0) return Damage::Truncated;
  if (left < format.alignment || starts_metadata(file, end, format) ||
      starts_metadata(file, round_up(end, format.alignment), format))
    return Damage::None;
  if (stated <= format.preamble) return Damage::Unstated;
  // Some programs fill up a block with zeros, or leave a little else behind.
  return left > kMostPadding && file.at(end, 1 << 20).find_first_not_of('\0') != std::string::npos
             ? Damage::Unfinished
             : Damage::None;
}

Damage damage_of_chunks(Bytes& file, const ChunkFormat& format) {
  const int header = format.name_bytes + format.size_bytes;
  int64_t long_size = -1;  // RF64 states that of its samples in a chunk of its own
  for (int64_t at = format.first_chunk; at + header <= file.size();) {
    const std::string name = file.at(at, 4);
    const int64_t size =
        file.number_at(at + format.name_bytes, format.size_bytes, format.is_big_endian);
    if (name == "ds64") long_size = file.number_at(at + header + 8, 8, false);
    if (name == format.name_of_samples) {
      const int64_t stated = size < 0 ? size : std::max<int64_t>(0, size - format.counted_header);
      return damage_of_samples(file, at + header, size == UINT32_MAX ? long_size : stated, format);
    }
    if (size < format.counted_header || size > file.size()) break;
    at = round_up(at + header + size - format.counted_header, format.alignment);
  }
  return Damage::None;
}

// A whole stream ends with a whole page that says so.
Damage damage_of_pages(Bytes& file) {
  constexpr int kHeader = 27, kEndsStream = 4;
  bool has_ended = false;
  for (int64_t at = 0; file.at(at, 4) == "OggS";) {
    has_ended = (file.number_at(at + 5, 1, false) & kEndsStream) != 0;
    const int64_t segments = file.number_at(at + kHeader - 1, 1, false);
    for (const char length : file.at(at + kHeader, segments))
      at += static_cast<unsigned char>(length);
    at += kHeader + segments;
    if (at > file.size()) return Damage::Truncated;
  }
  return has_ended ? Damage::None : Damage::Truncated;
}

}  // namespace

Damage find_damage(const std::filesystem::path& path) {
  Bytes file(path);
  const std::string magic = file.at(0, 4);
  if (magic == "OggS") return damage_of_pages(file);
  if (const bool is_big_endian = magic == ".snd"; is_big_endian || magic == "dns.") {
    return damage_of_samples(file, file.number_at(4, 4, is_big_endian),
                             file.number_at(8, 4, is_big_endian), kChunkFormats[0]);
  }
  const auto* format = std::ranges::find(kChunkFormats, magic, &ChunkFormat::magic);
  return format != std::end(kChunkFormats) ? damage_of_chunks(file, *format) : Damage::None;
}

}  // namespace reel::detail
