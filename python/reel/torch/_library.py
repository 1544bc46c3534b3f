"""Registers reel's ops with torch.library: how each runs, and what it does under each transform."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from reel import _core
from reel.torch._derivatives import differentiated
from reel.torch._job import COMMON, DERIVED, SIGNATURES, Job

# In the order of reel::DType.
DTYPES = [
    torch.bool,
    torch.int32,
    torch.int64,
    torch.float32,
    torch.float64,
    torch.complex64,
    torch.complex128,
]
EMPTIES = [partial(torch.empty, dtype=each, device=torch.device("cpu")) for each in DTYPES]
LIBRARY = torch.library.Library("reel", "DEF")  # type: ignore[no-untyped-call]
LARGE = 1 << 14


def run_in_cache(op: str, tensors: Sequence[Tensor], *rest: Any) -> list[Tensor]:
    return _core.run_dlpack(op, list(map(to_dlpack, tensors)), *rest, EMPTIES)  # type: ignore[call-arg]


def run_in_torch_memory(op: str, tensors: Sequence[Tensor], *rest: Any) -> list[Tensor]:
    """On a GPU, scratch too is PyTorch's, and the work is on its stream, so that it can capture."""
    device = tensors[0].device
    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0

    def allocate(size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=device)

    def result(buffer: Tensor | None, shape: list[int], dtype: int) -> Tensor:
        if buffer is None:
            return torch.empty(shape, dtype=DTYPES[dtype], device=device)
        empty = torch.empty(0, dtype=DTYPES[dtype], device=device)
        return empty.set_(buffer.untyped_storage(), 0, shape)  # type: ignore[call-overload,no-any-return]

    described = _core.run_in_buffers(op, list(map(to_dlpack, tensors)), *rest, allocate, stream)  # type: ignore[call-arg]
    return [result(*each) for each in described]


def has_own_cache(tensors: Sequence[Tensor]) -> bool:
    """A small call on the CPU is quickest in reel's memory, with its results copied out."""
    return all([each.is_cpu and each.numel() < LARGE for each in tensors])


def run(job: Job) -> list[Tensor]:
    memo = None
    if job.memo is not None:
        # A compiled graph may give a tensor another Python object, but not its storage.
        attributes = vars(job.memo.untyped_storage())
        if job.needs:
            memo = attributes["tape"] = _core.Memo(job.needs)
        else:
            memo = attributes.pop("tape", None)
    options = job.full_options(() if job.numbers is None else job.numbers.tolist())
    call = job.op, job.tensors, options, job.masks, memo
    return run_in_cache(*call) if has_own_cache(job.tensors) else run_in_torch_memory(*call)


def fake(job: Job) -> list[Tensor]:
    for each in job.tensors:
        if each.dtype not in DTYPES:
            name = str(each.dtype).removeprefix("torch.")
            raise _core.Error(f"{job.op}: does not take {name}; convert it to float32 or int64")
    inputs = [(each.shape, DTYPES.index(each.dtype)) for each in job.tensors]
    options = [int(each) if is_whole(each) else each for each in job.full_options()]
    results = _core.describe(job.op, inputs, options, job.masks)
    return [job.tensors[0].new_empty(shape, dtype=DTYPES[dtype]) for shape, dtype in results]


def is_whole(option: float) -> bool:
    return isinstance(option, float) and option.is_integer()


def autocast(keys: Any, job: Job) -> Sequence[Tensor]:
    halves = torch.float16, torch.bfloat16
    tensors = [each.float() if each.dtype in halves else each for each in job.tensors]
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(keys.highestPriorityTypeId())):
        return replace(job, tensors=tensors).dispatch()


def mapped(job: Job, axes: Sequence[int | None], count: int) -> list[Tensor]:
    """Every tensor gets the new axis, so that each item has derivatives of its own."""
    tensors = [
        each.expand(count, *each.shape) if axis is None else each.movedim(axis, 0)
        for each, axis in zip(job.tensors, axes, strict=True)
    ]
    if not job.op.startswith("batched_"):
        return list(replace(job, op=f"batched_{job.op}", tensors=tensors).dispatch())
    results = replace(job, tensors=[each.flatten(0, 1) for each in tensors]).dispatch()
    return [each.reshape(*tensors[0].shape[:2], *each.shape[1:]) for each in results]


def register(
    name: str, schema: str, job_of: Callable[..., Job], packed: Callable[[Any], Any]
) -> Callable[..., Any]:
    """`job_of` takes the schema's arguments, and `packed` makes its results from a list."""

    def vmap(info: Any, axes: Sequence[Any], *given: Any) -> tuple[Any, Any]:
        job = job_of(*given)
        own_axes = (
            axes[1]
            if name in DERIVED
            else [axis for axis, each in zip(axes, given, strict=True) if isinstance(each, Tensor)]
        )
        results = mapped(job, own_axes[: len(job.tensors)], info.batch_size)
        return packed(results), packed([0] * len(results))

    def with_keys(key: str, kernel: Callable[[Any, Job], Sequence[Tensor]]) -> None:
        LIBRARY.impl(  # type: ignore[no-untyped-call]
            name, lambda keys, *given: packed(kernel(keys, job_of(*given))), key, with_keyset=True
        )

    qualified = f"reel::{name}"
    torch.library.define(qualified, schema, lib=LIBRARY, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, lambda *given: packed(run(job_of(*given))), "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(qualified, lambda *given: packed(fake(job_of(*given))), lib=LIBRARY)
    torch.library.register_vmap(qualified, vmap, lib=LIBRARY)
    with_keys("Autograd", differentiated)
    with_keys("AutocastCPU", autocast)
    with_keys("AutocastCUDA", autocast)
    op: Callable[..., Any] = getattr(torch.ops.reel, name).default
    return op


def define(name: str, tensors: str, results: int) -> Callable[..., Any]:
    """`tensors` are their names, with a ? before each that may be None."""
    parameters = [
        f"Tensor? {each[1:]}" if each[0] == "?" else f"Tensor {each}" for each in tensors.split()
    ]
    returned = ", ".join(["Tensor"] * results)
    schema = f"({', '.join(parameters)}, float[] options, {COMMON}) -> ({returned})"

    job_of = partial(Job.of_op, name)
    op = register(name, schema, job_of, tuple if results > 1 else lambda found: found[0])
    SIGNATURES[name] = op, len(parameters), results
    return op


for kind in "batched", "gradients", "tangents":
    schema = f"(str op, Tensor[] tensors, float[] options, int[] masks, {COMMON}) -> Tensor[]"
    DERIVED[kind] = register(kind, schema, Job, list)
