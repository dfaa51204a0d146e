"""One pytest process, as its supervisor sees it."""

import math
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.options import Options
from gfxgate.processes import KILL_WAIT, Tree
from gfxgate.processes.output import chunks
from gfxgate.provision.device import INSIDE
from gfxgate.provision.visibility import NONE_VISIBLE, Visibility
from gfxgate.records import Gpu, Task
from gfxgate.results.folder import RunFolder
from gfxgate.results.journal import Attempted
from gfxgate.results.outcomes import Outcome
from gfxgate.runner import messages, variables
from gfxgate.runner.backlog import Job
from gfxgate.runner.pool import Seat
from gfxgate.runner.transcript import Transcript
from gfxgate.text import clip

_STACK_TIME = 0.5
"""How long after a limit we strike, so that the worker can print its stacks first."""
_decoder = msgspec.json.Decoder(messages.Message)
Inbox = queue.SimpleQueue[tuple["Worker", list[object]]]


@dataclass(frozen=True)
class Site:
    """All that the workers of a run have in common."""

    python: Path
    tests: Path
    """The folder that ids are relative to."""
    root: Path
    """The folder that may hold a pytest.ini."""
    environ: Mapping[str, str]
    visibility: Visibility
    options: Options
    folder: RunFolder
    scratch: Path
    durable: bool
    """Whether to flush each test's name to disk before it runs, as after a reboot."""

    def may_preload(self, task: Task) -> bool:
        """Whether importing torch early is safe: some files set variables for it first."""
        preamble = re.split(
            rb"(?m)^(?:import|from) torch\b", (self.tests / task.file).read_bytes(), maxsplit=1
        )
        plain = not task.variant and not task.distributed
        return (
            plain
            and len(preamble) == 2
            and not re.search(rb"environ|putenv|sys\.modules", preamble[0])
        )


class Phase(Enum):
    SPARE = auto()
    IMPORTING = auto()
    WAITING = auto()
    """It has asked for tests, and has no seat yet."""
    TESTING = auto()
    EXITING = auto()


class Kill(Enum):
    """Why we ended it."""

    OVERDUE = auto()
    POISONED = auto()
    SICK_GPU = auto()
    RECALLED = auto()


