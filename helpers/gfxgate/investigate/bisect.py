"""Finding the first build on which a test fails."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from gfxgate import console, files, versions
from gfxgate.errors import BadInput, BrokenWheel, NoSource, NoWheel
from gfxgate.install import wheel
from gfxgate.investigate.replay import narrowed
from gfxgate.investigate.trials import Stopped, trial
from gfxgate.options import Options, Role, with_role
from gfxgate.records import Run, digest
from gfxgate.reports import comparison
from gfxgate.request import Request
from gfxgate.results import compare
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Result
from gfxgate.text import first_line, nearest, some

_MARKER = "bisect.json"
_FAULTS_OF_THE_BUILD = (NoWheel.kind, NoSource.kind, BrokenWheel.kind)
_CHANGES = {
    (True, True): "both torch and ROCm",
    (True, False): "torch",
    (False, True): "ROCm",
    (False, False): "neither torch nor ROCm",
}


@dataclass(frozen=True)
class BuildResult:
    version: str
    state: Literal["good", "bad", "untestable"]
    run: Run
    why: str = ""


@dataclass(frozen=True)
class BisectResult:
    last_good: BuildResult
    first_bad: BuildResult
    untestable: list[str]
    """Builds between the two. Any of them may be the first bad one."""


class Bisection:
    """Each trial is a run's folder below --out, and those folders are the search's only state."""

    def __init__(self, request: Request, repeat: int) -> None:
        self._request = request
        self._question = _question(request.options)
        self._out = Path(request.options.out or self._default_folder()).absolute()
        self._repeat = repeat

    def search(self, good: str, bad: str) -> BisectResult:
        builds = self._between(good, bad)
        if any(map(versions.is_dev_build, builds)):
            raise BadInput("dev builds have no order to search in. Use an index of nightlies.")
        self._claim_folder()
        console.note(f"{len(builds)} builds from {builds[0]} to {builds[-1]}")
        low, high = self._end(builds[0], "good"), self._end(builds[-1], "bad")
        left = builds[1:-1]
        while left:
            middle = len(left) // 2
            tried = self._try(left[middle])
            if tried.state == "good":
                low, left = tried, left[middle + 1 :]
            elif tried.state == "bad":
                high, left = tried, left[:middle]
            else:
                del left[middle]
        return BisectResult(
            low, high, builds[builds.index(low.version) + 1 : builds.index(high.version)]
        )

    def _between(self, good: str, bad: str) -> list[str]:
        query = self._request.wanted(self._request.detected_family())
        listed = (build for build in wheel.listed(query) if query.is_met_by(build))
        builds = [build.version for build in listed][::-1]

        def position_of(version: str) -> int:
            for position in reversed(range(len(builds))):
                if versions.is_named_by(builds[position], version):
                    return position
            advice = nearest(version, builds) or " `gfxgate wheels` lists the builds."
            raise BadInput(f"{version} is not among the builds of {query}.{advice}")

        if position_of(good) >= position_of(bad):
            raise BadInput(f"--good {good} is not older than --bad {bad}. Are they swapped?")
        return builds[position_of(good) : position_of(bad) + 1]

    def _default_folder(self) -> Path:
        earlier = filter(self._holds_this_search, sorted(Path("results").glob("bisect-*")))
        return next(earlier, Path("results", f"bisect-{digest(self._question)[:8]}"))

    def _holds_this_search(self, folder: Path) -> bool:
        try:
            stored = msgspec.json.decode((folder / _MARKER).read_bytes(), type=Options)
        except (OSError, msgspec.DecodeError):
            return False
        return _question(stored) == self._question

    def _claim_folder(self) -> None:
        if (
            self._out.exists()
            and any(self._out.iterdir())
            and not self._holds_this_search(self._out)
        ):
            raise BadInput(
                f"{self._out} holds something other than this search. Give another --out."
            )
        files.write(self._out / _MARKER, msgspec.json.encode(self._question))

    def _end(self, version: str, expected: str) -> BuildResult:
        tried = self._try(version)
        if tried.state != expected:
            flaky = "" if tried.state == "untestable" else "; if the test is flaky, raise --repeat"
            raise BadInput(
                f"--{expected} {version} is {tried.state}{tried.why}. Choose another build{flaky}."
            )
        return tried

    def _try(self, version: str) -> BuildResult:
        """One failure makes a build bad; it takes every repeat to make it good."""
        for number in range(1, self._repeat + 1):
            tried = _judge(
                version, *self._trial(version, RunFolder(self._out / version / str(number)))
            )
            if tried.state != "good":
                break
        console.note(f"{tried.state:<10} {version}{tried.why}")
        return tried

    def _trial(self, version: str, folder: RunFolder) -> tuple[Run, Sequence[Result]]:
        if folder.holds_a_run and _is_conclusive(folder.read_run()):
            return folder.load()
        with folder.claimed(resume=True):
            folder.clear()
        request = narrowed(
            self._request, self._request.options.ids, torch_version=version, out=str(folder.path)
        )
        recording = trial(request)
        if not _is_conclusive(recording.run):
            raise Stopped(recording.run)
        return recording.run, recording.results


def _question(options: Options) -> dict[str, Any]:
    """The options that a search must keep if it is to use its earlier trials."""
    free = with_role(Role.RESUMABLE | Role.RULES | Role.GROUPS | Role.DURATIONS)
    return {name: value for name, value in options.redacted().changed().items() if name not in free}


def _is_conclusive(run: Run) -> bool:
    """Whether a run says something about its build, and not about the machine or the network."""
    return bool(run.finished) and (not run.stop or run.stop.kind in _FAULTS_OF_THE_BUILD)


def _judge(version: str, run: Run, results: Sequence[Result]) -> BuildResult:
    if run.stop:
        return BuildResult(version, "untestable", run, f" ({first_line(run.stop.message, 120)})")
    if failed := [result for result in results if result.outcome in FAILURES]:
        return BuildResult(version, "bad", run, f" ({first_line(failed[0].message, 120)})")
    if all(result.outcome in NOT_EXECUTED for result in results):
        said = first_line(results[0].message, 120) if results else ""
        return BuildResult(version, "untestable", run, f" (the test did not run: {said})")
    return BuildResult(version, "good", run)


def conclusion(found: BisectResult) -> Iterator[str]:
    good, bad = found.last_good.run, found.first_bad.run
    assert good.wheel
    assert bad.wheel
    yield f"First bad build: {bad.version}"
    yield f"Last good build: {good.version}"
    if found.untestable:
        yield f"Not testable, so perhaps the first bad one: {some(found.untestable, 10)}"
    before, after = _commit_of(good), _commit_of(bad)
    same_torch = before == after and good.version.partition("+")[0] == bad.version.partition("+")[0]
    yield f"Changed: {_CHANGES[not same_torch, good.wheel.rocm != bad.wheel.rocm]}"
    if before != after:
        guessed = any(
            run.source and run.source.fetched and not run.source.exact for run in (good, bad)
        )
        yield f"Commits: {before}..{after}{' (found by date or branch)' if guessed else ''}"
    yield ""
    yield from comparison.of_differences("All differences", compare.differences(good, bad))


def _commit_of(run: Run) -> str:
    """A wheel may name a commit that exists on no server. That of fetched tests is always real."""
    if run.source and run.source.fetched:
        return run.source.commit
    return run.wheel.commit if run.wheel else ""
