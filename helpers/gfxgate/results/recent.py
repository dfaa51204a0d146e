"""How tests fared in recent runs, which tells --budget what to run first and last."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Cell, Key
from gfxgate.results import durations
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome
from gfxgate.text import StrEnum

SUFFIX = ".recent.json"
"""The suffix of the file that `matrix` writes beside a cell's durations."""


class Trend(StrEnum):
    REGRESSED = "regressed"
    """The test began to fail lately, whether or not it has been fixed since."""
    FAILING = "failing"
    """The test failed in each of several runs."""
    SKIPPED = "skipped"


Recent = dict[str, dict[str, Trend]]
"""The trends by variant, then by id. A test that passed every time is absent."""


def of(series: Iterable[tuple[Key, Sequence[Outcome]]]) -> Recent:
    """`series` has each test's outcomes in the recent runs, oldest first."""
    recent: Recent = {}
    for (test, variant), outcomes in series:
        if trend := _trend(outcomes):
            recent.setdefault(variant, {})[test] = trend
    return recent


def _trend(outcomes: Sequence[Outcome]) -> Trend | None:
    failed = [outcome in FAILURES for outcome in outcomes if outcome not in NOT_EXECUTED]
    if any(failed):
        return Trend.FAILING if all(failed) and len(failed) > 1 else Trend.REGRESSED
    return Trend.SKIPPED if not failed and Outcome.SKIPPED in outcomes else None


def save(path: Path, recent: Recent) -> None:
    files.write(path, msgspec.json.encode(recent))


def read(path: Path) -> Recent:
    try:
        return msgspec.json.decode(files.read_text(path, 1024), type=Recent)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged ({error}). Remove it.") from None


def load(path: Path, cell: Cell) -> Recent:
    """The trends in what --durations names. A bare file of durations has no outcomes."""
    if path.is_file():
        return {}
    if (own := path / f"{cell.name}{SUFFIX}").is_file():
        return read(own)
    series: dict[Key, list[Outcome]] = {}
    for folder in durations.runs_for(path, cell):
        for result in folder.read_outcomes():
            series.setdefault((result.id, result.variant), []).append(result.outcome)
    return of(series.items())
