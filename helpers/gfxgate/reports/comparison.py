"""Comparisons, as text."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gfxgate import ids
from gfxgate.records import label
from gfxgate.results.compare import KINDS, Comparison, Difference, FileTotal
from gfxgate.results.parity import Parity
from gfxgate.text import count, duration, first_line

_MOST, _MOST_FILES = 30, 10


def _listed(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"{title} ({len(lines):,}):"
        yield from (f"  {line}" for line in lines[:_MOST])
        if len(lines) > _MOST:
            yield f"  and {len(lines) - _MOST:,} more; --json has them all"
        yield ""


def of_differences(title: str, differences: Iterable[Difference]) -> Iterator[str]:
    yield from _listed(
        title, [first_line(f"{d.what}: {d.before} -> {d.after}") for d in differences]
    )


def of_runs(comparison: Comparison, every_file: bool = False) -> Iterator[str]:
    yield from of_differences("What changed", comparison.environment)
    totals = []
    for kind in KINDS:
        lines = []
        for shift in getattr(comparison, kind):
            how = f"{shift.before} -> {shift.after}"
            if kind == "slower":
                how = f"{duration(shift.seconds_before)} -> {duration(shift.seconds_after)}"
            error = (
                f": {first_line(shift.message, 120)}"
                if shift.message and kind.startswith("newly")
                else ""
            )
            lines.append(f"{first_line(label(shift.id, shift.variant), 400)} ({how}){error}")
        yield from _listed(kind.replace("_", " ").capitalize(), lines)
        totals.append(f"{len(lines):,} {kind.replace('_', ' ')}")
    yield from _listed("Slower files", list(map(_file_total, comparison.slower_files)))
    yield from _time_by_file(comparison.files, every_file)
    yield ", ".join([*totals, count(len(comparison.slower_files), "slower file")])


def _time_by_file(files: list[FileTotal], every_file: bool) -> Iterator[str]:
    if files:
        before, after = sum(f.seconds_before for f in files), sum(f.seconds_after for f in files)
        yield f"Time of the tests that passed in both ({duration(before)} -> {duration(after)}):"
        shown = files if every_file else files[:_MOST_FILES]
        yield from (f"  {_file_total(total)}" for total in shown)
        if len(files) > len(shown):
            yield f"  and {count(len(files) - len(shown), 'more file')}; --by-file lists them"
        yield ""


def _file_total(total: FileTotal) -> str:
    times = f"{duration(total.seconds_before)} -> {duration(total.seconds_after)}"
    return f"{first_line(label(total.id, total.variant))} ({times}, {count(total.tests, 'test')})"


def of_parity(parity: Parity) -> Iterator[str]:
    gaps = parity.gaps
    for category, _ in Counter(row.category for row in gaps).most_common():
        own = (row for row in gaps if row.category == category)
        yield from _listed(
            category,
            [
                first_line(f"{ids.join(*r.key[:3])} {r.rocm.status} {r.rocm.message}", 300)
                for r in own
            ],
        )
    yield from _listed(
        "Failing on ROCm", [first_line(ids.join(*row.key[:3])) for row in parity.rocm_failures]
    )
    yield (
        f"Disagreement: {parity.disagreement:.2%} ({len(gaps):,} of {parity.cuda_total:,} CUDA "
        f"tests do not run on ROCm); {parity.rocm_only:,} pass on ROCm only"
    )
