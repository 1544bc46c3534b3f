#include "kernels/support/cpu/targets.h"
// Highway reads the choice of targets above.
#include <hwy/targets.h>

#include "tests/support/testing.h"

namespace reel::test {

BackEnd back_end() {
  return IS_EMULATED ? BackEnd::Emulated : HAS_CUDA ? BackEnd::Cuda : BackEnd::None;
}

void for_each_simd_target(Device device, const std::function<void()>& check) {
  if (device.is_cuda()) return check();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(HostKernels, UseVectors) {
  EXPECT_NE(hwy::SupportedAndGeneratedTargets().front(), HWY_SCALAR);
}

}  // namespace reel::test
