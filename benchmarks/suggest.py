"""`skips suggest --history` over a short and a long history, to show that its cost is linear."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.history import CELLS, SimulatedCell, SimulatedSuite
from benchmarks.scale import metered

NIGHTS = 30, 300


def suggest(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """In one cell, tests break and are fixed every night, so ever more of them have failed."""
    cell = SimulatedCell(SimulatedSuite(), CELLS[1], 1)
    file = "--history", scratch / "history.sqlite"
    for first, last in zip((0, *NIGHTS), NIGHTS, strict=False):
        for night in range(first, last):
            cell.write_night(night - NIGHTS[-1], scratch / str(last) / str(night))
        metered(scratch, "history", "add", last, *file)
        _, cpu, megabytes = metered(scratch, "skips", "suggest", "--no-default-skips", *file)
        yield f"{last} nights: {cpu:.1f} s of CPU, {megabytes:.0f} MB"
