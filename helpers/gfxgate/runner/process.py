"""A worker's process: starting it, writing to it, and reading its messages and output."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.options import Options
from gfxgate.processes import Tree
from gfxgate.processes.output import chunks
from gfxgate.provision.visibility import NONE_VISIBLE, Visibility
from gfxgate.records import Gpu, Task
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Outcome
from gfxgate.runner import command, messages, variables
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

    def may_preload(self, task: Task) -> bool:
        return command.may_preload(self.tree, task)


class WorkerProcess:
    def __init__(
        self,
        config: WorkerConfig,
        name: str,
        gpus: tuple[Gpu, ...],
        task: Task | None,
        post: Callable[[list[object]], None],
    ) -> None:
        """Start a process for `task`, or a spare that imports torch and waits.

        `post` is called from another thread with each batch of messages, and last with Exited.
        """
        self.transcript = Transcript(config.folder.logs / f"{name}.log")
        self._config = config
        self._gpus = gpus
        self._post = post
        self._in_flight = config.folder.in_flight / name
        self._scratch = config.scratch / name
        self._tree = self._start(task)
        threading.Thread(target=self._watch, daemon=True).start()

    def _start(self, task: Task | None) -> Tree:
        config, scratch, gpus = self._config, self._scratch, self._gpus
        for name in ("work", "tmp"):
            (scratch / name).mkdir(parents=True)
        environ = {
            **config.environ,
            **variables.of_scratch(scratch),
            **(variables.of_task(task, scratch, len(gpus)) if task else {}),
            **variables.of_options(config.options),
            **(config.visibility.showing(gpu.mask for gpu in gpus) if gpus else NONE_VISIBLE),
        }
        words = command.worker_command(config.python, config.options, preload=task is None)
        return Tree(words, environ, scratch / "work")

    def open(self, task: Task) -> None:
        """Have it import and collect the task's file."""
        config, transcript = self._config, self.transcript
        self._send(
            command.order_for(
                task,
                config.tree,
                config.options,
                self._scratch,
                gpu=bool(self._gpus),
                unavailable=config.unavailable,
                in_flight=self._in_flight,
                durable=config.durable,
                marks=(transcript.start_mark, transcript.failure_mark),
            )
        )

    def hand(self, tests: list[str]) -> None:
        self._send(tests)

    def kill(self) -> None:
        self._tree.kill()

    def forget(self) -> None:
        """Remove its in-flight marker, so that --resume does not suspect its last test."""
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
            threading.Thread(target=self.transcript.follow, args=[self._tree.stderr], daemon=True),
        ]
        for reader in readers:
            reader.start()
        code = self._tree.wait()
        for reader in readers:
            reader.join(3)  # Bounded, in case a process outside the tree holds the pipe.
        self._post([messages.Exited(code)])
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
            self._post(batch)
