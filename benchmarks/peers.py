"""The ops of workloads.cpp, written in each of the fastest ways we know in each peer."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import scipy.fft
import scipy.optimize
import scipy.signal
import torch
from torch.nn import functional


def optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError):
        return None


bottleneck, torchlpc = optional("bottleneck"), optional("torchlpc")
torchaudio, philtorch = optional("torchaudio"), optional("philtorch.lti")
DECAY = 0.995


@dataclass(frozen=True)
class Peer:
    name: str
    op: Callable[..., Any]
    uses_numpy: bool = False


@dataclass(frozen=True)
class Call:
    """The signal is the first input."""

    inputs: list[Any]
    axis: int
    size: int

    @property
    def length(self) -> int:
        return int(self.inputs[0].shape[self.axis])

    def on_rows(self, op: Callable[..., Any]) -> Callable[..., Any]:
        """For an op that only takes [rows, time]."""
        if self.inputs[0].ndim == 2 and self.axis == -1:
            return op

        def moved(x: Any, *rest: Any) -> Any:
            x = x.movedim(self.axis, -1)
            return op(x.reshape(-1, self.length), *rest).reshape(x.shape).movedim(-1, self.axis)

        return moved


def versions() -> str:
    loaded = {"Bottleneck": bottleneck, "torchaudio": torchaudio}
    loaded |= {"torchlpc": torchlpc, "philtorch": philtorch, "SciPy": scipy, "torch": torch}
    loaded |= {"JAX": optional("jax")}
    return ", ".join(
        f"{name} {metadata.version(name) if module else 'is missing'}"
        for name, module in loaded.items()
    )


def require_compiled_loop() -> None:
    """torchaudio's Python fallback is up to 1,000 times slower, and no fair peer."""
    if torchaudio and not hasattr(torch.ops.torchaudio, "_lfilter_core_loop"):
        raise SystemExit("torchaudio's compiled lfilter loop is not loaded")


def torch_filters() -> dict[str, Callable[..., Any]]:
    """Each takes x [rows, time], b and a."""
    found: dict[str, Callable[..., Any]] = {}
    if torchaudio:
        found["torchaudio"] = lambda x, b, a: torchaudio.functional.lfilter(x, a, b, clamp=False)
    if philtorch:
        found["philtorch"] = lambda x, b, a: philtorch.lfilter(b / a[0], a[1:] / a[0], x)
    return found


def lfilter(call: Call) -> list[Peer]:
    return [
        Peer("SciPy", lambda x, b, a: scipy.signal.lfilter(b, a, x, call.axis), True),
        *(Peer(name, call.on_rows(op)) for name, op in torch_filters().items()),
    ]


def sosfilt(call: Call) -> list[Peer]:
    def cascade(op: Callable[..., Any]) -> Callable[..., Any]:
        def run(x: Any, sos: Any) -> Any:
            for section in sos:
                x = op(x, section[:3], section[3:])
            return x

        return call.on_rows(run)

    return [
        Peer("SciPy", lambda x, sos: scipy.signal.sosfilt(sos, x, call.axis), True),
        *(Peer(name, cascade(op)) for name, op in torch_filters().items()),
    ]


def fir(call: Call) -> list[Peer]:
    """Direct sums only: an FFT is faster at this length, but spreads a NaN."""

    def by_conv1d(x: Any, b: Any) -> Any:
        padded = functional.pad(x[:, None], (call.size - 1, 0))
        return functional.conv1d(padded, b.flip(0)[None, None])[:, 0]

    return [
        Peer("SciPy", lambda x, b: scipy.signal.lfilter(b, np.ones(1, b.dtype), x), True),
        Peer("PyTorch conv1d", by_conv1d),
    ]


def allpole(_: Call) -> list[Peer]:
    peers = [Peer("torchlpc", torchlpc.sample_wise_lpc)] if torchlpc else []
    if varying := optional("philtorch.lpv"):
        peers.append(Peer("philtorch", lambda x, a: varying.allpole(a, x)))
    return peers


