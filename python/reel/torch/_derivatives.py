"""The autograd kernel of every op, for both modes.

It does what the kernels of PyTorch's own ops do: it handles one level of differentiation, and
passes the call on to those below. So it holds wherever the op is called from, an exported graph
included. torch.library.register_autograd would drop tangents, and refuse torch.func.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from reel.torch._job import Job, mask_of

PLAIN = Tensor, torch.nn.Parameter


def below(keys: Any, job: Job) -> Sequence[Tensor]:
    with _C._AutoDispatchBelowAutograd():
        return job.dispatch(keys & _C._after_autograd_keyset)


class Taped(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, keys: Any, job: Job, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.needs, ctx.job = mask_of(ctx.needs_input_grad[2:]), job.on(())
        # The CUDA graphs of torch.compile allow no memory to be kept that they cannot see.
        if len(job.masks) == 2 and (tensors[0].is_cpu or type(tensors[0]) in PLAIN):
            job.memo, job.needs = torch.empty(1, device="cpu"), ctx.needs
        ctx.save_for_backward(job.memo if job.needs else None, *tensors)
        # The levels below this one differentiate too.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return tuple(below(keys, job))

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        memo, *tensors = ctx.saved_tensors
        found = iter(ctx.job.on([*tensors, *seeds], ctx.needs, memo=memo).dispatch())
        return tuple([next(found) if need else None for need in ctx.needs_input_grad])


def tangents_of(job: Job) -> Sequence[Tensor]:
    """Those of the results, or none if no input has one."""
    primals, tangents = zip(*[torch._unpack_dual(each, 0) for each in job.tensors], strict=True)
    moves = mask_of([each is not None for each in tangents])
    given = [each for each in tangents if each is not None]
    return job.on([*primals, *given], -moves).dispatch() if moves else ()


def differentiated(keys: Any, job: Job) -> Sequence[Tensor]:
    # While a graph is traced, forward_ad does not know of the level that the graph has entered.
    may_be_dual = forward_ad._current_level >= 0 or keys.has(_C.DispatchKey.Python)
    tangents = tangents_of(job) if may_be_dual else ()
    if not (_C.is_grad_enabled() and _C._any_requires_grad(*job.tensors)):
        results = below(keys, job)
    else:
        # The inputs are saved with their tangents, which a backward pass then carries on.
        with enable_single_level_autograd_function(), forward_ad._set_fwd_grad_enabled(False):
            results = Taped.apply(keys, job, *job.tensors)  # type: ignore[attr-defined]
    if not tangents:
        return results
    return [torch._make_dual(*pair, 0) for pair in zip(results, tangents, strict=True)]
