"""The models of research_models.cpp that are quickest in PyTorch. Mamba's is in loop_models.py."""

import math
from typing import Any

import torch
from torch.nn import functional

Tensors = dict[str, Any]
# torch.compile would unroll it, for many minutes.
gru = torch.compiler.disable(torch.gru)


def s4d(_: Any, t: Tensors) -> Any:
    x, length = t["x"], t["x"].shape[2]
    a = torch.complex(-t["p.a_re"].exp(), t["p.a_im"])
    step = a * t["p.dt"].exp()
    c = torch.complex(t["p.c_re"], t["p.c_im"]) * (step.exp() - 1) / a
    powers = (step[..., None] * torch.arange(length, device=x.device)).exp()
    kernel = 2 * torch.einsum("hn,hnl->hl", c, powers).real
    spectrum = torch.fft.rfft(x, 2 * length) * torch.fft.rfft(kernel, 2 * length)
    y = torch.fft.irfft(spectrum, 2 * length)[..., :length]
    z = functional.conv1d(functional.gelu(y + x * t["p.d"]), t["p.w"], t["p.b"])
    return functional.mse_loss(x + functional.glu(z, 1), t["y"])


def tasnet(_: Any, t: Tensors) -> Any:
    def norm(v: Any, key: str) -> Any:
        return functional.group_norm(v, 1, t[key + "g"][:, 0], t[key + "b"][:, 0], 1e-8)

    def conv(v: Any, key: str, **options: int) -> Any:
        return functional.conv1d(v, t[key], t[key + "_b"], **options)

    code = functional.conv1d(t["x"], t["p.enc"], stride=8).relu()
    h = conv(norm(code, "p.n"), "p.in")
    for i in range(8):
        p = f"p.{i}."
        z = norm(functional.prelu(conv(h, p + "up"), t[p + "s0"]), p + "n0")
        z = conv(z, p + "dw", padding=1 << i, dilation=1 << i, groups=128)
        h = h + conv(norm(functional.prelu(z, t[p + "s1"]), p + "n1"), p + "down")
    got = functional.conv_transpose1d(code * conv(h, "p.mask").sigmoid(), t["p.dec"], stride=8)
    along = (got * t["y"]).sum(-1, True) / t["y"].square().sum(-1, True) * t["y"]
    return -(10 * torch.log10(along.square().sum(-1) / (got - along).square().sum(-1))).mean()


def ddsp(ops: Any, t: Tensors) -> Any:
    (batch, length), device = t["noise"].shape, t["noise"].device
    k = torch.arange(1, 61, device=device)

    def stretched(v: Any) -> Any:
        return functional.interpolate(v, length, mode="linear")

    weights = [t[key] for key in ("p.w_ih", "p.w_hh", "p.b_ih", "p.b_hh")]
    rest = torch.zeros(1, batch, 128, device=device)
    h = gru(t["features"], rest, weights, True, 1, 0.0, True, False, True)[0]
    gains = 2 * functional.linear(h, t["p.w"], t["p.b"]).sigmoid() ** math.log(10) + 1e-7
    level, shares, bands = gains.split([1, 60, 65], -1)
    audible = shares * (t["f0"][..., None] * k < 8000)
    levels = stretched((level * audible / audible.sum(-1, True)).transpose(1, 2))
    cycles = (stretched(t["f0"][:, None]).double() / 16000).cumsum(-1) % 1
    harmonic = (levels * ((2 * math.pi * cycles).float() * k[:, None]).sin()).sum(1)
    taps = torch.fft.irfft(torch.complex(bands, torch.zeros_like(bands))).roll(64, -1)
    response = torch.fft.rfft(taps * torch.hann_window(128, device=device), 256)
    pieces = torch.fft.irfft(torch.fft.rfft(t["noise"].view(batch, -1, 64), 256) * response)
    noise = functional.fold(pieces.transpose(1, 2), (1, length + 192), (1, 256), stride=(1, 64))
    return stft_loss(ops, harmonic + 0.1 * noise[:, 0, 0, 64 : 64 + length], t["y"])


def fdn(ops: Any, t: Tensors) -> Any:
    losses = (-functional.softplus(t["p.decay"]) * t["delays"] / 1000).exp()
    mix = torch.matrix_exp(t["p.w"] - t["p.w"].T) * losses
    advance = torch.diag_embed(torch.complex(t["angles"].cos(), t["angles"].sin()))
    lines = torch.linalg.solve(advance - mix, t["p.in"].cfloat())
    response = torch.fft.irfft((lines * t["p.out"]).sum(-1), t["y"].shape[1])
    return stft_loss(ops, response[None], t["y"])


def stft_loss(ops: Any, x: Any, y: Any) -> Any:
    """In any framework."""
    total = 0
    for resolution in [(1024, 120, 600), (2048, 240, 1200), (512, 50, 240)]:
        got, wanted = (ops.at_least(ops.power(v, *resolution), 1e-8) for v in (x, y))
        convergence = (((got**0.5 - wanted**0.5) ** 2).mean() / wanted.mean()) ** 0.5
        total = total + convergence + abs(ops.log(got / wanted)).mean() / 2
    return total / 3


IN_TORCH = [s4d, tasnet, ddsp, fdn]
