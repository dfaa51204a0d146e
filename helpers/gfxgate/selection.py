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
# The variables by which pytest, PyTorch or Python may be told to run other tests, or to check less.
_TEST_VARIABLES = re.compile(
    r"PYTORCH_\w+|PYTEST_(PLUGINS|DISABLE_PLUGIN_AUTOLOAD)|PYTHONOPTIMIZE|EXPECTTEST_ACCEPT"
    r"|(DISABLED|SLOW)_TESTS_FILE|SANDCASTLE|TW_JOB_USER|INSIDE_RE_WORKER|TORCH_TEST_DEVICES"
    r"|TORCHDYNAMO_(DISABLE|SUPPRESS_ERRORS)|TORCH_COMPILE_DISABLE|TRITON_INTERPRET"
)
# Those of them that are known to leave out no test and to weaken no check.
_HARMLESS_VARIABLES = re.compile(
    r"""PYTORCH_(
        (CUDA_|HIP_)?ALLOC_CONF | NO_(CUDA|HIP)_MEMORY_CACHING | KERNEL_CACHE_PATH
      | TUNABLEOP_\w+ | MIOPEN_\w+ | NVML_BASED_CUDA_CHECK | API_USAGE_STDERR
      | ROCM_ARCH | VERSION | DIR | BUILD_(VERSION|NUMBER)
      | PRINT_REPRO_ON_FAILURE | OPCHECK_PRINT_BETTER_REPRO | HYPOTHESIS_PROFILE
      | TEST_WITH_ROCM | TEST_RUN_EVERYTHING_IN_SERIAL | NUM_PYTEST_RERUNS
    )""",
    re.VERBOSE,
)
# Those that add tests or checks, and so define a larger suite.
_WIDENING_VARIABLES = (
    "PYTORCH_TEST_WITH_SLOW",
    "PYTORCH_TEST_WITH_SLOW_GRADCHECK",
    "PYTORCH_TEST_CUDA_MEM_LEAK_CHECK",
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
    def sampled(self) -> bool:
        """Whether time chose the tests, so that two such runs need not have the same ones."""
        return any(name == "budget" for name, _ in self.filters)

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


def changes_the_tests(variable: str) -> bool:
    """Whether a variable may change which tests run or what they check. It is never inherited."""
    name = variable.upper()
    return bool(_TEST_VARIABLES.fullmatch(name)) and not _HARMLESS_VARIABLES.fullmatch(name)


def widening_variables(pairs: Sequence[str]) -> tuple[str, ...]:
    """Those of some NAME=VALUE pairs that add tests or checks."""
    return tuple(pair for pair in pairs if pair.partition("=")[0].upper() in _WIDENING_VARIABLES)


def narrowing_variables(pairs: Sequence[str]) -> tuple[str, ...]:
    """Those of some NAME=VALUE pairs that may leave tests out or weaken them."""

    def narrowing() -> Iterator[str]:
        for name, _, value in (pair.partition("=") for pair in pairs):
            if name.upper() == _ADDOPTS:
                yield from [f"{name}={value}"] if narrowing_arguments(_words(value)) else []
            elif changes_the_tests(name) and name.upper() not in _WIDENING_VARIABLES:
                yield f"{name}={value}"

    return tuple(narrowing())


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [text]
