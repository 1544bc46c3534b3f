"""The workloads of workloads.cpp, written the fastest way we know in each peer."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import scipy.signal
import torch

try:
    import torchaudio
except ImportError:
    torchaudio = None

try:
    import torchlpc
except ImportError:
    torchlpc = None

Work = Callable[[], Any]


@dataclass(frozen=True)
class Filter:
    order: int
    cutoff: float
    shape: tuple[int, ...]
    as_sections: bool = False


FILTERS = {
    "lfilter_tiny": Filter(1, 0.05, (128,)),
    "lfilter_batch": Filter(2, 0.1, (64, 65536)),
    "lfilter_long": Filter(2, 0.1, (1, 1 << 20)),
    "lfilter_order8": Filter(8, 0.4, (32, 16384)),
    "sosfilt": Filter(12, 0.2, (16, 65536), as_sections=True),
}
STEPS = {"step_small": (4, 512), "step_large": (32, 32768)}


def versions() -> str:
    audio = "is missing" if torchaudio is None else torchaudio.__version__
    lpc = "is missing" if torchlpc is None else metadata.version("torchlpc")
    return (
        f"SciPy {scipy.__version__}, PyTorch {torch.__version__}, "
        f"torchaudio {audio}, torchlpc {lpc}"
    )


def require_compiled_loop() -> None:
    """torchaudio's Python fallback is up to 1,000 times slower, and no fair peer."""
    if torchaudio is not None and not hasattr(torch.ops.torchaudio, "_lfilter_core_loop"):
        raise SystemExit("torchaudio's compiled lfilter loop is not loaded")


def torch_filter(sections: list[tuple[Any, Any]], x: Any) -> Any:
    for b, a in sections:
        x = torchaudio.functional.lfilter(x, a, b, clamp=False)
    return x


def torch_work(op: Callable[..., Any], inputs: list[Any], with_backward: bool, device: str) -> Work:
    leaves = [
        torch.as_tensor(x).to(device, copy=True).requires_grad_(with_backward) for x in inputs
    ]
    if not with_backward:
        return lambda: op(*leaves)
    dy = torch.randn_like(op(*leaves))
    return lambda: torch.autograd.grad(op(*leaves), leaves, dy)


def filter_work(name: str, with_backward: bool, device: str) -> dict[str, Work]:
    spec = FILTERS[name]
    x = np.random.default_rng(0).standard_normal(spec.shape, dtype=np.float32)
    peers: dict[str, Work] = {}
    if spec.as_sections:
        sos = scipy.signal.butter(spec.order, spec.cutoff, output="sos").astype(np.float32)
        pairs = [(row[:3], row[3:]) for row in sos]
        peers["SciPy"] = lambda: scipy.signal.sosfilt(sos, x)
    else:
        b, a = (part.astype(np.float32) for part in scipy.signal.butter(spec.order, spec.cutoff))
        pairs = [(b, a)]
        peers["SciPy"] = lambda: scipy.signal.lfilter(b, a, x)
    if with_backward or device != "cpu":
        peers.clear()
    if torchaudio is None:
        return peers

    def cascade(signal: Any, *parts: Any) -> Any:
        return torch_filter(list(zip(parts[::2], parts[1::2], strict=True)), signal)

    inputs = [x, *(part for pair in pairs for part in pair)]
    return peers | {"torchaudio": torch_work(cascade, inputs, with_backward, device)}


def allpole_work(with_backward: bool, device: str) -> dict[str, Work]:
    if torchlpc is None:
        return {}
    inputs = [torch.randn(16, 16384), torch.randn(16, 16384, 16) * 0.02]
    return {"torchlpc": torch_work(torchlpc.sample_wise_lpc, inputs, with_backward, device)}


def fir_work(with_backward: bool, device: str) -> dict[str, Work]:
    """Direct convolutions only: an FFT is faster at this length, but spreads a NaN."""
    b, x = torch.randn(2048), torch.randn(4, 65536)

    def convolve(taps: Any, signal: Any) -> Any:
        padded = torch.nn.functional.pad(signal[:, None], (len(taps) - 1, 0))
        return torch.nn.functional.conv1d(padded, taps.flip(0)[None, None])

    peers = {"PyTorch conv1d": torch_work(convolve, [b, x], with_backward, device)}
    if not with_backward and device == "cpu":
        peers["SciPy"] = lambda: scipy.signal.lfilter(b.numpy(), np.ones(1, "float32"), x.numpy())
    return peers


def step_work(name: str, device: str) -> dict[str, Work]:
    if torchaudio is None:
        return {}
    b, a = (
        torch.tensor(part, dtype=torch.float32, device=device, requires_grad=True)
        for part in scipy.signal.butter(2, 0.1)
    )
    x, target = torch.randn(2, *STEPS[name], device=device)
    adam = torch.optim.Adam([b, a], lr=1e-5, fused=True)

    def step() -> None:
        loss = torch.nn.functional.mse_loss(torch_filter([(b, a)], x), target)
        adam.zero_grad()
        loss.backward()
        adam.step()

    return {"torchaudio": step}


OTHER_OPS = {"allpole_varying": allpole_work, "lfilter_fir": fir_work}


def work_for(workload: str, device: str) -> dict[str, Work]:
    """Each peer's way to do a workload, such as "sosfilt/fwd"; none for a yardstick."""
    name, _, passes = workload.partition("/")
    if name in FILTERS:
        return filter_work(name, passes == "fwdbwd", device)
    if name in OTHER_OPS:
        return OTHER_OPS[name](passes == "fwdbwd", device)
    return step_work(name, device) if name in STEPS else {}


def synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()
