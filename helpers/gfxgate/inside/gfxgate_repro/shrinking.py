"""Simplifies a snippet for as long as it fails, and notes what the fault needs.

The search depends only on the outcomes of its trials, so a new process can take it up from them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from gfxgate_repro.snippets import (
    LONGEST_LIST,
    Code,
    Layout,
    Operand,
    Position,
    Snippet,
    has_operand,
    label,
)
from gfxgate_repro.trials import FAILS, PASSES, UNCLEAR, Outcome

SMALLEST = 4
"""Smaller sizes would broadcast, and would make a norm or a softmax ill-conditioned."""
_CLEAR_EXCESS = 2
_MOST_SUBSETS = 60
_FLOATS = ("float32", "float16", "bfloat16")
_SIZES = ("normalized_shape", "size", "output_size", "input_size", "input_sizes", "num_weights")
_HIGH = -1

Axis = tuple[Position, int | None]
"""Where a size stands: a tensor's dimension, `_HIGH` for its integers' bound, or an option."""


class Shrinker:
    def __init__(self, snippet: Snippet, trial: Callable[[Snippet], Outcome]) -> None:
        """`snippet` must fail."""
        self.best, self._trial = snippet, trial
        # A fault that is barely past its bound would be lost among a small call's rounding.
        self._least_excess = min(_CLEAR_EXCESS, 0.8 * trial(snippet).excess)
        self._needs: list[str] = []
        self._limits: dict[frozenset[Axis], str] = {}

    def shrink(self) -> None:
        """The last round changes nothing, so its notes are about the final snippet."""
        if not self.best.frozen:
            self._accepts(_simplest(self.best))
        before = None
        while before != self.best:
            before, self._needs, self._limits = self.best, [], {}
            if not self.best.frozen:
                self._take(_shorter_lists)
                # Sizes that do not matter go first, which makes the search for the others cheap.
                for _, axes in _axes_by_size(self.best):
                    self._accepts(_seeded(_resized(self.best, axes, SMALLEST)))
                self._accepts(_seeded(self.best))
                self._shrink_sizes()
                for changes in (_generated, _plainer_layouts, _default_options):
                    self._take(changes)
            self._take(_fewer_settings)

    def facts(self) -> list[str]:
        """What the fault needs, and which other types have it."""
        limits = self._limits
        narrowest = [text for own, text in limits.items() if not any(one < own for one in limits)]
        is_clear = self._trial(self.best).excess >= _CLEAR_EXCESS
        return [*dict.fromkeys([*narrowest, *self._needs] if is_clear else []), *self._types()]

    def _verdict(self, candidate: Snippet) -> str:
        outcome = self._trial(candidate)
        is_faint = outcome.verdict == FAILS and outcome.excess < self._least_excess
        return UNCLEAR if is_faint else outcome.verdict

    def _accepts(self, candidate: Snippet) -> bool:
        if accepted := candidate != self.best and self._verdict(candidate) == FAILS:
            self.best = candidate
        return accepted

    def _take(self, changes: Callable[[Snippet], Iterator[tuple[Snippet, str]]]) -> None:
        """Accept those changes that keep the fault. Each comes with what it shows by passing."""
        while any(self._accepts(candidate) for candidate, _ in changes(self.best)):
            pass
        self._needs += (
            need for one, need in changes(self.best) if need and self._verdict(one) == PASSES
        )

    def _shrink_sizes(self) -> None:
        """Equal sizes shrink together, and then apart where the operator allows it."""
        for size, axes in _axes_by_size(self.best):
            self._lower(axes, size)
        if not self.best.checks_shapes:
            return
        for size, axes in _axes_by_size(self.best):
            subsets = (itertools.combinations(axes, count) for count in range(1, len(axes)))
            for subset in itertools.islice(itertools.chain(*subsets), _MOST_SUBSETS):
                current = dict(_sizes(self.best))
                if any(current[axis] != size for axis in subset):
                    continue
                if self._trial(_resized(self.best, subset, SMALLEST)).is_same_operator:
                    self._lower(subset, size)

    def _lower(self, axes: Sequence[Axis], size: int) -> None:
        """Go up from the smallest size, since small trials are quick, and then bisect."""
        start = self.best

        def verdict(new: int) -> str:
            return self._verdict(_resized(start, axes, new))

        doubled = (SMALLEST << power for power in range(1, size.bit_length()))
        ladder = [one for one in (SMALLEST, SMALLEST + 1, *doubled) if one < size]
        high = next((one for one in ladder if verdict(one) == FAILS), size)
        low = max((one for one in ladder if one < high), default=high - 1)
        # Kernels change their path just past a power of two.
        middle = low + 1
        while high - low > 1:
            low, high = (low, middle) if verdict(middle) == FAILS else (middle, high)
            middle = (low + high) // 2
        self.best = _resized(start, axes, high)
        dims = [(position, dim) for position, dim in axes if dim not in (None, _HIGH)]
        if high > SMALLEST and dims and verdict(high - 1) == PASSES:
            where, above = _size_in_words(start, high, *dims[0]), 1 << high.bit_length()
            self._limits[frozenset(axes)] = (
                f"fails with {where}, but not with {high - 1} or {above}"
                if verdict(above) == PASSES
                else f"fails from {where}; {high - 1} is fine"
            )

    def _types(self) -> Iterator[str]:
        types = (one.dtype for one in self.best.operands().values() if "float" in one.dtype)
        if self.best.frozen or (own := next(types, "")) not in _FLOATS:
            return
        others = [other for other in _FLOATS if other != own]
        verdicts = {one: self._trial(_in_type(self.best, own, one)).verdict for one in others}
        for verdict, words in ((FAILS, "fails in {} too"), (PASSES, "is fine in {}")):
            if named := [one for one in others if verdicts[one] == verdict]:
                yield words.format(" and ".join(named))


def _simplest(snippet: Snippet) -> Snippet:
    """Every simplification at once. Each trial that crashes or hangs costs a process."""
    axes = [axis for axis, size in _sizes(snippet) if size > SMALLEST]
    small = _seeded(_resized(snippet, axes, SMALLEST))
    plain = {position: one.contiguous() for position, one in small.operands().items()}
    return replace(small.with_operands(plain), settings=())


def _changeable(snippet: Snippet) -> dict[Position, Operand]:
    """The tensors that a script spells out."""
    return {
        (name, index): operand
        for (name, index), operand in snippet.operands().items()
        if index is None or len(snippet.arguments[name]) <= LONGEST_LIST
    }


def _seeded(snippet: Snippet) -> Snippet:
    return snippet.with_operands(
        {
            position: replace(one, generator=one.generators[0])
            for position, one in _changeable(snippet).items()
            if one.generators and not one.generator
        }
    )


def _generated(snippet: Snippet) -> Iterator[tuple[Snippet, str]]:
    for position, one in _changeable(snippet).items():
        for generator in () if one.generator else one.generators:
            need = f"needs the program's own values of {label(position)}"
            yield snippet.with_operands({position: replace(one, generator=generator)}), need


def _shorter_lists(snippet: Snippet) -> Iterator[tuple[Snippet, str]]:
    """Lists of one length belong together, as an optimizer's parameters and gradients do."""
    lists = {name: value for name, value in snippet.arguments.items() if isinstance(value, list)}
    lengths = {len(value) for value in lists.values() if has_operand(value)}
    if not snippet.function.startswith("torch.ops.") or "indices" in lists:
        return
    for length in sorted(lengths - {1}):
        half = length // 2
        for part in (slice(1), slice(half), slice(half, None), slice(length - 1)):
            shorter = {name: one[part] for name, one in lists.items() if len(one) == length}
            need = f"needs {length} tensors in the list" * (part == slice(length - 1))
            yield snippet.with_arguments(shorter), need


