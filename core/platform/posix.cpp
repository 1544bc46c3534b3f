#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <memory>

#include <cerrno>
#include <cstdlib>

#include "core/fail.h"
#include "core/platform/system.h"

namespace reel::detail::system {
namespace {

// Writers of one file at one time take these names in order. Each holds a lock on its own, which
// the system drops when the writer dies.
std::filesystem::path partial_path(const std::filesystem::path& path, int number) {
  constexpr size_t kLongestStem = 200;  // of the 255 bytes that a name may have
  const std::string name = path.filename();
  const std::string stem = name.size() > kLongestStem ? join(std::hash<std::string>()(name)) : name;
  return path.parent_path() / join('.', stem, '.', number, ".partial");
}

bool has_name(int file, const std::filesystem::path& name) {
  struct stat own{}, named{};
  return fstat(file, &own) == 0 && lstat(name.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

void remove_if_abandoned(const std::filesystem::path& partial) {
  const int file = open(partial.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return;
  if (flock(file, LOCK_EX | LOCK_NB) == 0 && has_name(file, partial)) unlink(partial.c_str());
  close(file);
}

// Returns the locked file, or -1 with errno set.
int create_partial(const std::filesystem::path& path, std::filesystem::path& partial) {
  constexpr int kAlwaysSwept = 16;
  for (int number = 0; number < kAlwaysSwept; ++number)
    remove_if_abandoned(partial_path(path, number));
  for (int number = 0;; ++number) {
    partial = partial_path(path, number);
    if (number >= kAlwaysSwept) remove_if_abandoned(partial);
    const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno != EEXIST) return file;
    if (file < 0) continue;
    // Until it is locked, another writer may take it for abandoned.
    while (flock(file, LOCK_EX) != 0 && errno == EINTR) {
    }
    if (has_name(file, partial)) return file;
    close(file);
  }
}

}  // namespace

void* allocate(int64_t bytes, int64_t alignment) {
  // The system would promise more than it has, and end the process when the pages are touched.
  static const int64_t physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  void* memory = nullptr;
  if (bytes > physical_bytes || posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  if (alignment == kHugePage) prefer_huge_pages(memory, bytes);
  return memory;
}

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  size_t room = bytes;
  if (std::align(kHugePage, kHugePage, memory, room) != nullptr)
    madvise(memory, room / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

void release(void* memory) { std::free(memory); }

std::error_code replace_file(const std::filesystem::path& path,
                             std::span<const std::string_view> parts) {
  std::filesystem::path partial;
  const int file = create_partial(path, partial);
  if (file < 0) return {errno, std::generic_category()};
  int error = 0;
  if (struct stat old{}; stat(path.c_str(), &old) == 0) fchmod(file, old.st_mode & 0777);
  for (std::string_view part : parts) {
    while (error == 0 && !part.empty()) {
      const ssize_t written = write(file, part.data(), part.size());
      if (written >= 0) part.remove_prefix(written);
      if (written < 0 && errno != EINTR) error = errno;
    }
  }
  if (error == 0 && (fsync(file) != 0 || rename(partial.c_str(), path.c_str()) != 0)) error = errno;
  if (error != 0) unlink(partial.c_str());
  close(file);  // last, since it drops the lock
  return {error, std::generic_category()};
}

std::filesystem::path user_cache_folder() {
  if (const char* chosen = std::getenv("XDG_CACHE_HOME"); chosen != nullptr && *chosen == '/')
    return chosen;
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home != nullptr ? home : "/") / ".cache";
}

void around_forks(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

void* open_library(const std::filesystem::path& path) { return dlopen(path.c_str(), RTLD_LAZY); }
void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace reel::detail::system

#endif
