"""Runs one snippet on the device, and says whether it has the captured fault."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Call, Checker, Mismatch
from gfxgate_aten.calls import Named
from gfxgate_repro import backends, blame, comparisons, scripts
from gfxgate_repro.capturing import Captured
from gfxgate_repro.comparisons import REFUSALS, Comparison, Scope
from gfxgate_repro.snippets import LONGEST_LIST, Operand, Snippet, label
from gfxgate_repro.work import RAISES, WRONG, Work

FAILS, PASSES, UNCLEAR = "fails", "passes", "unclear"
_NUMBER = re.compile(r"0x[\da-f]+|\d+")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """UNCLEAR if the call is not valid, fails in another way, or was not tried."""
    excess: float = float("inf")
    """A wrong result's error, as a multiple of its bound."""
    comparison: Comparison | None = None
    expected: Tensor | None = None
    """The expected result, for a snippet that saves it."""
    avoided: bool = False
    """Whether it passed because torch chose another operator."""
    spoils_process: bool = False

    @property
    def is_same_operator(self) -> bool:
        return self.verdict != UNCLEAR and not self.avoided


class _Judge(Checker):
    """Keeps the first wrong result, and tells gfxgate which call is in flight."""

    def __init__(self, work: Work, device: str) -> None:
        super().__init__(device)
        self._work = work
        self.mismatch: Mismatch | None = None
        self.called: set[str] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def execute(self, call: Call, args: Sequence[Any], kwargs: Named) -> Any:
        self.called.add(call.name)
        self._work.mark(f"{call.name}#{id(call)}")
        try:
            return super().execute(call, args, kwargs)
        finally:
            self._work.mark("-")

    def found(self, mismatch: Mismatch) -> None:
        self.mismatch = self.mismatch or mismatch


class Trials:
    def __init__(self, work: Work, captured: Captured) -> None:
        self._work = work
        self._captured = captured
        self._values: list[Tensor] = torch.load(work.values, weights_only=True)

    def run(self, snippet: Snippet) -> Outcome:
        """The reference comes first, so that the device gets no call that is not valid."""
        if snippet.saves_expected and self._captured.kind != WRONG:
            return Outcome(UNCLEAR)
        with backends.chosen(snippet.settings, snippet.device):
            try:
                snippet = self.fitted(snippet)
                scope = self._scope(snippet)
                expected = self._reference(snippet, scope)
            except REFUSALS:
                return Outcome(UNCLEAR)
            outcome = self._on_device(snippet, scope, expected)
            for _ in range(snippet.repeats - 1):
                if outcome.verdict == PASSES:
                    outcome = self._on_device(snippet, self._scope(snippet), expected)
            return outcome

    def fitted(self, snippet: Snippet) -> Snippet:
        """The snippet with a gradient in the shape of its result."""
        if not snippet.gradient:
            return snippet
        arguments = dict(snippet.arguments)
        gradient = arguments.pop(snippet.gradient)
        forward = replace(snippet, arguments=arguments, gradient="")
        shape = eval(scripts.reference_call(forward), self._scope(forward))["result"].shape
        return snippet.with_arguments({snippet.gradient: replace(gradient, shape=tuple(shape))})

    def saved(self, snippet: Snippet) -> dict[str, Any]:
        """The values that the snippet does not generate, cut to its sizes."""
        saved: dict[str, Any] = {}
        for (name, index), operand in snippet.operands().items():
            if index is not None and len(snippet.arguments[name]) > LONGEST_LIST:
                saved.setdefault(name, []).append(self._values_of(operand))
            elif not operand.generator:
                saved[label((name, index))] = self._values_of(operand)
        return saved

    def _values_of(self, operand: Operand) -> Tensor:
        values = self._values[operand.key]
        if not operand.layout:
            return values.clone()
        for dim, size in enumerate(operand.stored_shape):
            expanded = values.shape[dim] == 1
            values = (
                values.repeat_interleave(size, dim) if expanded else values.narrow(dim, 0, size)
            )
        dtype = getattr(torch, operand.dtype)
        return values.to(dtype, memory_format=torch.contiguous_format, copy=True).contiguous()

    def _scope(self, snippet: Snippet) -> Scope:
        """The script's names just before the call. Here `call` returns all of its variables."""
        scope = {"torch": torch, "DEVICE": snippet.device, "saved": self.saved(snippet)}
        functions = scripts.functions(snippet, "locals()", wide=True)
        exec("\n".join([*functions, *scripts.inputs(snippet)]), scope)
        return scope

    def _reference(self, snippet: Snippet, scope: Scope) -> Scope:
        is_wrong = self._captured.kind == WRONG
        if snippet.saves_expected or (snippet.frozen and not is_wrong):
            return {}
        try:
            variables: Scope = eval(scripts.reference_call(snippet), scope)
        except RuntimeError as error:
            # A call that stops needs no reference, and on the CPU its fault may hit that too.
            if is_wrong or not (isinstance(error, NotImplementedError) or self._is_same(error)):
                raise
            return {}
        return variables

    def _is_same(self, error: Exception) -> bool:
        """Whether it is the captured error. Sizes and addresses in a message may differ."""
        first, own = blame.message_of(error), self._captured.message
        return self._captured.kind == RAISES and _NUMBER.sub("", first) == _NUMBER.sub("", own)

    def _on_device(self, snippet: Snippet, scope: Scope, expected: Scope) -> Outcome:
        try:
            with _Judge(self._work, snippet.device) as judge:
                got = eval(scripts.device_call(snippet), scope)
        except REFUSALS as error:
            verdict = FAILS if self._is_same(error) else UNCLEAR
            return Outcome(verdict, spoils_process=_is_dead(snippet))
        if not (mismatch := judge.mismatch):
            return Outcome(PASSES, avoided=self._captured.name not in judge.called)
        if self._captured.kind != WRONG or mismatch.call.name != self._captured.name:
            return Outcome(UNCLEAR)
        if not (shown := comparisons.showing(snippet, mismatch, scope | got, scope | expected)):
            return Outcome(UNCLEAR)
        comparison, reference = shown
        kept = reference if snippet.saves_expected else None
        return Outcome(FAILS, mismatch.error.excess, comparison, kept)


def _is_dead(snippet: Snippet) -> bool:
    """After some errors, a GPU refuses all further work of the process."""
    try:
        torch.zeros(1, device=snippet.device).cpu()
    except RuntimeError:
        return True
    return False
