"""The records that each step returns, and run.json, which holds it all.

These shapes are stored. Add fields with defaults; anything else needs a new FORMAT and a migration.
"""

import hashlib
import re
import sys
from typing import Literal

import msgspec

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.options import Options
from gfxgate.selection import Selection
from gfxgate.text import StrEnum, wildcard
from gfxgate.tree import TestTree

FORMAT = 1
THIS_OS = "windows" if sys.platform == "win32" else "linux"
INSPECT = "inspect"
"""The suite that reads a build's files and tests nothing."""
Action = Literal["skip", "flaky", "xfail"]
Key = tuple[str, str]
"""A test's id, or a file's name, and its variant."""


def task_of(key: Key) -> Key:
    """The file and variant that a test belongs to."""
    return ids.file_of(key[0]), key[1]


class Record(msgspec.Struct, frozen=True):
    pass


Word = StrEnum  # The name that releases gave it.


class Verdict(StrEnum):
    """Listed from worst to best: of several, the first that holds is the verdict."""

    FAILED = "failed"
    BLOCKED = "blocked"
    INCOMPLETE = "incomplete"
    PASSED = "passed"

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "blocked": 3, "incomplete": 4}[self.value]

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


def label(name: str, variant: str) -> str:
    return f"{name} [{variant}]" if variant else name


class Cell(Record, frozen=True):
    """One combination of the CI matrix."""

    channel: str
    family: str
    os: str
    python: str
    suite: str

    @property
    def name(self) -> str:
        parts = (self.channel, self.family, self.os, self.python and f"py{self.python}", self.suite)
        return "-".join(re.sub(r"[^\w.]", "_", part) for part in parts if part)

    @property
    def is_inspection(self) -> bool:
        """Whether its results can fail a wheel but never show that one is good."""
        return self.suite == INSPECT


class Wheel(Record, frozen=True):
    version: str
    index: str = ""
    """The index's address. It is empty for the user's usual index, and for a given venv."""
    files: dict[str, str] = {}
    """The SHA-256 of each local wheel, by file name."""
    rocm: str = ""
    commit: str = ""
    sha256: str = ""
    """The torch file's hash from its index. It is empty if there is none, or for a given venv."""


class Source(Record, frozen=True):
    path: str
    repository: str = ""
    commit: str = ""
    exact: bool = False
    how: str = ""
    """Why these tests were chosen, in words."""

    @property
    def fetched(self) -> bool:
        return bool(self.repository)

    @property
    def tree(self) -> TestTree:
        return TestTree.checkout(self.path)


class Gpu(Record, frozen=True):
    mask: str
    """The value of the visibility variable that shows this GPU alone."""
    name: str
    target: str
    memory: int = 0
    integrated: bool = False
    identity: str = ""
    """Its UUID or PCI address, which tells it from others of its model."""

    def __str__(self) -> str:
        return f"GPU {self.mask} ({self.name}, {self.target})"


class Host(Record, frozen=True, kw_only=True):
    """A machine that a shard ran on."""

    name: str = ""
    runner: str = ""
    """What the CI engine calls it."""
    job_url: str = ""
    system: str = ""
    kernel: str = ""
    cpu: str = ""
    gpus: tuple[Gpu, ...] = ()
    shard: int = 1


class Rule(Record, frozen=True):
    file: str
    tests: tuple[str, ...]
    reason: str
    action: Action = "skip"
    issue: str = ""
    family: tuple[str, ...] = ()
    os: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    rocm: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    suite: tuple[str, ...] = ()
    source: str = ""
    """Where it is written, as path:line."""
    error: tuple[str, ...] = ()
    """A failure's message must contain one of these, with `*` as wildcard. None means any."""
    exact: bool = False
    """`file` and `tests` have no wildcards, and a name with no class is a module-level test."""
    variant: tuple[str, ...] = ()
    dtypes: bool = False
    """Each name also stands for the tests that PyTorch generates from it for a dtype."""

    def excuses(self, message: str) -> bool:
        """Whether a failure with this message is the one that the rule was written for."""
        return not self.error or any(wildcard(f"*{text}*", message) for text in self.error)


