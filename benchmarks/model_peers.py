"""One Adam step of a whole model in PyTorch, in torch.compile and in JAX."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from loop_models import LOOPS
from models import GATED, RECURRENT, Model, Tensors
from peers import optional, torchlpc
from research_models import IN_TORCH
from torch.nn import functional

jax, jnp = optional("jax"), optional("jax.numpy")
Step = Callable[[], float]
RATE, BETAS, EPS = 1e-3, (0.9, 0.999), 1e-8


def torch_ops() -> SimpleNamespace:
    def conv(x: Any, w: Any, bias: Any = None, dilation: int = 1, left: int = 0) -> Any:
        padded = functional.pad(x, (left, 0)) if left else x
        return functional.conv1d(padded, w, bias, dilation=dilation)

    def power(x: Any, size: int, hop: int, length: int) -> Any:
        window = torch.hann_window(length, device=x.device)
        spectra = torch.stft(x, size, hop, length, window, return_complex=True)
        return torch.view_as_real(spectra).square().sum(-1)

    def recur(pole: Any, x: Any) -> Any:
        batch, length = x.shape[:2]
        if x.ndim == 2:
            return torchlpc.sample_wise_lpc(x, -pole[:, :, None].expand(-1, length, 1))
        poles = -pole.repeat(batch)[:, None, None].expand(-1, length, 1)
        rows = torchlpc.sample_wise_lpc(x.transpose(1, 2).reshape(-1, length), poles)
        return rows.reshape(batch, -1, length).transpose(1, 2)

    def gated(layer: Any, t: Tensors) -> Any:
        rest = t["x"].new_zeros(1, len(t["x"]), t["p.w_hh"].shape[1])
        weights = [t["p.w_ih"], t["p.w_hh"], t["p.bias"], torch.zeros_like(t["p.bias"])]
        state = (rest, rest) if layer is torch.lstm else rest
        return layer(t["x"], state, weights, True, 1, 0.0, True, False, True)[0]

    same = ["tanh", "sigmoid", "exp", "log", "log10", "sin", "relu", "where", "complex"]
    return SimpleNamespace(
        **{name: getattr(torch, name) for name in same},
        softplus=functional.softplus,
        leaky_relu=functional.leaky_relu,
        at_least=torch.clamp_min,
        conv=conv,
        power=power,
        recur=torch.compiler.disable(recur),
        lstm=lambda t: gated(torch.lstm, t),
        gru=lambda t: gated(torch.gru, t),
    )


def jax_ops(scans_in_parallel: bool) -> SimpleNamespace:
    def conv(x: Any, w: Any, bias: Any = None, dilation: int = 1, left: int = 0) -> Any:
        y = jax.lax.conv_general_dilated(x, w, (1,), [(left, 0)], rhs_dilation=(dilation,))
        return y if bias is None else y + bias[:, None]

    def power(x: Any, size: int, hop: int, length: int) -> Any:
        window = np.pad(np.hanning(length + 1)[:-1], (size - length) // 2).astype(np.float32)
        places = np.arange(x.shape[1] // hop + 1)[:, None] * hop + np.arange(size)
        spectra = jnp.fft.rfft(
            jnp.pad(x, ((0, 0), (size // 2,) * 2), "reflect")[:, places] * window
        )
        return spectra.real**2 + spectra.imag**2

    def scan(cell: Any, state: Any, x: Any) -> Any:
        steps = jax.tree.map(lambda each: each.swapaxes(0, 1), x)
        return jax.lax.scan(cell, state, steps)[1].swapaxes(0, 1)

    def recur(pole: Any, x: Any) -> Any:
        if scans_in_parallel:
            pairs = (jnp.broadcast_to(pole, x.shape), x)
            return jax.lax.associative_scan(
                lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), pairs, axis=1
            )[1]
        gain = pole[:, 0] if x.ndim == 2 else pole
        return scan(lambda h, u: (gain * h + u,) * 2, jnp.zeros_like(x[:, 0]), x)

    def lstm(t: Tensors) -> Any:
        def cell(state: Any, u: Any) -> Any:
            i, f, g, o = jnp.split(u + state[0] @ t["p.w_hh"].T, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        rest = jnp.zeros((len(t["x"]), t["p.w_hh"].shape[1]))
        return scan(cell, (rest, rest), t["x"] @ t["p.w_ih"].T + t["p.bias"])

    def gru(t: Tensors) -> Any:
        def cell(h: Any, u: Any) -> Any:
            fed, back = jnp.split(u, 3, -1), jnp.split(h @ t["p.w_hh"].T, 3, -1)
            fresh = jnp.tanh(fed[2] + jax.nn.sigmoid(fed[0] + back[0]) * back[2])
            return (fresh + jax.nn.sigmoid(fed[1] + back[1]) * (h - fresh),) * 2

        rest = jnp.zeros((len(t["x"]), t["p.w_hh"].shape[1]))
        return scan(cell, rest, t["x"] @ t["p.w_ih"].T + t["p.bias"])

    return SimpleNamespace(
        **{name: getattr(jnp, name) for name in ["tanh", "exp", "log", "log10", "sin", "where"]},
        **{name: getattr(jax.nn, name) for name in ["sigmoid", "relu", "softplus", "leaky_relu"]},
        **{name: getattr(jnp, name) for name in ["zeros", "split", "pad"]},
        silu=jax.nn.silu,
        scan=scan,
        checkpoint=jax.checkpoint,
        complex=jax.lax.complex,
        at_least=jnp.maximum,
        conv=conv,
        power=power,
        recur=recur,
        lstm=lstm,
        gru=gru,
    )


def torch_step(model: Model, arrays: Tensors, device: str, compiles: bool) -> Step:
    t = {k: torch.tensor(v, device=device, requires_grad=k[:2] == "p.") for k, v in arrays.items()}
    adam = torch.optim.Adam([v for v in t.values() if v.requires_grad], RATE, fused=True)
    ops = torch_ops()
    torch.compiler.reset()
    # On a GPU this mode replays the forward and the backward pass as CUDA graphs.
    mode = None if device == "cpu" else "reduce-overhead"
    loss_of = torch.compile(model, mode=mode) if compiles else model

    def step() -> float:
        if compiles and mode:
            torch.compiler.cudagraph_mark_step_begin()
        adam.zero_grad()
        loss = loss_of(ops, t)
        loss.backward()
        adam.step()
        return float(loss.detach())

    return step


def jax_step(model: Model, arrays: Tensors, scans_in_parallel: bool) -> Step:
    ops = jax_ops(scans_in_parallel)
    data = {k: jnp.array(v) for k, v in arrays.items() if k[:2] != "p."}
    weights = {k: jnp.array(v) for k, v in arrays.items() if k[:2] == "p."}
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = (weights, zeros, zeros, jnp.float32(1))

    def update(before: Any, given: Tensors) -> Any:
        old, means, squares, count = before
        loss, g = jax.value_and_grad(lambda p: model(ops, p | given))(old)
        means = {k: BETAS[0] * means[k] + (1 - BETAS[0]) * g[k] for k in g}
        squares = {k: BETAS[1] * squares[k] + (1 - BETAS[1]) * g[k] ** 2 for k in g}
        first, second = (1 - beta**count for beta in BETAS)
        new = {
            k: old[k] - RATE * means[k] / first / (jnp.sqrt(squares[k] / second) + EPS) for k in g
        }
        return (new, means, squares, count + 1), loss

    compiled = jax.jit(update)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled(state, data))
        return float(loss)

    return step


def steps_of(model: Model, arrays: Tensors, device: str) -> Iterator[tuple[str, Step]]:
    if model not in LOOPS and (model not in RECURRENT or torchlpc):
        yield "PyTorch", torch_step(model, arrays, device, False)
        if model not in GATED:  # torch.compile cannot take those layers.
            name = "torch.compile" if device == "cpu" else "torch.compile, reduce-overhead"
            yield name, torch_step(model, arrays, device, True)
    if jax and model not in IN_TORCH and (device == "cpu") == (jax.default_backend() == "cpu"):
        yield "JAX", jax_step(model, arrays, False)
        if model in RECURRENT:
            yield "JAX associative_scan", jax_step(model, arrays, True)
