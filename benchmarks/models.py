"""The models of models.cpp, over a framework that supplies the calls in which the peers differ."""

from collections.abc import Callable
from typing import Any

from loop_models import LOOPS, ladder, mamba_scanned
from research_models import IN_TORCH, stft_loss

Tensors = dict[str, Any]
Model = Callable[[Any, Tensors], Any]

AMP_DILATIONS = [1, 3, 7, 17, 41, 101, 239] * 2 + [1, 13] + [1, 3, 7, 17, 41, 101, 239]


def mse(prediction: Any, target: Any) -> Any:
    return ((prediction - target) ** 2).mean()


def wavenet(ops: Any, t: Tensors) -> Any:
    h, skip = ops.conv(t["x"], t["p.in"]), 0
    for i in range(10):
        z = ops.conv(h, t[f"p.w{i}"], t[f"p.b{i}"], 1 << i, 2 << i)
        gate = ops.tanh(z[:, :16]) * ops.sigmoid(z[:, 16:])
        skip = skip + gate
        if i < 9:
            h = h + ops.conv(gate, t[f"p.r{i}"])
    return mse(ops.conv(skip, t["p.out"]), t["y"])


def amp(ops: Any, t: Tensors) -> Any:
    h, skip = ops.conv(t["x"], t["p.in"]), 0
    for i, dilation in enumerate(AMP_DILATIONS):
        z = ops.conv(h, t[f"p.w{i}"], t[f"p.b{i}"], dilation)
        length = z.shape[2]
        active = ops.leaky_relu(z + t["x"][:, :, -length:] * t[f"p.m{i}"][:, 0])
        skip = skip + active[:, :, -8192 - 15 :]
        if i < 22:
            h = h[:, :, -length:] + ops.conv(active, t[f"p.r{i}"], t[f"p.c{i}"])
    return mse(ops.conv(skip, t["p.out"]) * 0.01, t["y"])


def compressor(ops: Any, t: Tensors) -> Any:
    over, knee = 20 * ops.log10(abs(t["x"]) + 1e-5) - t["p.threshold"], ops.exp(t["p.knee"])
    bend = ops.where(over > knee / 2, over, ops.relu(over + knee / 2) ** 2 / (2 * knee))
    decay = ops.sigmoid(t["p.decay"])
    smooth = ops.recur(decay, bend * ops.sigmoid(t["p.slope"]) * (1 - decay))
    return abs(t["x"] * ops.exp((t["p.makeup"] - smooth) * 0.115) - t["y"]).mean()


def synth(ops: Any, t: Tensors) -> Any:
    waves = ops.sin(t["phase"] * t["k"] + t["p.offset"]) * ops.sigmoid(t["p.level"])
    return mse((waves * ops.exp(-ops.softplus(t["p.decay"]) * t["time"])).sum(1), t["y"])


def spectral(ops: Any, t: Tensors) -> Any:
    return stft_loss(ops, ops.tanh(t["x"] * t["p.drive"]) * t["p.gain"], t["y"])


def shaper(ops: Any, t: Tensors) -> Any:
    h = ops.tanh(ops.tanh(t["x"] @ t["p.w0"].T + t["p.b0"]) @ t["p.w1"].T + t["p.b1"])
    return mse(h @ t["p.w2"].T + t["p.b2"], t["y"])


def lru(ops: Any, t: Tensors) -> Any:
    pole = ops.exp(ops.complex(-ops.exp(t["p.nu"]), t["p.theta"]))
    h = ops.recur(pole, ops.complex(t["x"] @ t["p.b_re"].T, t["x"] @ t["p.b_im"].T))
    z = h.real @ t["p.c_re"].T - h.imag @ t["p.c_im"].T + t["x"]
    centred = z - z.mean(-1)[..., None]
    normal = centred / ((centred**2).mean(-1)[..., None] + 1e-5) ** 0.5 * t["p.scale"]
    return mse(normal * ops.sigmoid(normal), t["y"])


def lstm(ops: Any, t: Tensors) -> Any:
    return mse(ops.lstm(t) @ t["p.out"].T, t["y"])


def gru(ops: Any, t: Tensors) -> Any:
    return mse(ops.gru(t) @ t["p.out"].T, t["y"])


MODELS: dict[str, Model] = {
    f"model_{model.__name__}": model
    for model in [wavenet, amp, compressor, synth, spectral, shaper, lru, lstm, gru]
    + IN_TORCH
    + LOOPS
}
# The peers always use their layer or their scan, which is far quicker for them than unrolling.
MODELS |= {f"model_lstm_{kind}": lstm for kind in ("unrolled", "single", "wide", "scanned")}
MODELS |= {"model_ladder_single": ladder, "model_mamba": mamba_scanned}
RECURRENT = [compressor, lru]
GATED = [lstm, gru]
