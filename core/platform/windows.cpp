#ifdef _WIN32

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

#include "core/fail.h"
#include "core/platform/system.h"

// Last, and in this folder alone, as its macros take common names.
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

namespace reel::detail::system {
namespace {

std::error_code last_error() { return {static_cast<int>(GetLastError()), std::system_category()}; }

// Writers of one file at one time take these names in order. Nobody can open or delete that of a
// live writer, so one that opens has been abandoned.
HANDLE create_partial(const std::filesystem::path& path, std::filesystem::path& partial) {
  constexpr int kAlwaysSwept = 16, kMostWriters = 1024;
  const size_t stem = std::filesystem::hash_value(path.filename());
  const auto name = [&](int number) {
    return path.parent_path() / join('.', stem, '.', number, ".partial");
  };
  for (int number = 0; number < kAlwaysSwept; ++number) DeleteFileW(name(number).c_str());
  for (int number = 0;; ++number) {
    partial = name(number);
    HANDLE file = CreateFileW(partial.c_str(), GENERIC_WRITE | DELETE, 0, nullptr, CREATE_ALWAYS,
                              FILE_ATTRIBUTE_NORMAL, nullptr);
    // Access is denied while another writer's sweep deletes the name.
    const bool is_taken =
        GetLastError() == ERROR_SHARING_VIOLATION || GetLastError() == ERROR_ACCESS_DENIED;
    if (file != INVALID_HANDLE_VALUE || !is_taken || number == kMostWriters) return file;
  }
}

bool write_all(HANDLE file, std::span<const std::string_view> parts) {
  constexpr size_t kLongestWrite = 1 << 30;
  for (std::string_view part : parts) {
    for (DWORD written = 0; !part.empty(); part.remove_prefix(written)) {
      if (!WriteFile(file, part.data(), static_cast<DWORD>(std::min(part.size(), kLongestWrite)),
                     &written, nullptr))
        return false;
    }
  }
  return FlushFileBuffers(file);
}

// By its handle, so that no other writer can take the name in between.
bool rename_over(HANDLE file, const std::filesystem::path& path) {
  constexpr int kTries = 50;
  const std::wstring name = std::filesystem::absolute(path).make_preferred().native();
  std::vector<FILE_RENAME_INFO> room(2 + name.size() * sizeof(wchar_t) / sizeof(FILE_RENAME_INFO));
  room[0].ReplaceIfExists = TRUE;
  room[0].FileNameLength = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::memcpy(reinterpret_cast<char*>(room.data()) + offsetof(FILE_RENAME_INFO, FileName),
              name.data(), room[0].FileNameLength);
  // Windows refuses while another writer, a reader or a virus scanner has the old file open.
  for (int tries = 1; !SetFileInformationByHandle(
           file, FileRenameInfo, room.data(), static_cast<DWORD>(room.size() * sizeof(room[0])));
       ++tries) {
    if (tries == kTries) return false;
    Sleep(20);
  }
  return true;
}

}  // namespace

void* allocate(int64_t bytes, int64_t alignment) {
  // There are no huge pages to be had here without a privilege.
  constexpr int64_t kPage = 4096;
  return _aligned_malloc(bytes, std::min(alignment, kPage));
}

void prefer_huge_pages(void* /*memory*/, int64_t /*bytes*/) {}

void release(void* memory) { _aligned_free(memory); }

std::error_code replace_file(const std::filesystem::path& path,
                             std::span<const std::string_view> parts) {
  std::filesystem::path partial;
  HANDLE file = create_partial(path, partial);
  if (file == INVALID_HANDLE_VALUE) return last_error();
  const std::error_code error =
      write_all(file, parts) && rename_over(file, path) ? std::error_code() : last_error();
  CloseHandle(file);
  if (error) DeleteFileW(partial.c_str());
  return error;
}

std::filesystem::path user_cache_folder() {
  const wchar_t* local = _wgetenv(L"LOCALAPPDATA");
  return local != nullptr ? local : std::filesystem::temp_directory_path();
}

void around_forks(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

void* open_library(const std::filesystem::path& path) { return LoadLibraryW(path.c_str()); }

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace reel::detail::system

#endif
