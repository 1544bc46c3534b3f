"""Passes on to SciPy whatever reel lacks."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from reel._core import Error

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
ADVICE = "install SciPy, and reel.signal passes this on to it"


def has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


def attribute_of(module: str, name: str) -> Any:
    """For a module's __getattr__."""
    if name.startswith("__"):
        raise AttributeError(name)
    if not has_scipy():
        raise AttributeError(f"reel lacks {module}.{name}; {ADVICE}")
    return getattr(importlib.import_module(f"scipy.{module}"), name)


def scipys(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = attribute_of("signal", name)
    if not getattr(function, "__module__", "").startswith("reel."):
        return function
    # Someone has put reel's function into scipy.signal itself.
    modules = [
        importlib.import_module(f"scipy.signal._{each}")
        for each in ("signaltools", "filter_design")
    ]
    own: list[Callable[..., Any]] = [getattr(each, name) for each in modules if hasattr(each, name)]
    return own[0]


def or_scipys(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Gives SciPy a call that reel lacks or refuses. If both refuse it, the error is reel's."""

    @functools.wraps(function)
    def either(*given: Parameters.args, **named: Parameters.kwargs) -> Result:
        result: Result
        try:
            return function(*given, **named)
        except NotImplementedError as lack:
            if not has_scipy():
                raise NotImplementedError(f"{lack}; {ADVICE}") from None
        except Error as refusal:
            try:
                result = scipys(function.__name__)(*given, **named)
            except Exception:
                raise refusal from None
            return result
        result = scipys(function.__name__)(*given, **named)
        return result

    return either
