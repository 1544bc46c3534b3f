// The step compiler: passes from a program to a quicker one that gives the same bits. Each takes
// time that is near-linear in the number of commands.
#pragma once

#include "core/program/program.h"

namespace reel::detail {

/// Removes repeated commands, and the copies and fills that their readers can do without.
Program simplify(Program program);

/// Joins the maps, casts, copies, fills and sums that run over the same indices.
Program fuse(Program program);

/// Has a large fused command compute again what costs more to store and to load.
Program recompute(Program program);

/// Joins a zero_grad with the accumulation that follows it. Only for a GPU, where a launch is dear
/// and nothing throws between the two.
Program replace_zeroed_gradients(Program program);

/// Has a convolution add a residual as it stores its result. Only for a GPU, as are the next two.
Program add_in_convolutions(Program program);

/// Lets small sums share their launches.
Program batch_sums(Program program);

/// Gives the larger loops kernels of their own, where those can be compiled.
Program generate_loops(Program program);

/// All that suit the device. Only a Replay can run slices.
enum class Slices { WhereTheyPay, Never };
Program compile(Program program, Slices slices = Slices::WhereTheyPay);

/// For a program on the CPU. It holds the results in memory of its own.
Program fold_constants(Program program);

}  // namespace reel::detail
