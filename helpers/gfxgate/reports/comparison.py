"""Comparisons, as text."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gfxgate.records import label
from gfxgate.results.compare import KINDS, Comparison, Difference
from gfxgate.results.parity import Parity
from gfxgate.text import duration, first_line

_MOST = 30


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


def of_runs(comparison: Comparison) -> Iterator[str]:
    yield from of_differences("What changed", comparison.environment)
    totals = []
    for kind in KINDS:
        lines = []
        for shift in getattr(comparison, kind):
            how = f"{shift.before} -> {shift.after}"
            if kind == "slower":
                how = f"{duration(shift.seconds_before)} -> {duration(shift.seconds_after)}"
            said = (
                f": {first_line(shift.message, 120)}"
                if shift.message and kind.startswith("newly")
                else ""
            )
            lines.append(f"{first_line(label(shift.id, shift.variant), 400)} ({how}){said}")
        yield from _listed(kind.replace("_", " ").capitalize(), lines)
        totals.append(f"{len(lines):,} {kind.replace('_', ' ')}")
    yield ", ".join(totals)


def of_parity(parity: Parity) -> Iterator[str]:
    gaps = parity.gaps
    for category, _ in Counter(row.category for row in gaps).most_common():
        own = (row for row in gaps if row.category == category)
        yield from _listed(
            category,
            [
                first_line(f"{'::'.join(r.key[:3])} {r.rocm.status} {r.rocm.message}", 300)
                for r in own
            ],
        )
    yield from _listed(
        "Failing on ROCm", [first_line("::".join(row.key[:3])) for row in parity.rocm_failures]
    )
    yield (
        f"Disagreement: {parity.disagreement:.2%} ({len(gaps):,} of {parity.cuda_total:,} CUDA "
        f"tests do not run on ROCm); {parity.rocm_only:,} pass on ROCm only"
    )
