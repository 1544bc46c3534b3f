"""NumPy's side of a call: SciPy's dtypes, and arrays that reel can read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from reel import _core

Array = NDArray[Any]


def common_dtype(*arrays: Array) -> np.dtype[Any]:
    """As in SciPy, integers give float64. Half precision is widened."""
    dtype = np.result_type(*[each.dtype for each in arrays])
    if dtype.char in "fdFD":
        return dtype.newbyteorder("=")
    if dtype.kind not in "biu" and dtype.char != "e":
        raise NotImplementedError(f"reel does not take {dtype}")
    return np.dtype(np.float32 if dtype.char == "e" else np.float64)


def readable(array: Array, dtype: DTypeLike) -> Array:
    """The array itself, unless it has another dtype or byte order, or lies between elements."""
    array = array.astype(dtype, copy=False)
    if (
        array.flags.carray
        or array.flags.aligned
        and not any(stride % array.itemsize for stride in array.strides)
    ):
        return array
    return array.copy()


def run(op: str, arrays: Sequence[Array], options: Sequence[float]) -> list[Array]:
    """The arrays and the results all take their common dtype."""
    if (plain := _core.run_plain(op, options, *arrays)) is not None:
        return plain
    dtype = common_dtype(*arrays)
    results = _core.run_numpy(
        op, [readable(each, dtype) for each in arrays], options, [(1 << len(arrays)) - 1]
    )
    return [
        each.astype(dtype, copy=False) if each.dtype.kind == dtype.kind else each
        for each in results
    ]


def run_on_one(op: str, x: ArrayLike, options: Sequence[float]) -> Array:
    return run(op, [np.asarray(x)], options)[0]


def polynomial(name: str, coefficients: ArrayLike) -> Array:
    array = np.asarray(coefficients)
    if array.ndim == 0:
        return array[None]
    if array.ndim != 1 or array.size == 0:
        raise _core.Error(f"{name} must be a non-empty 1-D array, got shape {array.shape}")
    return array


def sections(sos: ArrayLike) -> Array:
    array = np.atleast_2d(sos)
    if array.ndim != 2 or array.shape[1] != 6:
        raise _core.Error(f"sos must have shape (n_sections, 6), got {array.shape}")
    if (array[:, 3] != 1).any():
        raise _core.Error("sos[:, 3] should be all ones")
    return array


def require_default(function: str, **is_default: bool) -> None:
    for option, holds in is_default.items():
        if not holds:
            raise NotImplementedError(f"reel's {function} lacks this {option}")
