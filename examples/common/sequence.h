#pragma once

#include <reel/reel.h>

/// Throws, with the command that converts it, if `path` names a CSV file.
void refuse_csv(const std::filesystem::path& path);

/// One real sequence from a .npy file, as Float32 on the CPU.
reel::Tensor load_sequence(const std::filesystem::path& path);

/// A hash of Float32 values, the same on every device and machine.
int64_t fingerprint_of(const reel::Tensor& values);
