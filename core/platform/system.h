// All that reel asks of the operating system beyond the standard library.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

namespace reel::detail::system {

inline constexpr int64_t kHugePage = int64_t{2} << 20;

/// Null if the machine has no room. Memory that is aligned to a huge page may get such pages.
void* allocate(int64_t bytes, int64_t alignment);
/// For memory from elsewhere.
void prefer_huge_pages(void* memory, int64_t bytes);
void release(void* memory);

/// Writes beside the file and renames, so that a full disk or a kill leaves the old one whole. What
/// killed writers of this file have left beside it is removed.
std::error_code replace_file(const std::filesystem::path& path,
                             std::span<const std::string_view> parts);

/// Where this user's programs keep what they can make again.
std::filesystem::path user_cache_folder();

/// Has these called before each fork, and after it in the parent and in the child.
void around_forks(void (*before)(), void (*in_parent)(), void (*in_child)());

/// A shared library, which stays loaded, and one of its symbols. Null if there is none.
void* open_library(const std::filesystem::path& path);
void* find_symbol(void* library, const char* name);

}  // namespace reel::detail::system
