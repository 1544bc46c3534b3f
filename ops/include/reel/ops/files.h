#pragma once

#include <reel/core/tensor.h>

#include <filesystem>

namespace reel {

/// Writes a file that numpy.load reads. On any failure an existing file is left whole.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace reel
