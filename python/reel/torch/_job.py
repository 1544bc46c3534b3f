"""A call of one of reel's ops, or of a derivative of it, as PyTorch's dispatcher passes it on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

# Each op by name, with the number of its tensors and of its results.
SIGNATURES: dict[str, tuple[Callable[..., Any], int, int]] = {}
# The ops that take a job's name and masks.
DERIVED: dict[str, Callable[..., Any]] = {}
# What every schema ends with. So that a traced graph can leave a value open, an option of 0 stands
# for the size in its place, and each option is multiplied by its number. A forward pass leaves its
# tape on the memo, for gradients by the tensors in the mask `needs`.
COMMON = "SymInt[] sizes=[], Tensor? numbers=None, Tensor? memo=None, int needs=0"


@dataclass(slots=True)
class Job:
    """python/binding/job.h explains the name and the masks."""

    op: str
    tensors: Sequence[Tensor]
    options: Sequence[float]
    masks: Sequence[int]
    sizes: Sequence[int] = ()
    numbers: Tensor | None = None
    memo: Tensor | None = None
    needs: int = 0

    @staticmethod
    def of_op(op: str, *given: Any) -> "Job":
        """From the arguments of that op's schema."""
        _, places, results = SIGNATURES[op]
        present, mask = [each for each in given[:places] if each is not None], (1 << places) - 1
        if len(present) < places:
            mask = mask_of([each is not None for each in given[:places]])
        return Job(op, present, given[places], (mask, (1 << results) - 1), *given[places + 1 :])

    def on(self, tensors: Sequence[Tensor], *order: int, memo: Tensor | None = None) -> "Job":
        """The same for other tensors, or with the mask of one more order of derivative."""
        masks = [*self.masks, *order]
        return Job(self.op, tensors, self.options, masks, self.sizes, self.numbers, memo)

    def dispatch(self, keys: Any = None) -> Sequence[Tensor]:
        """Sends it to the dispatcher, from the top or with those keys."""
        masks, given = self.masks, iter(self.tensors)
        if len(masks) == 2 and self.op in SIGNATURES:
            op, places, _ = SIGNATURES[self.op]
            arguments: list[Any] = [
                next(given) if masks[0] >> place & 1 else None for place in range(places)
            ]
            arguments.append(self.options)
        else:
            kind = "batched" if len(masks) == 2 else "gradients" if masks[-1] > 0 else "tangents"
            op, arguments = DERIVED[kind], [self.op, self.tensors, self.options, masks]
        if self.sizes or self.numbers is not None or self.memo is not None:
            arguments += self.sizes, self.numbers, self.memo, self.needs
        found = op(*arguments) if keys is None else op.redispatch(keys, *arguments)  # type: ignore[attr-defined]
        return [found] if isinstance(found, Tensor) else found

    def full_options(self, numbers: Sequence[float] = ()) -> Sequence[float]:
        options = self.options
        if numbers:
            options = [each * number for each, number in zip(options, numbers, strict=True)]
        if self.sizes:
            options = [each or size for each, size in zip(options, self.sizes, strict=True)]
        return options


def mask_of(flags: Sequence[bool]) -> int:
    mask = 0
    for flag in reversed(flags):
        mask = mask << 1 | flag
    return mask
