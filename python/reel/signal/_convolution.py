"""Convolution and resampling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reel import _options
from reel._core import Error
from reel.signal._arrays import Array, common_dtype, require_default, run
from reel.signal._scipy import has_scipy, or_scipys


def as_rows(array: Array, sizes: list[int]) -> Array:
    """The last axes as one. All but the first take the result's sizes, so none spills over."""
    rows = array.shape[: array.ndim - len(sizes)]
    widths = [(0, size - have) for size, have in zip(sizes, array.shape[len(rows) :], strict=True)]
    return np.pad(array, [(0, 0)] * (len(rows) + 1) + widths[1:]).reshape(*rows, -1)


def in_full(x: Array, h: Array, axes: list[int], method: str) -> Array:
    sizes, last = [x.shape[axis] + h.shape[axis] - 1 for axis in axes], range(-len(axes), 0)
    arrays = [np.moveaxis(each, axes, last) for each in (x, h)]
    if len(axes) > 1:
        arrays = [as_rows(each, sizes) for each in arrays]
    y = run(
        "convolve", arrays, [_options.choice("mode", "full"), _options.choice("method", method)]
    )[0]
    return np.moveaxis(y[..., : math.prod(sizes)].reshape(*y.shape[:-1], *sizes), last, axes)


def convolved(
    name: str, x: Array, h: Array, mode: str, method: str, axes: int | Sequence[int] | None
) -> Array:
    if mode not in ("full", "same", "valid"):
        raise Error(f"{name}: mode must be 'full', 'same' or 'valid', got {mode!r}")
    if x.ndim != h.ndim:
        raise Error(f"{name}: in1 and in2 should have the same dimensionality")
    if x.ndim == 0:
        return convolved(name, x[None], h[None], mode, method, None).reshape(())
    named = list(range(x.ndim)) if axes is None else np.atleast_1d(axes).tolist()
    if not named or any(not -x.ndim <= axis < x.ndim for axis in named):
        raise Error(f"{name}: axes must be some of the {x.ndim} that in1 has, got {axes}")
    # Along an axis where either has one element, a convolution is a broadcast.
    long = [axis % x.ndim for axis in named if x.shape[axis] > 1 and h.shape[axis] > 1]
    excess = {axis: x.shape[axis] - h.shape[axis] for axis in long}
    if mode == "valid" and min(excess.values(), default=0) < 0 < max(excess.values()):
        raise Error(
            f"{name}: for 'valid', one must be at least as large as the other on every axis"
        )
    y = in_full(x, h, long or named[:1], method)
    kept = list(x.shape if mode == "same" else y.shape)
    for axis in long if mode == "valid" else []:
        kept[axis] = abs(excess[axis]) + 1
    middles = zip(y.shape, kept, strict=True)
    return y[tuple(slice((have - size) // 2, (have + size) // 2) for have, size in middles)]


def exactly_convolved(x: Array, h: Array, mode: str) -> Array:
    """Modulo 2^64, from digits so short that every sum of their products fits a double."""
    bits = (53 - min(x.size, h.size).bit_length()) // 2

    def digits(array: Array) -> list[Array]:
        array = array.astype(np.int64)
        largest = max(int(array.max(initial=0)), -int(array.min(initial=0)))
        places = range(0, max(1, largest.bit_length()), bits)
        return [array >> at & (1 << bits) - 1 for at in places[:-1]] + [array >> places[-1]]

    terms = [
        convolved("convolve", u, v, mode, "direct", None).astype(np.int64) << (i + j) * bits
        for i, u in enumerate(digits(x))
        for j, v in enumerate(digits(h))
        if (i + j) * bits < 64
    ]
    total: Array = np.sum(terms, 0)
    return total


@or_scipys
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    """A convolution along all axes. That of integers is exact, and wraps around as SciPy's does."""
    x, h = np.asarray(in1), np.asarray(in2)
    dtype = np.result_type(x, h)
    _options.choice("method", method)
    if dtype.kind in "biu":
        return np.asarray(exactly_convolved(x, h, mode)).astype(dtype)[()]
    if method == "fft":  # in single precision it would round a little worse than SciPy's
        x = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    y = convolved("convolve", x, h, mode, method, None).astype(dtype, copy=False)[()]
    # SciPy's choice of method decides how far a NaN spreads, and it warns of that.
    if (method != "direct" or x.ndim > 1) and not np.isfinite(y).all() and has_scipy():
        raise NotImplementedError
    return y


@or_scipys
def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Array:
    """A convolution along the axes, or all, by whichever method is fastest."""
    x, h = np.asarray(in1), np.asarray(in2)
    if x.ndim == h.ndim and (x.size == 0 or h.size == 0):
        return np.array([])
    if x.size == h.size == 1 and axes is None:
        return convolve(x, h, mode)  # which keeps integers, as SciPy does here
    x, h = (each.astype(common_dtype(each), copy=False) for each in (x, h))
    return convolved("fftconvolve", x, h, mode, "auto", axes)


@or_scipys
def resample_poly(
    x: ArrayLike,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: float | None = None,
) -> Array:
    """Resamples by up / down, with SciPy's default window and padding."""
    is_kaiser = isinstance(window, tuple) and window == ("kaiser", 5.0)
    require_default("resample_poly", window=is_kaiser, padtype=padtype == "constant", cval=not cval)
    if up == down >= 1:
        return np.array(x)
    y = run("resample", [np.moveaxis(np.asarray(x), axis, -1)], [up, down])[0]
    return np.moveaxis(y, -1, axis)
