#pragma once

#include <string>

#include "kernels/array/scan/scan.h"

namespace reel::detail {

/// Nothing if one group's values do not fit a block. The source does not depend on the length.
std::optional<std::string> source_of_cell(const CellCode& code);
void start_cell(const CellCode& code, uintptr_t kernel, std::span<void* const> addresses,
                Stream stream);

}  // namespace reel::detail
