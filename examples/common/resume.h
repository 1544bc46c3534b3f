#pragma once

#include <reel/reel.h>

/// load_checkpoint, for a file that must have these extras. It also opens those of version 0.2,
/// which hold each weight under `old_prefix` and its name or position, and Adam's state by
/// position.
reel::NamedTensors resume_from(const std::filesystem::path& path,
                               const reel::nn::Parameters& weights, reel::Optimizer& optimizer,
                               const std::string& old_prefix,
                               const std::vector<std::string>& extras);
