"""The `[RUN] [ID...]` of replay, order, debug and issue."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gfxgate import console
from gfxgate.cli.parsing import Parser
from gfxgate.errors import BadInput
from gfxgate.investigate import recent, replay
from gfxgate.results import merge
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.text import some

METAVAR = "[RUN] ID"
HELP = "a run's folder (the last run made here), then tests"
_TEST_NAME = re.compile(r"\.py\b|::|(^|[./\\])test_[^/\\]*$|^Test[A-Z]\w*$")


@dataclass(frozen=True)
class Targets:
    run: str
    """Empty if none was given, and none was made here."""
    names: tuple[str, ...]
    """Tests, as the user wrote them."""

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Targets":
        words = tuple(getattr(arguments, "ids", ()))
        if words and (Path(words[0]).is_dir() or not _TEST_NAME.search(words[0])):
            return cls(words[0], words[1:])
        if last := recent.last():
            console.step("run", f"{last}, the last one made here")
        return cls(str(last or ""), words)

    @property
    def path(self) -> str:
        if not self.run:
            raise BadInput("no run has been made here, or its folder is gone. Give a run's folder.")
        return self.run

    def load(self) -> Merged:
        return merge.one(self.path)

    def results_in(self, merged: Merged) -> list[Result]:
        """The results of the named tests, in all their variants; or else the run's failures."""
        return replay.chosen(merged, self.names)


def add_trust(parser: Parser) -> None:
    parser.add_argument(
        "--trust",
        action="store_true",
        help="use the index, repository and folders that the run names",
    )


def only_test(results: Sequence[Result]) -> Result:
    """The result for a command that takes one test: the first of its variants that failed."""
    tests = dict.fromkeys(result.id for result in results)
    if len(tests) != 1:
        choice = f" of {some(tests)}" if tests else ", since that run has no failures"
        raise BadInput(f"give one whole id{choice}.")
    return next((result for result in results if result.outcome in FAILURES), results[0])
