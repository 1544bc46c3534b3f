#include <reel/ops/creation.h>
#include <reel/ops/files.h>

#include <bit>
#include <charconv>
#include <optional>

#include "core/tensor/copy.h"
#include "core/tensor/impl.h"
#include "ops/arguments.h"
#include "ops/io/file.h"

namespace reel {

using namespace detail;

namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint64_t kLongestNpyHeader = 1 << 20;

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
  return std::string(kMagic) + '\1' + '\0' + little_endian(text.size(), 2) + text;
}

// The header is a Python dict of a string, a bool and a tuple.
class Header {
 public:
  std::optional<StoredType> type;
  std::optional<bool> is_fortran;
  std::optional<Shape> shape;

  Header(const InputFile& file, std::string_view text) : file_(file), rest_(text) {
    expect("{");
    take_items("}", [&] {
      const std::string_view key = take_string();
      expect(":");
      if (key == "descr") {
        type = take_type();
      } else if (key == "fortran_order") {
        is_fortran = accept("True");
        if (!*is_fortran) expect("False");
      } else if (key == "shape") {
        shape = take_shape();
      } else {
        file_.refuse("its header has an unknown key");
      }
    });
    if (!type || !is_fortran || !shape)
      file_.refuse("its header lacks descr, fortran_order or shape");
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) file_.refuse("its header is malformed: expected ", token);
  }

  template <class TakeItem>
  void take_items(std::string_view end, TakeItem take_item) {
    while (!accept(end)) {
      take_item();
      if (!accept(",")) return expect(end);
    }
  }

  std::string_view take_string() {
    const std::string_view quote = accept("\"") ? "\"" : (expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  StoredType take_type() {
    if (accept("[")) file_.refuse("it holds a structured array");
    const std::string_view name = take_string();
    const std::string_view code =
        name.substr(std::min(name.size(), name.find_first_not_of("<>|=")));
    if (code.starts_with('O'))
      file_.refuse("it holds an object array, which only Python can unpickle");
    const char foreign = std::endian::native == std::endian::little ? '>' : '<';
    StoredType stored{code.empty() ? ' ' : code[0], 0, name.starts_with(foreign)};
    if (code.size() < 2 ||
        std::from_chars(code.begin() + 1, code.end(), stored.bytes).ptr != code.end() ||
        !is_loadable(stored))
      file_.refuse("reel has no dtype for '", name.substr(0, 16), "'");
    return stored;
  }

  Shape take_shape() {
    std::vector<uint64_t> sizes;
    expect("(");
    take_items(")", [&] {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), sizes.emplace_back());
      if (error != std::errc()) file_.refuse("its header is malformed: expected a size");
      rest_.remove_prefix(end - rest_.begin());
      accept("L");  // as Python 2 wrote it
    });
    return file_.checked_shape(sizes);
  }

  const InputFile& file_;
  std::string_view rest_;
};

Shape reversed(const Shape& shape) {
  return std::vector(std::make_reverse_iterator(shape.end()),
                     std::make_reverse_iterator(shape.begin()));
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path, Device device) {
  InputFile file("load_npy", path);
  const std::string magic = file.take_text(kMagic.size(), "the magic string");
  if (magic != kMagic)
    file.refuse(magic.starts_with("PK") ? "it is an .npz archive; unzip it first"
                                        : "it is not an .npy file");
  const uint64_t version = file.take_little_endian(2, "the version");
  if (version < 1 || version > 3)
    file.refuse("its version is ", version & 255, '.', version >> 8, ", not 1.0, 2.0 or 3.0");
  const uint64_t length = file.take_little_endian(version == 1 ? 2 : 4, "the header's length");
  if (length > kLongestNpyHeader)
    file.refuse("its header claims ", length, " bytes, and the limit is ", kLongestNpyHeader);
  const std::string text = file.take_text(length, "the header");
  const Header header(file, text);
  if (!*header.is_fortran) return to(file.take_tensor(*header.shape, *header.type), device);
  const Tensor stored = file.take_tensor(reversed(*header.shape), *header.type);
  return to(dense(view_into(stored, *header.shape, reversed(stored.strides()))), device);
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  REEL_REQUIRE_DEFINED(tensor);
  const Tensor dense = ready_to_save("save_npy", tensor);
  const std::string header = npy_header(dense);
  replace_file("save_npy", path, std::array{std::string_view(header), bytes_of(dense)});
}

}  // namespace reel
