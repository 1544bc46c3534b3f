"""reel's ops on PyTorch tensors, with derivatives of any order, torch.func and torch.compile.

They have the names, shapes and dtypes of the C++ calls. Given a state, an op returns (y, state); a
state of 0 starts at rest.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reel import _core, _options
from reel._options import choice
from reel._running import Running
from reel.torch._calls import Coefficients, Filtered, Number, beside, call, single, tensor_or_option

__all__ = [
    "allpole",
    "biquad",
    "butter",
    "causal_conv1d",
    "check_gpu",
    "comb",
    "conv1d",
    "conv_transpose1d",
    "convolve",
    "crop",
    "delay",
    "ema",
    "envelope",
    "filtfilt",
    "gru",
    "lattice",
    "lfilter",
    "linear_recurrence",
    "lstm",
    "multi_resolution_stft_loss",
    "resample",
    "roll",
    "running_max",
    "running_mean",
    "running_median",
    "running_min",
    "running_rms",
    "running_std",
    "running_sum",
    "running_var",
    "shift",
    "sosfilt",
    "sosfiltfilt",
    "varying_lfilter",
]

# A module, such as nn.Conv1d, keeps each number in a tuple.
Whole = int | Sequence[int]
Padding = Whole | str


def lfilter(
    b: Coefficients, a: Coefficients, x: Tensor, axis: int = -1, zi: Number | None = None
) -> Filtered:
    """a[0] y[t] = sum b[k] x[t-k] - sum over k > 0 of a[k] y[t-k]. Nothing is clipped."""
    return call("lfilter", [beside(x, b), beside(x, a), x], [axis], zi)


def sosfilt(sos: Coefficients, x: Tensor, axis: int = -1, zi: Number | None = None) -> Filtered:
    """A cascade of second-order sections [..., S, 6]."""
    return call("sosfilt", [beside(x, sos), x], [axis], zi)


def filtfilt(
    b: Coefficients,
    a: Coefficients,
    x: Tensor,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Tensor:
    """lfilter forwards and then backwards."""
    return single(
        "filtfilt", [beside(x, b), beside(x, a), x], _options.of_filtfilt(axis, padtype, padlen)
    )


def sosfiltfilt(
    sos: Coefficients,
    x: Tensor,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Tensor:
    """sosfilt forwards and then backwards. By default it pads 3 (2 S + 1) samples."""
    return single("sosfiltfilt", [beside(x, sos), x], _options.of_filtfilt(axis, padtype, padlen))


def biquad(kind: str, frequency: Tensor, q: Number, gain_db: Number, sample_rate: float) -> Tensor:
    """A section [..., 6] of the Audio EQ Cookbook, such as "lowpass", "peak" or "highshelf"."""
    tensors = [frequency, beside(frequency, q), beside(frequency, gain_db)]
    return single("biquad", tensors, [choice("kind", kind), sample_rate])


def butter(order: int, cutoff: Tensor, highpass: bool = False, sample_rate: float = 2) -> Tensor:
    """The sections [..., S, 6] of a Butterworth filter."""
    return single("butter", [cutoff], [order, highpass, sample_rate])


def allpole(a: Tensor, x: Tensor, state: Number | None = None) -> Filtered:
    """y[t] = x[t] - sum a[t, k] y[t-1-k], with a for each sample or for each frame."""
    return call("allpole", [a, x], [], state)


def lattice(k: Tensor, x: Tensor, state: Number | None = None) -> Filtered:
    """An all-pole filter from reflection coefficients for each sample or for each frame."""
    return call("lattice", [k, x], [], state)


def varying_lfilter(b: Tensor, a: Tensor, x: Tensor, state: Number | None = None) -> Filtered:
    """Direct form I, with coefficients [..., T, N]."""
    return call("varying_lfilter", [b, a, x], [], state)


def ema(
    x: Tensor,
    decay: Number,
    axis: int = -1,
    *,
    start: str = "zero",
    skip_nan: bool = False,
    state: Number | None = None,
) -> Filtered:
    """y[t] = decay y[t-1] + (1 - decay) x[t]. It starts at "zero", "first" or "debiased"."""
    if state is not None and start != "zero":
        raise _core.Error("ema: give a start or a state, not both")
    tensor, number = tensor_or_option(x, decay)
    return call("ema", [x, tensor], [number, axis, choice("start", start), skip_nan], state)


def envelope(
    x: Tensor, attack: Number, release: Number, axis: int = -1, *, state: Number | None = None
) -> Filtered:
    """As ema, with the decay `attack` while x rises and `release` otherwise."""
    (up, up_number), (down, down_number) = tensor_or_option(x, attack), tensor_or_option(x, release)
    return call("envelope", [x, up, down], [up_number, down_number, axis], state)


def linear_recurrence(
    p: Number, x: Tensor, axis: int = -1, *, state: Number | None = None
) -> Filtered:
    """y[t] = p[t] y[t-1] + x[t]."""
    return call("linear_recurrence", [beside(x, p), x], [axis], state)


def _of_one(op: str, x: Tensor, options: Sequence[float]) -> Tensor:
    return single(op, [x], options)


running_sum = Running("running_sum", _of_one)
running_mean = Running("running_mean", _of_one)
running_var = Running("running_var", _of_one)
running_std = Running("running_std", _of_one)
running_rms = Running("running_rms", _of_one)
running_min = Running("running_min", _of_one)
running_max = Running("running_max", _of_one)
running_median = Running("running_median", _of_one)


def _moved(op: str, x: Tensor, shifts: Tensor | Whole, axis: int) -> Tensor:
    if isinstance(shifts, list | tuple):
        shifts = torch.as_tensor(shifts, device=x.device)
    tensor, number = tensor_or_option(x, shifts)
    return single(op, [x, tensor], [number, axis])


def roll(x: Tensor, shifts: Tensor | Whole, axis: int = -1) -> Tensor:
    """y[t] = x[(t - shift) mod T]. A tensor of shifts lines up with x's first axes."""
    return _moved("roll", x, shifts, axis)


