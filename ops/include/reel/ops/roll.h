// Moving samples along an axis, for every dtype, in one kernel.
//
// A tensor of shifts or offsets is Int32 or Int64, of any sign and size, and is read on the device,
// so it may change between replays. Its axes line up with x's FIRST axes, the moved one aside, and
// each has that axis's size or 1: for x [B, C, T], shifts [B] move x[j] by shifts[j], and
// shifts [B, C] move each row.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// y[t] = x[(t - shift) mod T].
Tensor roll(const Tensor& x, int64_t shift, Axis axis = -1);
Tensor roll(const Tensor& x, const Tensor& shifts, Axis axis = -1);
template <std::floating_point F>
Tensor roll(const Tensor& x, F shift, Axis axis = -1) = delete;

/// y[t] = x[t - shift], and zero where there is no such sample.
Tensor shift(const Tensor& x, int64_t shift, Axis axis = -1);
Tensor shift(const Tensor& x, const Tensor& shifts, Axis axis = -1);
template <std::floating_point F>
Tensor shift(const Tensor& x, F shift, Axis axis = -1) = delete;

/// y[t] = x[offset + t] for t < length, and zero where there is no such sample. Here x may repeat
/// too, along axes of size 1 and along leading axes that only the offsets have: x [T] and offsets
/// [B] give [B, length], and x [C, T] and offsets [B, 1] give [B, C, length]. x is not copied for
/// that, though its gradient is found for each repeat.
Tensor crop(const Tensor& x, const Tensor& offsets, int64_t length, Axis axis = -1);

}  // namespace reel
