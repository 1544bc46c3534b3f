"""Recursive filters and their states."""

from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from reel import _options
from reel._core import Error, run_plain
from reel.signal._arrays import Array, polynomial, require_default, run, sections
from reel.signal._scipy import or_scipys


def checked_state(
    zi: ArrayLike, x: Array, axis: int, size: int, leading: tuple[int, ...] = ()
) -> Array:
    """SciPy lets only lfilter's other axes broadcast, where reel would let any."""
    state = np.asarray(zi)
    if not -x.ndim <= axis < x.ndim:
        raise Error(f"axis {axis} is out of range for x of shape {x.shape}")
    axis %= x.ndim
    shape = (*leading, *x.shape[:axis], size, *x.shape[axis + 1 :])
    if state.shape != shape and (leading or state.ndim != x.ndim or state.shape[axis] != size):
        raise Error(f"zi must have shape {shape} for x of shape {x.shape}, got {state.shape}")
    return state


@overload
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: None = None) -> Array: ...
@overload
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike = ...
) -> tuple[Array, Array]: ...
@or_scipys
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """Filters x along an axis. With the state zi, it returns the final state too."""
    # For a short signal, the checks below would take a tenth of the time.
    is_plain = zi is None and type(b) is type(a) is np.ndarray and b.ndim == a.ndim == 1
    if is_plain and (results := run_plain("lfilter", (axis,), b, a, x)):
        return results[0]  # type: ignore[no-any-return]
    b, a, x = polynomial("b", b), polynomial("a", a), np.asarray(x)
    if zi is None:
        return run("lfilter", [b, a, x], [axis])[0]
    state = checked_state(zi, x, axis, max(len(b), len(a)) - 1)
    y, state = run("lfilter_state", [b, a, x, state], [axis])
    return y, state


@overload
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: None = None) -> Array: ...
@overload
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike = ...
) -> tuple[Array, Array]: ...
@or_scipys
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """Filters x through second-order sections. With the state zi, it returns the final one too."""
    sos, x = sections(sos), np.asarray(x)
    if zi is None:
        return run("sosfilt", [sos, x], [axis])[0]
    state = checked_state(zi, x, axis, 2, (len(sos),))
    y, state = run("sosfilt_state", [sos, x, state], [axis])
    return y, state


@or_scipys
def filtfilt(
    b: ArrayLike,
    a: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Array:
    """Filters forwards and then backwards, for no phase shift."""
    if method not in ("pad", "gust"):
        raise Error(f"method must be 'pad' or 'gust', got {method!r}")
    require_default("filtfilt", method=method == "pad")
    arrays = [polynomial("b", b), polynomial("a", a), np.asarray(x)]
    return run("filtfilt", arrays, _options.of_filtfilt(axis, padtype, padlen))[0]


@or_scipys
def sosfiltfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Array:
    """Filters through second-order sections forwards and then backwards."""
    sos = sections(sos)
    if padlen is None:
        first_order = min(np.count_nonzero(sos[:, column] == 0) for column in (2, 5))
        padlen = 3 * (2 * len(sos) + 1 - int(first_order))
    return run("sosfiltfilt", [sos, np.asarray(x)], _options.of_filtfilt(axis, padtype, padlen))[0]


@or_scipys
def lfilter_zi(b: ArrayLike, a: ArrayLike) -> Array:
    """The state of lfilter that a constant input of 1 settles into."""
    a = polynomial("a", a)
    return run("lfilter_zi", [polynomial("b", b), a[np.argmax(a != 0) :]], [])[0]


@or_scipys
def sosfilt_zi(sos: ArrayLike) -> Array:
    """The state of sosfilt that a constant input of 1 settles into."""
    sos = np.asarray(sos)
    if sos.ndim != 2:
        raise Error(f"sos must have shape (n_sections, 6), got {sos.shape}")
    return run("sosfilt_zi", [sos], [])[0]


@or_scipys
def lfiltic(b: ArrayLike, a: ArrayLike, y: ArrayLike, x: ArrayLike | None = None) -> Array:
    """The state of lfilter after the outputs y and the inputs x, each newest first."""
    past = [] if x is None else [np.atleast_1d(x)]
    return run("lfiltic", [polynomial("b", b), polynomial("a", a), np.atleast_1d(y), *past], [])[0]