class Worker:
    def __init__(
        self, site: Site, name: str, inbox: Inbox, gpus: tuple[Gpu, ...], task: Task | None
    ) -> None:
        """Start a process for `task`, or a spare that imports torch and waits."""
        self.name = name
        self.gpus = gpus
        self.job: Job | None = None
        self.seat: Seat | None = None
        self.phase = Phase.SPARE
        self.killed: Kill | None = None
        self.hungry = False
        """It counts among its job's hands."""
        self.handed: deque[str] = deque()
        self.test = ""
        """The test in flight."""
        self.tests_run = 0
        self.since = time.monotonic()
        self.deadline = math.inf
        self.unusable: messages.Unusable | None = None
        self.held: Attempted | None = None
        """A result that waits for word on the GPU."""
        self.transcript = Transcript(site.folder.logs / f"{name}.log")
        self._site = site
        self._inbox = inbox
        self._scratch = site.scratch / name
        self._tree = self._start(task)
        threading.Thread(target=self._watch, daemon=True).start()

    def _start(self, task: Task | None) -> Tree:
        site, scratch = self._site, self._scratch
        for name in ("work", "tmp"):
            (scratch / name).mkdir(parents=True)
        environ = {
            **site.environ,
            **variables.of_scratch(scratch),
            **(variables.of_task(task, scratch, len(self.gpus)) if task else {}),
            **variables.of_options(site.options),
            **(
                site.visibility.showing(gpu.mask for gpu in self.gpus)
                if self.gpus
                else NONE_VISIBLE
            ),
        }
        flags = ["--fast"] * site.options.speedups + ["--preload"] * (task is None)
        command = [str(site.python), str(INSIDE / "gfxgate_worker.py"), *flags]
        return Tree(command, environ, scratch / "work")

    def open(self, job: Job) -> None:
        """Have it import and collect the job's file."""
        site, task, options = self._site, job.task, self._site.options
        self.job, self.hungry = job, True
        job.hands += 1
        self.enter(Phase.IMPORTING, options.startup_timeout)
        self._send(
            messages.Order(
                file=task.file,
                variant=task.variant,
                path=str(site.tests / task.file),
                arguments=self._pytest_arguments(),
                discovered=task.discovered,
                isolated=task.isolated,
                gpu=bool(self.gpus),
                speedups=options.speedups,
                lean=options.speedups and not options.pytest_arg,
                timeout=options.timeout,
                startup_timeout=options.startup_timeout,
                exit_grace=options.exit_grace,
                in_flight=str(site.folder.in_flight / self.name),
                durable=site.durable,
                start_mark=self.transcript.start_mark,
                failure_mark=self.transcript.failure_mark,
            )
        )

    def _pytest_arguments(self) -> list[str]:
        root, options = self._site.root, self._site.options
        ini = root / "pytest.ini"
        if not ini.is_file():  # Or pytest would take the settings of whatever project lies above.
            (ini := self._scratch / "pytest.ini").write_text("[pytest]\n")
        return [
            *("-c", str(ini), f"--rootdir={root}", f"--confcutdir={root}"),
            *("--capture=no", "-qq", "--no-header", "--no-summary", "--color=no"),
            *("-p", "no:faulthandler", "-p", "no:xdist"),
            *(
                ["-o", f"cache_dir={self._scratch / 'cache'}"]
                if options.cache
                else ["-p", "no:cacheprovider"]
            ),
            *(["-k", options.keyword] if options.keyword else []),
            *options.pytest_arg,
        ]

    @property
    def activity(self) -> tuple[str, float]:
        """What it is doing, if it has a seat, and since when."""
        if not (self.job and self.seat):
            return "", 0
        return self.test or f"{self.job.task.file} ({self.phase.name.lower()})", self.since

    def enter(self, phase: Phase, limit: float = math.inf) -> None:
        self.phase = phase
        self.since = time.monotonic()
        self.deadline = self.since + limit + _STACK_TIME

    def hand(self, tests: list[str]) -> None:
        self.handed += tests
        self.enter(Phase.TESTING, self._site.options.timeout)
        self._send(tests)

    def sate(self) -> None:
        """It will be handed no more tests."""
        if self.job and self.hungry:
            self.job.hands -= 1
        self.hungry = False

    def kill(self, why: Kill) -> None:
        if not self.killed:
            self.killed = why
            self.deadline = time.monotonic() + KILL_WAIT
            self._tree.kill()

    def forget(self) -> None:
        """Its end has been dealt with, so --resume must not take its test for stranded."""
        with suppress(OSError):
            (self._site.folder.in_flight / self.name).unlink()

    def _send(self, message: object) -> None:
        data = msgspec.json.encode(message) + b"\n"
        with suppress(OSError, ValueError):  # It died; Exited is on its way.
            while data:
                data = data[self._tree.stdin.write(data) :]

    def _watch(self) -> None:
        readers = [
            threading.Thread(target=self._read_messages, daemon=True),
            threading.Thread(target=self.transcript.follow, args=[self._tree.stderr], daemon=True),
        ]
        for reader in readers:
            reader.start()
        code = self._tree.wait()
        for reader in readers:
            reader.join(3)  # Bounded, in case something beyond our reach holds the pipe.
        self._inbox.put((self, [messages.Exited(code)]))
        with suppress(OSError):
            self._tree.stdin.close()
        files.remove_tree(self._scratch)

    def _read_messages(self) -> None:
        unfinished = b""
        for chunk in chunks(self._tree.stdout):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            batch: list[object] = []
            for line in lines:
                try:
                    message = _decoder.decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue  # Something printed before the worker took stdout over.
                if isinstance(message, messages.Result) and message.outcome is Outcome.FAILED:
                    output = clip(self.transcript.of_failure(), 8000)
                    message = msgspec.structs.replace(message, output=output)
                batch.append(message)
            self._inbox.put((self, batch))