def shift(x: Tensor, shifts: Tensor | Whole, axis: int = -1) -> Tensor:
    """As roll, with zeros coming in."""
    return _moved("shift", x, shifts, axis)


def crop(x: Tensor, offsets: Tensor, length: int, axis: int = -1) -> Tensor:
    """y[t] = x[offset + t] for t < length, and zero where there is no such sample."""
    return single("crop", [x, offsets], [length, axis])


def delay(
    x: Tensor,
    d: Number,
    max_delay: int,
    interpolation: str = "linear",
    *,
    state: Number | None = None,
) -> Filtered:
    """y[t] = x[t - d[t]], by "nearest", "linear" or "cubic" interpolation."""
    return call(
        "delay", [x, beside(x, d)], [max_delay, choice("interpolation", interpolation)], state
    )


def comb(
    x: Tensor,
    d: Number,
    gain: Number,
    max_delay: int,
    interpolation: str = "linear",
    *,
    state: Number | None = None,
) -> Filtered:
    """y[t] = x[t] + gain[t] y[t - d[t]]."""
    options = [max_delay, choice("interpolation", interpolation)]
    return call("comb", [x, beside(x, d), beside(x, gain)], options, state)


def resample(x: Tensor, up: int, down: int) -> Tensor:
    """As scipy.signal.resample_poly, along the last axis."""
    return single("resample", [x], [up, down])


def convolve(x: Tensor, h: Tensor, mode: str = "full", method: str = "auto") -> Tensor:
    """Along the last axis: "full", "same", "valid" or "circular"."""
    return single("convolve", [x, h], [choice("mode", mode), choice("method", method)])


def _one(name: str, value: Any) -> Any:
    if not isinstance(value, tuple | list):
        return value
    if len(value) != 1:
        raise _core.Error(f"{name} must be one number, got {value}")
    return value[0]