class Task(Record, frozen=True):
    """A test file in one variant, and how it must be run."""

    file: str
    variant: str = ""
    weight: float = 0
    shares: tuple[float, ...] = (1,)
    """The part of the file that falls to each shard."""
    ids: tuple[str, ...] = ()
    """The tests asked for by name; none means all."""
    isolated: bool = False
    """Each test needs a process of its own."""
    alone: bool = False
    """No other worker may use its GPU."""
    discovered: bool = False
    """Found in the checkout's list and not named by the user, so it may be part of another file."""

    @property
    def key(self) -> Key:
        return self.file, self.variant

    @property
    def distributed(self) -> bool:
        return self.file.startswith("distributed/")


class Plan(Record, frozen=True):
    tasks: tuple[Task, ...]
    left_out: dict[str, str] = {}
    """The reason for each name that PyTorch lists and this run does not cover."""
    digest: str = ""
    tree_digest: str = ""
    """A digest of the content of the test files, to tell whether they were edited."""

    def of_shard(self, shard: int) -> list[Task]:
        return [task for task in self.tasks if task.shares[shard - 1]]


class Collection(Record, frozen=True):
    """What a task's file held, before any shard took its part."""

    file: str
    variant: str
    total: int
    digest: str


class Stop(Record, frozen=True):
    """Why a run ended early."""

    kind: StopKind
    message: str


class Timing(Record, frozen=True):
    """How fast one kernel ran at a real size."""

    seconds: float
    """The least time that one call took, over every round."""
    yardstick: float
    """The seconds of a fixed piece of work, timed in the same run on the same device."""
    peak_memory: int = 0
    """The most bytes that the kernel held, or 0 if they could not be measured."""
    rounds: tuple[float, ...] = ()
    """The least time of each round. A slowdown is confirmed if two or more rounds all show it."""
    flops: int = 0
    """The floating-point operations of one call, or 0 if memory sets its speed."""


class Run(Record, frozen=True, kw_only=True):
    """run.json."""

    format: int = FORMAT
    verdict: Verdict = Verdict.INCOMPLETE
    reason: str = "the run has not finished"
    counts: dict[str, int] = {}
    stop: Stop | None = None
    gfxgate: str = ""
    started: str = ""
    finished: str = ""
    seconds: float = 0
    cell: Cell
    options: Options = Options()
    wheel: Wheel | None = None
    source: Source | None = None
    packages: dict[str, str] = {}
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    variables: dict[str, str] = {}
    speedups: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    rule_hits: dict[str, int] = {}
    """By rule source: the tests it matched. Rules whose files were not collected are absent."""
    unmatched: dict[str, tuple[str, ...]] = {}
    """By rule source: its names that match nothing in the files that were collected."""
    plan: Plan | None = None
    collections: tuple[Collection, ...] = ()
    faults: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What was wrong with the shards that this run was merged from."""
    warnings: tuple[str, ...] = ()
    hosts: tuple[Host, ...] = ()
    """The machine of each shard, and one more whenever a shard was resumed on another."""
    kernel_log: tuple[str, ...] = ()
    """The GPU driver's lines, kept after a GPU fault."""
    unavailable: tuple[str, ...] = ()
    """The packages that the tests' requirements list and that the environment lacks."""
    venv: str = ""
    """The environment that the tests ran in."""
    gap_kinds: tuple[str, ...] = ()
    """The kind of each of `gaps`; see results/gaps.py."""
    expected: int = 0
    """How many tests the cell's next run must execute. `report` sets it."""
    accepted_drop: bool = False
    """--accept-drop made this run's number of tests the expected one."""
    journal_events: int = 0
    """How many events the journal held when this was written, to tell whether it has lost some."""
    capabilities: dict[str, bool] = {}
    """What the wheel can do on this GPU. A name that is absent was not tried."""
    capability_notes: dict[str, str] = {}
    """Why a capability is missing, or could not be tried."""
    timings: dict[str, Timing] = {}

    @property
    def selection(self) -> Selection:
        return self.options.selection

    @property
    def cut_short(self) -> bool:
        """Whether it stopped early, or some of its results are missing or in doubt."""
        return bool(self.stop or self.gaps or self.counts.get("not-run"))

    @property
    def interrupted(self) -> bool:
        return self.stop is not None and self.stop.kind == StopKind.INTERRUPTED

    @property
    def exit_code(self) -> int:
        return 130 if self.interrupted else self.verdict.exit_code

    @property
    def version(self) -> str:
        return self.wheel.version if self.wheel else ""
