#pragma once

#include <unistd.h>

#include <filesystem>

#include "core/cuda/generated.h"

namespace reel::test {

/// While one lives, no kernel has been generated before it, in memory or on disk.
class FreshKernelCache {
 public:
  FreshKernelCache() {
    if (const char* chosen = std::getenv(kVariable)) usual_ = chosen;
    setenv(kVariable, folder.c_str(), 1);
    detail::cuda::forget_generated_kernels();
  }
  FreshKernelCache(const FreshKernelCache&) = delete;
  FreshKernelCache& operator=(const FreshKernelCache&) = delete;
  ~FreshKernelCache() {
    usual_.empty() ? unsetenv(kVariable) : setenv(kVariable, usual_.c_str(), 1);
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / detail::join("reel-kernels-", getpid());

 private:
  static constexpr const char* kVariable = "REEL_CUDA_CACHE";
  std::string usual_;
};

}  // namespace reel::test