def at_each_sample(frames: Any, length: int) -> Any:
    return functional.interpolate(frames.mT, length, mode="linear").mT


def allpole_frames(call: Call) -> list[Peer]:
    return [
        Peer(peer.name, lambda x, a, op=peer.op: op(x, at_each_sample(a, call.length)))
        for peer in allpole(call)
    ]


def lattice(call: Call) -> list[Peer]:
    """No peer has one. This is the direct form, which nearly equals it while k is small."""

    def stepped_up(k: Any) -> Any:
        a = k[..., :0]
        for each in k.split(1, -1):
            a = torch.cat([a + each * a.flip(-1), each], -1)
        return a

    return [
        Peer(peer.name, lambda x, k, op=peer.op: op(x, stepped_up(k)))
        for peer in allpole_frames(call)
    ]


def delay(call: Call) -> list[Peer]:
    steps = torch.arange(call.length, device=call.inputs[0].device) + call.size

    def by_gather(x: Any, d: Any) -> Any:
        whole, line = d.detach().floor(), functional.pad(x, (call.size, 0))
        near = steps - whole.long()
        return torch.lerp(line.gather(1, near), line.gather(1, near - 1), d - whole)

    return [Peer("PyTorch gather", by_gather), Peer("torch.compile", torch.compile(by_gather))]


def comb(call: Call) -> list[Peer]:
    block = int(call.inputs[1].min())
    steps = torch.arange(call.length, device=call.inputs[0].device) % block + call.size

    def by_blocks(x: Any, d: Any, gain: Any) -> Any:
        whole, line, outputs = d.detach().floor(), x.new_zeros(len(x), call.size), []
        near = steps - whole.long()
        parts = (each.split(block, 1) for each in (x, near, near - 1, d - whole))
        for fed, first, second, share in zip(*parts, strict=True):
            echo = torch.lerp(line.gather(1, first), line.gather(1, second), share)
            outputs.append(torch.addcmul(fed, gain, echo))
            line = torch.cat([line[:, block:], outputs[-1]], 1)
        return torch.cat(outputs, 1)

    def by_allpole(x: Any, d: Any, gain: Any) -> Any:
        whole = d.detach().floor()
        taps = torch.stack([d - whole - 1, whole - d], -1) * gain[..., None]
        lags = torch.stack([whole - 1, whole], -1).long()
        return torchlpc.sample_wise_lpc(x, x.new_zeros(*x.shape, call.size).scatter(2, lags, taps))

    return [
        Peer("PyTorch blocks", by_blocks),
        *([Peer("torchlpc", by_allpole)] if torchlpc else []),
    ]


def ema(call: Call) -> list[Peer]:
    def by_loop(x: Any) -> Any:
        steps = [torch.zeros_like(x.select(call.axis, 0))]
        for step in x.unbind(call.axis):
            steps.append(torch.lerp(steps[-1], step, 1 - DECAY))
        return torch.stack(steps[1:], call.axis)

    def in_place(x: Any) -> Any:
        if x.requires_grad:
            return by_loop(x)
        y, before = torch.empty_like(x), torch.zeros_like(x.select(call.axis, 0))
        for step, result in zip(x.unbind(call.axis), y.unbind(call.axis), strict=True):
            before = torch.lerp(before, step, 1 - DECAY, out=result)
        return y

    def with_taps(peer: Peer) -> Peer:
        b, a = (call.inputs[0].new_tensor(taps) for taps in ([1 - DECAY, 0], [1, -DECAY]))
        taps = (b.cpu().numpy(), a.cpu().numpy()) if peer.uses_numpy else (b, a)
        return Peer(peer.name, lambda x: peer.op(x, *taps), peer.uses_numpy)

    loops = [Peer("PyTorch loop", in_place)] if call.length <= 20000 else []
    return [*loops, *map(with_taps, lfilter(call))]


