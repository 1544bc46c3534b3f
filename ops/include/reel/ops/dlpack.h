// Exchange with NumPy, PyTorch and others through DLPack, strided and without a copy.
#pragma once

#include <reel/core/tensor.h>

struct DLManagedTensor;

namespace reel {

/// The memory stays alive until the taker calls the deleter. It waits for a GPU's work, unless that
/// is on your own stream. PyTorch takes no negative strides, so call contiguous() after a flip.
DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes ownership: the deleter is called when the last tensor or graph that uses the memory goes.
/// If it throws, for a dtype or device that reel lacks, the caller still owns `managed`.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace reel