def _plainer_layouts(snippet: Snippet) -> Iterator[tuple[Snippet, str]]:
    for position, one in _changeable(snippet).items():
        if one.layout and one.arrangement != "contiguous":
            need = f"needs {label(position)} {one.arrangement}; contiguous is fine"
            yield snippet.with_operands({position: one.contiguous()}), need
            dense = replace(one, layout=Layout.dense(one.layout.order))
            yield snippet.with_operands({position: dense}), ""


def _default_options(snippet: Snippet) -> Iterator[tuple[Snippet, str]]:
    for name, plain in (snippet.plain | snippet.implied).items():
        if (value := snippet.arguments.get(name, plain)) != plain:
            need = f"needs {name}" if has_operand(value) else f"needs {name}={value!r}"
            yield snippet.with_arguments({name: plain}), need


def _fewer_settings(snippet: Snippet) -> Iterator[tuple[Snippet, str]]:
    for setting in snippet.settings:
        others = tuple(one for one in snippet.settings if one != setting)
        yield replace(snippet, settings=others), f"needs {setting}"


def _in_type(snippet: Snippet, old: str, new: str) -> Snippet:
    def changed(position: Position, item: Any) -> Any:
        if isinstance(item, Operand) and item.dtype == old:
            return replace(item, dtype=new)
        if isinstance(item, Code) and item.text == f"torch.{old}":
            return replace(item, text=f"torch.{new}")
        return item

    return snippet.with_items(changed)


def _sizes(snippet: Snippet) -> Iterator[tuple[Axis, int]]:
    """A gradient's sizes are left out, since they follow from the others."""
    for position, item in snippet.items():
        if isinstance(item, Operand) and position[0] != snippet.gradient:
            yield from (((position, dim), size) for dim, size in enumerate(item.shape))
            yield from [((position, _HIGH), item.high)] * bool(item.high)
        elif isinstance(item, int) and position[0] in (*_SIZES, "groups"):
            yield (position, None), item


def _axes_by_size(snippet: Snippet) -> list[tuple[int, list[Axis]]]:
    sizes = dict(_sizes(snippet))
    large = sorted({size for size in sizes.values() if size > SMALLEST}, reverse=True)
    return [(size, [axis for axis in sizes if sizes[axis] == size]) for size in large]


def _resized(snippet: Snippet, axes: Sequence[Axis], size: int) -> Snippet:
    chosen = set(axes)

    def changed(position: Position, item: Any) -> Any:
        if not isinstance(item, Operand):
            return size if (position, None) in chosen else item
        shape = (size if (position, dim) in chosen else old for dim, old in enumerate(item.shape))
        high = size if (position, _HIGH) in chosen else item.high
        return replace(item, shape=tuple(shape), high=high)

    return snippet.with_items(changed)


def _size_in_words(snippet: Snippet, size: int, position: Position, dim: int | None) -> str:
    name, rank = label(position), len(snippet.operands()[position].shape)
    if rank > 2:
        return f"size {size} in dimension {dim} of {name}"
    return f"{size} {'elements' if rank == 1 else 'columns' if dim else 'rows'} of {name}"
