// Tensors in files. Saving is atomic: after any failure, an existing file is whole. Loading widens
// narrow integers to Int32, unsigned ones of 32 and 64 bits to Int64, and 16-bit floats to Float32.
#pragma once

#include <reel/core/tensor.h>

#include <filesystem>

namespace reel {

/// NumPy's format: versions 1 to 3, in either byte order and either axis order. Object, text and
/// structured arrays are refused.
Tensor load_npy(const std::filesystem::path& path, Device device = Device::cpu());
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Names must be UTF-8. The format has no Complex128, so that is stored as Float64 [..., 2] with a
/// note in the metadata, and loads as it was.
NamedTensors load_safetensors(const std::filesystem::path& path, Device device = Device::cpu());
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors);

/// For several sets in one file: all names with the prefix added, and those that have it, without
/// it.
NamedTensors with_prefix(const std::string& prefix, const NamedTensors& tensors);
NamedTensors strip_prefix(const std::string& prefix, const NamedTensors& tensors);

}  // namespace reel
