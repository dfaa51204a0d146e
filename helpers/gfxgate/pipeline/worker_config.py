"""Builds the environment and the scratch folder that the workers of a run share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from gfxgate import files
from gfxgate.pipeline import steps
from gfxgate.pipeline.device import Machine
from gfxgate.pipeline.recording import Recording
from gfxgate.pipeline.steps import Prepared
from gfxgate.provision import sdk
from gfxgate.request import Request
from gfxgate.results.folder import RunFolder
from gfxgate.rules import disabled
from gfxgate.runner import variables
from gfxgate.runner.process import WorkerConfig
from gfxgate.tree import TestTree
from gfxgate.values import FROM_CHECKOUT


@contextmanager
def opened(
    request: Request, prepared: Prepared, recording: Recording, workers: int
) -> Iterator[WorkerConfig]:
    options, folder, device = request.options, recording.folder, prepared.machine
    tree = steps.tree_of(prepared.run, request)
    assert tree
    for needed in (folder.logs, folder.in_flight):
        needed.mkdir(exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="gfxgate-"))
    try:
        ours = _variables(request, device, folder, tree, scratch) | variables.of_threads(workers)
        environ = {**device.prober.environ, **ours}
        recorded = variables.for_the_record(environ, ours | variables.of_options(options))
        recording.save(replace(recording.run, variables=recorded))
        yield WorkerConfig(
            python=device.prober.python,
            tree=tree,
            environ=environ,
            visibility=device.prober.visibility,
            options=options,
            folder=folder,
            scratch=scratch,
            durable=bool(request.previous and not request.previous.finished),
            unavailable=prepared.run.unavailable,
        )
    finally:
        files.remove_tree(scratch)


def _variables(
    request: Request, device: Machine, folder: RunFolder, tree: TestTree, scratch: Path
) -> dict[str, str]:
    options, inherited = request.options, device.prober.environ
    chosen = variables.of_family(device.family.kind)
    # conftest.py and the tests' own children import their neighbours by bare name.
    chosen["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(tree.tests), inherited.get("PYTHONPATH")])
    )
    if device.family.kind == "rocm":
        (scratch / "miopen").mkdir()
        chosen["MIOPEN_CUSTOM_CACHE_DIR"] = str(scratch / "miopen")
    if options.pytorch_dir:
        chosen["PYTHONDONTWRITEBYTECODE"] = "1"
    if options.rocm_devel:
        chosen |= sdk.variables(device.prober.python, inherited)
    if options.slow_tests:
        own = options.slow_tests == FROM_CHECKOUT
        chosen["SLOW_TESTS_FILE"] = str(tree.slow_tests) if own else options.slow_tests
        files.read_bytes(Path(chosen["SLOW_TESTS_FILE"]), 64)
    if options.disabled_tests:
        copy = folder.path / "disabled-tests.json"
        if not copy.exists():
            files.write(copy, disabled.local_form(Path(options.disabled_tests)))
        chosen["DISABLED_TESTS_FILE"] = str(copy)
    return chosen
