"""What `gfxgate check` found: one screen, or the same as JSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from gfxgate import ids
from gfxgate.machine.checks import size
from gfxgate.machine.mistakes import Mistake
from gfxgate.records import Gpu, Record, Run, Timing, Verdict
from gfxgate.results import measured
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.wrong_calls import shared_traits, wrong_call
from gfxgate.text import duration, first_line, some

_SPEEDS = ("matmul-float32", "matmul-float16", "attention", "conv2d")
_MOST_FAILURES = 2
"""Of each area, on the screen."""
_WHOLE_EXPLANATIONS = ("no-torch", "cuda-wheel", "cpu-wheel", "no-driver-access")
"""The mistakes whose message says all that the run's own would."""


class Failure(Record, frozen=True):
    id: str
    outcome: Outcome
    message: str


class Area(Record, frozen=True):
    name: str
    status: str
    """`passed`, `failed`, `incomplete` or `skipped`."""
    counts: dict[str, int]
    failures: tuple[Failure, ...]
    skip_reasons: tuple[str, ...]


class Check(Record, frozen=True, kw_only=True):
    verdict: Verdict
    reason: str
    family: str
    gpu: Gpu | None
    unseen_targets: tuple[str, ...]
    """Those of the GPUs that the driver lists, if torch sees none."""
    python: str
    """The interpreter's path."""
    torch: str
    rocm: str
    areas: tuple[Area, ...]
    capabilities: dict[str, bool]
    capability_notes: dict[str, str]
    timings: dict[str, Timing]
    mistakes: tuple[Mistake, ...]
    stop: str
    """Why the run ended early."""
    warnings: tuple[str, ...]
    seconds: float
    run: str
    """The run's folder."""

    @classmethod
    def of(
        cls,
        run: Run,
        results: Sequence[Result],
        folder: Path,
        *,
        python: Path,
        torch: str,
        listed: Sequence[str],
        mistakes: Sequence[Mistake],
    ) -> "Check":
        """A run that stopped early may lack `torch`'s version or the `listed` GPUs."""
        seen = run.gpus or tuple(gpu for host in run.hosts for gpu in host.gpus)
        reasons = {name: measured.why_missing(run, name) for name in run.capability_notes}
        return cls(
            verdict=run.verdict,
            reason=run.reason,
            family=run.cell.family,
            gpu=next(iter(seen), None),
            unseen_targets=() if seen else tuple(listed),
            python=str(python),
            torch=run.version or torch,
            rocm=run.wheel.rocm if run.wheel else "",
            areas=tuple(_areas(results)),
            capabilities=run.capabilities,
            capability_notes=reasons,
            timings=run.timings,
            mistakes=tuple(mistakes),
            stop="interrupted" if run.interrupted else run.stop.message if run.stop else "",
            warnings=run.warnings,
            seconds=run.seconds,
            run=str(folder),
        )

    def lines(self) -> Iterator[str]:
        yield from self._about()
        yield from _section("Kernels", [row for area in self.areas for row in _rows_of(area)])
        yield from _section("Capabilities", list(self._capabilities()))
        speeds = [
            (measured.kernel_label(name), measured.speed(self.timings[name]))
            for name in _SPEEDS
            if name in self.timings
        ]
        yield from _section("Speeds, on one core" if self.family == "cpu" else "Speeds", speeds)
        yield ""
        if self.stop and not any(one.name in _WHOLE_EXPLANATIONS for one in self.mistakes):
            yield f"Stopped: {self.stop}"
        for mistake in self.mistakes:
            yield from mistake.lines()
        if any(area.failures for area in self.areas):
            yield "Next: `gfxgate repro` writes a script that shows the fault."
            yield "      `gfxgate issue` then drafts the report for AMD."
        yield f"Report:  {Path(self.run, 'report.html')}"
        reason = "" if self.stop else f" ({self.reason})"
        yield f"Verdict: {self.verdict}{reason}, in {duration(self.seconds)}"

    def _about(self) -> Iterator[str]:
        if gpu := self.gpu:
            memory = f", {size(gpu.memory)}" if gpu.memory else ""
            yield f"Card     {gpu.name} ({gpu.target}{memory})"
        elif self.family == "cpu":
            yield "Card     none; the CPU was tested"
        elif self.unseen_targets:
            yield f"Card     {some(dict.fromkeys(self.unseen_targets))}, which torch does not see"
        else:
            yield "Card     none that torch sees"
        rocm = f", ROCm {self.rocm}" if self.rocm else ""
        yield f"Wheel    {f'torch {self.torch}{rocm}' if self.torch else 'none that imports'}"
        yield f"Python   {self.python}"

    def _capabilities(self) -> Iterator[tuple[str, str]]:
        targets = []
        for name in self.capabilities | self.capability_notes:
            works, note = self.capabilities.get(name), self.capability_notes.get(name)
            if name.startswith(measured.TARGET):
                targets += [name.removeprefix(measured.TARGET)] if works else []
            elif not name.endswith(measured.OPT_IN):
                answer = {True: "yes", False: "no", None: "not tried"}[works]
                yield (
                    measured.capability_label(name),
                    answer + (f": {first_line(note, 90)}" if note else ""),
                )
        if targets:
            yield "compiled targets", some(targets, 8)


def _areas(results: Sequence[Result]) -> Iterator[Area]:
    by_name: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_name[_area_of(result.id)].append(result)
    for name, own in by_name.items():
        counts = Counter(result.outcome for result in own)
        failures = [
            Failure(one.id, one.outcome, one.message) for one in own if one.outcome in FAILURES
        ]
        if failures or counts[Outcome.NOT_RUN]:
            status = "failed" if failures else "incomplete"
        else:
            status = "skipped" if counts[Outcome.SKIPPED] == len(own) else "passed"
        reasons = dict.fromkeys(one.message for one in own if one.outcome is Outcome.SKIPPED)
        tally = {outcome.value: counts[outcome] for outcome in Outcome if counts[outcome]}
        yield Area(name, status, tally, tuple(failures), tuple(reasons))


def _area_of(test: str) -> str:
    """The name of a function that has cases, or else that of the file."""
    if with_cases := re.match(r"test_(\w+)\[", ids.name_of(test)):
        return with_cases[1].replace("_", " ")
    return Path(ids.file_of(test)).stem.removeprefix("test_smoke_")


def _rows_of(area: Area) -> Iterator[tuple[str, str]]:
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in area.counts.items())
    mark = {"passed": "ok", "failed": "FAILED"}.get(area.status, area.status)
    if area.status == "skipped":
        remark = first_line(area.skip_reasons[0], 60)
    else:
        remark = shared_traits(failure.message for failure in area.failures)
    yield area.name, f"{mark}: {tally}" + (f" ({remark})" if remark else "")
    for failure in area.failures[:_MOST_FAILURES]:
        call = wrong_call(failure.message)
        what = f"{call.operator} is wrong" if call else first_line(failure.message, 160)
        yield "", f"{ids.name_of(failure.id) or failure.id}: {what}"


def _section(heading: str, rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    if rows:
        yield f"\n{heading}"
        yield from (f"  {name:<26} {text}" for name, text in rows)
