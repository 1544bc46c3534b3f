#pragma once

#include "tests/support/testing.h"

namespace reel::test {

/// Runs `work` in a copy of this process that ends at the first allocation, free, lock or system
/// call. Under the sanitizers, which do such things themselves, it only runs it.
::testing::AssertionResult is_real_time_safe(const std::function<void()>& work);

}  // namespace reel::test
