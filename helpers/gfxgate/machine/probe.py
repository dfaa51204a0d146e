"""Asks the installed torch about itself and the GPUs, always in a child process."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from gfxgate import inspection, processes, signs
from gfxgate.catalog import bare_target
from gfxgate.errors import BrokenWheel, GfxgateError, MachineFault, NoWheel, os_fault
from gfxgate.machine import driver, libraries
from gfxgate.machine.visibility import NONE_VISIBLE, Visibility
from gfxgate.paths import INSIDE, PACKAGE
from gfxgate.processes import deaths
from gfxgate.records import Gpu, Record
from gfxgate.text import count, last_lines

BASIC_CHECKS = PACKAGE / "smoke" / "test_smoke_basics.py"
# A failure in these stages is the machine's, unless its text shows that it is the wheel's.
_DRIVER_STAGES = ("list", "memory", "cuda")


class _ListedGpu(Record, frozen=True):
    name: str
    target: str
    memory: int
    integrated: bool
    identity: str


class Torch(Record, frozen=True):
    """What the probe found out. It reports before each stage, so `stage` is where it stopped."""

    stage: str = "start"
    error: str = ""
    wrong_result: bool = False
    site: str = ""
    """The folder that holds the torch package. Empty if there is no such package."""
    python: str = ""
    version: str = ""
    commit: str = ""
    kind: str = ""
    rocm: str = ""
    built_for: tuple[str, ...] = ()
    """The targets that it was compiled for, if it says."""
    backends: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    gpus: tuple[_ListedGpu, ...] = ()
    free_memory: int = 0
    memory: int = 0

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(bare_target(gpu.target) for gpu in self.gpus)

    def lacks_code_for(self, target: str) -> bool:
        """The answer is False when in doubt, since a generic target's code serves several chips."""
        is_known = self.built_for and not any("generic" in name for name in self.built_for)
        return bool(is_known) and target not in self.built_for


@dataclass(frozen=True)
class Health:
    """The result of probing one GPU."""

    gpu: Gpu
    error: GfxgateError | None
    free_memory: int = 0
    memory: int = 0
    """Zero if it was not measured."""


