// The whole public interface of reel.
#pragma once

#include <reel/autograd/graphed.h>
#include <reel/autograd/tape.h>
#include <reel/core/host_data.h>
#include <reel/core/tensor.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/files.h>
#include <reel/ops/filter_design.h>
#include <reel/ops/filters.h>
#include <reel/ops/gradcheck.h>
#include <reel/ops/losses.h>
#include <reel/ops/optimizers.h>
#include <reel/ops/random.h>
#include <reel/ops/recurrences.h>
#include <reel/ops/reductions.h>
#include <reel/ops/roll.h>
#include <reel/ops/running.h>
#include <reel/ops/varying_filters.h>
#include <reel/ops/views.h>
#include <reel/ops/zero_phase.h>
