"""The names of each op's tensors. python/binding/operations.cpp says what it does with them."""

from collections.abc import Callable
from typing import Any

from reel.torch._library import define

STATISTICS = "sum", "mean", "var", "std", "rms", "min", "max", "median"
RECURRENT = "x weight_ih weight_hh ?bias_ih ?bias_hh ?state"
# Each of these has a NAME_state too, which takes a state last and returns one.
STATEFUL = {
    "lfilter": "b a x",
    "sosfilt": "sos x",
    "allpole": "coefficients x",
    "lattice": "coefficients x",
    "varying_lfilter": "b a x",
    "ema": "x ?decay",
    "envelope": "x ?attack ?release",
    "linear_recurrence": "p x",
    "delay": "x d",
    "comb": "x d gain",
    "conv1d": "x weight ?bias",
}
STATELESS = {
    "filtfilt": "b a x",
    "sosfiltfilt": "sos x",
    **{f"running_{each}": "x" for each in STATISTICS},
    "roll": "x ?shifts",
    "shift": "x ?shifts",
    "crop": "x offsets",
    "resample": "x",
    "convolve": "x h",
    "conv_transpose1d": "x weight ?bias",
    "multi_resolution_stft_loss": "prediction target",
    "biquad": "frequency q gain_db",
    "butter": "cutoff",
    "torchaudio_lfilter": "b a x",
    "torchaudio_section": "frequency q gain_db",
}
OPS: dict[str, Callable[..., Any]] = {
    **{name: define(name, tensors, 1) for name, tensors in (STATEFUL | STATELESS).items()},
    **{
        f"{name}_state": define(f"{name}_state", f"{each} state", 2)
        for name, each in STATEFUL.items()
    },
    **{name: define(name, RECURRENT, 2) for name in ("lstm", "gru")},
}
