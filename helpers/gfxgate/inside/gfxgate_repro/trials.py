"""Runs one snippet on the device, and says whether it has the captured fault."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Call, Checker, Mismatch, references
from gfxgate_aten.calls import Named, tensors
from gfxgate_repro import backends, comparisons, scripts
from gfxgate_repro.capturing import Captured
from gfxgate_repro.scripts import Comparison
from gfxgate_repro.shrinking import FAILS, PASSES, UNCLEAR, Outcome
from gfxgate_repro.snippets import LONGEST_LIST, Operand, Snippet, label
from gfxgate_repro.work import RAISES, WRONG, Work

_REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, KeyError)
_NUMBER = re.compile(r"0x[\da-f]+|\d+")
Scope = dict[str, Any]


class _Judge(Checker):
    """Keeps the first wrong result, and tells gfxgate which call is in flight."""

    def __init__(self, work: Work, device: str) -> None:
        super().__init__(device)
        self._work = work
        self.mismatch: Mismatch | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def execute(self, call: Call, args: Sequence[Any], kwargs: Named) -> Any:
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
            except _REFUSALS:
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
        first, own = str(error).strip().partition("\n")[0], self._captured.message
        return self._captured.kind == RAISES and _NUMBER.sub("", first) == _NUMBER.sub("", own)

    def _on_device(self, snippet: Snippet, scope: Scope, expected: Scope) -> Outcome:
        try:
            with _Judge(self._work, snippet.device) as judge:
                got = eval(scripts.device_call(snippet), scope)
        except _REFUSALS as error:
            return Outcome(
                FAILS if self._is_same(error) else UNCLEAR, spoils_process=_is_dead(snippet)
            )
        if not (mismatch := judge.mismatch):
            return Outcome(PASSES)
        if self._captured.kind != WRONG or mismatch.call.name != self._captured.name:
            return Outcome(UNCLEAR)
        return _shown(snippet, mismatch, scope, got, expected)


def _is_dead(snippet: Snippet) -> bool:
    """After some errors, a GPU refuses all further work of the process."""
    try:
        torch.zeros(1, device=snippet.device).cpu()
    except RuntimeError:
        return True
    return False


def _shown(
    snippet: Snippet, mismatch: Mismatch, scope: Scope, got: Scope, wanted: Scope
) -> Outcome:
    """FAILS, with a comparison, if a script can show the wrong result."""
    for output, result, expected in _outputs(snippet, mismatch, scope, got, wanted):
        wide, rounded = (one.cpu().double() for one in (result, expected.to(result.dtype)))
        dtype = _type_of(result, got)
        for lines in comparisons.tests(mismatch, wide, expected, dtype):
            # A kernel that rounds the exact result once is as sound as any can be.
            if _fails(lines, wide, expected) and not _fails(lines, rounded, expected):
                return Outcome(
                    FAILS,
                    mismatch.error.excess,
                    Comparison(output, tuple(lines)),
                    expected if snippet.saves_expected else None,
                )
    return Outcome(UNCLEAR)


def _type_of(result: Tensor, got: Scope) -> Any:
    """The result's type. One that the comparison widened counts as float32."""
    return (
        torch.float32 if result.dtype == torch.float64 and not _has_doubles(got) else result.dtype
    )


def _has_doubles(variables: Scope) -> bool:
    return any(one.dtype in (torch.float64, torch.complex128) for one in tensors(variables))


def _outputs(
    snippet: Snippet, mismatch: Mismatch, scope: Scope, got: Scope, wanted: Scope
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Expressions that may be wrong, each with its two values, the most wrong first."""
    if snippet.gradient:
        outputs = [f"result[{index}]" for index in range(len(got["result"]))]
    elif snippet.function.startswith("torch.ops."):
        outputs = comparisons.outputs_of(mismatch)
    else:
        outputs = [mismatch.output if mismatch.output in snippet.arguments else "result"]
    found = []
    for output in outputs:
        with suppress(*_REFUSALS):
            value = eval(output, scope, got)
            if not isinstance(value, Tensor):
                output = f"torch.tensor({output})"  # noqa: PLW2901
            elif value.is_complex():
                output = f"torch.view_as_real({output})"  # noqa: PLW2901
            if snippet.saves_expected:
                call = mismatch.call
                expected = references.expected(call, references.inputs_of(call))[mismatch.output]
            else:
                expected = eval(output, scope, wanted)
            result = eval(output, scope, got).detach()
            if result.shape == expected.shape or mismatch.error.kind == "shape":
                found.append((output, result, expected.detach().double()))
    return iter(sorted(found, key=lambda one: -_distance(*one[1:])))


def _distance(result: Tensor, expected: Tensor) -> float:
    if result.shape != expected.shape or not result.numel():
        return 0
    difference = (result.cpu().double() - expected).abs().nan_to_num(1e300)
    return float(difference.max() / (expected.abs().nan_to_num(0, 0, 0).max() + 1e-300))


def _fails(lines: Sequence[str], got: Tensor, expected: Tensor) -> bool:
    try:
        with redirect_stdout(io.StringIO()):
            exec("\n".join(lines), {"torch": torch, "got": got, "expected": expected})
    except SystemExit:
        return True
    return False
