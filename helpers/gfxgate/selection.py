"""Which tests a run was asked for. Merging, comparing, auditing and the gate all ask here."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gfxgate import ids

# The pytest arguments that are known to leave out no test and to weaken no check. Any other may.
_HARMLESS = re.compile(
    r"-[vqsl]+|-r\w+|-W\S+|--(verbose|quiet|showlocals|full-trace|continue-on-collection-errors"
    r"|disable-warnings|no-header|strict-markers)|--(tb|color|capture|durations|log-[\w-]+)=\S*"
)
_TAKES_A_VALUE = ("-W", "--tb", "--color", "--capture", "--durations", "--log-level")
# The variables by which pytest, PyTorch or Python can be told to run or to check less.
_NARROWING_VARIABLES = re.compile(
    r"PYTEST_PLUGINS|PYTHONOPTIMIZE|EXPECTTEST_ACCEPT|(DISABLED|SLOW)_TESTS_FILE"
    r"|PYTORCH_TEST(ING_DEVICE_\w+|_SKIP_\w+|_RERUN_DISABLED_TESTS)"
)
_ADDOPTS = "PYTEST_ADDOPTS"


@dataclass(frozen=True)
class Selection:
    """Two runs were asked for the same tests exactly if their selections are equal.

    Each field holds (option, value) pairs of the options that are not at their defaults.
    """

    suite: tuple[tuple[str, Any], ...] = ()
    """What defines the whole suite."""
    filters: tuple[tuple[str, Any], ...] = ()
    """What takes a part of it."""

    @classmethod
    def of(cls, suite: Mapping[str, Any], filters: Mapping[str, Any]) -> "Selection":
        return cls(tuple(sorted(suite.items())), tuple(sorted(filters.items())))

    @property
    def narrowed(self) -> bool:
        """Whether the run may cover less than its suite."""
        return bool(self.filters)

    @property
    def whole_files(self) -> bool:
        """Whether each file that was collected had all of its tests run."""
        return self._whole_files_apart_from("variant")

    @property
    def all_ruled_tests(self) -> bool:
        """Whether each file that was collected had all the tests run that rules name."""
        return self._whole_files_apart_from("variant", "debug")

    def _whole_files_apart_from(self, *harmless: str) -> bool:
        return all(
            name in harmless
            or (name in ("ids", "include", "exclude") and all(map(ids.is_file, value)))
            for name, value in self.filters
        )

    def differences(self, other: "Selection") -> list[str]:
        """The names of the options in which the two differ."""
        differing = {*self.suite, *self.filters} ^ {*other.suite, *other.filters}
        return sorted({name for name, _ in differing})


def narrowing_arguments(arguments: Sequence[str]) -> tuple[str, ...]:
    """Those of some pytest arguments that may leave tests out or weaken them."""
    words, found = iter(arguments), []
    for word in words:
        if word in _TAKES_A_VALUE:
            next(words, None)
        elif not _HARMLESS.fullmatch(word):
            found.append(word)
    return tuple(found)


def narrowing_variables(pairs: Sequence[str]) -> tuple[str, ...]:
    """Those of some NAME=VALUE pairs that may leave tests out or weaken them."""

    def narrowing() -> Iterator[str]:
        for name, _, value in (pair.partition("=") for pair in pairs):
            if name.upper() == _ADDOPTS:
                yield from [f"{name}={value}"] if narrowing_arguments(_words(value)) else []
            elif _NARROWING_VARIABLES.fullmatch(name.upper()):
                yield f"{name}={value}"

    return tuple(narrowing())


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [text]
