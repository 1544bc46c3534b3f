"""scipy.signal's filters, with its signatures, dtypes and results, and running windows.

Any name or option that reel lacks is passed on to SciPy. Bad input raises reel.Error, a ValueError.
"""

from typing import Any

from reel._running import Running
from reel.signal._arrays import run_on_one
from reel.signal._convolution import convolve, fftconvolve, resample_poly
from reel.signal._design import butter, freqz, freqz_sos
from reel.signal._filters import (
    filtfilt,
    lfilter,
    lfilter_zi,
    lfiltic,
    sosfilt,
    sosfilt_zi,
    sosfiltfilt,
)
from reel.signal._scipy import attribute_of

oaconvolve, sosfreqz = fftconvolve, freqz_sos
running_sum = Running("running_sum", run_on_one)
running_mean = Running("running_mean", run_on_one)
running_var = Running("running_var", run_on_one)
running_std = Running("running_std", run_on_one)
running_rms = Running("running_rms", run_on_one)
running_min = Running("running_min", run_on_one)
running_max = Running("running_max", run_on_one)
running_median = Running("running_median", run_on_one)

__all__ = [
    "butter",
    "convolve",
    "fftconvolve",
    "filtfilt",
    "freqz",
    "freqz_sos",
    "lfilter",
    "lfilter_zi",
    "lfiltic",
    "oaconvolve",
    "resample_poly",
    "running_max",
    "running_mean",
    "running_median",
    "running_min",
    "running_rms",
    "running_std",
    "running_sum",
    "running_var",
    "sosfilt",
    "sosfilt_zi",
    "sosfiltfilt",
    "sosfreqz",
]


def __getattr__(name: str) -> Any:
    return attribute_of("signal", name)
