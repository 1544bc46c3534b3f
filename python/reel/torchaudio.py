"""torchaudio.functional's filters, with its signatures, defaults and results.

Write `import reel.torchaudio as F`. Any other name of torchaudio.functional is passed on to it.
Like torchaudio's, these functions keep to what TorchScript can compile.
"""

import importlib.util
from typing import Any

import torch
from torch import Tensor

from reel._core import Error
from reel.torch._calls import beside, single

Number = Tensor | float | int


def lfilter(
    waveform: Tensor, a_coeffs: Tensor, b_coeffs: Tensor, clamp: bool = True, batching: bool = True
) -> Tensor:
    """Filters along the last axis, and by default clamps the result to [-1, 1].

    Coefficients [F, N] are F filters: one for each row of waveform [..., F, T], or without batching
    all for each row, which adds that axis.
    """
    if a_coeffs.shape != b_coeffs.shape or a_coeffs.ndim not in [1, 2]:
        raise Error(
            f"lfilter: the coefficients must have one shape, with 1 or 2 axes, got "
            f"{list(a_coeffs.shape)} and {list(b_coeffs.shape)}"
        )
    if a_coeffs.ndim == 2:
        if not batching:
            waveform = waveform.unsqueeze(-2)
        elif waveform.ndim < 2 or waveform.shape[-2] != a_coeffs.shape[0]:
            raise Error(
                f"lfilter: {a_coeffs.shape[0]} filters need as many rows, got a waveform of shape "
                f"{list(waveform.shape)}"
            )
        shape = [1] * (waveform.ndim - 2) + list(a_coeffs.shape)
        a_coeffs, b_coeffs = a_coeffs.reshape(shape), b_coeffs.reshape(shape)
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        y: Tensor = torch.ops.reel.torchaudio_lfilter(b_coeffs, a_coeffs, waveform, [float(clamp)])
        return y
    else:
        return single("torchaudio_lfilter", [b_coeffs, a_coeffs, waveform], [clamp])


def filtfilt(waveform: Tensor, a_coeffs: Tensor, b_coeffs: Tensor, clamp: bool = True) -> Tensor:
    """lfilter forwards and then backwards, each from rest and without padding."""
    forwards = lfilter(waveform, a_coeffs, b_coeffs, clamp=False)
    return lfilter(forwards.flip(-1), a_coeffs, b_coeffs, clamp).flip(-1)


def _beside(waveform: Tensor, value: Number) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(waveform.device, torch.float64).reshape(())
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        number = float(value) if isinstance(value, int) else value
        return torch.full((), number, dtype=torch.float64, device=waveform.device)
    else:
        return beside(waveform, value).reshape(())


def biquad(
    waveform: Tensor, b0: Number, b1: Number, b2: Number, a0: Number, a1: Number, a2: Number
) -> Tensor:
    """A second-order filter. Like all the biquads here, it clamps its result to [-1, 1]."""
    b = torch.stack([_beside(waveform, b0), _beside(waveform, b1), _beside(waveform, b2)])
    a = torch.stack([_beside(waveform, a0), _beside(waveform, a1), _beside(waveform, a2)])
    return lfilter(waveform, a, b)


def _designed(
    kind: str,
    waveform: Tensor,
    sample_rate: int,
    frequency: Number = 0,
    q: Number = 1,
    gain: Number = 0,
) -> Tensor:
    # python/binding/torchaudio.cpp has them in this order.
    kinds = ["lowpass", "highpass", "bandpass", "notch", "allpass", "peak", "lowshelf", "highshelf"]
    place = (kinds + ["skirt", "band", "noise band", "deemphasis", "riaa"]).index(kind)
    f, width, db = _beside(waveform, frequency), _beside(waveform, q), _beside(waveform, gain)
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        section = torch.ops.reel.torchaudio_section(
            f, width, db, [float(place), float(sample_rate)]
        )
    else:
        section = single("torchaudio_section", [f, width, db], [place, sample_rate])
    return lfilter(waveform, section[3:], section[:3])


def allpass_biquad(
    waveform: Tensor, sample_rate: int, central_freq: Number, Q: Number = 0.707
) -> Tensor:
    """An all-pass filter."""
    return _designed("allpass", waveform, sample_rate, central_freq, Q)


def band_biquad(
    waveform: Tensor, sample_rate: int, central_freq: Number, Q: Number = 0.707, noise: bool = False
) -> Tensor:
    """SoX's two-pole band filter."""
    return _designed("noise band" if noise else "band", waveform, sample_rate, central_freq, Q)


def bandpass_biquad(
    waveform: Tensor,
    sample_rate: int,
    central_freq: Number,
    Q: Number = 0.707,
    const_skirt_gain: bool = False,
) -> Tensor:
    """A band-pass filter, whose peak gain is 1, or else Q."""
    return _designed(
        "skirt" if const_skirt_gain else "bandpass", waveform, sample_rate, central_freq, Q
    )


def bandreject_biquad(
    waveform: Tensor, sample_rate: int, central_freq: Number, Q: Number = 0.707
) -> Tensor:
    """A notch filter."""
    return _designed("notch", waveform, sample_rate, central_freq, Q)


def bass_biquad(
    waveform: Tensor, sample_rate: int, gain: Number, central_freq: Number = 100, Q: Number = 0.707
) -> Tensor:
    """A low shelf, with its gain in dB."""
    return _designed("lowshelf", waveform, sample_rate, central_freq, Q, gain)


def deemph_biquad(waveform: Tensor, sample_rate: int) -> Tensor:
    """The de-emphasis of a CD or DAT, at 44,100 or 48,000 Hz."""
    return _designed("deemphasis", waveform, sample_rate)


def equalizer_biquad(
    waveform: Tensor, sample_rate: int, center_freq: Number, gain: Number, Q: Number = 0.707
) -> Tensor:
    """A peak, with its gain in dB."""
    return _designed("peak", waveform, sample_rate, center_freq, Q, gain)


def highpass_biquad(
    waveform: Tensor, sample_rate: int, cutoff_freq: Number, Q: Number = 0.707
) -> Tensor:
    """A high-pass filter."""
    return _designed("highpass", waveform, sample_rate, cutoff_freq, Q)


def lowpass_biquad(
    waveform: Tensor, sample_rate: int, cutoff_freq: Number, Q: Number = 0.707
) -> Tensor:
    """A low-pass filter."""
    return _designed("lowpass", waveform, sample_rate, cutoff_freq, Q)


def riaa_biquad(waveform: Tensor, sample_rate: int) -> Tensor:
    """A vinyl record's playback curve, at 44,100, 48,000, 88,200 or 96,000 Hz."""
    return _designed("riaa", waveform, sample_rate)


def treble_biquad(
    waveform: Tensor, sample_rate: int, gain: Number, central_freq: Number = 3000, Q: Number = 0.707
) -> Tensor:
    """A high shelf, with its gain in dB."""
    return _designed("highshelf", waveform, sample_rate, central_freq, Q, gain)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or importlib.util.find_spec("torchaudio") is None:
        raise AttributeError(f"reel.torchaudio has no {name}; torchaudio itself may have it")
    return getattr(importlib.import_module("torchaudio.functional"), name)
