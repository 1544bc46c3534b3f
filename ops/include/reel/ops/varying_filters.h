// Filters whose coefficients change at every sample. Time is x's last axis.
//
// Coefficients are [..., T, N]. As for lfilter, they have no leading axes or one for each of x's
// other axes, the recursion runs in double, and y has x's dtype. A filter that is stable at every
// instant can still blow up if it changes fast.
#pragma once

#include <reel/ops/filters.h>

namespace reel {

/// y[t] = x[t] - sum_k a[t, k] y[t-1-k], for a [..., T, M], which leaves out the leading 1.
Tensor allpole(const Tensor& a, const Tensor& x);
/// The state is [..., M]: y[-1], y[-2], ..., y[-M]. Undefined means zeros.
Filtered allpole(const Tensor& a, const Tensor& x, const Tensor& state);

/// Direct form I: a[t, 0] y[t] = sum_k b[t, k] x[t-k] - sum_{k>0} a[t, k] y[t-k]. The form matters:
/// once coefficients vary, the direct forms are different filters.
Tensor varying_lfilter(const Tensor& b, const Tensor& a, const Tensor& x);
/// The state is [..., Nb - 1 + Na - 1]: x[-1], x[-2], ..., and then y[-1], y[-2], ...
Filtered varying_lfilter(const Tensor& b, const Tensor& a, const Tensor& x, const Tensor& state);

}  // namespace reel