def _padding(padding: Padding) -> list[int]:
    if isinstance(padding, str):
        return [choice("padding", padding), 0, 0]
    if isinstance(padding, tuple | list) and len(padding) == 2:
        return [0, *padding]
    return [0, _one("padding", padding), _one("padding", padding)]


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Whole = 1,
    padding: Padding = 0,
    dilation: Whole = 1,
    groups: int = 1,
    *,
    pad_mode: str = "zeros",
    method: str = "auto",
) -> Tensor:
    """As PyTorch's, by FFT where that is faster. Padding may be (left, right) or "causal" too."""
    options = [
        *_padding(padding),
        _one("stride", stride),
        _one("dilation", dilation),
        groups,
        choice("method", method),
        choice("pad_mode", pad_mode),
    ]
    return single("conv1d", [x, weight, bias], options)


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    state: Number = 0,
    bias: Tensor | None = None,
    dilation: Whole = 1,
    groups: int = 1,
    *,
    method: str = "auto",
) -> tuple[Tensor, Tensor]:
    """conv1d with causal padding, in chunks. The state is the last inputs."""
    options = [
        *_padding("causal"),
        1,
        _one("dilation", dilation),
        groups,
        choice("method", method),
        0,
    ]
    y, after = call("conv1d", [x, weight, bias], options, state)
    return y, after


def conv_transpose1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Whole = 1,
    padding: Whole = 0,
    output_padding: Whole = 0,
    groups: int = 1,
    dilation: Whole = 1,
    *,
    method: str = "auto",
) -> Tensor:
    """As PyTorch's, by FFT where that is faster."""
    if isinstance(padding, str):
        raise _core.Error(f"conv_transpose1d: padding must be one number or two, got {padding!r}")
    options = [
        *_padding(padding),
        _one("stride", stride),
        _one("dilation", dilation),
        groups,
        choice("method", method),
        _one("output_padding", output_padding),
    ]
    return single("conv_transpose1d", [x, weight, bias], options)


def _gated(
    op: str, x: Tensor, weights: Sequence[Tensor], state: Number | None
) -> tuple[Tensor, Tensor]:
    if len(weights) not in (2, 4):
        raise _core.Error(
            f"{op}: needs two weights, with or without two biases, got {len(weights)}"
        )
    start = None if state is None else beside(x, state)
    y, after = call(op, [x, *weights, *[None] * (4 - len(weights)), start], [])
    return y, after


def lstm(
    x: Tensor, weights: Sequence[Tensor], state: Number | None = None
) -> tuple[Tensor, Tensor]:
    """For x [B, T, In] and an nn.LSTM's all_weights[0]. The state is h and c, [2, B, H]."""
    return _gated("lstm", x, weights, state)


def gru(x: Tensor, weights: Sequence[Tensor], state: Number | None = None) -> tuple[Tensor, Tensor]:
    """For x [B, T, In] and an nn.GRU's all_weights[0]. The state is [B, H]."""
    return _gated("gru", x, weights, state)


def multi_resolution_stft_loss(
    prediction: Tensor,
    target: Tensor,
    resolutions: Sequence[tuple[int, int, int]] = (
        (1024, 120, 600),
        (2048, 240, 1200),
        (512, 50, 240),
    ),
    eps: float = 1e-8,
    per_row: bool = False,
) -> Tensor:
    """Spectral convergence plus log-magnitude distance, for each (n_fft, hop, window length)."""
    sizes = [size for n_fft, hop, window in resolutions for size in (n_fft, hop, window)]
    return single("multi_resolution_stft_loss", [prediction, target], [eps, per_row, *sizes])


def check_gpu(device: torch.device | int | None = None) -> None:
    """Waits for a GPU, and raises reel.Error if an op there refused a value, such as a[0] = 0."""
    with torch.cuda.device(device):
        torch.cuda.synchronize()
        _core.check_gpu(torch.cuda.current_device())
