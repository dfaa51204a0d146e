"""A snippet: one call, described so that it can be changed and then written out as Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

RANDOM = "torch.randn({shape})"
LONGEST_LIST = 4
"""A script spells out each tensor of a list up to this length, and loads a longer list whole."""


@dataclass(frozen=True)
class Layout:
    """How a tensor lies in memory, in terms that still hold when its sizes change."""

    order: tuple[int, ...]
    """The dimensions from the innermost outwards, without those that are expanded."""
    gaps: tuple[int, ...]
    """By how much the stride of each exceeds the extent of those within it."""
    offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Layout:
        stored = [dim for dim in reversed(range(len(shape))) if strides[dim] or shape[dim] < 2]
        order = sorted(stored, key=lambda dim: (strides[dim], shape[dim] > 1))
        gaps, extent = [], 1
        for dim in order:
            gaps.append(strides[dim] - extent)
            extent = strides[dim] * shape[dim] if shape[dim] > 1 else extent
        return cls(tuple(order), tuple(gaps), offset)

    @classmethod
    def dense(cls, order: Sequence[int]) -> Layout:
        return cls(tuple(order), (0,) * len(order))

    def strides(self, shape: Sequence[int]) -> list[int]:
        strides, extent = [0] * len(shape), 1
        for dim, gap in zip(self.order, self.gaps, strict=True):
            strides[dim] = max(extent + gap, int(shape[dim] > 1))
            extent = strides[dim] * shape[dim] if shape[dim] > 1 else extent
        return strides


@dataclass(frozen=True)
class Operand:
    """A tensor among the arguments."""

    dtype: str
    shape: tuple[int, ...]
    layout: Layout | None
    """None for a sparse tensor, which is saved and loaded as it is."""
    key: int = -1
    """The position of its values among those that were saved."""
    generator: str = ""
    """An expression for its values, with `{shape}`, `{last}` and `{high}`. Empty if saved."""
    generators: tuple[str, ...] = ()
    """The expressions that give values like the saved ones, the simplest first."""
    high: int = 0
    """The bound on random integers. For indices it is the size of what they point into."""
    on_device: bool = True
    widened: bool = True
    """Whether the reference takes it in 64 bits."""
    conjugated: bool = False

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """Its shape before it is expanded."""
        order = self.layout.order if self.layout else range(len(self.shape))
        return tuple(size if dim in order else 1 for dim, size in enumerate(self.shape))

    @property
    def arrangement(self) -> str:
        """`contiguous`, `transposed`, `channels-last`, `expanded`, `offset` or `strided`."""
        rank, layout = len(self.shape), self.layout
        dims = list(reversed(range(rank)))
        if not layout:
            return "contiguous"
        known = {"contiguous": dims}
        known |= {"transposed": [dims[1], dims[0], *dims[2:]]} if rank > 1 else {}
        known |= {"channels-last": [1, *dims[:-2], 0]} if rank == 4 else {}
        strides = layout.strides(self.shape)
        for name, order in known.items():
            if strides == Layout.dense(order).strides(self.shape):
                return "offset" if layout.offset else name
        return "expanded" if self.stored_shape != self.shape else "strided"

    def contiguous(self) -> Operand:
        return replace(self, layout=self.layout and Layout.dense(range(len(self.shape))[::-1]))

    def __str__(self) -> str:
        arrangement = "" if self.arrangement == "contiguous" else f" {self.arrangement}"
        return f"{self.dtype}{list(self.shape)}{arrangement}"


@dataclass(frozen=True)
class Code:
    """An argument that has no literal, or for which the reference takes another value."""

    text: str
    reference: str = ""

    def __repr__(self) -> str:
        return self.text


Position = tuple[str, int | None]
"""An argument's name, and the index within it if it is a list."""


@dataclass(frozen=True)
class Snippet:
    function: str
    arguments: dict[str, Any]
    """Operands, Code, literals and lists of those, in the function's order."""
    positional: int = 1
    """How many of the arguments are written without their names."""
    implied: dict[str, Any] = field(default_factory=dict)
    """The function's own defaults, which need not be written."""
    plain: dict[str, Any] = field(default_factory=dict)
    """The ordinary values of options that have no default."""
    reference: str = ""
    """An expression for the reference, if that is not the same call in 64 bits on the CPU."""
    gradient: str = ""
    """For a backward pass, the argument that is the result's gradient. It is not passed."""
    differentiated: tuple[str, ...] = ()
    first_output: bool = False
    """Whether the function returns several values, of which only the first counts."""
    checks_shapes: bool = True
    """False if the kernel takes its sizes on trust, so that equal ones must stay equal."""
    frozen: bool = False
    """True if its inputs depend on each other in ways that no error would show."""
    saves_expected: bool = False
    """True if the script loads the expected result, having no way to compute it."""
    device: str = "cpu"
    settings: tuple[str, ...] = ()
    """Statements that choose backends."""
    repeats: int = 1

    def items(self) -> Iterator[tuple[Position, Any]]:
        """Each argument, with the items of a list in its place."""
        for name, value in self.arguments.items():
            if isinstance(value, list):
                yield from (((name, index), item) for index, item in enumerate(value))
            else:
                yield (name, None), value

    def operands(self) -> dict[Position, Operand]:
        return {position: item for position, item in self.items() if isinstance(item, Operand)}

    def with_arguments(self, changes: dict[str, Any]) -> Snippet:
        return replace(self, arguments=self.arguments | changes)

    def with_items(self, change: Callable[[Position, Any], Any]) -> Snippet:
        return self.with_arguments(
            {
                name: [change((name, index), item) for index, item in enumerate(value)]
                if isinstance(value, list)
                else change((name, None), value)
                for name, value in self.arguments.items()
            }
        )

    def with_operands(self, changes: dict[Position, Operand]) -> Snippet:
        return self.with_items(changes.get)

    def __str__(self) -> str:
        given = (
            f"{name}={_shown(value)}"
            for name, value in self.arguments.items()
            if name != self.gradient and not self.is_implied(name)
        )
        call = f"{self.function.removeprefix('torch.ops.')}({', '.join(given)})"
        return f"the gradient of {call}" if self.gradient else call

    def is_implied(self, name: str) -> bool:
        return name in self.implied and self.implied[name] == self.arguments[name]


def label(position: Position) -> str:
    name, index = position
    return name if index is None else f"{name}[{index}]"


def has_operand(value: Any) -> bool:
    return any(map(has_operand, value)) if isinstance(value, list) else isinstance(value, Operand)


def _shown(value: Any) -> str:
    if isinstance(value, list) and has_operand(value):
        more = [f"and {len(value) - LONGEST_LIST} more"] * (len(value) > LONGEST_LIST)
        return f"[{', '.join([*map(_shown, value[:LONGEST_LIST]), *more])}]"
    return str(value) if isinstance(value, Operand) else repr(value)
