"""A shorter way for small calls on the CPU, most of whose time the dispatcher would take."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from reel import _core
from reel.torch import _library
from reel.torch._job import Job, mask_of

NAMES = "BackendSelect", "ADInplaceOrView", "AutogradCPU", "CPU"
USUAL_KEYS = reduce(
    or_, [_C.DispatchKeySet(getattr(_C.DispatchKey, each)) for each in NAMES]
).raw_repr()


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether the dispatcher would only pass a call to autograd, and then to the CPU's kernel."""
    keys = _C._dispatch_tls_local_include_set().raw_repr()
    for each in tensors:
        keys |= _C._dispatch_keys(each).raw_repr()
    return (
        keys & ~_C._dispatch_tls_local_exclude_set().raw_repr() == USUAL_KEYS
        and not _C._has_torch_function(tensors)
        and forward_ad._current_level < 0
        and not torch.autograd.profiler._is_profiler_enabled
    )


class Direct(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, job: Job, *tensors: Tensor) -> tuple[Tensor, ...]:
        needs = mask_of(ctx.needs_input_grad[1:])
        memo = _core.Memo(needs)
        ctx.call = job.op, job.options, (*job.masks, needs), memo
        ctx.save_for_backward(*tensors)
        return tuple(_library.run_in_cache(job.op, tensors, job.options, job.masks, memo))

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        (op, options, masks, memo), tensors = ctx.call, ctx.saved_tensors + seeds
        if _C.is_grad_enabled() or not is_plain(seeds):
            found = iter(Job(op, tensors, options, masks).dispatch())
        else:
            found = iter(_library.run_in_cache(op, tensors, options, masks, memo))
        return tuple([next(found) if need else None for need in ctx.needs_input_grad])


def run_directly(job: Job) -> Sequence[Tensor] | None:
    """None if the call must take the long way."""
    tensors = job.tensors
    for each in tensors:
        if not isinstance(each, Tensor):
            return None
    if not (is_plain(tensors) and _library.has_own_cache(tensors)):
        return None
    if _C.is_grad_enabled() and _C._any_requires_grad(*tensors):
        return Direct.apply(job, *tensors)  # type: ignore[attr-defined,no-any-return]
    return _library.run_in_cache(job.op, tensors, job.options, job.masks, None)