def cumsum(call: Call) -> list[Peer]:
    return [
        Peer("PyTorch", lambda x: x.cumsum(call.axis)),
        Peer("NumPy", lambda x: x.cumsum(call.axis), True),
    ]


def moving(name: str, call: Call) -> list[Peer]:
    if not bottleneck:
        return []
    op = getattr(bottleneck, name)
    return [Peer("Bottleneck", lambda x: op(x, call.size, 1, call.axis), True)]


def running_mean(call: Call) -> list[Peer]:
    counts = torch.arange(1, call.length + 1).clamp(max=call.size).to(call.inputs[0])

    def by_cumsum(x: Any) -> Any:
        sums = x.cumsum(-1)
        return (sums - functional.pad(sums, (call.size, -call.size))) / counts

    return [*moving("move_mean", call), Peer("PyTorch cumsum", call.on_rows(by_cumsum))]


def running_max(call: Call) -> list[Peer]:
    def by_pooling(x: Any) -> Any:
        padded = functional.pad(x, (call.size - 1, 0), value=-torch.inf)
        return functional.max_pool1d(padded, call.size, 1)

    pooling = [Peer("max_pool1d", call.on_rows(by_pooling))] if call.size < 1000 else []
    return [*moving("move_max", call), *pooling]


def roll(call: Call) -> list[Peer]:
    x, shifts = call.inputs
    axis = call.axis % x.ndim
    steps, rows = (torch.arange(n, device=x.device) for n in (call.length, len(shifts)))

    def by_index(x: Any, shifts: Any) -> Any:
        if axis == 0:
            return x.gather(0, (steps[:, None] - shifts) % call.length)
        sources = (steps - shifts[:, None]) % call.length
        return x.gather(1, sources) if x.ndim == 2 else x[rows[:, None], sources]

    def by_loop(x: Any, shifts: Any) -> Any:
        other = int(axis == 0)
        pairs = zip(x.unbind(other), shifts.tolist(), strict=True)
        return torch.stack([row.roll(shift, 0) for row, shift in pairs], other)

    return [Peer("PyTorch index", by_index), Peer("PyTorch loop", by_loop)]


def spectral(x: Any, h: Any, size: int, correlates: bool = False) -> Any:
    response = torch.fft.rfft(h, size)
    product = torch.fft.rfft(x, size) * (response.conj() if correlates else response)
    return torch.fft.irfft(product, size)


def circular(call: Call) -> list[Peer]:
    def by_scipy(x: Any, h: Any) -> Any:
        return scipy.fft.irfft(scipy.fft.rfft(x) * scipy.fft.rfft(h), call.length)

    return [
        Peer("torch.fft", lambda x, h: spectral(x, h, call.length)),
        Peer("SciPy", by_scipy, True),
    ]


def convolve(call: Call) -> list[Peer]:
    count = call.length + call.size - 1
    size = scipy.fft.next_fast_len(count, real=True)

    def by_conv1d(x: Any, h: Any) -> Any:
        return functional.conv1d(x[:, None], h.flip(0)[None, None], padding=call.size - 1)[:, 0]

    peers = [
        Peer("torch.fft", lambda x, h: spectral(x, h, size)[:, :count]),
        Peer("SciPy", lambda x, h: scipy.signal.oaconvolve(x, h[None], axes=1), True),
    ]
    if call.size < 256 and call.inputs[0].numel() < 1 << 23:
        peers.append(Peer("PyTorch conv1d", by_conv1d))
        peers.append(Peer("NumPy", lambda x, h: [np.convolve(row, h) for row in x], True))
    return peers


def conv1d(call: Call) -> list[Peer]:
    x, weight = call.inputs
    groups, count = x.shape[1] // weight.shape[1], call.length - weight.shape[2] + 1

    def by_fft(x: Any, weight: Any) -> Any:
        return spectral(x, weight[:, 0], call.length, correlates=True)[..., :count]

    peers = [Peer("PyTorch conv1d", lambda x, w: functional.conv1d(x, w, groups=groups))]
    return [*peers, Peer("torch.fft", by_fft)] if weight.shape[1] == 1 else peers


