"""One test in the foreground, in the environment that a worker would have."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gfxgate import commands, console, files, pipeline
from gfxgate.errors import BadInput
from gfxgate.masking import redact_variable
from gfxgate.pipeline import steps, worker_config, workers
from gfxgate.processes import deaths
from gfxgate.records import THIS_OS, Gpu, Run, Task, Verdict
from gfxgate.request import Request
from gfxgate.results.folder import RunFolder
from gfxgate.runner import command
from gfxgate.runner.process import WorkerConfig
from gfxgate.text import some

# What each debugger wants between its own arguments and the program.
_BEFORE_PROGRAM = {"gdb": "--args", "rocgdb": "--args", "cuda-gdb": "--args", "lldb": "--"}
_STATUS_OF_PYTEST = {0: 0, 1: 1, 2: 1, 4: BadInput.exit_code, 5: Verdict.INCOMPLETE.exit_code}


@dataclass(frozen=True)
class Foreground:
    config: WorkerConfig
    test: str
    environ: Mapping[str, str]
    scratch: Path
    gpus: tuple[Gpu, ...] = ()

    @property
    def words(self) -> list[str]:
        """The command that runs the test as a worker would."""
        config = self.config
        return command.foreground_command(
            config.python, config.tree, self.test, self.scratch, config.options.pytest_arg
        )

    @property
    def working_directory(self) -> Path:
        return command.working_directory(self.config.tree, self.scratch)

    def run(self, under: str = "") -> int:
        """Run the test on our terminal, and return the exit status for gfxgate."""
        with _ctrl_c_left_to_children():
            status = subprocess.call(
                [*_wrapper(under, self.environ["PATH"]), *self.words],
                env=self.environ,
                cwd=self.working_directory,
            )
        if status not in _STATUS_OF_PYTEST:
            advice = "" if under else " For its native stack, add --under gdb."
            console.note(f"the process {deaths.describe(status, '')}.{advice}")
        return _STATUS_OF_PYTEST.get(status, Verdict.FAILED.exit_code)

    def plain_command(self, under: str = "") -> str:
        """The shell command that runs the test without gfxgate."""
        config = self.config
        variables = dict(
            redact_variable(name, value)
            for name, value in sorted(self.environ.items())
            if value != os.environ.get(name)
            and name not in ("PATH", "VIRTUAL_ENV")
            and str(config.scratch) not in value
        )
        arguments = config.options.redacted().pytest_arg
        words = command.plain_command(config.python, config.tree, self.test, arguments)
        wrapper = _wrapper(under, self.environ["PATH"])
        return commands.in_folder(str(config.tree.tests), variables, [*wrapper, *words], THIS_OS)


@contextmanager
def opened(request: Request) -> Iterator[Foreground]:
    """Take the steps of a run up to its tests. `request` must name one test."""
    with ExitStack() as in_use:
        prepared = pipeline.prepare(request, steps.begin(request), in_use)
        task = _only_task(prepared.run)
        folder = RunFolder(Path(tempfile.mkdtemp(prefix="gfxgate-")))
        in_use.callback(files.remove_tree, folder.path)
        inputs = worker_config.Inputs.of(request, prepared)
        config = in_use.enter_context(worker_config.opened(request, inputs, folder, 1))
        gpus = workers.pool_for(request, inputs).groups(task.distributed)[0]
        scratch = config.scratch / "debug"
        environ = config.environ_for(task, gpus, scratch)
        yield Foreground(config, task.ids[0] if task.ids else task.file, environ, scratch, gpus)


def _only_task(run: Run) -> Task:
    """The task of the one test that was asked for. Of a file's variants, the first is taken."""
    assert run.plan
    tests = {test for task in run.plan.tasks for test in task.ids or [task.file]}
    if len(tests) > 1:
        raise BadInput(f"debug runs one test. Give one of {some(sorted(tests))}.")
    if not tests:
        why = some(f"{file}: {reason}" for file, reason in run.plan.left_out.items())
        raise BadInput(f"that test is not run here ({why or 'no such variant'}). Give another.")
    return run.plan.tasks[0]


def _wrapper(under: str, path: str) -> Sequence[str]:
    """The words of --under. Its program may be in the venv, as the SDK's are."""
    try:
        words = shlex.split(under.replace("\\", "/") if THIS_OS == "windows" else under)
    except ValueError as error:
        raise BadInput(f"--under {under}: {error}. Check its quotes.") from None
    if not words:
        return []
    if not (program := shutil.which(words[0], path=path)):
        raise BadInput(f"--under: {words[0]} is not on PATH. Install it, or give its full path.")
    last = _BEFORE_PROGRAM.get(Path(program).stem)
    return [os.path.abspath(program), *words[1:], *([last] if last and last not in words else [])]


@contextmanager
def _ctrl_c_left_to_children() -> Iterator[None]:
    """In pdb and gdb, Ctrl-C interrupts the test and is no request to end."""
    previous = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
