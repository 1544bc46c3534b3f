"""The workloads of workloads.cpp, written the fastest way we know in SciPy and torchaudio."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.signal
import torch

try:
    import torchaudio
except ImportError:
    torchaudio = None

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
    return f"SciPy {scipy.__version__}, PyTorch {torch.__version__}, torchaudio {audio}"


def require_compiled_loop() -> None:
    """torchaudio's Python fallback is up to 1,000 times slower, and no fair peer."""
    if torchaudio is not None and not hasattr(torch.ops.torchaudio, "_lfilter_core_loop"):
        raise SystemExit("torchaudio's compiled lfilter loop is not loaded")


def torch_filter(sections: list[tuple[Any, Any]], x: Any) -> Any:
    for b, a in sections:
        x = torchaudio.functional.lfilter(x, a, b, clamp=False)
    return x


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

    def leaf(values: Any) -> Any:
        return torch.tensor(values, device=device, requires_grad=with_backward)

    signal = leaf(x)
    sections = [(leaf(top), leaf(bottom)) for top, bottom in pairs]
    leaves = [signal, *(part for section in sections for part in section)]
    dy = torch.randn_like(signal)
    if with_backward:
        peers["torchaudio"] = lambda: torch.autograd.grad(
            torch_filter(sections, signal), leaves, dy
        )
    else:
        peers["torchaudio"] = lambda: torch_filter(sections, signal)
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


def work_for(workload: str, device: str) -> dict[str, Work]:
    """Each peer's way to do a workload, such as "sosfilt/fwd"; none for a yardstick."""
    name, _, passes = workload.partition("/")
    if name in FILTERS:
        return filter_work(name, passes == "fwdbwd", device)
    return step_work(name, device) if name in STEPS else {}


def synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()
