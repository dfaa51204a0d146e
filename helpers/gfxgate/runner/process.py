"""A worker's process: starting it, writing to it, and reading its messages and output."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gfxgate import files
from gfxgate.machine.visibility import NONE_VISIBLE, Visibility
from gfxgate.masking import Mask
from gfxgate.options import Options
from gfxgate.processes import Tree, deaths
from gfxgate.processes.output import chunks
from gfxgate.records import Gpu, Task
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Outcome
from gfxgate.runner import command, messages, variables
from gfxgate.runner.system import Delivery
from gfxgate.runner.transcript import Transcript
from gfxgate.text import clip
from gfxgate.tree import TestTree

_decoder = msgspec.json.Decoder(messages.Message)


@dataclass(frozen=True)
class WorkerConfig:
    """All that the worker processes of a run have in common."""

    python: Path
    tree: TestTree
    environ: Mapping[str, str]
    visibility: Visibility
    options: Options
    folder: RunFolder
    scratch: Path
    durable: bool
    """Whether to flush each test's name to disk before it runs, as after a reboot."""
    unavailable: tuple[str, ...] = ()
    mask: Mask = field(default_factory=Mask)
    """The mask is applied to all that a worker prints or reports, apart from ids."""

    def environ_for(
        self, task: Task | None, gpus: tuple[Gpu, ...], scratch: Path
    ) -> dict[str, str]:
        """The environment of one worker. The folders that it names are made in `scratch`."""
        for name in ("work", "tmp"):
            (scratch / name).mkdir(parents=True, exist_ok=True)
        return {
            **self.environ,
            **variables.of_scratch(scratch),
            **(variables.of_task(task, scratch, len(gpus)) if task else {}),
            **variables.of_options(self.options),
            **(self.visibility.showing(gpu.mask for gpu in gpus) if gpus else NONE_VISIBLE),
        }


class WorkerProcess:
    def __init__(
        self,
        config: WorkerConfig,
        name: str,
        gpus: tuple[Gpu, ...],
        task: Task | None,
        deliver: Callable[[Delivery], None],
    ) -> None:
        """Start a process for `task`, or a spare that imports torch and waits.

        `deliver` is called from another thread with each batch of messages, and last with Exited.
        """
        self.name = name
        self.gpus = gpus
        self._config = config
        self._deliver = deliver
        self._killed = threading.Event()
        log = config.folder.logs / f"{name}.log"
        self._transcript = Transcript(log, config.mask, live=config.options.live)
        self._in_flight = config.folder.in_flight / name
        self._scratch = config.scratch / name
        environ = config.environ_for(task, gpus, self._scratch)
        words = command.worker_command(
            config.python, config.options, preload=task is None, tree=config.tree
        )
        self._tree = Tree(words, environ, command.working_directory(config.tree, self._scratch))
        threading.Thread(target=self._watch, daemon=True).start()

    def open(self, task: Task) -> None:
        config, transcript = self._config, self._transcript
        self._send(
            command.order_for(
                task,
                config.tree,
                config.options,
                self._scratch,
                gpu=bool(self.gpus),
                unavailable=config.unavailable,
                in_flight=self._in_flight,
                durable=config.durable,
                marks=(transcript.start_mark, transcript.failure_mark),
            )
        )

    def assign(self, tests: list[str]) -> None:
        self._send(tests)

    def kill(self) -> None:
        self._killed.set()
        self._tree.kill()

    def last_output(self) -> tuple[str, str]:
        return self._transcript.last_output()

    def clear_in_flight(self) -> None:
        with suppress(OSError):
            self._in_flight.unlink()

    def _send(self, message: object) -> None:
        data = msgspec.json.encode(message) + b"\n"
        with suppress(OSError, ValueError):  # It died, and Exited will follow.
            while data:
                data = data[self._tree.stdin.write(data) :]

    def _watch(self) -> None:
        readers = [
            threading.Thread(target=self._read_messages, daemon=True),
            threading.Thread(target=self._transcript.follow, args=[self._tree.stderr], daemon=True),
        ]
        for reader in readers:
            reader.start()
        code = self._tree.wait()
        for reader in readers:
            reader.join(3)  # Bounded, in case a process outside the tree holds the pipe.
        if deaths.may_be_cancellation(code):  # If so, the supervisor stops and blames no test.
            self._killed.wait(deaths.CANCELLATION_LAG)
        self._deliver((self.name, [messages.Exited(code)]))
        with suppress(OSError):
            self._tree.stdin.close()
        files.remove_tree(self._scratch)

    def _read_messages(self) -> None:
        unfinished = b""
        for chunk in chunks(self._tree.stdout):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            batch = []
            for line in lines:
                try:
                    message = _decoder.decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue  # Something printed before the worker took stdout over.
                if isinstance(message, messages.Result) and message.outcome is Outcome.FAILED:
                    output = clip(self._transcript.of_failure(), 8000)
                    message = replace(message, output=output)
                batch.append(_masked(message, self._config.mask))
            self._deliver((self.name, batch))


def _masked(message: messages.Message, mask: Mask) -> messages.Message:
    if isinstance(message, messages.Result) and message.other_messages:
        message = replace(message, other_messages=list(map(mask.text, message.other_messages)))
    if isinstance(message, messages.Result | messages.Unusable | messages.FileFailed) and (
        message.message or message.detail
    ):
        return replace(
            message, message=mask.text(message.message), detail=mask.text(message.detail)
        )
    return message
