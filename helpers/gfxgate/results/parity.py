"""Parity: the tests that run on CUDA and not on ROCm, each with a category."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import files, ids
from gfxgate.errors import BadInput
from gfxgate.records import Record
from gfxgate.results.compare import Side
from gfxgate.results.outcomes import Outcome, Result
from gfxgate.text import first_line, unknown

OTHER = "Misc"
_SUBJECTS = ("message", "file", "class", "test")
# The words of ROCm's parity reports, from best to worst.
_STATUSES = {
    "PASSED": (Outcome.PASSED, Outcome.FLAKY, Outcome.XPASSED),
    "XFAILED": (Outcome.XFAILED,),
    "FAILED": (Outcome.FAILED,),
    "ERROR": (Outcome.CRASHED, Outcome.TIMED_OUT),
    "SKIPPED": (Outcome.SKIPPED, Outcome.DESELECTED),
    "MISSED": (Outcome.NOT_RUN,),
}
_STATUS_OF = {outcome: word for word, outcomes in _STATUSES.items() for outcome in outcomes}
_DID_NOT_RUN = ("SKIPPED", "MISSED")


class Half(Record, frozen=True):
    """Half of a row: a test's result on CUDA, or on ROCm."""

    status: str
    message: str = ""
    seconds: float = 0
    shard: str = ""


class Row(Record, frozen=True):
    test_file: str
    test_class: str
    test_name: str
    test_config: str
    cuda: Half
    rocm: Half
    category: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.test_file, self.test_class, self.test_name, self.test_config

    @property
    def is_gap(self) -> bool:
        return self.rocm.status in _DID_NOT_RUN and self.cuda.status not in _DID_NOT_RUN


@dataclass(frozen=True)
class Category:
    name: str
    patterns: dict[str, re.Pattern[str]]


@dataclass(frozen=True)
class Parity:
    rows: list[Row]

    @property
    def gaps(self) -> list[Row]:
        return [row for row in self.rows if row.is_gap]

    @property
    def cuda_total(self) -> int:
        return sum(row.cuda.status != "MISSED" for row in self.rows)

    @property
    def disagreement(self) -> float:
        return len(self.gaps) / (self.cuda_total or 1)

    @property
    def rocm_failures(self) -> list[Row]:
        return [row for row in self.rows if row.rocm.status in ("FAILED", "ERROR")]

    @property
    def rocm_only(self) -> int:
        return sum(r.rocm.status == "PASSED" and r.cuda.status in _DID_NOT_RUN for r in self.rows)


def measure(cuda: Side, rocm: Side, categories: list[Category]) -> Parity:
    """Tests are joined by id. One that upstream moved to another configuration still agrees."""
    rocm_tests, cuda_tests = _best_by_config(rocm), _best_by_config(cuda)
    rows = []
    for test in cuda_tests | rocm_tests:
        on_cuda, on_rocm = cuda_tests.get(test, {}), rocm_tests.get(test, {})
        moved = None if on_cuda.keys() & on_rocm.keys() else next(iter(on_rocm.values()), None)
        for config in on_cuda or on_rocm:
            reference = on_cuda.get(config)
            own = on_rocm.get(config) or moved or (rocm.find(reference.key) if reference else None)
            file, names = ids.file_of(test), ids.split_class(ids.name_of(test))
            row = Row(ids.module_of(file), *names, config, _half(reference), _half(own))
            rows.append(_categorised(row, file, categories) if row.is_gap else row)
    return Parity(rows)


def _best_by_config(side: Side) -> dict[str, dict[str, Result]]:
    """The parity format has no column for the backend, so the best of them stands for all."""
    rank = list(_STATUSES).index
    best: dict[str, dict[str, Result]] = {}
    for result in (result for result in side.results.values() if not result.is_file):
        config, own = _config_of(result, side), best.setdefault(result.id, {})
        own[config] = min(
            own.get(config, result), result, key=lambda r: rank(_STATUS_OF[r.outcome])
        )
    return best


def _config_of(result: Result, side: Side) -> str:
    if result.variant == "inductor" or (side.run and side.run.cell.suite == "inductor"):
        return "inductor"
    return "distributed" if result.id.startswith("distributed/") else "default"


def _half(result: Result | None) -> Half:
    if not result:
        return Half("MISSED")
    message = f"{result.rule.reason} {result.rule.issue}".strip() if result.rule else result.message
    shard = result.attempts[0].worker.partition("-")[0] if result.attempts else ""
    return Half(_STATUS_OF[result.outcome], first_line(message, 500), result.seconds, shard)


def _categorised(row: Row, file: str, categories: list[Category]) -> Row:
    subjects = dict(
        zip(_SUBJECTS, (row.rocm.message, file, row.test_class, row.test_name), strict=True)
    )
    fitting = (
        category.name
        for category in categories
        if all(pattern.search(subjects[name]) for name, pattern in category.patterns.items())
    )
    return msgspec.structs.replace(row, category=next(fitting, OTHER))


def load_categories(paths: Iterable[Path]) -> list[Category]:
    """The categories in `paths`, and then the shipped ones."""
    categories: list[Category] = []
    for path in (*paths, Path(__file__).with_name("categories.toml")):
        document = files.parse_toml(files.read_text(path, 1), str(path))
        try:
            tables = msgspec.convert(document.pop("category", []), list[dict[str, str]])
        except msgspec.ValidationError as error:
            raise BadInput(
                f"{path}: {error}. Write each as [[category]] with text values."
            ) from None
        for key in document:
            raise BadInput(f"{path}: {unknown('table', key, ['category'])}")
        categories += (
            _category(table, f"{path}: category {n}") for n, table in enumerate(tables, 1)
        )
    return categories


def _category(table: dict[str, str], where: str) -> Category:
    name = table.pop("name", "").strip()
    for key in table.keys() - set(_SUBJECTS):
        raise BadInput(f"{where}: {unknown('key', key, ('name', *_SUBJECTS))}")
    if not name or not table or not all(map(str.strip, table.values())):
        raise BadInput(f"{where} needs a `name` and one of {', '.join(_SUBJECTS)}, none empty.")
    try:
        return Category(name, {key: re.compile(text.strip(), re.I) for key, text in table.items()})
    except re.error as error:
        raise BadInput(
            f"{where}: {error.pattern!r} is no regular expression ({error}). Correct it."
        ) from None
