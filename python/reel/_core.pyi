from collections.abc import Callable, Sequence
from typing import Any

version: str

class Error(ValueError, RuntimeError): ...

class Memo:
    def __init__(self, needs: int, /) -> None: ...

def run_numpy(
    op: str, arrays: Sequence[Any], options: Sequence[float], masks: Sequence[int], /
) -> list[Any]: ...
def run_plain(op: str, options: Sequence[float], /, *arrays: Any) -> list[Any] | None: ...
def run_dlpack(
    op: str,
    arrays: Sequence[Any],
    options: Sequence[float],
    masks: Sequence[int],
    memo: Memo | None,
    empties: list[Any],
    /,
) -> list[Any]: ...
def run_in_buffers(
    op: str,
    arrays: Sequence[Any],
    options: Sequence[float],
    masks: Sequence[int],
    memo: Memo | None,
    allocate: Callable[[int], Any],
    stream: int,
    /,
) -> list[tuple[Any, list[int], int]]: ...
def describe(
    op: str, inputs: list[tuple[Any, int]], options: list[Any], masks: Sequence[int], /
) -> list[tuple[Any, int]]: ...
def set_num_threads(count: int, /) -> None: ...
def num_threads() -> int: ...
def check_gpu(index: int, /) -> None: ...
