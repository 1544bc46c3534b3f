"""A call of each op, with inputs."""

import pytest
import scipy.signal
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import reel.torch as rt
import reel.torchaudio as audio

SHIFTS = torch.tensor([3, -5])
SOS = scipy.signal.butter(3, 0.3, output="sos")
B, A = scipy.signal.butter(2, 0.3)
X, STATE = (2, 12), (2, 2)


def poles(a):
    return functional.pad(a / 4, (1, 0), value=1)


def sections(b):
    return torch.cat([b, poles(b[..., :2])], -1)


# Each call, and the shapes of its inputs.
CASES = {
    "lfilter": (lambda b, a, x: rt.lfilter(b, poles(a), x), (3,), (2, 2), (1, 12)),
    "lfilter_state": (lambda b, a, x, z: rt.lfilter(b, poles(a), x.T, 0, z), (2,), (2,), X, STATE),
    "sosfilt": (lambda b, x: rt.sosfilt(sections(b), x), (2, 3), X),
    "sosfilt_state": (lambda b, x: rt.sosfilt(sections(b), x, zi=0), (3, 3), X),
    "filtfilt": (lambda b, a, x: rt.filtfilt(b, poles(a), x), (2,), (1,), X),
    "sosfiltfilt": (lambda b, x: rt.sosfiltfilt(sections(b), x, padlen=2), (2, 3), X),
    "biquad": (lambda f, g: rt.biquad("peak", f.sigmoid(), 2, g, 2), (2,), (3, 1)),
    "butter": (lambda f: rt.butter(3, f.sigmoid()), (2,)),
    "allpole": (lambda a, x: rt.allpole(a / 4, x), (2, 12, 2), X),
    "allpole_state": (lambda a, x, s: rt.allpole(a / 4, x, s), (3, 2), X, STATE),
    "lattice": (lambda k, x: rt.lattice(k / 2, x), (2, 3, 2), X),
    "lattice_state": (lambda k, x: rt.lattice(k / 2, x, 0), (12, 2), X),
    "varying_lfilter": (lambda b, x: rt.varying_lfilter(b, poles(b), x), (12, 1), X),
    "varying_lfilter_state": (lambda b, x: rt.varying_lfilter(b, poles(b), x, 0), (12, 2), X),
    "ema": (lambda x: rt.ema(x, 0.9, axis=0, start="debiased"), X),
    "ema_state": (lambda x, d, s: rt.ema(x, d, state=s), (1, 12), (2, 1), (2, 1)),
    "envelope": (lambda x, d: rt.envelope(x, d, 0.9), X, ()),
    "envelope_state": (lambda x: rt.envelope(x, 0.2, 0.9, state=1), X),
    "linear_recurrence": (lambda p, q, x: rt.linear_recurrence(torch.complex(p, q), x), X, X, X),
    "linear_recurrence_state": (lambda x: rt.linear_recurrence(0.5, x, state=0), X),
    **{
        f"running_{name}": (
            lambda x, name=name: getattr(rt, f"running_{name}")(x, 4, window="valid"),
            X,
        )
        for name in ["sum", "mean", "var", "std", "rms", "min", "max", "median"]
    },
    "roll": (lambda x: rt.roll(x, SHIFTS), X),
    "shift": (lambda x: rt.shift(x, 2), X),
    "crop": (lambda x: rt.crop(x, SHIFTS, 7), X),
    "delay": (lambda x, d: rt.delay(x, d + 2, 4, "cubic"), X, X),
    "delay_state": (lambda x: rt.delay(x, 1.5, 4, state=0), X),
    "comb": (lambda x, d, g: rt.comb(x, d + 2, g, 4), X, (2, 1), ()),
    "comb_state": (lambda x, s: rt.comb(x, 2.5, 0.5, 3, state=s), X, (2, 4)),
    "resample": (lambda x: rt.resample(x, 2, 5), X),
    "convolve": (lambda x, h: rt.convolve(x, h, mode="valid"), X, (3, 1, 5)),
    "conv1d": (lambda x, w, b: rt.conv1d(x, w, b, 2, (1, 2)), X, (3, 2, 4), (3,)),
    "conv1d_state": (lambda x, w: rt.causal_conv1d(x, w, dilation=2), X, (3, 2, 3)),
    "conv_transpose1d": (lambda x, w: rt.conv_transpose1d(x, w, None, 2, 1, 1, 2), X, (2, 2, 3)),
    "lstm": (lambda x, u, w, s: rt.lstm(x, [u, w], s), (1, 3, 1), (8, 1), (8, 2), (2, 1, 2)),
    "gru": (lambda x, u, w, b: rt.gru(x, [u, w, b, b]), (1, 3, 1), (6, 1), (6, 2), (6,)),
    "torchaudio_lfilter": (lambda b, a, x: audio.lfilter(x, poles(a), b), (3,), (2,), X),
    "torchaudio_section": (lambda f, x: audio.band_biquad(x, 8, f + 2), (), X),
    "multi_resolution_stft_loss": (
        lambda x, y: rt.multi_resolution_stft_loss(x, y, [(8, 4, 6)]),
        X,
        X,
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


def case(name, dtype=torch.float64):
    torch.manual_seed(0)
    call, *shapes = CASES[name]
    return call, [(2 * torch.rand(shape, dtype=dtype) - 1).requires_grad_() for shape in shapes]


def with_gradients(call, inputs):
    results = call(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return *results, *torch.autograd.grad(
        results, inputs, [each.detach().cos() for each in results]
    )


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        if op.namespace == "reel":
            self.seen.append((op, arguments))
        return op(*arguments, **keywords or {})