@dataclass(frozen=True)
class Prober:
    python: Path
    environ: Mapping[str, str]
    """The environment of a probe, without any visibility variable."""
    visibility: Visibility
    timeout: float

    def describe(self, *, on_cpu: bool) -> Torch:
        """Import torch, and list its GPUs without running anything on them."""
        stage, subject = ("cpu", "the CPU") if on_cpu else ("list", "the GPU driver")
        visible = NONE_VISIBLE if on_cpu else self.visibility.as_inherited()
        found, error = self._probe(["describe", stage], visible, subject)
        if error:
            raise error
        return found

    def has_torch(self) -> bool:
        """This imports nothing, so it is quick."""
        return bool(self._probe(["find"], NONE_VISIBLE, "the CPU")[0].site)

    def installed(self) -> Torch:
        """What torch says of itself with no GPU. A fault leaves the fields empty."""
        return self._probe(["describe"], NONE_VISIBLE, "the CPU")[0]

    def run_on(
        self, gpu: Gpu | None, script: str, arguments: list[str], timeout: float
    ) -> processes.Finished:
        """Run a script of inside/ that sees this GPU alone, or none."""
        visible = self.visibility.showing([gpu.mask]) if gpu else NONE_VISIBLE
        return replace(self, timeout=timeout)._run(script, arguments, visible)

    def health(self, gpu: Gpu, *, basics: bool) -> Health:
        """Measure one GPU's free memory and run a kernel on it, and perhaps the basic checks."""
        return self._health(gpu, ["memory", "cuda", *([str(BASIC_CHECKS)] if basics else [])])

    def trouble(self, gpu: Gpu) -> GfxgateError | None:
        """Why a kernel does not run correctly on this GPU, if it does not."""
        return self._health(gpu, ["cuda"]).error

    def check_collective(self, backend: str, gpus: Sequence[Gpu]) -> None:
        """Run one all-reduce with a rank on each GPU, or with two ranks if there are none."""
        ranks = len(gpus) or 2
        visible = self.visibility.showing(gpu.mask for gpu in gpus) if gpus else NONE_VISIBLE
        done = self._run("gfxgate_collective.py", [backend, str(ranks)], visible)
        if done.code == 0:
            return
        subject = f"a {backend} collective (one all-reduce over {count(ranks, 'rank')})"
        output = last_lines(done.stderr) or "a rank died without a message"
        said = f"{done.stdout}\n{done.stderr}"  # RCCL writes its log to stdout.
        if sign := signs.of_wheel(said):
            raise BrokenWheel(f"{subject} fails because {sign.meaning}: {output}\n{sign.advice}")
        outcome = f"fails: {output}" if done.code else f"hangs for {self.timeout:g} s."
        advice = "Run with NCCL_DEBUG=INFO, and check the loopback interface and the GPUs' links."
        if sign := signs.of_machine(said):
            advice = sign.advice
        raise MachineFault(f"{subject} {outcome}\n{advice} {driver.SKIP_ADVICE}")

    def _health(self, gpu: Gpu, stages: list[str]) -> Health:
        try:
            found, error = self._probe(
                stages, self.visibility.showing([gpu.mask]), str(gpu), gpu.target
            )
        except OSError as failure:
            return Health(gpu, os_fault(failure))
        return Health(gpu, error, found.free_memory, found.memory)

    def _probe(
        self, stages: list[str], visible: Mapping[str, str], subject: str, target: str = ""
    ) -> tuple[Torch, GfxgateError | None]:
        done = self._run("gfxgate_probe.py", stages, visible)
        reports = re.findall(r'(?m)^\{"stage".*\}', done.stdout)
        found = msgspec.json.decode(reports[-1], type=Torch) if reports else Torch()
        if found.stage == "done":  # Whether the process then exits does not matter.
            return found, None
        return found, self._error_of(found, done, subject, target)

    def _run(
        self, script: str, arguments: list[str], visible: Mapping[str, str]
    ) -> processes.Finished:
        command = [str(self.python), "-B", str(INSIDE / script), *arguments]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            environ = {**libraries.private_state(Path(folder)), **self.environ, **visible}
            return processes.run(command, environ, Path(folder), self.timeout)

    def _error_of(
        self, found: Torch, done: processes.Finished, subject: str, target: str
    ) -> GfxgateError:
        """Decide whether a failed probe is the wheel's fault or the machine's."""
        if done.code is None:
            cause = f"the probe was at `{found.stage}` after {self.timeout:g} s"
        else:
            cause = found.error or f"the process {deaths.describe(done.code, done.stderr)}"
        details, output = f"{cause}\n{last_lines(done.stderr)}".strip(), f"{cause}\n{done.stderr}"
        if found.stage == "start" and done.code is not None:
            return MachineFault(f"{self.python} does not start: {details}\nRebuild the venv.")
        if found.stage == "import" and not found.site:
            return NoWheel(f"{self.python} has no torch. Install it, or give another --venv.")
        if sign := signs.of_machine(output):
            return MachineFault(f"{sign.meaning}: {details}\n{sign.advice}")
        if found.stage == "import" and done.code is not None:
            details += _gaps_in(found, "")
            return BrokenWheel(f"torch does not import: {details}\nTry another build.")
        # This comes before the hang, since a process may stall while it writes a GPU core dump.
        if sign := signs.of_wheel(output):
            details += _gaps_in(found, target)
            return BrokenWheel(f"{sign.meaning}, on {subject}: {details}\n{sign.advice}")
        if done.code is None:
            return MachineFault(
                f"{subject} hangs: {cause}. Reset the GPU or reboot; on a machine that is merely "
                "slow, raise --device-timeout."
            )
        if found.wrong_result or found.stage not in _DRIVER_STAGES:
            return BrokenWheel(
                f"the wheel fails its `{found.stage}` check on {subject}: {details}\n"
                "Make sure that it was built for this target, or try another build."
            )
        return MachineFault(f"{subject} does not work: {details}\n{driver_advice(details)}")


def _gaps_in(torch: Torch, target: str) -> str:
    """Lines that name the libraries which are absent or have no code for the target."""
    gaps = inspection.explain(Path(torch.site), target) if torch.site else ""
    return gaps and f"\n{gaps}"


def driver_advice(output: str = "") -> str:
    if "/dev/kfd" in output and "Invalid argument" in output:
        return driver.explain_open_error(Path("/dev/kfd"), OSError(22, "Invalid argument"))
    return driver.problem() or "Check the driver with `gfxgate doctor`, or reboot."
