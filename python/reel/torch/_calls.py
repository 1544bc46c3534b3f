"""From a Python call's arguments to an op's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from reel._core import Error
from reel.torch._direct import run_directly
from reel.torch._job import Job
from reel.torch._ops import OPS

Number = Tensor | float
Coefficients = Tensor | Sequence[Any]
Filtered = Any  # y, or with a state (y, state)
# The options that are real numbers, on which no shape depends.
REAL = {
    "ema": (0,),
    "envelope": (0, 1),
    "biquad": (1,),
    "butter": (2,),
    "torchaudio_section": (1,),
    "multi_resolution_stft_loss": (0,),
}


def call(
    op: str, tensors: Sequence[Tensor | None], options: Sequence[float], state: Number | None = None
) -> Any:
    if state is not None:
        op, tensors = f"{op}_state", [*tensors, beside(tensors[0], state)]
    for each in options:
        if isinstance(each, Tensor) and has_derivative(each):
            raise Error(f"{op}: has no derivative by an option such as {each}; pass a number")
    if is_traced():
        return OPS[op](*tensors, *split_symbolic(options, REAL.get(op.removesuffix("_state"), ())))
    job = Job.of_op(op, *tensors, [float(each) for each in options])
    if (results := run_directly(job)) is None:
        return OPS[op](*tensors, job.options)
    return results[0] if len(results) == 1 else tuple(results)


def single(op: str, tensors: Sequence[Tensor | None], options: Sequence[float]) -> Tensor:
    y: Tensor = call(op, tensors, options)
    return y


def has_derivative(x: Tensor) -> bool:
    return x.requires_grad or forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def is_traced() -> bool:
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0


def is_symbolic(value: Any) -> bool:
    """Whether it is a number that the graph being traced takes anew in each call."""
    if not torch.compiler.is_dynamo_compiling():
        return isinstance(value, torch.SymInt | torch.SymFloat)
    from torch.fx.experimental import symbolic_shapes  # which takes long to import

    # PyTorch 2.7 and older cannot tell, and compile again for each float.
    if not hasattr(symbolic_shapes, "has_static_value"):
        return type(value) is int
    return type(value) in (int, float) and not symbolic_shapes.has_static_value(value)


def split_symbolic(options: Sequence[Any], real: Sequence[int]) -> list[Any]:
    """The options, sizes and numbers of a schema."""
    fixed, sizes, numbers = [], [], []
    for place, each in enumerate(options):
        is_size = is_symbolic(each) and isinstance(each, int | torch.SymInt)
        is_number = is_symbolic(each) and not is_size and place in real
        fixed.append(0.0 if is_size else 1.0 if is_number else float(each))
        sizes.append(each if is_size else 0)
        numbers.append(each if is_number else 1)
    if not any([is_symbolic(each) for each in numbers]):
        return [fixed, sizes] if any([is_symbolic(each) for each in sizes]) else [fixed]
    return [fixed, sizes, torch.stack([scalar(each, "cpu") for each in numbers])]


def scalar(value: float, device: Any) -> Tensor:
    """It is filled in, which a CUDA graph can capture. torch.full would fix a symbolic value."""
    if is_traced() and is_symbolic(value):
        return torch.ones((), dtype=torch.float64, device=device) * value
    return torch.full((), value, dtype=torch.float64, device=device)


def is_constant(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return all([is_constant(each) for each in values])
    return not isinstance(values, Tensor) and not is_symbolic(values)


def beside(x: Any, values: Any) -> Tensor:
    """Numbers in double on x's device. Tensors in a list keep their derivatives."""
    if isinstance(values, Tensor):
        return values
    if isinstance(values, int | float | torch.SymInt | torch.SymFloat):
        return scalar(values, x.device)  # type: ignore[arg-type]
    if not is_constant(values):
        # As for torch.tensor, a tensor of one element counts as a number.
        alone = [isinstance(each, Tensor) and each.numel() == 1 for each in values]
        parts = [beside(x, each).to(x.device) for each in values]
        return torch.stack(
            [each.reshape(()) if flag else each for each, flag in zip(parts, alone, strict=True)]
        )
    dtype = torch.complex128 if torch.as_tensor(values).is_complex() else torch.float64
    return torch.as_tensor(values, dtype=dtype, device=x.device)


def tensor_or_option(x: Tensor, value: Any) -> tuple[Tensor | None, float]:
    return (beside(x, value), 0) if isinstance(value, Tensor | list | tuple) else (None, value)
