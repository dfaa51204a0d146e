"""What the cells of a report have lost against their baselines, gathered across cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gfxgate.records import label
from gfxgate.results import measured
from gfxgate.results.losses import Losses
from gfxgate.text import count


@dataclass
class LostGroup:
    """Tests of one file that used to run, and that now do not for one reason."""

    file: str
    reason: str
    whole_file: bool
    cells: list[str] = field(default_factory=list)
    tests: set[str] = field(default_factory=set)
    total: int = 0
    """A test counts once for each cell that lost it."""

    @property
    def size(self) -> str:
        return "all " * self.whole_file + count(len(self.tests), "test")


def tests_by_file_and_reason(cells: Iterable[tuple[str, Losses]]) -> list[LostGroup]:
    """Whole files come first, and then the largest groups."""
    groups: dict[tuple[str, str, bool], LostGroup] = {}
    for name, losses in cells:
        for one in losses.tests:
            key = label(one.file, one.variant), one.reason, one.whole_file
            group = groups.setdefault(key, LostGroup(*key))
            group.cells.append(name)
            group.tests.update(one.tests)
            group.total += len(one.tests)
    return sorted(groups.values(), key=lambda group: (not group.whole_file, -group.total))


def abilities(losses: Losses) -> Iterator[str]:
    """A line for each lost capability and each slower kernel."""
    yield from (
        f"{measured.capability_label(name)} no longer works" for name in losses.capabilities
    )
    for one in losses.slowdowns:
        times = f"{one.seconds_before * 1e3:.3g} ms to {one.seconds_after * 1e3:.3g} ms"
        yield f"{measured.kernel_label(one.kernel)} takes {one.factor:.1f} times as long ({times})"
