"""The options of a run, each declared once with its role and its flag.

The role decides whether --resume may change an option, whether it narrows the run, whether a rerun
repeats it, and which commands take it. run.json stores these fields, so they may be added but never
renamed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec

from gfxgate import values
from gfxgate.masking import redact_variable as redact_variable
from gfxgate.masking import redact_words
from gfxgate.selection import (
    Selection,
    narrowing_arguments,
    narrowing_variables,
    widening_variables,
)
from gfxgate.text import redact


class Role(Flag):
    CHANNEL = auto()
    """Says where wheels come from, and for which machine."""
    BUILD = auto()
    """Names one build."""
    SOURCE = auto()
    SUITE = auto()
    """Defines the whole suite."""
    GROUPS = auto()
    """Defines the suite too, but only where its files are discovered."""
    TESTS = auto()
    """Names tests, and so narrows the suite."""
    FILTER = auto()
    """Narrows the suite in another way."""
    ORDER = auto()
    """Says which tests share a process."""
    SHARDING = auto()
    DURATIONS = auto()
    RULES = auto()
    TEST_ENV = auto()
    """Changes what a test sees."""
    DEVICE = auto()
    """Says how GPUs are checked and shown."""
    WORKERS = auto()
    LIMITS = auto()
    RETRIES = auto()
    OUTPUT = auto()
    RESUME = auto()
    PREVIEW = auto()
    """Ends the command before any test."""
    OFFLINE = auto()
    DISPLAY = auto()
    REPEAT = auto()

    NONE = 0
    NARROWING = TESTS | FILTER
    OF_ONE_COMMAND = OUTPUT | RESUME | PREVIEW | OFFLINE | DISPLAY | REPEAT
    """A resumed run does not take these from its record."""
    RESUMABLE = DEVICE | WORKERS | LIMITS | RETRIES | OF_ONE_COMMAND
    """These leave a run's tests and their meaning alone, so --resume may change them."""
    AFFECTS_OUTCOME = CHANNEL | BUILD | SOURCE | SUITE | RULES | TEST_ENV | DEVICE | LIMITS
    """These can change the outcome of a given test, so a rerun of that test repeats them."""


@dataclass(frozen=True)
class Option:
    """How a field of Options is given. Its flag is its name, and its kind follows from its type."""

    role: Role
    help: str
    metavar: str | None = None
    parse: Callable[[str], Any] = str
    flags: tuple[str, ...] = ()
    """All its spellings, if they are not just its name."""
    several: bool = False
    """One flag takes several values."""
    variable: str = ""
    """TheRock's variable that stands for it."""
    secret: bool = False
    """Its value may hold credentials, which are not stored."""
    narrows: Callable[[Any], Any] | None = None
    """For an option that narrows a run only with some values: the part of a value that does."""
    affects_outcome: bool | None = None
    """Set only where the option differs from the others of its role."""


