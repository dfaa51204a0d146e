"""The workers step: sets the stage for the supervisor, and lets it run."""

import os
import tempfile
import time
from pathlib import Path

from gfxgate import files
from gfxgate.machine import Machine
from gfxgate.provision import sdk
from gfxgate.provision.device import SMOKE, Prober
from gfxgate.recording import Recording
from gfxgate.records import Gpu, Stop
from gfxgate.reports.progress import Progress
from gfxgate.request import FROM_CHECKOUT, Request
from gfxgate.results.durations import Durations
from gfxgate.rules import disabled
from gfxgate.runner import variables
from gfxgate.runner.intake import Intake
from gfxgate.runner.pool import Pool
from gfxgate.runner.supervisor import Supervisor, Watchers
from gfxgate.runner.worker import Site
from gfxgate.text import first_line


def run_tests(
    request: Request, device: Machine, recording: Recording, known: Durations
) -> Stop | None:
    options, folder, source = request.options, recording.folder, recording.run.source
    root = Path(source.path) if source else SMOKE
    tests = root / "test" if source else SMOKE
    pool = Pool(device.gpus, options.workers, options.gpu_policy)
    for needed in (folder.logs, folder.in_flight):
        needed.mkdir(exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="gfxgate-"))
    try:
        ours = _variables(request, device, recording, tests, scratch) | variables.of_threads(
            pool.size
        )
        environ = {**device.prober.environ, **ours}
        recording.learn(
            variables=variables.for_the_record(environ, ours | variables.of_options(options))
        )
        site = Site(
            python=device.prober.python,
            tests=tests,
            root=root,
            environ=environ,
            visibility=device.prober.visibility,
            options=options,
            folder=folder,
            scratch=scratch,
            durable=bool(request.previous and not request.previous.finished),
        )
        ledger = recording.begin_tests()
        with Progress(ledger) as progress:
            watchers = Watchers(
                sickness=lambda gpu: _lasting_sickness(device.prober, gpu),
                should_stop=recording.should_stop,
                on_event=progress.on_event,
                on_tick=lambda workers: progress.on_tick(worker.activity for worker in workers),
            )
            return Supervisor(site, pool, ledger, Intake(recording.run, known), watchers).run()
    finally:
        files.remove_tree(scratch)


def _variables(
    request: Request, device: Machine, recording: Recording, tests: Path, scratch: Path
) -> dict[str, str]:
    options, inherited = request.options, device.prober.environ
    chosen = variables.of_family(device.family.kind)
    # conftest.py and the tests' own children import their neighbours by bare name.
    chosen["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tests), inherited.get("PYTHONPATH")]))
    if device.family.kind == "rocm":
        (scratch / "miopen").mkdir()
        chosen["MIOPEN_CUSTOM_CACHE_DIR"] = str(scratch / "miopen")
    if options.pytorch_dir:
        chosen["PYTHONDONTWRITEBYTECODE"] = "1"
    if options.rocm_devel:
        chosen |= sdk.variables(device.prober.python, inherited)
    if options.slow_tests:
        own = options.slow_tests == FROM_CHECKOUT
        chosen["SLOW_TESTS_FILE"] = str(tests / "slow_tests.json") if own else options.slow_tests
        files.read_bytes(Path(chosen["SLOW_TESTS_FILE"]), 64)
    if options.disabled_tests:
        copy = recording.folder.path / "disabled-tests.json"
        if not copy.exists():
            files.write(copy, disabled.local_form(Path(options.disabled_tests)))
        chosen["DISABLED_TESTS_FILE"] = str(copy)
    return chosen


def _lasting_sickness(prober: Prober, gpu: Gpu) -> str:
    """A driver may be in the middle of resetting the GPU, so a bad probe is tried once more."""
    if not prober.trouble(gpu):
        return ""
    time.sleep(prober.timeout / 10)
    trouble = prober.trouble(gpu)
    return first_line(str(trouble), 300) if trouble else ""
