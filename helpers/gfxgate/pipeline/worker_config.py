"""Builds the environment and the scratch folder that the workers of a run share."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gfxgate import files, signs
from gfxgate.install import sdk
from gfxgate.machine import driver, libraries, limits
from gfxgate.machine.probe import Prober
from gfxgate.masking import Mask
from gfxgate.pipeline import steps
from gfxgate.pipeline.steps import Prepared
from gfxgate.records import Gpu
from gfxgate.request import Request
from gfxgate.results.folder import RunFolder
from gfxgate.rules import disabled
from gfxgate.runner import variables
from gfxgate.runner.process import WorkerConfig
from gfxgate.runner.transcript import MARK_WORDS
from gfxgate.tree import TestTree
from gfxgate.values import FROM_CHECKOUT

# Tests rarely gain from more, and pods that each see all of a host's cores would compete for them.
_MOST_THREADS_BESIDE_A_GPU = 8
# The path of a Unix socket holds 107 bytes, and tests make sockets two folders below TMPDIR.
_LONGEST_SCRATCH_PATH = 32


@dataclass(frozen=True)
class Inputs:
    """All that the workers' configuration depends on, besides the request."""

    prober: Prober
    kind: str
    gpus: tuple[Gpu, ...]
    tree: TestTree
    unavailable: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: Request, prepared: Prepared) -> "Inputs":
        machine, tree = prepared.machine, steps.tree_of(prepared.run, request)
        assert tree
        return cls(
            machine.prober, machine.family.kind, machine.gpus, tree, prepared.run.unavailable
        )


@contextmanager
def opened(
    request: Request, inputs: Inputs, folder: RunFolder, workers: int
) -> Iterator[WorkerConfig]:
    """The configuration for `workers` processes. Its scratch folder is removed on exit."""
    for needed in (folder.logs, folder.in_flight):
        needed.mkdir(exist_ok=True)
    environ = inputs.prober.environ
    if inputs.tree.is_checkout:
        environ = variables.as_in_pytorch_ci(environ, inputs.kind, request.options)
    with _scratch_folder() as scratch:
        yield WorkerConfig(
            python=inputs.prober.python,
            tree=inputs.tree,
            environ={
                **environ,
                **_variables(request, inputs, folder, scratch),
                **variables.of_threads(_threads_per_worker(inputs.gpus, workers), request.options),
            },
            visibility=inputs.prober.visibility,
            options=request.options,
            folder=folder,
            scratch=scratch,
            durable=bool(request.previous and not request.previous.finished),
            unavailable=inputs.unavailable,
            mask=_mask(request),
        )


def recorded_variables(config: WorkerConfig, inputs: Inputs) -> dict[str, str]:
    """The part of the workers' environment that belongs in run.json."""
    inherited, asked = inputs.prober.environ, variables.of_options(config.options)
    ours = {name for name, value in config.environ.items() if inherited.get(name) != value}
    return variables.for_the_record({**config.environ, **asked}, {*ours, *asked})


def _mask(request: Request) -> Mask:
    """A mask that spares the texts which decide an outcome, and the marks in a worker's output."""
    rules = (*request.rules, *(request.previous.rules if request.previous else ()))
    public = [*(error for rule in rules for error in rule.error), *signs.texts(), *MARK_WORDS]
    return Mask.of(os.environ, request.options.credentials(), public)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A new folder in the user's TMPDIR. If its path is long, a link in /tmp leads to it."""
    with ExitStack() as cleanup:
        scratch = Path(tempfile.mkdtemp(prefix="gfxgate-"))
        cleanup.callback(files.remove_tree, scratch)
        if sys.platform != "win32" and len(os.fsencode(scratch)) > _LONGEST_SCRATCH_PATH:
            link = Path("/tmp", scratch.name)
            with suppress(OSError):
                link.symlink_to(scratch)
                cleanup.callback(link.unlink, missing_ok=True)
                scratch = link
        yield scratch


def _threads_per_worker(gpus: tuple[Gpu, ...], workers: int) -> int:
    cores = limits.usable()
    if not gpus:
        return max(1, min(cores, limits.physical()) // workers)
    # A job that has one of the host's eight GPUs is due an eighth of its cores.
    on_host = max(driver.gpus_like(gpus[0].target), len(gpus))
    cores = min(cores, limits.total() * len(gpus) // on_host)
    return max(1, min(cores // workers, _MOST_THREADS_BESIDE_A_GPU))


def _variables(
    request: Request, inputs: Inputs, folder: RunFolder, scratch: Path
) -> dict[str, str]:
    options, inherited, tree = request.options, inputs.prober.environ, inputs.tree
    chosen = variables.of_family(inputs.kind)
    # conftest.py and the tests' own children import their neighbours by bare name.
    chosen["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(tree.tests), inherited.get("PYTHONPATH")])
    )
    if inputs.kind == "rocm":
        chosen |= libraries.private_state(scratch)
    if options.pytorch_dir:
        chosen["PYTHONDONTWRITEBYTECODE"] = "1"
    if options.rocm_devel:
        chosen |= sdk.variables(inputs.prober.python, inherited)
    if options.slow_tests:
        in_tree = options.slow_tests == FROM_CHECKOUT
        chosen["SLOW_TESTS_FILE"] = str(tree.slow_tests) if in_tree else options.slow_tests
        files.read_bytes(Path(chosen["SLOW_TESTS_FILE"]), 64)
    if options.disabled_tests:
        copy = folder.path / "disabled-tests.json"
        if not copy.exists():
            files.write(copy, disabled.local_form(Path(options.disabled_tests)))
        chosen["DISABLED_TESTS_FILE"] = str(copy)
    return chosen