def step(call: Call) -> list[Peer]:
    def training(op: Callable[..., Any]) -> Callable[..., Any]:
        b, a = (part.clone().requires_grad_() for part in call.inputs[2:])
        adam = torch.optim.Adam([b, a], lr=1e-5, fused=True)

        def run(x: Any, target: Any, *_: Any) -> Any:
            loss = functional.mse_loss(op(x, b, a), target)
            adam.zero_grad()
            loss.backward()
            adam.step()
            return loss

        return run

    return [Peer(name, training(op)) for name, op in torch_filters().items()]


def in_pytorch(op: Callable[..., Any]) -> Callable[[Call], list[Peer]]:
    return lambda _: [Peer("PyTorch", op)]


def output_error_fit(_: Call) -> list[Peer]:
    """By either of SciPy's methods, with differences or with the Jacobian written by hand."""

    def fit(x: Any, y: Any, start: Any, method: str, is_exact: bool) -> Any:
        taps = len(start) // 2 + 1

        def predict(p: Any) -> Any:
            return scipy.signal.lfilter(p[:taps], np.r_[1, p[taps:]], x)

        def jacobian(p: Any) -> Any:
            by_b, by_a = scipy.signal.lfilter([1], np.r_[1, p[taps:]], [x, -predict(p)])
            delayed = [(by_b, k) for k in range(taps)] + [(by_a, k) for k in range(1, taps)]
            return np.array([np.r_[np.zeros(k), each[: len(x) - k]] for each, k in delayed]).T

        slopes = jacobian if is_exact else "2-point"
        return scipy.optimize.least_squares(
            lambda p: predict(p) - y, start, slopes, method=method
        ).x

    return [
        Peer(
            f"SciPy {method}{', exact' * exact}", partial(fit, method=method, is_exact=exact), True
        )
        for method in ["lm", "trf"]
        for exact in [False, True]
    ]


OPS: dict[str, Callable[[Call], list[Peer]]] = {
    "sum_short_rows": in_pytorch(lambda x: x.sum(1)),
    "mean_stereo": in_pytorch(lambda x: x.mean(1)),
    "mean_of_channels": in_pytorch(lambda x: x.mean(0)),
    "rfft": lambda _: [Peer("torch.fft", torch.fft.rfft), Peer("SciPy", scipy.fft.rfft, True)],
    "cube": in_pytorch(lambda x: x**3),
    "gelu": in_pytorch(functional.gelu),
    "silu": in_pytorch(functional.silu),
    "remainder": in_pytorch(lambda x: x.remainder(0.75)),
    "index_select": in_pytorch(lambda x, index: x.index_select(0, index)),
    "max_pool": in_pytorch(lambda x: functional.max_pool1d(x, 2, 2)),
    "upsample": in_pytorch(lambda x: functional.interpolate(x, scale_factor=2, mode="linear")),
    "solve": in_pytorch(torch.linalg.solve),
    **{name: in_pytorch(getattr(torch, name)) for name in ["erf", "tan", "atan2"]},
    **{op.__name__: op for op in [delay, comb, allpole_frames, lattice]},
    "scale_stereo": in_pytorch(torch.mul),
    **dict.fromkeys(["softmax_short", "softmax_long"], in_pytorch(lambda x: x.softmax(1))),
    **dict.fromkeys(["tanh_small", "tanh_large"], in_pytorch(torch.tanh)),
    **dict.fromkeys(["matmul_square", "matmul_thin"], in_pytorch(torch.matmul)),
    **{op.__name__: op for op in [lfilter, sosfilt, fir, allpole, ema, cumsum, roll, step]},
    **{op.__name__: op for op in [running_mean, running_max, circular, convolve, conv1d]},
    "output_error_fit": output_error_fit,
    "running_var": lambda call: moving("move_var", call),
    "running_median": lambda call: moving("move_median", call),
    "none": lambda _: [],
}