_COUNT = values.whole(0)
_SHARD = values.whole(0, 1000)
_EXCLUDE_GROUP = Option(Role.GROUPS, "leave this group out of the default suite")


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The options of `gfxgate run`; docs/running.md explains them. Empty means not given."""

    torch: Annotated[str, Option(Role.CHANNEL, "nightly, or a release such as 2.10", "CHANNEL")] = (
        ""
    )
    family: Annotated[
        str,
        Option(
            Role.CHANNEL,
            "a family, a target, cpu or cuda (detected)",
            "NAME",
            flags=("--family", "--amdgpu-family"),
            variable="AMDGPU_FAMILY",
        ),
    ] = ""
    python: Annotated[
        str, Option(Role.CHANNEL, "the venv's Python (gfxgate's own)", "X.Y", values.python)
    ] = ""
    index: Annotated[
        str, Option(Role.CHANNEL, "one index in place of the channel's", "NAME|URL", secret=True)
    ] = ""
    torch_version: Annotated[
        str, Option(Role.BUILD, "this build rather than the newest", "V", values.version)
    ] = ""
    wheel: Annotated[
        tuple[str, ...], Option(Role.BUILD, "one or more local wheels", "FILE", values.path)
    ] = ()
    venv: Annotated[
        str, Option(Role.BUILD, "use this environment or Python as it is", "PATH", values.path)
    ] = ""
    rocm_devel: Annotated[
        bool, Option(Role.CHANNEL, "add rocm[devel] and its paths, for tests that compile")
    ] = False
    pin: Annotated[
        tuple[str, ...],
        Option(Role.CHANNEL, "overrides a pin of the checkout", "NAME==V", values.pin, secret=True),
    ] = ()

    pytorch_dir: Annotated[
        str, Option(Role.SOURCE, "an existing tree; it is never written to", "DIR", values.path)
    ] = ""
    source_url: Annotated[
        str, Option(Role.SOURCE, "one repository in place of the channel's", "URL", secret=True)
    ] = ""
    ref: Annotated[
        str, Option(Role.SOURCE, "a branch, tag or commit in place of the wheel's own", "REF")
    ] = ""
    allow_version_mismatch: Annotated[
        bool, Option(Role.SOURCE, "accept tests of another major.minor")
    ] = False

    suite: Annotated[
        str,
        Option(
            Role.SUITE,
            "smoke, core, default, your own, and so on; `run` takes several",
            "NAME",
            flags=("--suite", "--test-config"),
            variable="TEST_CONFIG",
        ),
    ] = "core"
    include: Annotated[
        tuple[str, ...],
        Option(
            Role.FILTER,
            "these files under test/, or ids, in place of the suite's",
            "NAME",
            several=True,
            variable="TESTS_TO_INCLUDE",
        ),
    ] = ()
    exclude: Annotated[
        tuple[str, ...],
        Option(Role.FILTER, "leave out these files, folders or ids", "NAME", several=True),
    ] = ()
    ids: Annotated[
        tuple[str, ...],
        Option(
            Role.TESTS,
            "a test such as test_nn.py::TestNN::test_x, a class, or a file",
            "ID",
            flags=("ids",),
        ),
    ] = ()
    keyword: Annotated[
        str, Option(Role.FILTER, "a pytest expression; rules still apply", "EXPR", flags=("-k",))
    ] = ""
    budget: Annotated[
        float,
        Option(
            Role.FILTER,
            "run the sample that is worth most in this time, such as 20m",
            "TIME",
            values.seconds,
        ),
    ] = 0
    variant: Annotated[
        str | None, Option(Role.TESTS, "only this distributed backend, or `inductor`", "NAME")
    ] = None
    in_order: Annotated[
        bool, Option(Role.ORDER, "run each file's ids in the order given, in one process")
    ] = False
    isolate: Annotated[bool, Option(Role.ORDER, "give every test a process of its own")] = False
    exclude_jit_executor: Annotated[bool, _EXCLUDE_GROUP] = True
    exclude_distributed: Annotated[bool, _EXCLUDE_GROUP] = True
    exclude_quantization: Annotated[bool, _EXCLUDE_GROUP] = True
    slow_tests: Annotated[
        str,
        Option(
            Role.SUITE,
            "skip the tests in PyTorch's slow list",
            "FILE|checkout",
            values.path_or_checkout,
        ),
    ] = ""
    disabled_tests: Annotated[
        str, Option(Role.SUITE, "skip the tests in PyTorch's disabled list", "FILE", values.path)
    ] = ""
    shard: Annotated[
        int,
        Option(Role.SHARDING, "this machine's part, from 1", "N", _SHARD, variable="SHARD_NUMBER"),
    ] = 1
    num_shards: Annotated[
        int,
        Option(
            Role.SHARDING,
            "the number of parts; 0 is no sharding",
            "M",
            _SHARD,
            variable="NUM_TEST_SHARDS",
        ),
    ] = 1
    durations: Annotated[
        str, Option(Role.DURATIONS, "balance by this earlier run's times", "RUN", values.path)
    ] = ""

    skips: Annotated[
        tuple[str, ...],
        Option(Role.RULES, "more rules: TOML, or TheRock's skip_tests folder", "PATH"),
    ] = ()
    default_skips: Annotated[bool, Option(Role.RULES, "apply the shipped rules")] = True
    known_failures: Annotated[
        Literal["run", "skip"], Option(Role.RULES, "`skip` deselects xfail and flaky tests too")
    ] = "run"
    debug: Annotated[
        bool, Option(Role.FILTER, "run only the tests that rules cover, with the rules off")
    ] = False
    pytorch_version: Annotated[
        str,
        Option(
            Role.RULES,
            "judge rules by this torch version",
            "X.Y|all",
            values.series_or_all,
            variable="PYTORCH_VERSION",
        ),
    ] = ""

    pytest_arg: Annotated[
        tuple[str, ...],
        Option(
            Role.TEST_ENV,
            "passed to pytest, as are the flags after --",
            "ARG",
            secret=True,
            narrows=narrowing_arguments,
        ),
    ] = ()
    env: Annotated[
        tuple[str, ...],
        Option(
            Role.TEST_ENV,
            "a variable for the tests; a name alone passes on its value here",
            "NAME=VALUE",
            values.variable,
            secret=True,
            narrows=narrowing_variables,
        ),
    ] = ()
    cache: Annotated[bool, Option(Role.TEST_ENV, "give pytest a cache, outside the tree")] = True

    workers: Annotated[
        int, Option(Role.WORKERS, "processes at once (one a GPU)", "N", values.whole(1, 256))
    ] = 0
    device_query: Annotated[
        Literal["unique", "all", "auto"], Option(Role.DEVICE, "`unique` uses one GPU only")
    ] = "auto"
    gpu_policy: Annotated[
        Literal["single", "all", "auto"],
        Option(Role.DEVICE, "the GPUs that a test sees; `auto` is all for distributed files"),
    ] = "auto"
    host_check: Annotated[bool, Option(Role.DEVICE, "check the machine before the run")] = True
    timeout: Annotated[float, Option(Role.LIMITS, "for one test", "S", values.seconds)] = 1800
    startup_timeout: Annotated[
        float, Option(Role.LIMITS, "for importing one file", "S", values.seconds)
    ] = 600
    device_timeout: Annotated[
        float, Option(Role.DEVICE, "for one probe of a GPU", "S", values.seconds)
    ] = 300
    exit_grace: Annotated[
        float, Option(Role.LIMITS, "for a process to exit after its last test", "S", values.seconds)
    ] = 10
    time_limit: Annotated[
        float,
        Option(
            Role.LIMITS,
            "end the run after this long, such as 5.5h",
            "S",
            values.seconds,
            affects_outcome=False,
        ),
    ] = 0
    retries: Annotated[
        int,
        Option(
            Role.RETRIES,
            "more attempts at a failure or crash",
            "N",
            values.whole(0, 100),
            affects_outcome=True,
        ),
    ] = 1
    max_retried: Annotated[
        int, Option(Role.RETRIES, "how many tests are retried one to a process", "N", _COUNT)
    ] = 20
    max_failures: Annotated[
        int, Option(Role.RETRIES, "stop after this many failures", "N", _COUNT)
    ] = 0
    speedups: Annotated[
        bool, Option(Role.WORKERS, "the speed-ups in docs/performance.md", affects_outcome=True)
    ] = True

    out: Annotated[
        str, Option(Role.OUTPUT, "the run's folder (a new one under results/)", "DIR", values.path)
    ] = ""
    resume: Annotated[bool, Option(Role.RESUME, "run what is missing in --out")] = False
    dry_run: Annotated[
        bool, Option(Role.PREVIEW, "show what would be installed, fetched and run")
    ] = False
    install_only: Annotated[
        bool, Option(Role.PREVIEW, "get the venv and the source ready; needs no GPU")
    ] = False
    no_install: Annotated[
        bool, Option(Role.OFFLINE, "use what the venv holds, and read no index")
    ] = False
    history: Annotated[
        str, Option(Role.DURATIONS, "take durations from this history file", "FILE", values.path)
    ] = ""
    verbose: Annotated[
        bool,
        Option(
            Role.DISPLAY, "a line for each test, and every traceback", flags=("-v", "--verbose")
        ),
    ] = False
    live: Annotated[
        bool, Option(Role.DISPLAY, "show what tests print, as they run", flags=("-s", "--live"))
    ] = False
    repeat: Annotated[
        int,
        Option(
            Role.REPEAT, "make N runs, and give each failure's rate", "N", values.whole(1, 1000)
        ),
    ] = 1

    @property
    def selection(self) -> Selection:
        suite, filters = {}, {}
        for name, value in self.redacted().changed().items():
            option = DECLARED[name]
            if option.role in Role.SUITE | Role.GROUPS:
                suite[name] = value
            elif option.role in Role.NARROWING:
                filters[name] = value
            elif option.narrows and (part := option.narrows(value)):
                filters[name] = part
        if wider := widening_variables(self.env):
            suite["env"] = wider
        return Selection.of(suite, filters)

    @property
    def narrowed(self) -> bool:
        """Whether the run may cover less than its suite."""
        return self.selection.narrowed

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        given = msgspec.structs.asdict(self)
        return {name: value for name, value in given.items() if value != getattr(_DEFAULTS, name)}

    def to_reproduce(self) -> dict[str, Any]:
        """The options that a rerun of one test must be given, without their credentials."""
        options = self.redacted()
        if self.debug:  # It chose the tests, which a rerun names, and ran them without rules.
            options = msgspec.structs.replace(options, default_skips=False, skips=())
        return {name: value for name, value in options.changed().items() if affects_outcome(name)}

    def credentials(self) -> list[str]:
        """The values of the options that may hold credentials."""
        given = (getattr(self, name) for name in SECRET)
        return [word for value in given for word in ([value] if isinstance(value, str) else value)]

    def redacted(self) -> "Options":
        """The options as they may be stored."""
        return msgspec.structs.replace(
            self, **{name: _redacted(getattr(self, name)) for name in SECRET}
        )


def _redacted(value: str | tuple[str, ...]) -> str | tuple[str, ...]:
    return redact(value) if isinstance(value, str) else redact_words(value)


_DEFAULTS = Options()
_HINTS = {
    name: get_args(hint) for name, hint in get_type_hints(Options, include_extras=True).items()
}
DECLARED: Mapping[str, Option] = {name: _HINTS[name][1] for name in Options.__struct_fields__}


def type_of(name: str) -> Any:
    return _HINTS[name][0]


def default_of(name: str) -> Any:
    return getattr(_DEFAULTS, name)


def flags_of(name: str) -> tuple[str, ...]:
    return DECLARED[name].flags or (f"--{name.replace('_', '-')}",)


def affects_outcome(name: str) -> bool:
    option = DECLARED[name]
    if option.affects_outcome is None:
        return option.role in Role.AFFECTS_OUTCOME
    return option.affects_outcome


def with_role(roles: Role) -> list[str]:
    """The names of the options that have any of these roles."""
    return [name for name, option in DECLARED.items() if option.role in roles]


CHANGEABLE = frozenset(with_role(Role.RESUMABLE))
SECRET = tuple(name for name, option in DECLARED.items() if option.secret)
