// Random numbers from a counter-based generator (Philox). Each device keeps its state in its own
// memory, so a graph draws new numbers at every replay, the same ones as eager code would.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// Restarts the generators of all devices. The seed is 0 until then. Throws inside a recording.
void manual_seed(uint64_t seed);
/// A snapshot of a device's generator: two Int64 numbers, on that device.
Tensor rng_state(Device device = Device::cpu());
/// Restores the generator of the device that `state` is on, or of `device`.
void set_rng_state(const Tensor& state);
void set_rng_state(const Tensor& state, Device device);

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, Options options = {});
Tensor rand_like(const Tensor& x);
/// Normal, with mean 0 and variance 1 (for complex numbers, 1/2 in each part).
Tensor randn(const Shape& shape, Options options = {});
Tensor randn_like(const Tensor& x);
/// Integers in [low, high).
Tensor randint(int64_t low, int64_t high, const Shape& shape, Options options = {DType::Int64});

}  // namespace reel
