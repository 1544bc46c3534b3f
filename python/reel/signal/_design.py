"""Butterworth filters, and frequency responses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reel._core import Error
from reel.signal._arrays import Array, common_dtype, require_default, run, sections
from reel.signal._scipy import or_scipys

# The op, and which of its two kinds.
BAND_TYPES = {
    **dict.fromkeys(["lowpass", "low", "lp", "l"], ("butter", 0)),
    **dict.fromkeys(["highpass", "high", "hp", "h"], ("butter", 1)),
    **dict.fromkeys(["bandpass", "band", "pass", "bp"], ("butter_band", 0)),
    **dict.fromkeys(["bandstop", "stop", "bands", "bs"], ("butter_band", 1)),
}


@or_scipys
def butter(
    N: int,
    Wn: ArrayLike,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    fs: float | None = None,
) -> Any:
    """A digital Butterworth filter, as (b, a) or as sections.

    The sections make the same filter as SciPy's, but each has its share of the gain.
    """
    require_default("butter", analog=not analog, output=output in ("ba", "sos"))
    if btype.lower() not in BAND_TYPES:
        raise Error(f"btype must be lowpass, highpass, bandpass or bandstop, got {btype!r}")
    (op, kind), edges = BAND_TYPES[btype.lower()], np.asarray(Wn, np.float64).reshape(-1, 1)
    if len(edges) != (1 if op == "butter" else 2):
        raise Error(f"Wn has {len(edges)} frequencies, which does not suit a {btype} filter")
    sos = run(op, list(edges), [N, kind, 2 if fs is None else fs])[0][0]
    if output == "sos":
        return sos
    b, a = run("polynomials", [sos], [])
    return b[: int(N) * len(edges) + 1], a[: int(N) * len(edges) + 1]


def response(
    op: str,
    arrays: list[Array],
    points: ArrayLike | None,
    whole: bool,
    fs: float,
    include_nyquist: bool,
) -> tuple[Array, Array]:
    dtype, points = common_dtype(*arrays), np.asarray(512 if points is None else points)
    if np.ndim(fs) != 0 or not fs:
        raise Error(f"fs must be one number other than 0, got {fs!r}")
    if points.ndim == 0 and points.dtype.kind in "iu":
        frequencies = np.linspace(
            0, fs if whole else fs / 2, int(points), include_nyquist and not whole
        )
    else:
        frequencies = np.atleast_1d(points).real.astype(np.float64)
    omega = frequencies.ravel() * (2 * np.pi / fs)
    values = run(op, [*arrays, omega], [])[0]
    values = values.reshape(values.shape[:-1] + frequencies.shape)
    return frequencies.astype(np.finfo(dtype).dtype), values.astype(
        np.promote_types(dtype, np.complex64), copy=False
    )


@or_scipys
def freqz(
    b: ArrayLike,
    a: ArrayLike = 1,
    worN: ArrayLike | None = 512,
    whole: bool = False,
    plot: Callable[[Array, Array], object] | None = None,
    fs: float = 2 * np.pi,
    include_nyquist: bool = False,
) -> tuple[Array, Array]:
    """The frequencies and the complex response. Several filters are shaped (taps, ..., 1)."""
    arrays = [np.atleast_1d(b), np.atleast_1d(a)]
    banks = [each for each in arrays if each.ndim > 1]
    require_default(
        "freqz", broadcast=all(each.shape[-1] == 1 and np.asarray(worN).ndim < 2 for each in banks)
    )
    arrays = [each if each.ndim == 1 else np.moveaxis(each[..., 0], 0, -1) for each in arrays]
    result = response("freqz", arrays, worN, whole, fs, include_nyquist)
    if plot is not None:
        plot(*result)
    return result


@or_scipys
def freqz_sos(
    sos: ArrayLike, worN: ArrayLike | None = 512, whole: bool = False, fs: float = 2 * np.pi
) -> tuple[Array, Array]:
    """The frequencies and the complex response of second-order sections."""
    return response("sosfreqz", [sections(sos)], worN, whole, fs, False)
