"""SciPy's windows, so that `from reel.signal.windows import hann` works."""

from typing import Any

from reel.signal._scipy import attribute_of


def __getattr__(name: str) -> Any:
    return attribute_of("signal.windows", name)
